package exec

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/shard"
	"sherd/internal/spool"
	"sherd/internal/wire"
)

// chunkSize is how much of a table's part is buffered before it is spooled.
const chunkSize = 2 << 20

// table holds an input's rows, by column, as the elements of binary arrays.
type table struct {
	input   *plan.Input
	formats wire.Formats // of the task's result
	// parts holds each node's rows by its id, or all rows under everyNode.
	parts map[int32]*part
	store spool.Spool

	// failure, if it is set, stands in place of the rows.
	failure *pgerr.Error

	// ordered asks to note in dealt where each row goes.
	ordered bool
	dealt   []int32
	// origin is the node whose rows a scan is adding.
	origin int32

	rows, bytes int64
	written     int64    // rows that the task wrote
	values      [][]byte // of the row at hand, each behind its length
}

const everyNode = -1

// part is the rows that one node gets, or that all do.
type part struct {
	rows   int
	bytes  int
	chunks []chunk
	open   [][]byte // by column, the rows that are not in a chunk yet
	queued int      // how many those are
	size   int      // and their bytes
}

// chunk is some rows in the spool. Column i lies between offsets i and i+1.
type chunk struct {
	rows    int
	offsets []int64
}

func newTable(in *plan.Input) *table {
	t := &table{input: in, parts: map[int32]*part{}}
	for _, c := range in.Columns {
		t.formats = append(t.formats, map[bool]int16{true: wire.Binary, false: wire.Text}[c.Type.Binary])
	}
	ids := []int32{everyNode}
	if in.Group != nil {
		ids = nil
		for _, n := range in.Group.Nodes {
			ids = append(ids, n.ID)
		}
		if in.Key == len(in.Columns) {
			t.formats = append(t.formats, wire.Binary)
		}
	}
	t.values = make([][]byte, len(t.formats))
	for _, id := range ids {
		t.parts[id] = &part{open: make([][]byte, len(in.Columns))}
	}
	return t
}

// add takes the bodies of one or more DataRows. A value with its length is also an array's element.
func (t *table) add(rows []byte) error {
	t.bytes += int64(len(rows))
	p := t.parts[everyNode]
	for len(rows) > 0 {
		size := 2
		for i := range t.values {
			end := size + 4 + max(int(int32(binary.BigEndian.Uint32(rows[size:]))), 0)
			t.values[i], size = rows[size:end], end
		}
		if column := t.input.Number; column > 0 {
			binary.BigEndian.PutUint64(t.values[column-1][4:], uint64(t.rows))
		}
		if t.input.Group != nil {
			p = t.parts[t.destination()]
		}
		for i := range p.open {
			p.open[i] = append(p.open[i], t.values[i]...)
		}
		t.rows, p.rows, p.queued, p.bytes, p.size = t.rows+1, p.rows+1, p.queued+1, p.bytes+size, p.size+size
		if rows = rows[size:]; p.size >= chunkSize {
			if err := t.seal(p); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) destination() int32 {
	in := t.input
	id := in.Group.Nodes[0].ID
	if in.Scan != nil {
		id = t.origin
	} else if key := t.values[in.Key][4:]; len(key) > 0 {
		value := integer(key)
		hash := int32(value)
		if in.Key < len(in.Columns) {
			hash = shard.HashInt(value)
		}
		id = in.Group.Owner(hash).ID
	}
	if t.ordered {
		t.dealt = append(t.dealt, id)
	}
	return id
}

// seal moves a part's open rows into a chunk.
func (t *table) seal(p *part) error {
	c := chunk{rows: p.queued, offsets: []int64{t.store.Size()}}
	for i, column := range p.open {
		if _, err := t.store.Write(column); err != nil {
			return err
		}
		c.offsets, p.open[i] = append(c.offsets, t.store.Size()), column[:0]
	}
	p.chunks, p.queued, p.size = append(p.chunks, c), 0, 0
	return nil
}

func (t *table) part(id int32) *part {
	if t.input.Group == nil {
		id = everyNode
	}
	if p := t.parts[id]; p != nil {
		return p
	}
	return &part{open: make([][]byte, len(t.input.Columns))}
}

// holdsNull reports whether a value may be an array with a NULL in it, or if whole is set, may be NULL.
func (t *table) holdsNull(whole bool) bool {
	for _, p := range t.parts {
		for i, c := range t.input.Columns {
			if (whole || !c.Type.Binary) && len(p.chunks) > 0 {
				return true
			}
			for f := wire.NewFields(p.open[i]); f.More(); {
				if value := f.Value(); whole && value == nil || !c.Type.Binary && bytes.Contains(value, []byte("NULL")) {
					return true
				}
			}
		}
	}
	return false
}

func (t *table) close() { t.store.Close() }

// array is one column of some chunks and of an open tail, as a binary array parameter.
type array struct {
	table  *table
	column int
	chunks []chunk
	tail   []byte
	rows   int
}

func (a array) header() []byte {
	element := uint32(pgtype.TextOID)
	if t := a.table.input.Columns[a.column].Type; isTyped(t) {
		element = t.Base // a node ignores it if it is not a built-in type's
	}
	return wire.AppendArrayHeader(nil, element, a.rows)
}

func (a array) Size() int {
	size := 5*binary.Size(uint32(0)) + len(a.tail)
	for _, c := range a.chunks {
		size += int(c.offsets[a.column+1] - c.offsets[a.column])
	}
	return size
}

func (a array) WriteTo(w io.Writer) (int64, error) {
	if _, err := w.Write(a.header()); err != nil {
		return 0, err
	}
	var buffer []byte
	for _, c := range a.chunks {
		size := int(c.offsets[a.column+1] - c.offsets[a.column])
		buffer = slices.Grow(buffer[:0], size)[:size]
		if _, err := a.table.store.ReadAt(buffer, c.offsets[a.column]); err != nil {
			return 0, err
		}
		if _, err := w.Write(buffer); err != nil {
			return 0, err
		}
	}
	_, err := w.Write(a.tail)
	return int64(a.Size()), err
}
