package plan

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/sql"
)

// sift returns a late task's statement, made to leave out the rows that it would not have found under
// the shared snapshot, or nil if it cannot tell them. See node/14_newcomers.sql.
//
// A row is found together with the rows that it is joined to. If an update has given it other
// partners since, it is left out, as in PostgreSQL.
func (p *planner) sift(t *Task, tree *bind.Tree) *pg.Node {
	q := tree.Root
	item := held(q)
	if item == nil || !namesVersions(item) || !readsOnly(q, item) || q.Target == nil && p.options.Home {
		return nil
	}
	stmt := sql.Clone(q.Node)
	condition := conditionSlot(stmt)
	// A row that is left out would count as not matched by the source.
	if merge := stmt.GetMergeStmt(); condition == nil || merge != nil && mergesBySource(merge) {
		return nil
	}
	identity := []*pg.Node{bind.ColumnRef(item.Name, "tableoid"), bind.ColumnRef(item.Name, "ctid")}
	var matches *pg.SelectStmt
	var found *pg.Node
	if q.Target == nil && !waitsFor(item) {
		// A row that has been updated since was locked at some time during the statement, so it may be skipped.
		matches = selectValues(identity, []*pg.Node{rangeNode(item.Range)}, nil)
		found = expr("sherd.saw($1, $2)", identity...)
	} else {
		f := p.finding(tree)
		partners, named := partnersOf(item)
		if !named || !f.whole || len(columnsIn(tree, item, f.dropped)) > 0 {
			return nil
		}
		identity = append(identity, digest(partners...))
		matches = selectValues(identity, f.from, f.conditions)
		matches.WithClause = *withClause(q)
		found = expr("((SELECT sherd.newcomers()) OPERATOR(pg_catalog.?) pg_catalog.concat($1, $2, $3)) IS NOT TRUE", identity...)
		t.Overtakable = item.Relation.Partitioned
	}
	*condition = and(append(conjuncts(*condition), expr(
		"CASE WHEN pg_catalog.age($1) OPERATOR(pg_catalog.>) (SELECT sherd.horizon(true)) THEN true ELSE $2 END", bind.ColumnRef(item.Name, "xmin"), found))...)
	t.Matches = p.generate(selectNode(matches))
	return stmt
}

// namesVersions reports whether a statement can refer to an item's system columns. That takes
// a privilege, and brings in policies, that a write may not need.
func namesVersions(item *bind.Item) bool {
	table := item.Relation
	return item.Kind == bind.Table && visible(item) && table.Readable &&
		(item != item.Query.Target || !table.Rules && (!table.RowSecurity || len(item.Used) > 0))
}

// partnersOf returns the values of the rows that item is joined to. It reports false if they
// cannot be named, or if an outer join would keep a row that has lost its partner.
func partnersOf(item *bind.Item) (values []*pg.Node, ok bool) {
	for join := item.Parent; join != nil; join = join.Parent {
		if join.Join.Jointype != pg.JoinType_JOIN_INNER {
			return nil, false
		}
	}
	for _, other := range item.Query.Leaves() {
		if other != item {
			used, ok := usedValues(other)
			if !ok {
				return nil, false
			}
			values = append(values, used...)
		}
	}
	return values, true
}
