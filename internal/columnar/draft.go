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
func (d *draft) add(row [][]byte) (size int) {
	for i, b := range d.columns {
		size += b.Add(row[i])
	}
	d.rows, d.size = d.rows+1, d.size+size
	return size
}

// addFrom adds the rows at some positions of decoded columns.
func (d *draft) addFrom(l *leaf, columns []vector.Vector, positions []int64) {
	var value []byte
	for i := range columns {
		encoder := vector.NewEncoder(&columns[i], l.Columns[i].Type.Base)
		for _, row := range positions {
			if value = encoder.Append(value[:0], int(row)); encoder.IsNull(int(row)) {
				d.size += d.columns[i].Add(nil)
			} else {
				d.size += d.columns[i].Add(value[4:])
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

// maxDraftBytes keeps a chunk well within the size of a value.
const maxDraftBytes = 64 << 20

func (l *leaf) full(d *draft) bool {
	return d.rows >= min(cmp.Or(l.Columnar.Rows, chunk.MaxRows), chunk.MaxRows) || d.size >= maxDraftBytes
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
