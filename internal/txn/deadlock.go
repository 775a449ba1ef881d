package txn

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Every transaction in a deadlock is stalled, so nothing is recorded until one is. Then
// its coordinator reads the nodes' waits, and trades lists of waiting transactions with
// the others through the nodes. Nodes are read at different moments, so only what
// two looks in a row have found counts. Each coordinator ends its own victims.

// lookPatience is how long a look waits for a node.
const lookPatience = 500 * time.Millisecond

// detector holds the last look. One goroutine uses it.
type detector struct {
	looks     uint64
	published bool
	waits     []wait
	waiters   []*waiter
}

// BreakDeadlocks takes one look for deadlocks that span nodes. It is to be called
// about every node.WatchInterval, and costs nothing while no statement is stalled.
func (m *Manager) BreakDeadlocks(nodes *catalog.Map) {
	if m.look(nodes) {
		m.look(nodes)
	}
}

// look reports whether it has seen a deadlock that another look could confirm.
func (m *Manager) look(nodes *catalog.Map) bool {
	d := &m.detector
	d.looks++
	var waits []wait
	waiters, answering := m.stalled(nodes), nodes.Nodes
	if len(waiters) > 0 {
		waits, answering = survey(m, nodes.Nodes, readWaits)
		waiters = slices.DeleteFunc(waiters, func(w *waiter) bool {
			return !slices.ContainsFunc(waits, func(x wait) bool { return slices.Contains(w.Backends, x.from) })
		})
	}
	if len(waiters) > 0 || d.published {
		d.published = len(waiters) > 0
		waiters = append(waiters, m.trade(answering, waiters)...)
	}
	before := map[wait]bool{}
	for _, w := range d.waits {
		before[w] = true
	}
	lastingWaits := slices.DeleteFunc(slices.Clone(waits), func(w wait) bool { return !before[w] })
	lastingWaiters := slices.DeleteFunc(slices.Clone(waiters), func(w *waiter) bool {
		return !slices.ContainsFunc(d.waiters, func(old *waiter) bool { return old.ID == w.ID && old.Look < w.Look })
	})
	d.waits, d.waiters = waits, waiters
	own := func(found deadlock) bool { return found.victim.txn != nil }
	ended := false
	for _, found := range findDeadlocks(lastingWaits, lastingWaiters) {
		if own(found) {
			found.end()
			ended = true
		}
	}
	return !ended && slices.ContainsFunc(findDeadlocks(waits, waiters), own)
}

// stalled describes this coordinator's stalled transactions that have several back ends.
func (m *Manager) stalled(nodes *catalog.Map) (waiters []*waiter) {
	seen := map[*Txn]bool{}
	for _, n := range nodes.Nodes {
		for _, stall := range n.Pool.Stalled() {
			t, ok := stall.Owner.(*Txn)
			if !ok || t.manager != m || seen[t] {
				continue
			}
			seen[t] = true
			if w := t.describe(); w != nil && len(w.Backends) > 1 {
				w.Look = m.detector.looks
				waiters = append(waiters, w)
			}
		}
	}
	return waiters
}

// describe returns nil for a transaction that is being cancelled, or that holds nothing.
func (t *Txn) describe() *waiter {
	if !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	if len(t.parts) == 0 {
		return nil // an age given now would pass to the next transaction
	}
	t.noteStart()
	w := &waiter{
		ID: fmt.Sprintf("%s/%p/%d", t.manager.name, t, t.serial), Began: t.began.Round(0), Fresh: t.serial == t.firstSerial, Yields: t.yields,
		txn: t, serial: t.serial, committing: t.committing,
	}
	for _, b := range t.backends() {
		w.Backends = append(w.Backends, backend{int32(b[0]), uint32(b[1])})
	}
	// The session's own back end may hold advisory locks.
	if t.pinned != nil && t.part(catalog.HomeID) == nil {
		w.Backends = append(w.Backends, backend{catalog.HomeID, t.pinned.PID()})
	}
	return w
}

// noteStart gives the transaction its age, once. The caller holds the lock.
func (t *Txn) noteStart() {
	if t.began.IsZero() {
		t.began, t.firstSerial = time.Now(), t.serial
	}
}

// Waits for the gate, and those of a move, are left out: they end by themselves.
var waitsStatement = node.Prepared(`SELECT pid, unnest(pg_blocking_pids(pid)), waitstart, locktype = 'tuple',
	  locktype = 'relation' AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock') AND waitstart > now() - interval '1.5 seconds' FROM pg_locks
	WHERE NOT granted AND relation IS DISTINCT FROM 'sherd.gate'::regclass
	  AND pid NOT IN (SELECT pid FROM pg_locks WHERE (locktype, classid, mode) = ('advisory', 1936221556, 'ExclusiveLock') AND pid IS NOT NULL)`)

