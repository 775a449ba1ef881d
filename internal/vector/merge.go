package vector

import (
	"math"
	"slices"
	"sync/atomic"
)

func (r *Run) finishGroups(emit func(bodies []byte) error) error {
	last := func(w *Worker) *partitions { return &w.partial }
	if r.distinct {
		if err := r.eachPart(last, (*Worker).countDistinct); err != nil {
			return err
		}
		last = func(w *Worker) *partitions { return &w.counted }
	}
	if !slices.ContainsFunc(r.Terms, func(t Term) bool { return t.Func == Key }) { // there is one group even without rows
		r.workers[0].groups.start(key{}.build(nil, 0))
	}
	return r.eachPart(last, func(w *Worker, merged *groups) error {
		if w.start(r.sourceOf(merged)); !w.filter(r.Having) {
			return ErrInexact
		}
		bodies, err := w.output(true)
		if err != nil {
			return err
		}
		return emit(bodies)
	})
}

// eachPart adds each worker's groups to some partitions of it, and has the workers merge and use each part that is not empty.
func (r *Run) eachPart(of func(*Worker) *partitions, use func(*Worker, *groups) error) error {
	if err := r.onWorkers(func(w *Worker) error { return of(w).add(&w.groups) }); err != nil {
		return err
	}
	var next atomic.Int32
	return r.onWorkers(func(w *Worker) (err error) {
		merged := &groups{stride: r.stride, most: math.MaxInt}
		for i := next.Add(1) - 1; err == nil && i < partCount; i = next.Add(1) - 1 {
			for j := 0; err == nil && j < len(r.workers); j++ {
				err = of(r.workers[j]).take(int(i), func(words []int64) error { return r.merge(merged, words) })
			}
			if err == nil && merged.count > 0 {
				err = use(w, merged)
				merged.reset()
			}
		}
		return err
	})
}

// maxMerged bounds the words of one part's groups.
const maxMerged = 1 << 25

// merge takes groups into g.
func (r *Run) merge(g *groups, words []int64) error {
	for len(words) > 0 {
		k, states, rest := cutGroup(words, g.stride)
		r.mergeGroup(g, k, states)
		words = rest
	}
	if len(g.words) > maxMerged {
		return ErrInexact
	}
	return nil
}

func (r *Run) mergeGroup(g *groups, k key, states []int64) {
	start := g.start(k)
	own := g.words[start:]
	for _, i := range r.stateTerms {
		if at := r.offsets[i]; states[at] != 0 {
			r.Terms[i].merge(own[at:], states[at:])
		}
	}
}

// countDistinct takes merged groups, each of which has one value of the distinct argument, into those of the result.
func (w *Worker) countDistinct(merged *groups) error {
	r, term := w.run, w.run.keyTerms[0]
	for words := merged.words; len(words) > 0; {
		k, states, rest := cutGroup(words, merged.stride)
		values, nulls := k.open()
		states[r.offsets[term]] = ^nulls & 1
		values, nulls = skipValue(values, nulls, r.keyStrings[0])
		w.key = append(append(w.key[:0], 0), values...).seal(nulls)
		r.mergeGroup(&w.groups, w.key, states)
		words = rest
	}
	if w.groups.full() {
		return w.counted.add(&w.groups)
	}
	return nil
}

// sourceOf returns the terms of finished groups.
func (r *Run) sourceOf(g *groups) Source {
	return Source{g.count, func(i int, scratch *Scratch) (v Vector, err error) {
		term := r.Terms[i]
		if v = (Vector{Ints: scratch.Ints(g.count), Nulls: scratch.Flags(g.count)}); term.Func == Key {
			r.readKeys(&v, g, slices.Index(r.keyTerms, i))
		} else {
			err = term.readResults(&v, g, r.offsets[i], scratch)
		}
		if v.Measure(); term.Func != CountDistinct {
			v.Scale = int(max(r.scales[i].Load()-1, 0))
		}
		return v, err
	}}
}

// readKeys fills v with the values that finished groups have for one of keyTerms.
func (r *Run) readKeys(v *Vector, g *groups, position int) {
	if r.keyStrings[position] {
		v.Dict = &Strings{Ends: make([]uint32, 1, g.count+1)} // NULLs point to the first
	}
	earlier, words := r.keyStrings[bit(r.distinct):position], g.words
	for i := range v.Ints {
		var k key
		k, _, words = cutGroup(words, g.stride)
		values, nulls := k.open()
		for _, isString := range earlier {
			values, nulls = skipValue(values, nulls, isString)
		}
		if v.Nulls[i] = nulls&1 != 0; !v.Nulls[i] && v.Dict == nil {
			v.Ints[i] = values[0]
		} else if !v.Nulls[i] {
			v.Ints[i] = int64(len(v.Dict.Ends))
			v.Dict.addWords(values)
		}
	}
}
