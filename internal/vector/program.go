package vector

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgtype"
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

	// keyTerms holds the terms that make up a group's key, and offsets where each term's state starts.
	keyTerms, offsets []int
	stride            int
	distinct          bool
	// scales and sortScales have 1 more than the scale of each term's argument and of each sort key, once that is known.
	scales, sortScales []atomic.Int32
	// partial takes the groups of the rows, and counted those that are left when distinct values have been counted.
	partial, counted partitions
	workers          []*Worker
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
		if r.offsets, r.stride = append(r.offsets, r.stride), r.stride+term.width(); term.Func == Key {
			r.keyTerms = append(r.keyTerms, i)
		} else if term.Func == CountDistinct {
			r.keyTerms, r.distinct = slices.Insert(r.keyTerms, 0, i), true
		}
	}
	r.stride++ // so that each group has a start of its own
	for range workers {
		r.workers = append(r.workers, &Worker{run: r, batch: batch{constants: constants}, groups: groups{stride: r.stride}})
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
	r.partial.store.Close()
	r.counted.store.Close()
}

func isString(oid uint32) bool { return widths[oid] == 0 && oid != pgtype.NumericOID }

// Worker does a part of a Run, on one goroutine.
type Worker struct {
	run *Run
	batch
	groups groups
	known  []int32 // all zero between batches
	top    top
	bodies []byte
}

// Take works through some rows. It returns those of the result that need not wait for the
// others, as the bodies of DataRows, which are valid until the next call.
func (w *Worker) Take(source Source) ([]byte, error) {
	r := w.run
	if r.Terms == nil && r.Decisive && len(r.Order) == 0 && w.top.bar != nil {
		return nil, nil
	}
	w.start(source)
	exact := w.filter(r.Filter)
	switch {
	case w.err != nil:
		return nil, w.err
	case r.Terms != nil && !exact:
		return nil, ErrInexact
	case w.rows == 0:
		return nil, nil
	case r.Terms != nil:
		return nil, w.group()
	}
	return w.output(exact)
}

// output encodes the batch's rows. If they are exactly those of the result, it may keep the first ones instead.
func (w *Worker) output(exact bool) ([]byte, error) {
	r := w.run
	var keys []Vector
	if exact = exact && r.limit > 0; exact {
		keys, exact = w.sortKeys(w.column)
	}
	if exact && w.top.bar != nil {
		w.keep(w.candidates(keys)) // the other columns are read only if a row is left
		if keys, _ = w.sortKeys(w.column); w.rows == 0 {
			return nil, w.err
		}
	}
	encoders := make([]Encoder, len(r.Types))
	for i, oid := range r.Types {
		v := w.column(i)
		if encoders[i] = NewEncoder(&v, oid); v.High != nil && oid != pgtype.NumericOID {
			return nil, ErrInexact
		}
	}
	encode := func(dst []byte, row int) []byte {
		dst = binary.BigEndian.AppendUint16(dst, uint16(len(encoders)))
		for _, e := range encoders {
			dst = e.Append(dst, row)
		}
		return dst
	}
	w.bodies = w.bodies[:0]
	for row := 0; row < w.rows && w.err == nil; row++ {
		if !exact {
			w.bodies = encode(w.bodies, row)
			continue
		}
		if w.top.offer(r, keys, row, func() []byte { return encode(nil, row) }); len(w.top.rows) >= 2*r.limit+64 {
			if w.top.cut(r); len(w.top.rows) > r.limit+32 { // they tie, and are not worth sorting again
				w.bodies = append(w.bodies, w.top.take()...)
			}
		}
	}
	return w.bodies, w.err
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

func (r *Run) finishGroups(emit func(bodies []byte) error) error {
	last := &r.partial
	if r.distinct {
		if err := r.eachPart(last, (*Worker).countDistinct); err != nil {
			return err
		}
		last = &r.counted
	}
	if !slices.ContainsFunc(r.Terms, func(t Term) bool { return t.Func == Key }) { // there is one group even without rows
		r.workers[0].groups.start(nil, emptyHash)
	}
	return r.eachPart(last, func(w *Worker, merged *groups) error {
		columns, err := r.columnsOf(merged)
		if err != nil {
			return err
		}
		w.start(Loaded(len(merged.hashes), columns))
		if !w.filter(r.Having) {
			return ErrInexact
		}
		bodies, err := w.output(true)
		if err != nil {
			return err
		}
		return emit(bodies)
	})
}

// eachPart adds the workers' groups to p, and has the workers merge and use each of its parts that is not empty.
func (r *Run) eachPart(p *partitions, use func(*Worker, *groups) error) error {
	if err := r.onWorkers(func(w *Worker) error { return p.add(&w.groups) }); err != nil {
		return err
	}
	var next atomic.Int32
	return r.onWorkers(func(w *Worker) error {
		merged := &groups{stride: r.stride}
		for i := next.Add(1) - 1; i < partCount; i = next.Add(1) - 1 {
			merged.reset()
			err := r.mergePart(p, int(i), merged)
			if err == nil && len(merged.hashes) > 0 {
				err = use(w, merged)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *Run) onWorkers(work func(*Worker) error) error {
	var all errgroup.Group
	for _, w := range r.workers {
		all.Go(func() error { return work(w) })
	}
	return all.Wait()
}
