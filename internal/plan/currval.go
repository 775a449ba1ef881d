package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// returnDrawn has currval and lastval in an INSERT's RETURNING return the column that each row has drawn a value for.
// It does so only where that is the one sequence which the statement advances.
func (p *planner) returnDrawn(tree *bind.Tree) *bind.Tree {
	q, stmt := tree.Root, tree.Root.Node.GetInsertStmt()
	in := newInsertion(q)
	serial := slices.DeleteFunc(usedDefaults(q), func(c catalog.Column) bool { return !p.homeDefault(c) })
	if !usesSequenceState(pg.MakeListNode(stmt.ReturningList)) || len(serial) != 1 || serial[0].Sequence == "" || len(p.plan.Sequences) != 1 ||
		q.Unclear || q.Target.Sub != nil || !in.table.Readable || stmt.OnConflictClause.GetTargetList() != nil || slices.Contains(in.columns, in.table.Column(serial[0].Name)) {
		return tree
	}
	spellOut := func(n *pg.Node) *pg.Node {
		if name := tree.Builtin(n); name == "lastval" || name == "currval" && p.namesSequence(tree, n.GetFuncCall().Args[0], in.table, serial[0]) {
			return expr("$1::pg_catalog.int8", bind.ColumnRef(q.Target.Name, serial[0].Name))
		}
		return nil
	}
	stmt.ReturningList = nil
	for _, o := range q.Outputs {
		if len(tree.Inspect(o.Expr).Subqueries) == 0 {
			o.Expr = bind.Rewrite(o.Expr, spellOut)
		}
		stmt.ReturningList = append(stmt.ReturningList, target(o.Name, o.Expr))
	}
	p.edited = true
	return p.bind(q.Node)
}

// namesSequence reports whether value is sure to name the sequence of column c.
func (p *planner) namesSequence(tree *bind.Tree, value *pg.Node, table *catalog.Relation, c catalog.Column) bool {
	p.literals.fix(value)
	value = uncast(value)
	if tree.Builtin(value) == "pg_get_serial_sequence" {
		args := value.GetFuncCall().Args
		return p.relationNamed(args[0].GetAConst().GetSval().GetSval()) == table.OID && args[1].GetAConst().GetSval().GetSval() == c.Name
	}
	sequence := p.relationNamed(c.Sequence)
	return sequence != 0 && p.relationNamed(value.GetAConst().GetSval().GetSval()) == sequence
}

// relationNamed returns the OID of the relation that text names as a regclass, or 0.
func (p *planner) relationNamed(text string) uint32 {
	names := append([]string{"", ""}, identifiers(text)...)
	r, err := p.env.Relation(names[len(names)-2], names[len(names)-1])
	if p.fail(err); r == nil {
		return 0
	}
	return r.OID
}

func usesSequenceState(tree *pg.Node) bool { return sql.Contains(tree, readsSequenceState) }

func readsSequenceState(n *pg.Node) bool {
	name := catalogCall(n)
	return name == "currval" || name == "lastval"
}
