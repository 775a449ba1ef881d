package vector

import "slices"

// groups is a table of groups. Each is its key and then its states, stride words, in the order of their arrival.
type groups struct {
	words []int64
	// A slot that is in use has a group's hash, and then its place in words, from 1.
	slots         []uint64
	count, stride int
	// Once it has most groups, it finds only those, and adds any other as often as it comes. So its
	// slots stay in the processor's cache. It stops looking if it has found few.
	most, found int
}

// workerGroups is how many a worker finds again before they are merged.
const workerGroups = 1 << 13

// start returns where the states of a group start, and adds it if need be.
func (g *groups) start(k key) int {
	if g.count >= g.most && g.found < g.count/4 {
		return g.add(k)
	}
	if 4*g.count >= len(g.slots) && g.count < g.most {
		g.slots = grown(g.slots)
	}
	hash, mask := uint64(k[0])&hashHalf, uint64(len(g.slots)-1)
	i := hash >> 32 & mask
	for ; g.slots[i] != 0; i = (i + 1) & mask {
		if slot := g.slots[i]; slot&hashHalf == hash {
			if at := int(uint32(slot)) - 1; g.words[at] == k[0] && slices.Equal(g.words[at+1:at+len(k)], k[1:]) {
				g.found++
				return at + len(k)
			}
		}
	}
	if g.count < g.most {
		g.slots[i] = hash | uint64(len(g.words)+1)
	}
	return g.add(k)
}

func (g *groups) add(k key) int {
	at := len(g.words)
	g.words, g.count = slices.Grow(g.words, len(k)+g.stride)[:at+len(k)+g.stride], g.count+1
	added := g.words[at:]
	for j := range added { // they are too few for copy and clear to pay
		if added[j] = 0; j < len(k) {
			added[j] = k[j]
		}
	}
	return at + len(k)
}

// full reports whether the table had better be set aside.
func (g *groups) full() bool { return g.count >= g.most || len(g.words) >= 1<<21 }

func (g *groups) reset() {
	clear(g.slots)
	g.words, g.count, g.found = g.words[:0], 0, 0
}

// cutGroup takes the first group off some.
func cutGroup(words []int64, stride int) (k key, states, rest []int64) {
	size := keyLength(words[0])
	return words[:size], words[size : size+stride], words[size+stride:]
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
		if term.width() == 0 || term.Func == CountDistinct {
			continue
		}
		var v Vector
		if term.Arg != nil {
			v = w.argument(i)
		}
		if b.err != nil {
			return b.err
		}
		if states := w.groups.words[r.offsets[i]:]; len(keys) == 0 {
			term.updateOne(states[starts[0]:], w.rows, v)
		} else {
			term.update(states, starts, v)
		}
	}
	if w.groups.full() {
		return w.partial.add(&w.groups)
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
const maxCells = 1 << 19

// findGroups returns where the states of each row's group start. Without keys, it returns that of all.
func (w *Worker) findGroups(keys []Vector) []int64 {
	if len(keys) == 0 {
		return []int64{int64(w.groups.start(w.key.build(nil, 0)))}
	}
	starts := w.Ints(w.rows)
	cells, first, count := w.cells(keys)
	if cells == nil {
		for row := range starts {
			w.key = w.key.build(keys, row)
			starts[row] = int64(w.groups.start(w.key))
		}
		return starts
	}
	if len(w.known) < count {
		w.known = make([]uint32, count)
	}
	known := w.known[:count]
	for row, cell := range cells {
		if known[cell-first] == 0 {
			w.key = w.key.build(keys, row)
			known[cell-first] = uint32(w.groups.start(w.key))
		}
		starts[row] = int64(known[cell-first])
	}
	clear(known)
	return starts
}

// cells gives each row's combination of keys one of count numbers, from first. It returns nil if they are too many.
func (w *Worker) cells(keys []Vector) (cells []int64, first int64, count int) {
	count = 1
	for _, v := range keys {
		span := uint64(v.Max - v.Min)
		if count *= int(min(span, maxCells)) + 2; count > min(maxCells, 64*w.rows) {
			return nil, 0, 0
		}
	}
	if len(keys) == 1 && keys[0].Nulls == nil {
		return keys[0].Ints, keys[0].Min, count
	}
	cells = Fill(w.Ints(w.rows), 0)
	for _, v := range keys {
		width := v.Max - v.Min + 2
		for i, n := range v.Ints {
			cells[i] = cells[i]*width + n - v.Min
		}
		for i, null := range v.Nulls {
			cells[i] += (v.Max + 1 - v.Ints[i]) & -bit(null)
		}
	}
	return cells, 0, count
}
