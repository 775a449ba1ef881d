package ddl

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// keep returns the items of the statement's list whose subjects pass a test.
func (s *statement) keep(list []*pg.Node, passes func(*object) bool) []*pg.Node {
	var kept []*pg.Node
	for i, item := range list {
		if passes(s.subjects[i]) {
			kept = append(kept, item)
		}
	}
	return kept
}

func onEveryNode(o *object) bool { return !o.homeOnly() }

func (s *statement) dropOnWorkers() error {
	tree := sql.Clone(s.Tree)
	drop := tree.GetDropStmt()
	drop.Objects = s.keep(drop.Objects, onEveryNode)
	// Workers lack an index whose concurrent build failed on the home node, and the
	// statistics of temporary tables.
	if drop.RemoveType == pg.ObjectType_OBJECT_INDEX || drop.RemoveType == pg.ObjectType_OBJECT_STATISTIC_EXT {
		drop.MissingOk = true
	}
	return s.treeOnWorkers(tree)
}

func (s *statement) grantOnWorkers() error {
	tree := sql.Clone(s.Tree)
	grant := tree.GetGrantStmt()
	grant.Objects = s.keep(grant.Objects, onEveryNode)
	return s.treeOnWorkers(tree)
}

// alterSequenceOnWorkers restarts the workers' copies. Their position means nothing,
// and may lie outside the new bounds.
func (s *statement) alterSequenceOnWorkers() error {
	options := s.Tree.GetAlterSeqStmt().Options
	if !needsRestart(options) {
		return s.onWorkers(s.Text)
	}
	return s.onWorkers(s.withEnding(0, "RESTART"))
}

func needsRestart(options []*pg.Node) bool {
	return option(options, "restart") == nil &&
		slices.ContainsFunc([]string{"minvalue", "maxvalue", "as", "increment"}, func(name string) bool { return option(options, name) != nil })
}

// createFunctionOnWorkers leaves the body unchecked: the home node has checked it,
// and it may name objects that only the home node has.
func (s *statement) createFunctionOnWorkers() error {
	defer s.setTemporarily("check_function_bodies", "off")()
	return s.onWorkers(sql.PassTimeInRoutines(s.Text))
}

func (s *statement) createTableOnWorkers() error {
	if s.subjects[0].kind != "" || s.Tree.GetCreateStmt().Partbound == nil && !sql.ReadsClock(s.Text) {
		return s.onWorkers(s.Text)
	}
	tree := sql.Clone(s.Tree)
	for _, n := range tree.GetCreateStmt().TableElts {
		if def := n.GetColumnDef(); def != nil {
			expr := cmp.Or(constraint(def, pg.ConstrType_CONSTR_DEFAULT), constraint(def, pg.ConstrType_CONSTR_GENERATED)).GetRawExpr()
			if err := s.copyDefault(def.Colname, expr); err != nil {
				return err
			}
		}
	}
	if err := s.copyBound(s.subjects[0], &tree.GetCreateStmt().Partbound); err != nil {
		return err
	}
	return s.treeOnWorkers(tree)
}

// copyBound replaces a partition bound that depends on where or when it is evaluated
// with the value that it has on the home node.
func (s *statement) copyBound(partition *object, bound **pg.PartitionBoundSpec) error {
	if every(boundValues(*bound), func(n *pg.Node) bool { return n.GetColumnRef() != nil || isConstant(n) }) {
		return nil
	}
	stored, err := s.askExactly("SELECT pg_catalog.pg_get_expr(relpartbound, oid) FROM pg_catalog.pg_class WHERE oid = $1::pg_catalog.regclass", partition.SQL())
	if err != nil {
		return err
	}
	tree, err := parseStatement("CREATE TABLE p PARTITION OF t " + stored.Value())
	if err == nil {
		*bound = tree.GetCreateStmt().Partbound
	}
	return err
}

func boundValues(b *pg.PartitionBoundSpec) []*pg.Node {
	return slices.Concat(b.GetListdatums(), b.GetLowerdatums(), b.GetUpperdatums())
}
