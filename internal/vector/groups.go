package vector

import (
	"encoding/binary"
	"hash/maphash"
	"slices"
)

// groups is a table of groups with their states.
//
// A group's key is its values in turn, each behind a byte that says whether it is NULL: 8 bytes, or a
// string behind its length. The argument of CountDistinct comes first, until the groups have been merged.
type groups struct {
	dictionary
	hashes []uint64
	states []int64
	stride int
}

// start returns where the states of a group start, and adds it if need be.
func (g *groups) start(key []byte, hash uint64) int64 {
	number, added := g.find(key, hash)
	if added {
		g.hashes, g.states = append(g.hashes, hash), slices.Grow(g.states, g.stride)[:len(g.states)+g.stride]
		clear(g.states[len(g.states)-g.stride:])
	}
	return int64(number) * int64(g.stride)
}

// full reports whether the table had better be set aside. A larger one would merge more, but miss the cache.
func (g *groups) full() bool { return len(g.hashes) >= 1<<18 || len(g.Data)+8*len(g.states) >= 16<<20 }

func (g *groups) reset() {
	g.dictionary.reset()
	g.hashes, g.states = g.hashes[:0], g.states[:0]
}

func appendKey(key []byte, v *Vector, i int) []byte {
	switch {
	case v.IsNull(i):
		return append(key, 0)
	case v.Dict != nil:
		value := v.Dict.At(v.Ints[i])
		return append(binary.AppendUvarint(append(key, 1), uint64(len(value))), value...)
	}
	return binary.LittleEndian.AppendUint64(append(key, 1), uint64(v.Ints[i]))
}

// cutKey takes the first value off a key. It is nil for NULL.
func cutKey(key []byte, isString bool) (value, rest []byte) {
	if key[0] == 0 {
		return nil, key[1:]
	}
	size, width := uint64(8), 0
	if isString {
		size, width = binary.Uvarint(key[1:])
	}
	key = key[1+width:]
	return key[:size], key[size:]
}

// group takes the rows of the worker's batch into its groups.
func (w *Worker) group() error {
	b, r := &w.batch, w.run
	keys := make([]Vector, len(r.keyTerms))
	for i, term := range r.keyTerms {
		keys[i] = w.argument(term)
	}
	if b.err != nil {
		return b.err
	}
	starts := w.findGroups(keys)
	for i, term := range r.Terms {
		if term.Func == Key || term.Func == CountDistinct {
			continue
		}
		var v Vector
		if term.Arg != nil {
			v = w.argument(i)
		}
		if b.err != nil {
			return b.err
		}
		term.update(w.groups.states[r.offsets[i]:], starts, v)
	}
	if w.groups.full() {
		return r.partial.add(&w.groups)
	}
	return nil
}

// argument evaluates that of a term. The numerics of all batches must have one scale.
func (w *Worker) argument(i int) Vector {
	term, scale := w.run.Terms[i], &w.run.scales[i]
	if term.Func == Count || isString(term.Arg.Type) {
		return w.eval(term.Arg)
	}
	v := w.number(term.Arg)
	if own := int32(v.Scale + 1); !v.allNull() && !scale.CompareAndSwap(0, own) && scale.Load() != own {
		return w.fail(ErrInexact)
	}
	return v
}

// maxCells is how many combinations of keys a batch may have for its rows to be told apart by an array.
const maxCells = 1 << 20

// findGroups returns where the states of each row's group start.
func (w *Worker) findGroups(keys []Vector) []int64 {
	var key []byte
	find := func(row int) int64 {
		key = key[:0]
		for i := range keys {
			key = appendKey(key, &keys[i], row)
		}
		return w.groups.start(key, maphash.Bytes(seed, key))
	}
	starts := w.Ints(w.rows)
	cells, count := w.cells(keys)
	switch {
	case len(keys) == 0:
		return Fill(starts, find(0))
	case cells == nil:
		for row := range starts {
			starts[row] = find(row)
		}
		return starts
	}
	if len(w.known) < count {
		w.known = make([]int32, count)
	}
	known := w.known
	for row, cell := range cells {
		if known[cell] == 0 {
			known[cell] = int32(find(row) + 1)
		}
		starts[row] = int64(known[cell] - 1)
	}
	if count <= 4*len(cells) {
		clear(known[:count])
		return starts
	}
	for _, cell := range cells {
		known[cell] = 0
	}
	return starts
}

// cells numbers each row's combination of keys, below count. It returns nil if they are too many.
func (w *Worker) cells(keys []Vector) (cells []int64, count int) {
	count = 1
	for _, v := range keys {
		span := uint64(v.Max - v.Min)
		if count *= int(min(span, maxCells)) + 2; count > maxCells {
			return nil, 0
		}
	}
	for k, v := range keys {
		if k == 0 {
			cells = Fill(w.Ints(w.rows), 0)
		}
		width := v.Max - v.Min + 2
		for i, n := range v.Ints {
			if n -= v.Min; v.IsNull(i) {
				n = width - 1
			}
			cells[i] = cells[i]*width + n
		}
	}
	return cells, count
}
