package exec

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"sherd/internal/cluster"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

// scanning is a run of a plan.Scan. Each node's goroutine makes parts of its rows, and the workers, one for each core, take them.
type scanning struct {
	*vector.Run
	x     *run
	table *table
	parts chan queuedPart

	mu sync.Mutex // guards table
	// failure is the workers' first. The nodes are read to their end all the same.
	failure atomic.Pointer[error]
	chunks  atomic.Int64
}

// queuedPart has its rows added once those of the node's last part have been, so that they keep their order.
type queuedPart struct {
	columnar.Part
	node         int32
	before, done chan struct{}
}

// computeScan computes an input that has a Scan.
func (x *run) computeScan(in *plan.Input) error {
	scan, t := in.Scan, x.newTable(in)
	if err := x.checkReadable(scan); err != nil {
		return err
	}
	sieve, err := x.sieve(&scan.Sieve, in.Task.Target)
	if errors.Is(err, errUnroute) {
		if scan.Fallback != nil {
			return x.fallBack(in)
		}
		scan, sieve, err = unfiltered(scan), columnar.Sieve{Columns: scan.Columns}, nil
	}
	if err != nil {
		return err
	}
	s := &scanning{x: x, table: t}
	if !x.dry {
		s.Run = scan.Program.Start(sieve.Constants, runtime.GOMAXPROCS(0))
		defer s.Close()
	}
	err = x.sealing(func() error { return s.scan(scan, sieve) })
	if errors.Is(err, vector.ErrInexact) {
		return x.fallBack(in)
	}
	return err
}

// checkReadable refuses settings under which the nodes would misread values that chunks hold as text.
func (x *run) checkReadable(scan *plan.Scan) error {
	for _, name := range []string{"array_nulls", "xmloption"} {
		if value, set := x.Txn.Settings.Get(name); set && value != cluster.Portable[name] && slices.ContainsFunc(scan.Program.Types, func(oid uint32) bool { return !vector.IsBinary(oid) }) {
			return pgerr.Unsupported("cannot read the columnar table %q while %s is %s", scan.Table.Name, name, value).WithHint("Reset it.")
		}
	}
	return nil
}

// unfiltered returns a scan of rows that needs no constants.
func unfiltered(scan *plan.Scan) *plan.Scan {
	all := *scan
	all.Program = vector.Program{Types: scan.Program.Types}
	return &all
}

// fallBack has PostgreSQL compute a scan's groups.
func (x *run) fallBack(in *plan.Input) error {
	x.forget(in)
	other := in.Scan.Fallback
	if err := x.inputs([]*plan.Input{other}); err != nil {
		return err
	}
	x.tables[in] = x.tables[other]
	delete(x.tables, other)
	return nil
}

// sieve evaluates what one needs. It returns errUnroute if a constant fails, which PostgreSQL may never evaluate.
func (x *run) sieve(planned *plan.Sieve, where plan.Target) (sieve columnar.Sieve, err error) {
	if sieve.Columns = planned.Columns; x.dry {
		return sieve, nil
	}
	if len(where.Keys) > 0 && !planned.Table.Keyless() {
		values := make([]plan.Value, len(where.Keys))
		for i, key := range where.Keys {
			values[i] = key.Value
		}
		sieve.Hashes = []int32{}
		if err := x.hashes(values, func(_ int, hash int32) { sieve.Hashes = append(sieve.Hashes, hash) }); err != nil {
			return sieve, err
		}
	}
	if planned.Constants != nil {
		err = x.orUnroute(func() error {
			return x.consult(x.stmt.view, func(c *node.Conn) (err error) {
				sieve.Constants, err = x.constants(c, planned)
				return withoutPosition(err)
			})
		})
	}
	if err == nil {
		sieve.Filter = planned.Filter
	}
	return sieve, err
}

