package ddl

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/trigger"
	"sherd/internal/txn"
)

// noSession marks a back end's currval and lastval, which filling a column can set, as
// nobody's, so that they are cleared before anyone reads them.
const noSession = math.MaxUint64

// ask runs a query of this package's on the home node, as the session.
func (s *statement) ask(query string, args ...string) (node.Result, error) {
	return s.askNode(s.view.Map.Home(), node.Statement{SQL: query}.With(args...))
}

func (s *statement) askNode(n *catalog.Node, query *node.Statement) (node.Result, error) {
	conn, err := s.client.Txn.Conn(n, txn.Read)
	if err != nil {
		return node.Result{}, err
	}
	query.Mute = true
	return conn.Run(query)
}

// onNodes runs text on nodes, all at once, and returns the error of the first that
// failed. The tag and the notices are the home node's.
func (s *statement) onNodes(nodes []*catalog.Node, text string) error {
	conns := make([]*node.Conn, len(nodes))
	for i, n := range nodes {
		conn, err := s.client.Txn.Conn(n, txn.Write)
		if err == nil && s.alone {
			err = conn.ApplyNow(s.client.Txn.Settings) // the statement must be first in its batch
		}
		if err == nil {
			err = conn.Start(&node.Statement{SQL: text, Mute: n.ID != catalog.HomeID})
		}
		if err != nil {
			return err
		}
		conn.SequenceUser, conns[i] = noSession, conn
	}
	var first error
	for i, conn := range conns {
		result, err := conn.Collect()
		if nodes[i].ID == catalog.HomeID {
			s.tag = result.Tag
		}
		if first == nil {
			first = pgerr.KeepPosition(err, text, s.Text)
		}
		// What cannot be rolled back runs to its end, so that its outcome is known.
		if first != nil && !s.alone {
			break
		}
	}
	return first
}

func (s *statement) onHome(text string) error { return s.onNodes(s.view.Map.Nodes[:1], text) }

// onWorkers runs what has succeeded on the home node.
func (s *statement) onWorkers(text string) error { return s.onSomeWorkers(s.view.Map.Workers(), text) }

func (s *statement) onSomeWorkers(workers []*catalog.Node, text string) error {
	if s.timed && !s.alone { // their routines get the time that the home node's have had
		now, err := s.ask("SELECT sherd.portable(pg_catalog.now())")
		if err != nil {
			return err
		}
		defer s.client.Txn.Also("sherd.now", now.Value())()
	}
	err := s.onNodes(workers, text)
	if e, ok := errors.AsType[*pgerr.Error](err); ok && slices.Contains(undefinedObject, e.Code) {
		return pgerr.Unsupported("the statement uses an object that only the home node has").
			WithDetail("On another node, %s.", e.Message).
			WithHint("A permanent object cannot use a temporary one, nor Sherd's management functions and views.")
	}
	return err
}

var undefinedObject = []string{
	pgerrcode.UndefinedTable, pgerrcode.UndefinedFunction, pgerrcode.UndefinedObject, pgerrcode.InvalidSchemaName,
}

// treeOnWorkers is onWorkers for a changed copy of the statement.
func (s *statement) treeOnWorkers(tree *pg.Node) error { return s.treeOn(s.view.Map.Workers(), tree) }

func (s *statement) treeOn(workers []*catalog.Node, tree *pg.Node) error {
	text, err := s.textOf(tree)
	if err != nil {
		return err
	}
	return s.onSomeWorkers(workers, text)
}

// setTemporarily changes a setting for this package's own statements, until restore.
func (s *statement) setTemporarily(name, value string) (restore func()) {
	t, settings := s.client.Txn, s.client.Txn.Settings
	t.Settings = settings.With(name, value)
	return func() { t.Settings = settings }
}

// publish makes every session see the change, once it has committed.
func (s *statement) publish() error {
	if affectsLogins(s.Tree) {
		s.client.Txn.AddHook(txn.Hook{Done: s.client.DB.Cluster.Retire})
	}
	if !affectsPlans(s.Tree) {
		return nil
	}
	if s.alone {
		s.client.Txn.Begin()
		if _, err := s.ask("SELECT"); err != nil {
			return err
		}
	}
	s.client.CatalogChanged()
	if definesEventCode(s.Tree) {
		if err := s.checkEventTriggers(); err != nil {
			return err
		}
	}
	if name := concernsTriggers(s.Tree); name != "" {
		var change catalog.Change
		change.Add(s.subjects[0].Schema, name)
		for _, cmd := range s.Tree.GetAlterTableStmt().GetCmds() {
			if partition := cmd.GetAlterTableCmd().GetDef().GetPartitionCmd(); partition != nil {
				change.Add(partition.Name.Schemaname, partition.Name.Relname)
			}
		}
		return trigger.Reconsider(s.client, change)
	}
	return nil
}

// concernsTriggers returns the name of what a statement defines, if that can change where a trigger may run.
func concernsTriggers(tree *pg.Node) (name string) {
	if f := tree.GetCreateFunctionStmt(); f != nil {
		_, name = splitName(f.Funcname)
	} else if f := tree.GetAlterFunctionStmt(); f != nil {
		_, name = splitName(f.Func.Objname)
	}
	table := cmp.Or(tree.GetCreateTrigStmt().GetRelation(), tree.GetCreateStmt().GetRelation(), tree.GetAlterTableStmt().GetRelation(), tree.GetViewStmt().GetView())
	return cmp.Or(name, table.GetRelname(), tree.GetRenameStmt().GetNewname())
}

// catchUp takes the newest map, once the statement holds its locks on the home node.
// It fails if a subject was placed, or made local, after it was resolved or after the
// transaction's snapshot.
func (s *statement) catchUp() (err error) {
	if s.view, err = s.client.View(); err != nil {
		return err
	}
	for _, o := range s.subjects {
		if o.Root != 0 && s.view.Map.Moved(&o.Relation) {
			return catalog.Stale(o.Name)
		}
	}
	return nil
}
