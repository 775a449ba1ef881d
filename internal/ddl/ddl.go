// Package ddl runs utility statements: on the home node first, and then as written
// on every other node, in one distributed transaction.
//
// A statement goes through these steps:
//
//   - subject.go and resolve.go find the objects that it is about, and so whether
//     it concerns temporary ones, which only the home node has.
//   - refuse.go, code.go and events.go turn down what no node could do right.
//   - The home node runs it, which gives the client PostgreSQL's own tag, notices
//     and errors, and makes conflicting statements queue there.
//   - The workers run it, changed only where they would otherwise come to differ.
//   - Package placement brings the map and the guards up to date.
package ddl

import (
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/cluster"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// Request is one statement to run.
type Request struct {
	Text string
	Tree *pg.Node
	// InBlock says that an explicit or multi-statement transaction is under way.
	InBlock bool
	// Execute runs one SELECT, INSERT, UPDATE or DELETE through the planner, in the
	// same transaction, and drops its rows. With a prefix, such as DECLARE c CURSOR FOR,
	// the two run as one statement on the home node.
	Execute func(prefix, sql string) (tag string, err error)
	// Firing calls write, and runs the triggers that it leaves to the coordinator.
	Firing func(f plan.Firing, passTime bool, write func() error) error
}

// statement is a Request under way.
type statement struct {
	Request
	client *cluster.Client
	view   cluster.View // without the statement's own changes
	// alone says that each node runs the statement in a transaction of its own.
	alone bool
	tag   string // of the home node's last statement
	// timed says that effectsOf has met a routine which uses the transaction's start time.
	timed bool

	subjects []*object // what the statement creates, changes or drops
	mentions []*object // the other relations that it names
}

// Run runs a statement that Handles takes, or a write to a system catalog, and returns its
// command tag. The caller then commits or rolls back.
func Run(c *cluster.Client, r Request) (tag string, err error) {
	name := standaloneName(r.Tree)
	if name != "" && r.InBlock {
		return "", pgerr.New(pgerrcode.ActiveSQLTransaction, "%s cannot run inside a transaction block", name)
	}
	alone := name != "" || isMaintenance(r.Tree) && !r.InBlock
	defer c.Txn.Exempt(!usesRows(r.Tree))()
	execute := r.Execute
	r.Execute = func(prefix, query string) (string, error) {
		defer c.Txn.Exempt(false)()
		return execute(prefix, query)
	}
	view, err := c.View()
	if err != nil {
		return "", err
	}
	if !alone {
		c.Txn.Begin()
	}
	attempt := func() error {
		s := &statement{Request: r, client: c, view: view, alone: alone}
		s.Tree = sql.Clone(r.Tree)
		defer func() { tag = s.tag }()
		return s.run()
	}
	if alone || !locksTables(r.Tree) {
		err = attempt()
	} else {
		err = c.Txn.Yielding(attempt)
	}
	return tag, err
}

func (s *statement) run() error {
	if lock := s.Tree.GetLockStmt(); lock != nil {
		return s.lock(lock)
	}
	if concernsCitus(s.Tree) {
		return s.citusExtension()
	}
	if err := s.resolve(); err != nil {
		return err
	}
	if mayFireEvents(s.Tree) {
		if err := s.checkEventTriggers(); err != nil {
			return err
		}
	}
	if isMaintenance(s.Tree) {
		s.compactFirst()
		return s.maintain()
	}
	if err := s.refuse(); err != nil {
		return err
	}
	if err := s.checkBounds(); err != nil {
		return err
	}
	return s.runColumnar(s.dispatch)
}

func (s *statement) dispatch() error {
	switch n := s.Tree.Node.(type) {
	case *pg.Node_TruncateStmt:
		return s.truncate(n.TruncateStmt)
	case *pg.Node_CreateTableAsStmt:
		return s.createAs(n.CreateTableAsStmt)
	case *pg.Node_SelectStmt:
		return s.selectInto()
	case *pg.Node_RefreshMatViewStmt:
		return s.refresh(n.RefreshMatViewStmt)
	case *pg.Node_CreateSchemaStmt:
		return s.createSchema(n.CreateSchemaStmt)
	case *pg.Node_CreateStmt:
		return s.change(s.Text, s.createTableOnWorkers)
	case *pg.Node_AlterTableStmt:
		if s.alone && s.subjects[0].placed() {
			return s.detachAtOnce()
		}
		return s.alterTable()
	case *pg.Node_IndexStmt:
		return s.createIndex(n.IndexStmt)
	case *pg.Node_ViewStmt, *pg.Node_CreateDomainStmt, *pg.Node_AlterDomainStmt, *pg.Node_CreatePolicyStmt, *pg.Node_AlterPolicyStmt:
		return s.change(s.Text, s.defineOnWorkers)
	case *pg.Node_DropStmt:
		return s.change(s.Text, s.dropOnWorkers)
	case *pg.Node_GrantStmt:
		return s.change(s.Text, s.grantOnWorkers)
	case *pg.Node_AlterSeqStmt:
		return s.change(s.Text, s.alterSequenceOnWorkers)
	case *pg.Node_CreateFunctionStmt:
		return s.change(s.Text, s.createFunctionOnWorkers)
	case *pg.Node_CreateRoleStmt:
		return s.defineRole(&pg.RoleSpec{Rolename: n.CreateRoleStmt.Role}, n.CreateRoleStmt.Options)
	case *pg.Node_AlterRoleStmt:
		return s.defineRole(n.AlterRoleStmt.Role, n.AlterRoleStmt.Options)
	case *pg.Node_CreatedbStmt:
		return s.createDatabase(n.CreatedbStmt)
	case *pg.Node_DropdbStmt:
		return s.dropDatabase(n.DropdbStmt)
	case *pg.Node_AlterSystemStmt:
		return s.alterSystem(n.AlterSystemStmt.Setstmt)
	case *pg.Node_CreateTableSpaceStmt:
		return s.createTablespace(n.CreateTableSpaceStmt)
	}
	if rename := s.Tree.GetRenameStmt(); rename.GetRelation() != nil && !rename.Relation.Inh && s.subjectIsAppended() {
		return pgerr.Unsupported("cannot rename a part of ONLY the append-distributed table %q", s.subjects[0].Name).WithHint("Leave out ONLY.")
	}
	if WrittenBy(s.Tree) != nil {
		return s.editCatalog()
	}
	if name := movedDatabase(s.Tree); name != "" {
		return s.moveDatabase(name)
	}
	return s.everywhere(s.Text)
}

// everywhere is change for a statement that is the same on every node.
func (s *statement) everywhere(text string) error {
	return s.change(text, func() error { return s.onWorkers(text) })
}

// change runs text on the home node and then, unless its subjects exist only
// there, calls workers to do the same on the others.
func (s *statement) change(text string, workers func() error) error {
	if slices.ContainsFunc(s.subjects, (*object).temporary) {
		if err := s.client.TemporaryChanged(s.view.Map.Home()); err != nil {
			return err
		}
	}
	if len(s.subjects) > 0 && every(s.subjects, (*object).homeOnly) {
		if err := s.onHome(text); err != nil || every(s.subjects, (*object).temporary) {
			return err
		}
		return s.publish()
	}
	err := placement.Before(s.client)
	if err == nil {
		err = s.onHome(text)
	}
	if err == nil {
		err = s.catchUp()
	}
	if err == nil {
		err = s.refuseTemporaryMentions()
	}
	if err == nil {
		err = workers()
	}
	if err == nil && !s.alone && (affectsPlacement(s.Tree) || s.Tree.GetIndexStmt() != nil && s.subjectIsAppended()) {
		err = placement.Reconcile(s.client)
	}
	if err != nil {
		return err
	}
	return s.publish()
}

func every[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