func (x *run) constants(c *node.Conn, planned *plan.Sieve) (constants []vector.Vector, err error) {
	stmt, err := x.statement(planned.Constants, nil, nil)
	if err != nil {
		return nil, err
	}
	stmt.ID, stmt.ResultFormats = planned.Constants.ID, wire.Formats{wire.Binary}
	result, err := c.Run(stmt)
	for i := 0; err == nil && i < len(planned.Kinds); i++ {
		kind, values := planned.Kinds[i], result.Rows[0][i:i+1]
		if kind.List && values[0] != nil { // a NULL array compares as one NULL does
			values, _ = wire.Elements(values[0])
		}
		err = recode(values, slices.Repeat([]uint32{kind.Type}, len(values)), x.Charset.Decode)
		constants = append(constants, vector.Of(kind.Type, values...))
	}
	return constants, err
}

// recode converts those of values that are text. Chunks hold UTF-8, whatever the client's encoding.
func recode(values [][]byte, types []uint32, convert func(string) (string, error)) error {
	for i, value := range values {
		if len(value) > 0 && vector.IsText(types[i]) {
			text, err := convert(string(value))
			if err != nil {
				return err
			}
			values[i] = []byte(text)
		}
	}
	return nil
}

func (s *scanning) scan(scan *plan.Scan, sieve columnar.Sieve) error {
	x, task, start := s.x, s.table.input.Task, time.Now()
	if x.dry {
		_, err := x.start(task, false)
		return err
	}
	reading := columnar.NewReading(scan.Table, sieve, s.Enough())
	reading.Origin, x.request = scan.Origin, reading.Request()
	b, err := x.start(task, false)
	if err != nil {
		return x.postpone(s.table, b, err)
	}
	var workers sync.WaitGroup
	s.parts = make(chan queuedPart, len(s.Workers()))
	for _, w := range s.Workers() {
		workers.Go(func() { s.work(w) })
	}
	var readers errgroup.Group
	for i := range b.shares {
		readers.Go(func() error { return s.read(reading, scan, &stream{x: x, task: task, share: &b.shares[i]}) })
	}
	err = readers.Wait()
	close(s.parts)
	if workers.Wait(); err != nil {
		return x.postpone(s.table, b, err)
	}
	if err := x.checkRows(); err != nil {
		return err
	}
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	if err = s.Finish(func(bodies []byte) error { return s.add(everyNode, bodies) }); x.explain != nil {
		x.explain.scanned(s.table, time.Since(start), s.chunks.Load())
	}
	return err
}

func (s *scanning) read(reading *columnar.Reading, scan *plan.Scan, from *stream) error {
	var last chan struct{}
	in := reading.From(func(part columnar.Part) error {
		if part.Packed {
			s.chunks.Add(1)
		}
		queued := queuedPart{part, from.share.node.ID, last, make(chan struct{})}
		last = queued.done
		s.parts <- queued
		return nil
	})
	types := make([]uint32, len(scan.Columns)+1)
	for i, c := range scan.Columns {
		types[i] = c.Type.Base
	}
	var row [][]byte
	for {
		if err := from.next(); err != nil {
			return err
		} else if from.row == nil {
			return in.End()
		}
		if row = wire.Row(row[:0], from.row); s.x.Recoded && row[0] == nil {
			if err := recode(row[3:], types, s.x.Charset.Decode); err != nil {
				return err
			}
		}
		if err := in.Add(row); err != nil {
			return err
		}
	}
}

func (s *scanning) work(w *vector.Worker) {
	for part := range s.parts {
		var bodies []byte
		var err error
		if s.failure.Load() == nil {
			bodies, err = w.Take(part.Source)
		}
		if part.before != nil && s.Terms == nil {
			<-part.before
		}
		if err == nil {
			err = s.add(part.node, bodies)
		}
		if close(part.done); err != nil {
			s.failure.CompareAndSwap(nil, &err)
		}
	}
}

// add takes rows of the result, which have come from the node with this id.
func (s *scanning) add(id int32, bodies []byte) error {
	if len(bodies) == 0 {
		return nil
	}
	if s.x.Recoded {
		var converted []byte
		for f := wire.NewFields(bodies); f.More(); {
			values := f.Values(nil)
			if err := recode(values, s.Types, s.x.Charset.Encode); err != nil {
				return err
			}
			converted = wire.AppendRow(converted, values)
		}
		bodies = slices.Clip(converted)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.origin = id
	return s.table.add(bodies)
}
