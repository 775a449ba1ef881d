package bulk

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"sherd/internal/catalog"
	"sherd/internal/copyfmt"
	"sherd/internal/pgerr"
	"sherd/internal/spool"
)

// A batch of rows that wait for a node's answer ends at either limit.
const (
	batchRows  = 8192
	batchBytes = 1 << 20
)

// loader deals the rows of a COPY FROM to their nodes.
type loader struct {
	*command
	encodings
	options copyfmt.Options
	binary  bool
	nodeSQL string
	split   *copyfmt.Splitter
	fields  *copyfmt.Parser
	keys    keys
	fills   []*fill
	added   int // how many of fills are columns that the file lacks

	crew    *crew
	targets []*target
	byID    []*target

	// batch holds the rows that wait for defaults or hashes, and, to keep the order, all that follow them.
	batch []waiting
	arena []byte

	line    int64        // of the last row read
	nullKey int64        // the first line whose key is NULL
	skipped atomic.Int64 // by ON_ERROR
}

type waiting struct {
	row    copyfmt.Row
	target *target
}

// fromEverywhere runs a COPY FROM STDIN whose rows the coordinator must read. It calls stage, if that is set, once the statement is known to be sound.
func (c *command) fromEverywhere(defaults []usedDefault, stage func() error) (int64, error) {
	p, err := c.probe(c.copyNothingIn)
	if err = cmp.Or(err, c.checkPlacement()); err != nil && (!catalog.IsReplaced(err) || c.lastTry) {
		return 0, err
	}
	if c.outdated() && !c.lastTry {
		return 0, errOutdated // the probe may have waited for ALTER TABLE
	}
	if c.allAtHome() { // chooseNodes has checked the rest
		if err := c.checkDivisible(defaults); err != nil {
			return 0, err
		}
	}
	if stage != nil {
		if err := stage(); err != nil {
			return 0, err
		}
	}
	l, err := c.newLoader(p, defaults)
	if err != nil {
		return 0, err
	}
	if err := c.answer('G', p.response); err != nil {
		return 0, err
	}
	rows, err := l.load()
	if c.staging != "" {
		err = c.staging.Blame(err, c.table)
	}
	return rows, err
}

func (c *command) newLoader(p probe, defaults []usedDefault) (l *loader, err error) {
	l = &loader{command: c, encodings: p.encodings, options: c.fileOptions(c.fileColumns()), crew: newCrew(c.Txn)}
	l.options.Encoding, l.options.Version, l.binary = p.framing(), p.version, l.options.Format == copyfmt.Binary
	if err := cmp.Or(l.planFills(defaults), c.recodeOptions(&l.options, p.encodings)); err != nil {
		return nil, err
	}
	if l.split, err = copyfmt.NewSplitter(l.options); err != nil {
		return nil, err
	}
	if l.fields, err = copyfmt.NewParser(l.options); err != nil {
		return nil, err
	}
	var added []string
	for _, f := range l.fills {
		if f.field < 0 {
			added = append(added, f.Name)
		}
	}
	l.added, l.nodeSQL = len(added), c.nodeStatement(added)
	l.byID = make([]*target, c.nodes()[len(c.nodes())-1].ID+1)
	for _, n := range c.nodes() {
		t := &target{feed: l.crew.add(n)}
		if n.ID == catalog.HomeID && slices.ContainsFunc(l.fills, (*fill).asksLater) {
			t.held = &spool.Spool{}
		}
		l.targets, l.byID[n.ID] = append(l.targets, t), t
	}
	return l, l.planKeys(added)
}

func (l *loader) load() (rows int64, err error) {
	cause := l.read()
	fault, faulty := errors.AsType[*copyfmt.Error](cause)
	if cause == nil || faulty || isCopyFail(cause) {
		// PostgreSQL would have met a fault in the rows so far first.
		if faulty {
			l.crew.fail(faultGrace)
		} else if cause != nil {
			l.crew.fail(failureGrace)
		}
		err = l.flush()
		if err == nil && faulty && fault.Partial.Raw != nil && l.added == 0 {
			err = l.put(l.anyTarget(), &fault.Partial)
		}
		if err == nil {
			err = l.shipAll()
		}
		if err != nil && !l.crew.gaveUp.Load() {
			cause, faulty = err, false
		}
	}
	if faulty {
		l.crew.end(nil)
	} else {
		l.crew.end(cause)
	}
	err = l.firstFault(cause)
	for _, t := range l.targets {
		rows += t.rows
		t.close()
	}
	if err != nil {
		return 0, err
	}
	return rows, l.reportSkipped()
}

// read takes rows from the client until they end, or until a node has failed.
func (l *loader) read() error {
	for last := false; !last && !l.crew.failed.Load(); {
		data, err := l.receive()
		if last = errors.Is(err, io.EOF); last {
			l.split.Close()
		} else if err != nil {
			return err
		} else {
			l.split.Feed(data)
		}
		for l.split.Next() {
			row := l.split.Row()
			if err := l.take(&row); err != nil {
				return err
			}
		}
		if fault := l.split.Err(); fault != nil {
			return fault
		}
	}
	return nil
}

func (l *loader) take(row *copyfmt.Row) error {
	if l.line = row.Line; row.Header {
		return l.checkHeader(row)
	}
	if len(l.fills) == 0 && len(l.batch) == 0 {
		if t, _ := l.owner(row); t != nil {
			return l.put(t, row)
		}
	}
	l.arena = append(l.arena, row.Raw...)
	kept := *row
	kept.Raw = l.arena[len(l.arena)-len(row.Raw):]
	if l.batch = append(l.batch, waiting{row: kept}); len(l.batch) < batchRows && len(l.arena) < batchBytes {
		return nil
	}
	return l.flush()
}

// checkHeader has a node validate a header line in an encoding that the Splitter does not know.
func (l *loader) checkHeader(row *copyfmt.Row) error {
	if l.binary || l.file == "UTF8" && l.server == "UTF8" {
		return nil
	}
	if err := l.recode([][]byte{row.Raw}, l.file, l.server); err != nil {
		return &copyfmt.Error{Err: pgerr.From(err), Line: row.Line}
	}
	return nil
}

// flush completes the rows of the batch, and sends them on.
func (l *loader) flush() error {
	batch := l.batch
	if l.batch = l.batch[:0]; len(batch) == 0 {
		return nil
	}
	if err := l.fillDefaults(batch); err != nil {
		return err
	}
	if err := l.findOwners(batch); err != nil {
		return err
	}
	for i := range batch {
		if err := l.put(batch[i].target, &batch[i].row); err != nil {
			return err
		}
	}
	l.arena = l.arena[:0]
	return nil
}