// survey asks nodes at once, and returns what they say and which of them did. It leaves
// out a node that fails or is slow. No deadlock through that one is ended meanwhile.
func survey[T any](m *Manager, nodes []*catalog.Node, ask func(*catalog.Node, *node.Conn) ([]T, error)) (all []T, answering []*catalog.Node) {
	type answer struct {
		node  *catalog.Node
		items []T
		err   error
	}
	answers := make(chan answer, len(nodes))
	for _, n := range nodes {
		go func() {
			a := answer{node: n}
			a.err = n.Pool.Service(m.database, func(c *node.Conn) (err error) {
				a.items, err = ask(n, c)
				return err
			})
			answers <- a
		}()
	}
	timeout := time.After(lookPatience)
	for range nodes {
		select {
		case a := <-answers:
			if a.err != nil {
				m.log.Debug("cannot look for deadlocks", "database", m.database, "error", a.err)
				continue
			}
			all, answering = append(all, a.items...), append(answering, a.node)
		case <-timeout:
			return all, answering
		}
	}
	return all, answering
}

func readWaits(n *catalog.Node, c *node.Conn) (waits []wait, err error) {
	result, err := c.Run(&waitsStatement)
	for _, row := range result.Rows {
		from, _ := strconv.ParseUint(string(row[0]), 10, 32)
		to, _ := strconv.ParseUint(string(row[1]), 10, 32)
		waits = append(waits, wait{backend{n.ID, uint32(from)}, backend{n.ID, uint32(to)}, string(row[2]), string(row[3]) == "t", string(row[4]) == "t"})
	}
	return waits, err
}

var tradeStatement = node.Prepared(`WITH
	own AS (INSERT INTO sherd.waiters VALUES ($1, now(), $2) ON CONFLICT (coordinator) DO UPDATE SET seen = now(), waiters = $2),
	old AS (DELETE FROM sherd.waiters WHERE coordinator IN (
		SELECT coordinator FROM sherd.waiters WHERE coordinator <> $1 AND seen < now() - interval '1 hour' FOR UPDATE SKIP LOCKED))
	SELECT coordinator, waiters FROM sherd.waiters WHERE coordinator <> $1 AND seen > now() - interval '2 seconds'`)

// report is one coordinator's waiting transactions, as of one of its looks.
type report struct {
	coordinator string
	Look        uint64
	Waiters     []*waiter
}

// trade publishes own on nodes, and returns what the other coordinators have last published on any of them.
func (m *Manager) trade(nodes []*catalog.Node, own []*waiter) (others []*waiter) {
	text, _ := json.Marshal(report{Look: m.detector.looks, Waiters: own}) // it holds nothing that could fail
	reports, _ := survey(m, nodes, func(_ *catalog.Node, c *node.Conn) (reports []report, err error) {
		result, err := c.Run(tradeStatement.With(m.name, string(text)))
		for i := 0; err == nil && i < len(result.Rows); i++ {
			reports = append(reports, report{coordinator: string(result.Rows[i][0])})
			err = json.Unmarshal(result.Rows[i][1], &reports[i])
		}
		return reports, err
	})
	slices.SortFunc(reports, func(a, b report) int {
		return cmp.Or(cmp.Compare(a.coordinator, b.coordinator), cmp.Compare(b.Look, a.Look))
	})
	for _, r := range slices.CompactFunc(reports, func(a, b report) bool { return a.coordinator == b.coordinator }) {
		others = append(others, r.Waiters...)
	}
	return others
}

const (
	crossedDetail  = "The transaction waited for a lock on one node while it held, on another, what the holder was waiting for."
	shuffledDetail = "Statements that write on several nodes took their locks there in different orders."
)

// end fails the victim's statement, if it is still the same one and has not gone on to commit.
func (d deadlock) end() {
	detail := shuffledDetail
	if slices.ContainsFunc(d.members, func(w *waiter) bool { return !w.Fresh }) {
		detail = crossedDetail
	}
	cause := pgerr.New(pgerrcode.DeadlockDetected, "deadlock detected").WithDetail("%s", detail).WithHint("Retry the transaction.")
	t := d.victim.txn
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.serial == d.victim.serial && t.committing == d.victim.committing {
		t.eachBusy(func(c *node.Conn) { c.Abort(cause) })
	}
}

// Deadlock reports whether err ended a deadlock across nodes, and if so whether that was
// between first statements alone, which on one server would mostly have taken turns.
func Deadlock(err error) (across, shuffled bool) {
	if !pgerr.Is(err, pgerrcode.DeadlockDetected) {
		return false, false
	}
	detail := pgerr.From(err).Detail
	return detail == crossedDetail || detail == shuffledDetail, detail == shuffledDetail
}

// Restart is Rollback for a statement that is tried again. It keeps its age, so it is not the victim for ever.
func (t *Txn) Restart() {
	t.mu.Lock()
	began := t.began
	t.mu.Unlock()
	t.Rollback()
	t.mu.Lock()
	t.began = began
	t.mu.Unlock()
}
