package vector

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Program is what to do with a table's rows.
//
// With Terms, its result is exactly their groups that meet Having, or it fails. Without, its result is the Source's columns for
// at least the rows that meet Filter. Either way it may leave out rows that Order and Limit show to be of no use.
type Program struct {
	Filter []*Expr
	Terms  []Term
	// Having reads the terms as its columns.
	Having []*Expr
	// Types are those of the result's columns.
	Types []uint32
	Order []SortKey
	// Decisive says that nothing else is sorted by, so that any of the rows which tie will do.
	Decisive bool
	// Limit is a constant that says how many rows can be used, or nil.
	Limit *Expr
}

// maxLimit is the greatest for which the first rows are picked out.
const maxLimit = 100_000

// Run is one run of a Program.
type Run struct {
	*Program
	constants []Vector
	limit     int // or 0

	// keyTerms holds the terms that make up a group's key, and keyStrings which of them are strings. The
	// argument of CountDistinct comes first, until the groups have been merged.
	keyTerms   []int
	keyStrings []bool
	distinct   bool
	// stateTerms holds the other terms, and offsets where each term's state starts among a group's stride words.
	stateTerms, offsets []int
	stride              int
	// scales and sortScales have 1 more than the scale of each term's argument and of each sort key, once that is known.
	scales, sortScales []atomic.Int32
	workers            []*Worker
}

// Start prepares a run for this many workers. The caller closes it.
func (p *Program) Start(constants []Vector, workers int) *Run {
	r := &Run{Program: p, constants: constants, scales: make([]atomic.Int32, len(p.Terms)), sortScales: make([]atomic.Int32, len(p.Order))}
	if p.Limit != nil {
		if limit := constants[p.Limit.Index]; limit.Nulls == nil && limit.Min > 0 && limit.Min <= maxLimit {
			r.limit = int(limit.Min)
		}
	}
	for i, term := range p.Terms {
		r.offsets, r.stride = append(r.offsets, r.stride), r.stride+term.width()
		if term.Func == Key {
			r.keyTerms = append(r.keyTerms, i)
		} else if r.stateTerms = append(r.stateTerms, i); term.Func == CountDistinct {
			r.keyTerms, r.distinct = slices.Insert(r.keyTerms, 0, i), true
		}
	}
	for _, i := range r.keyTerms {
		r.keyStrings = append(r.keyStrings, isString(p.Terms[i].Arg.Type))
	}
	for range workers {
		m := freeMemory.Get().(*memory)
		m.constants, m.groups.stride, m.groups.most = constants, r.stride, workerGroups
		r.workers = append(r.workers, &Worker{run: r, memory: m})
	}
	return r
}

// Workers returns the run's workers.
func (r *Run) Workers() []*Worker { return r.workers }

// Enough returns how many rows of any kind would complete the result, or 0.
func (r *Run) Enough() int {
	if r.Terms != nil || len(r.Filter)+len(r.Order) > 0 {
		return 0
	}
	return r.limit
}

// Close frees what has been set aside.
func (r *Run) Close() {
	for _, w := range r.workers {
		w.partial.close()
		w.counted.close()
		w.groups.reset()
		w.start(Source{})
		freeMemory.Put(w.memory)
	}
}

// Finish passes the rest of the result to emit, which may be called from several goroutines at once.
func (r *Run) Finish(emit func(bodies []byte) error) error {
	if r.Terms != nil {
		if err := r.finishGroups(emit); err != nil {
			return err
		}
	}
	var all top
	for _, w := range r.workers {
		all.rows = append(all.rows, w.top.rows...)
	}
	all.cut(r)
	return emit(all.take())
}

func (r *Run) onWorkers(work func(*Worker) error) error {
	var all errgroup.Group
	for _, w := range r.workers {
		all.Go(func() error { return work(w) })
	}
	return all.Wait()
}
