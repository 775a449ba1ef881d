package txn

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
)

const (
	// Patience is how long a reader that can start again may keep commits waiting, at first.
	Patience = 100 * time.Millisecond
	// gateLimit is how long a reader waits for a transaction that is in doubt.
	gateLimit = 10 * time.Second
	// spareLimit is that for nodes which the reader may never need.
	spareLimit = 2 * time.Second

	// ScopeSetting chooses the nodes of a REPEATABLE READ snapshot: "all", or "first".
	ScopeSetting = "sherd.snapshot_nodes"
)

// errAgain is returned by an attempt at snapshots that has to be repeated.
var errAgain = errors.New("the snapshots do not agree")

// snapshot is what a transaction block knows of the snapshots that it has taken on all nodes.
type snapshot struct {
	nodes *catalog.Map
	// exact says that it was taken while the rows were where nodes has them.
	exact bool
	// refuse says why a node that has no snapshot cannot join. If it is nil, any can.
	refuse func(*catalog.Node) error
}

// Together calls take, which must return once each of nodes has taken a snapshot, at
// a time when no transaction is committed on only some of them. If take lasts too
// long to be sure of that, it calls undo and tries again. Nodes are in order of id.
func (t *Txn) Together(nodes []*catalog.Node, patience time.Duration, take, undo func() error) error {
	if t.snapshot != nil {
		return take()
	}
	return t.together(nodes, patience, gateLimit, take, undo)
}

func (t *Txn) together(nodes []*catalog.Node, patience, limit time.Duration, take, undo func() error) error {
	const tries, maxPatience = 10, 30 * time.Second
	for try := range tries {
		err := t.gated(nodes, patience, limit, take)
		if !errors.Is(err, errAgain) {
			return err
		}
		if err := undo(); err != nil {
			return err
		}
		// The first failure is most likely a wait for a table's lock, which is over.
		if try > 0 {
			patience = min(4*patience, maxPatience)
		}
	}
	return Unsettled()
}

// Unsettled returns the error of a statement whose snapshots may not agree, and that cannot start again.
func Unsettled() error {
	return pgerr.New(pgerrcode.SerializationFailure, "could not take one snapshot across nodes").WithHint("Retry the transaction.")
}

func (t *Txn) gated(nodes []*catalog.Node, patience, limit time.Duration, take func() error) error {
	if len(nodes) < 2 || t.onStandby(nodes[1]) {
		return take()
	}
	if nodes[0].ID == catalog.HomeID { // it never prepares
		nodes = nodes[1:]
	}
	o, err := t.manager.gate.enter(nodes, patience, limit, t.interrupt)
	if err != nil {
		return err
	}
	defer o.leave()
	if err := t.Canceled(); err != nil {
		return err
	}
	if err := take(); err != nil || o.held() {
		return err
	}
	return errAgain
}

// Frozen returns the map under which the transaction's snapshot was taken, or nil if
// each statement takes its own.
func (t *Txn) Frozen() *catalog.Map {
	if t.snapshot == nil {
		return nil
	}
	return t.snapshot.nodes
}

// Postpone keeps Conn from taking the transaction's snapshot, until resume. It is for
// statements that take none in PostgreSQL, such as LOCK and SHOW.
func (t *Txn) Postpone() (resume func()) {
	outer := t.postponed
	t.postponed = true
	return func() { t.postponed = outer }
}

// postponesPlainly reports whether the snapshot is postponed, and a node can get the settings without taking one.
func (t *Txn) postponesPlainly() bool {
	return t.postponed && !t.onLoan() && t.withAlso(t.Settings).Plain()
}

// Spares reports whether the snapshot is postponed, and a question for n would take it in the transaction's
// back end. That one then has nothing but locks, so Borrow can do in place of Consult.
func (t *Txn) Spares(n *catalog.Node) bool {
	p := t.part(n.ID)
	return t.postponed && t.pinned == nil && !t.onLoan() && p != nil && p.begun && !p.queried
}

// Freeze opens a transaction, for a statement that only reads, in which nodes keep
// one snapshot. It locks tables first. Other nodes can join, to compute.
func (t *Txn) Freeze(nodes []*catalog.Node, tables []*catalog.Relation) error {
	if t.Begin(); t.Isolation() != Serializable {
		t.mode.Isolation = RepeatableRead
	}
	for _, n := range nodes {
		if _, err := t.enlist(n); err != nil {
			return err
		}
	}
	then, err := t.freezeExactly(func() error { return t.freeze(nodes, gateLimit, holdTables(tables)) })
	if err != nil {
		return err
	}
	t.snapshot = &snapshot{}
	return t.keepMap(then)
}

var (
	snapshotStatement   = node.Prepared("SELECT true")
	holdTablesStatement = node.Prepared("SELECT sherd.hold_tables($1, $2)")
)

