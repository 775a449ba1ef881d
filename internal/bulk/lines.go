package bulk

import (
	"encoding/binary"
	"sort"
	"sync"

	"sherd/internal/copyfmt"
	"sherd/internal/spool"
)

// lineMap turns one node's line numbers into the client's. A node can fault a row long
// after it was sent, so every row is kept: about a byte for each, in a spool.
//
// Only the session's goroutine adds rows. Any goroutine may look up those that are sealed.
type lineMap struct {
	open       []byte // for each row, the lines since the last; then its own, if they are several
	start, end mark   // of the rows in open

	mu     sync.Mutex
	blocks []block
	store  spool.Spool
}

// mark is the line on which a row ends.
type mark struct{ node, client int64 }

type block struct {
	start  mark
	offset int64
}

func (m *lineMap) empty() bool { return m.end.node == 0 }

func (m *lineMap) add(row *copyfmt.Row) {
	lines, step := row.NodeLines(m.empty()), uint64(row.Line-m.end.client)<<1
	if lines == 1 {
		m.open = binary.AppendUvarint(m.open, step)
	} else {
		m.open = binary.AppendUvarint(binary.AppendUvarint(m.open, step|1), uint64(lines))
	}
	m.end = mark{m.end.node + lines, row.Line}
}

func (m *lineMap) seal() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks = append(m.blocks, block{m.start, m.store.Size()})
	_, err := m.store.Write(m.open)
	m.open, m.start = m.open[:0], m.end
	return err
}

// clientLine returns the client's number for a line. A line past the last row counts on from it.
func (m *lineMap) clientLine(line int64) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := sort.Search(len(m.blocks), func(i int) bool { return m.blocks[i].start.node >= line })
	if next == 0 {
		return line
	}
	b, end := m.blocks[next-1], m.store.Size()
	if next < len(m.blocks) {
		end = m.blocks[next].offset
	}
	rows := make([]byte, end-b.offset)
	n, _ := m.store.ReadAt(rows, b.offset) // the node's own error matters more than its line
	rows = rows[:n]
	take := func() int64 {
		value, size := binary.Uvarint(rows)
		rows = rows[max(size, min(len(rows), 1)):]
		return int64(value)
	}
	at := b.start
	for at.node < line && len(rows) > 0 {
		step, lines := take(), int64(1)
		if step&1 == 1 {
			lines = take()
		}
		at = mark{at.node + lines, at.client + step>>1}
	}
	return at.client - (at.node - line)
}
