package importer

import (
	"encoding/binary"
	"fmt"
	"slices"
)

const (
	batchBytes  = 16 << 20
	valueBytes  = 64       // what a value costs in memory besides its text
	keptBytes   = 32 << 10 // a guess at a large value that is yet to be read
	nullInImage = 0
)

// row is the text of a table's stored columns, with nil for NULL.
type row struct {
	values [][]byte
	kept   []int  // the columns whose values are still those of origin
	origin string // the identity of a row on the target
}

// identify returns what tells a row from the others: its key, or else all of it.
func (t *table) identify(values [][]byte) [][]byte {
	if t.Key == nil {
		return values
	}
	return mapped(t.Key, func(k keyPart) []byte { return values[t.position(k.Name)] })
}

// image joins values into a map's key.
func image(values [][]byte) string {
	var out []byte
	for _, value := range values {
		if value == nil {
			out = append(out, nullInImage)
		} else {
			out = append(binary.AppendUvarint(out, uint64(len(value))+1), value...)
		}
	}
	return string(out)
}

// batch is the net effect of many changes: for each table, rows to delete and then rows to
// insert. Applied so, an update can change any key, even one that moves its row to another
// node, and no unique index sees a state that the source did not have.
type batch struct {
	tables map[*table]*delta
	bytes  int
}

type delta struct {
	*table
	truncated   bool
	gone, fresh map[string]*copies // by identity
}

// copies is a row and how often it occurs, which is once if its table has a key.
type copies struct {
	*row
	n int
}

func (b *batch) of(t *table) *delta {
	if b.tables == nil {
		b.tables = map[*table]*delta{}
	}
	if b.tables[t] == nil {
		b.tables[t] = &delta{table: t, gone: map[string]*copies{}, fresh: map[string]*copies{}}
	}
	return b.tables[t]
}

func (b *batch) truncate(t *table) {
	delete(b.tables, t)
	b.of(t).truncated = true
}

// add records that old has become row. One of them is nil for an insert or a delete.
func (b *batch) add(t *table, old, row *row) error {
	d := b.of(t)
	if old != nil {
		b.weigh(old)
		id := image(t.identify(old.values))
		if pending := d.fresh[id]; pending != nil {
			if pending.n--; pending.n == 0 {
				delete(d.fresh, id)
			}
			row.inherit(pending.row)
		} else {
			if err := d.count(d.gone, id, old); err != nil {
				return err
			}
			if row != nil {
				row.origin = id
			}
		}
	}
	if row == nil {
		return nil
	}
	b.weigh(row)
	return d.count(d.fresh, image(t.identify(row.values)), row)
}

func (b *batch) weigh(r *row) {
	b.bytes += keptBytes * len(r.kept)
	for _, value := range r.values {
		b.bytes += valueBytes + len(value)
	}
}

func (d *delta) count(set map[string]*copies, id string, r *row) error {
	if set[id] == nil {
		set[id] = &copies{row: r}
	} else if d.Key != nil {
		return fmt.Errorf("%s has two rows with one key: its index may be damaged", d.Name)
	}
	set[id].n++
	return nil
}

// inherit takes the values that r has kept from an earlier version, as far as that has them.
func (r *row) inherit(earlier *row) {
	if r == nil {
		return
	}
	for _, i := range r.kept {
		r.values[i] = earlier.values[i]
	}
	r.kept, r.origin = filter(r.kept, func(i int) bool { return slices.Contains(earlier.kept, i) }), earlier.origin
}