func holdTables(tables []*catalog.Relation) *node.Statement {
	schemas, names := make([]string, len(tables)), make([]string, len(tables))
	for i, r := range tables {
		schemas[i], names[i] = r.Schema, r.Name
	}
	return holdTablesStatement.With(catalog.ArrayLiteral(schemas), catalog.ArrayLiteral(names))
}

// freeze runs first, which says whether its snapshot is good, as each node's first query.
func (t *Txn) freeze(nodes []*catalog.Node, limit time.Duration, first *node.Statement) error {
	fresh := t.First() == nil
	return t.together(nodes, Patience, limit, func() error {
		parts := make([]*part, len(nodes))
		for i, n := range nodes {
			parts[i] = t.part(n.ID)
		}
		good := true
		err := t.each(parts, func(p *part) error {
			if err := t.ready(p); err != nil {
				return err
			}
			return p.conn.Start(first)
		}, func(p *part) error {
			result, err := p.conn.Collect()
			good = good && result.Value() == "t"
			return err
		})
		if err == nil && !good {
			return errAgain
		}
		return err
	}, func() error {
		if !fresh {
			return Unsettled()
		}
		return t.restart()
	})
}

// restart rolls back blocks that hold nothing but a snapshot.
func (t *Txn) restart() error {
	begun := t.begun()
	for _, p := range begun {
		p.begun = false
	}
	return t.each(begun, start(&rollbackStatement), drain)
}

// fixSnapshot takes the snapshot of a transaction whose first query
// needs first. A node cannot take a past snapshot later, so all take theirs now. One
// that is in trouble is left out, and fails only the statements that need it.
func (t *Txn) fixSnapshot(first *catalog.Node) error {
	if _, err := t.enlist(first); err != nil {
		return err
	}
	scope, _ := t.Settings.Get(ScopeSetting)
	switch strings.ToLower(scope) {
	case "", "all":
	case "first":
		return t.freezeOne(first, pgerr.Unsupported("the transaction's snapshot covers only its first node").
			WithHint("Keep the transaction to one distribution key value, or set %s to all.", ScopeSetting))
	default:
		return pgerr.New(pgerrcode.InvalidParameterValue, "invalid value for parameter %q: %q", ScopeSetting, scope).WithHint("Available values: all, first.")
	}
	fresh, missing := t.First() == nil, map[int32]error{}
	for {
		nodes := slices.DeleteFunc(slices.Clone(t.Map.Nodes), func(n *catalog.Node) bool {
			if missing[n.ID] == nil {
				_, missing[n.ID] = t.enlist(n)
			}
			return missing[n.ID] != nil
		})
		then, err := t.freezeExactly(func() error { return t.freeze(nodes, spareLimit, &snapshotStatement) })
		if err == nil {
			t.keepSnapshot(nodes, func(n *catalog.Node) error {
				if err := missing[n.ID]; err != nil {
					return err
				}
				return pgerr.New(pgerrcode.SerializationFailure, "node %s was added after the transaction took its snapshot", n.Pool.Address())
			})
			return t.keepMap(then)
		}
		if !fresh || t.Canceled() != nil || t.part(first.ID).conn.Broken() {
			return err
		}
		_ = t.restart() // a connection that fails is closed
		lost := slices.IndexFunc(nodes, func(n *catalog.Node) bool { return t.part(n.ID).conn.Broken() })
		if lost < 0 {
			return t.freezeOne(first, pgerr.New(pgerrcode.SerializationFailure, "the transaction's snapshot covers only its first node").
				WithDetail("%s", pgerr.From(err).Message).WithHint("Retry the transaction."))
		}
		missing[nodes[lost].ID] = lostConnection(t.part(nodes[lost].ID).conn)
	}
}

func (t *Txn) freezeOne(n *catalog.Node, refusal error) error {
	t.keepSnapshot([]*catalog.Node{n}, func(*catalog.Node) error { return refusal })
	return nil
}

func (t *Txn) keepSnapshot(nodes []*catalog.Node, refuse func(*catalog.Node) error) {
	for _, n := range nodes {
		p := t.part(n.ID)
		p.frozen, p.queried = true, true
	}
	t.snapshot = &snapshot{nodes: t.Map, refuse: refuse}
}

// checkSnapshot takes the transaction's snapshot if it is due, and refuses a node that it does not cover.
func (t *Txn) checkSnapshot(n *catalog.Node) error {
	if t.snapshot == nil {
		if !t.freezesAll() || t.postponesPlainly() {
			return nil
		}
		if t.postponed {
			// These settings are applied by a query, which inside the block would take the snapshot.
			p, err := t.enlist(n)
			if err != nil || p.conn.Has(t.Settings) {
				return err
			}
			if !p.begun {
				return p.conn.ApplyNow(t.Settings)
			}
		}
		if err := t.fixSnapshot(n); err != nil {
			return err
		}
	}
	if p := t.part(n.ID); t.snapshot.refuse != nil && !t.postponed && (p == nil || !p.frozen) {
		return t.snapshot.refuse(n)
	}
	return nil
}
