package txn

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/node"
	"sherd/internal/pgerr"
)

// Isolation levels, as SQL spells them.
const (
	ReadCommitted  = "read committed"
	RepeatableRead = "repeatable read"
	Serializable   = "serializable"
)

// Mode holds a transaction's modes as SQL. An empty field leaves the session's default.
type Mode struct {
	Isolation  string // one of the isolation levels
	ReadOnly   string // READ ONLY or READ WRITE
	Deferrable string // DEFERRABLE or NOT DEFERRABLE
}

func (m Mode) sql() string {
	if m.Isolation != "" {
		m.Isolation = "ISOLATION LEVEL " + m.Isolation
	}
	return strings.Join([]string{m.Isolation, m.ReadOnly, m.Deferrable}, " ")
}

// or fills the empty fields of m from other.
func (m Mode) or(other Mode) Mode {
	return Mode{cmp.Or(m.Isolation, other.Isolation), cmp.Or(m.ReadOnly, other.ReadOnly), cmp.Or(m.Deferrable, other.Deferrable)}
}

const setMode = "SET TRANSACTION "

var (
	beginStatement    = node.Prepared("BEGIN")
	commitStatement   = node.Prepared("COMMIT")
	rollbackStatement = node.Prepared("ROLLBACK")

	// A block names its level, since a node's default may have changed while the session was open.
	beginStatements = func() map[Mode]*node.Statement {
		statements := map[Mode]*node.Statement{{}: &beginStatement}
		for _, m := range []Mode{{Isolation: ReadCommitted}, {Isolation: RepeatableRead}, {Isolation: Serializable}} {
			statements[m] = new(node.Prepared("BEGIN " + m.sql()))
		}
		return statements
	}()
)

// savepoint is a user's savepoint, or the start of the transaction, with the
// statements that have changed the transaction's state since.
type savepoint struct {
	name   string
	replay []string
	hooks  int  // how many there were before it
	mode   Mode // before it
}

// Mode returns the modes that the transaction was given.
func (t *Txn) Mode() Mode { return t.mode }

// Isolation returns the isolation level.
func (t *Txn) Isolation() string { return cmp.Or(t.mode.Isolation, t.SessionIsolation()) }

// SessionIsolation returns the level of a transaction that is given none.
func (t *Txn) SessionIsolation() string {
	level, _ := t.Settings.Get("default_transaction_isolation")
	return cmp.Or(level, t.DefaultIsolation)
}

// KeepDefaults says that the open transaction began with these modes, unless it was given others.
func (t *Txn) KeepDefaults(m Mode) {
	t.mode = t.mode.or(m)
	for i := range t.savepoints {
		t.savepoints[i].mode = t.savepoints[i].mode.or(m)
	}
}

// KeepsSnapshot reports whether the isolation level has one snapshot for the whole transaction.
func (t *Txn) KeepsSnapshot() bool {
	level := t.Isolation()
	return level == RepeatableRead || level == Serializable
}

// SetMode changes the modes of the open transaction that m names.
func (t *Txn) SetMode(m Mode) error {
	if m == (Mode{}) {
		return nil
	}
	if len(t.begun()) > 0 || len(t.savepoints) > 0 {
		if err := t.Broadcast(setMode + m.sql()); err != nil {
			return err
		}
	}
	t.mode = m.or(t.mode)
	return nil
}

// Broadcast runs a statement that changes the transaction's state, such as SET
// CONSTRAINTS, on the nodes that have joined and on each that joins later.
func (t *Txn) Broadcast(sql string) error {
	if err := t.each(t.begun(), start(&node.Statement{SQL: sql}), drain); err != nil {
		return err
	}
	if len(t.savepoints) == 0 {
		t.savepoints = append(t.savepoints, savepoint{mode: t.mode})
	}
	last := &t.savepoints[len(t.savepoints)-1]
	last.replay = append(last.replay, sql)
	return nil
}

// catchUp queues what brings a joining node to the transaction's state.
func (t *Txn) catchUp(c *node.Conn) {
	mode := t.mode
	if len(t.savepoints) > 0 {
		mode = t.savepoints[0].mode
	}
	mode.Isolation = cmp.Or(mode.Isolation, t.SessionIsolation())
	if begin := beginStatements[mode]; begin != nil {
		c.Queue(begin)
	} else {
		c.Queue(&node.Statement{SQL: "BEGIN " + mode.sql()})
	}
	for i, s := range t.savepoints {
		if i > 0 {
			c.Queue(savepointStatement("SAVEPOINT", i))
		}
		for _, sql := range s.replay {
			c.Queue(&node.Statement{SQL: sql})
		}
	}
}

// On the nodes a savepoint is named by its depth.
func savepointStatement(verb string, depth int) *node.Statement {
	return &node.Statement{SQL: verb + " s" + strconv.Itoa(depth)}
}

// Savepoint sets a savepoint in the open transaction.
func (t *Txn) Savepoint(name string) error {
	if len(t.savepoints) == 0 {
		t.savepoints = append(t.savepoints, savepoint{mode: t.mode})
	}
	if err := t.each(t.begun(), start(savepointStatement("SAVEPOINT", len(t.savepoints))), drain); err != nil {
		return err
	}
	t.savepoints = append(t.savepoints, savepoint{name: name, hooks: len(t.hooks), mode: t.mode})
	return nil
}

func (t *Txn) findSavepoint(name string) (int, error) {
	for i := len(t.savepoints) - 1; i > 0; i-- {
		if t.savepoints[i].name == name {
			return i, nil
		}
	}
	return 0, pgerr.New(pgerrcode.InvalidSavepointSpecification, "savepoint %q does not exist", name)
}

// Release drops a savepoint and those after it, and keeps their work. A mode that was set under them ends.
func (t *Txn) Release(name string) error {
	depth, err := t.findSavepoint(name)
	if err != nil {
		return err
	}
	if err := t.each(t.begun(), start(savepointStatement("RELEASE", depth)), drain); err != nil {
		return err
	}
	for _, s := range t.savepoints[depth:] {
		kept := slices.DeleteFunc(s.replay, func(sql string) bool { return strings.HasPrefix(sql, setMode) })
		t.savepoints[depth-1].replay = append(t.savepoints[depth-1].replay, kept...)
	}
	t.savepoints, t.mode = t.savepoints[:depth], t.savepoints[depth].mode
	return nil
}

// RollbackTo undoes the work since a savepoint, on nodes that joined later too.
func (t *Txn) RollbackTo(name string) error {
	depth, err := t.findSavepoint(name)
	if err != nil {
		return err
	}
	if err := t.each(t.begun(), start(savepointStatement("ROLLBACK TO", depth)), drain); err != nil {
		return err
	}
	for i := range t.parts {
		p := &t.parts[i]
		if p.settings = nil; p.writes {
			t.noteWrite(p)
		}
	}
	t.savepoints = t.savepoints[:depth+1]
	s := &t.savepoints[depth]
	s.replay, t.mode = nil, s.mode
	t.runHooks(s.hooks, false)
	return nil
}

// each runs one round: send on every part, and then receive on every part that
// took it. It returns their errors, joined.
func (t *Txn) each(parts []*part, send, receive func(*part) error) error {
	var failures []error
	sent := slices.DeleteFunc(slices.Clone(parts), func(p *part) bool {
		err := send(p)
		failures = append(failures, err)
		return err != nil
	})
	for _, p := range sent {
		failures = append(failures, receive(p))
	}
	return errors.Join(failures...)
}

func start(s *node.Statement) func(*part) error {
	return func(p *part) error { return p.conn.Start(s) }
}

func drain(p *part) error { return p.conn.Drain() }
