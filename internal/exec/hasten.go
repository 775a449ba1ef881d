package exec

import (
	"bytes"
	"cmp"
	"errors"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Writes that alternate between nodes would cost a round trip each. But their order matters
// only if one has to wait for a lock. So they are first tried on all nodes at once, behind
// a savepoint and with no patience. If one would wait, they run again in the client's order.

var (
	hastenStatement   = node.Prepared("SAVEPOINT sherd_haste")
	undoHaste         = node.Prepared("ROLLBACK TO sherd_haste")
	endHaste          = node.Prepared("RELEASE sherd_haste")
	patienceStatement = node.Prepared("SELECT pg_catalog.set_config('lock_timeout', $1, true)")

	// errInOrder says that an attempt has more to tell the client than can be kept for it.
	errInOrder = errors.New("the steps must run in order")
)

const (
	// minTurns is from how many changes of node the attempt costs less than they do.
	minTurns = 3
	// maxKept bounds the rows that wait until every node has succeeded.
	maxKept = 1 << 20
)

// mayCatch reports whether a step may run a user's code, which could catch the error of a lock that it is denied.
func mayCatch(s Step) bool {
	if s.run.variant.callsRoutine || setsOffCode(s) {
		return true
	}
	catches, err := s.run.stmt.view.CatchesUnnamed()
	return catches || err != nil // the steps can run in order without the answer
}

// setsOffCode reports whether a step's tables have WriteCode, or triggers that it may fire.
func setsOffCode(s Step) bool {
	x := &s.run
	return slices.ContainsFunc(x.plan.Relations, func(r *catalog.Relation) bool {
		return slices.ContainsFunc(r.WriteCode, func(code string) bool { return code != "" }) || x.plan.Writes && len(x.stmt.view.Triggers(r)) > 0
	})
}

// kept holds an attempt's results.
type kept struct {
	results []Result
	rows    [][][]byte // by step
	size    int
}

func (k *kept) Sink(i int) Sink {
	return Rows(func(body []byte) error {
		if k.size += len(body); k.size > maxKept {
			return errInOrder
		}
		k.rows[i] = append(k.rows[i], bytes.Clone(body))
		return nil
	})
}

func (k *kept) Done(_ int, result Result) { k.results = append(k.results, result) }

// hasten runs steps on workers at once. It reports false if they have had no effect and must run in order.
func (r *Runner) hasten(steps []Step, replies Replies) (done bool, err error) {
	var conns []*node.Conn
	for i := range steps {
		conn, err := steps[i].enlist()
		if err != nil {
			return false, nil // the failure has its place in the order
		}
		if !slices.Contains(conns, conn) {
			conns = append(conns, conn)
		}
	}
	noticed := false
	for _, conn := range conns {
		defer func(onNotice func([]byte)) { conn.OnNotice = onNotice }(conn.OnNotice)
		conn.OnNotice = func([]byte) { noticed = true }
		conn.Queue(&hastenStatement)
		conn.Queue(patienceStatement.With("1"))
	}
	k := &kept{rows: make([][][]byte, len(steps))}
	err = r.runTogether(steps, 0, k)
	if noticed || errors.Is(err, errInOrder) || pgerr.Is(err, pgerrcode.LockNotAvailable) {
		if err := r.undoHaste(conns); err != nil {
			replies.Sink(0)
			return true, err
		}
		return false, nil
	}
	if err == nil {
		value, set := r.Txn.Settings.Get("lock_timeout")
		restore := patienceStatement.With(value)
		if !set {
			restore.Params[0] = nil
		}
		for _, conn := range conns {
			conn.Queue(&endHaste)
			conn.Queue(restore)
		}
	}
	return true, cmp.Or(k.replay(steps, replies), err)
}

func (r *Runner) undoHaste(conns []*node.Conn) error {
	for _, conn := range conns {
		_ = conn.Drain() // it is about to be undone; a loss shows below
		conn.Queue(&undoHaste)
		if _, err := conn.Run(&endHaste); err != nil {
			return err
		}
	}
	return nil
}

// replay passes on the results up to the step that has failed, if one has, and that step's rows.
func (k *kept) replay(steps []Step, replies Replies) error {
	for i, rows := range k.rows[:min(len(k.results)+1, len(k.rows))] {
		sink := replies.Sink(i)
		steps[i].run.Source = steps[i].share.node
		for _, row := range rows {
			if err := sink.Row(row); err != nil {
				return err
			}
		}
		if i < len(k.results) {
			replies.Done(i, k.results[i])
		}
	}
	return nil
}
