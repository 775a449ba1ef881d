package vector

import (
	"encoding/binary"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
)

// Worker does a part of a Run, on one goroutine.
type Worker struct {
	run *Run
	*memory
	// partial takes the groups of the rows, and counted those that are left when distinct values have been counted.
	partial, counted partitions
	top              top
}

// memory is what a Worker leaves to a later one.
type memory struct {
	batch
	groups groups
	key    key
	known  []uint32 // all zero between batches
	bodies []byte
}

var freeMemory = sync.Pool{New: func() any { return &memory{} }}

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
	exact = exact && r.limit > 0
	if exact && w.top.bar != nil && len(r.Order) > 0 {
		if first, ok := w.sortKey(0); ok {
			w.keep(w.candidates(first))
		}
	}
	if w.rows == 0 { // so the other columns are not read
		return nil, w.err
	}
	for i := 0; exact && i < len(r.Order); i++ {
		var v Vector
		v, exact = w.sortKey(i)
		keys = append(keys, v)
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
