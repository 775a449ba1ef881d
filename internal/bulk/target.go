package bulk

import (
	"errors"
	"io"
	"slices"

	"sherd/internal/copyfmt"
	"sherd/internal/node"
	"sherd/internal/spool"
	"sherd/internal/txn"
)

// target is a node that may get rows. It joins the transaction with its first chunk.
type target struct {
	*feed
	lines lineMap
	// held, if set, keeps the rows until the input ends, since their node is needed for defaults until then.
	held *spool.Spool

	conn     *node.Conn
	onNotice func(body []byte) // the connection's own
}

// put adds a row to a node's stream.
func (l *loader) put(t *target, row *copyfmt.Row) error {
	if l.binary && t.lines.empty() {
		t.data = append(t.data, copyfmt.BinaryHeader...)
	}
	t.lines.add(row)
	if t.data = append(t.data, row.Raw...); len(t.data) < chunkSize {
		return nil
	}
	return l.ship(t)
}

// ship sends off the rows that a target has gathered.
func (l *loader) ship(t *target) error {
	if len(t.data) == 0 {
		return nil
	}
	if err := t.lines.seal(); err != nil {
		return err
	}
	if t.held != nil {
		_, err := t.held.Write(t.data)
		t.data = t.data[:0]
		return err
	}
	return l.push(t)
}

func (l *loader) push(t *target) error {
	if !t.running() {
		conn, err := l.Txn.Conn(t.node, txn.Write)
		if err != nil {
			return err
		}
		l.Txn.Searches(t.node)
		t.conn, t.onNotice = conn, conn.OnNotice
		conn.OnNotice = func(body []byte) { l.notice(t, body) }
		t.run(conn, &node.Statement{SQL: l.nodeSQL})
	}
	t.push()
	return nil
}

// shipAll sends every row that is still in the coordinator.
func (l *loader) shipAll() error {
	for _, t := range l.targets {
		if err := l.ship(t); err != nil {
			return err
		}
	}
	for _, t := range l.targets {
		for at := int64(0); t.held != nil && at < t.held.Size(); at += chunkSize {
			t.data = append(t.data, make([]byte, min(chunkSize, t.held.Size()-at))...)
			if _, err := t.held.ReadAt(t.data, at); err != nil && !errors.Is(err, io.EOF) {
				return err
			}
			if err := l.push(t); err != nil {
				return err
			}
		}
	}
	if !l.table.StatementTriggers || slices.ContainsFunc(l.targets, (*target).running) {
		return nil
	}
	// A COPY of no rows fires them too.
	t := l.anyTarget()
	if l.binary {
		t.data = append(t.data, copyfmt.BinaryHeader...)
	}
	return l.push(t)
}

// anyTarget returns where a row without a usable key goes, to be rejected or left out in PostgreSQL's own way.
func (l *loader) anyTarget() *target {
	for _, t := range l.targets {
		if !t.lines.empty() || l.Txn.Holds(t.node.ID) {
			return t
		}
	}
	return l.targets[0]
}

func (t *target) close() {
	if t.conn != nil {
		t.conn.OnNotice = t.onNotice
	}
	if t.held != nil {
		t.held.Close()
	}
	t.lines.store.Close()
}
