package columnar

import (
	"cmp"
	"slices"

	"sherd/internal/chunk"
	"sherd/internal/shard"
	"sherd/internal/vector"
)

// draft is a chunk that is being filled.
type draft struct {
	header
	columns []*vector.Builder
	size    int
}

func (l *leaf) newDraft(hashes shard.Range) *draft {
	d := &draft{header: header{id: newID(), hashes: hashes}}
	for _, c := range l.Columns {
		d.columns = append(d.columns, vector.NewBuilder(c.Type.Base))
	}
	return d
}

// add returns how many bytes the row takes.
func (d *draft) add(row [][]byte) int {
	before := d.size
	for i := range d.columns {
		d.addValue(i, row[i])
	}
	d.rows++
	return d.size - before
}

func (d *draft) addValue(column int, value []byte) {
	d.size += d.columns[column].Add(value)
	d.bytes += 4 + len(value)
}

// addFrom adds the rows at some positions of decoded columns.
func (d *draft) addFrom(l *leaf, columns []vector.Vector, positions []int64) {
	var value []byte
	for i := range columns {
		encoder := vector.NewEncoder(&columns[i], l.Columns[i].Type.Base)
		for _, row := range positions {
			if value = encoder.Append(value[:0], int(row)); encoder.IsNull(int(row)) {
				d.addValue(i, nil)
			} else {
				d.addValue(i, value[4:])
			}
		}
	}
	d.rows += len(positions)
}

func (d *draft) finish(l *leaf) *encoded {
	columns := make([]vector.Vector, len(d.columns))
	for i, b := range d.columns {
		columns[i] = b.Vector()
	}
	return l.encode(d.header, columns)
}

const (
	// maxDraftBytes keeps a chunk well within the size of a value.
	maxDraftBytes = 64 << 20
	// maxRowsBytes keeps its rows well within that of a message, as they must be for a thaw.
	maxRowsBytes = 128 << 20
)

func (l *leaf) full(d *draft) bool {
	return d.rows >= min(cmp.Or(l.Columnar.Rows, chunk.MaxRows), chunk.MaxRows) || d.size >= maxDraftBytes || d.bytes >= maxRowsBytes
}

// others returns the positions below count that are not among sorted ones.
func others(count int, sorted []int64) (rest []int64) {
	for i := range int64(count) {
		if len(sorted) > 0 && sorted[0] == i {
			sorted = sorted[1:]
		} else {
			rest = append(rest, i)
		}
	}
	return slices.Clip(rest)
}
