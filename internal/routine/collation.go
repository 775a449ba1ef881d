package routine

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// A variable or a field can have a collation, a domain and a type modifier. A parameter has none, so they are spelled out where it is used.

func typeOf(c catalog.Column) catalog.Type {
	c.Type.Collation = c.Collation
	return c.Type
}

// collated gives a type the collation of the call's arguments.
func (f *frame) collated(t catalog.Type) catalog.Type {
	if t.Collatable {
		t.Collation = cmp.Or(f.Collation, t.Collation)
	}
	return t
}

// collationOf returns the collation that a parameter of a type would lack, or "".
func collationOf(t catalog.Type) string {
	if (t.Base == pgtype.NameOID || t.Base == pgtype.NameArrayOID) && t.Collation == `"C"` {
		return ""
	}
	return t.Collation
}

// applyDeclared leaves parameters bare where that makes no difference, since only so can they route a statement.
func (k *linker) applyDeclared(u use) (err error) {
	if len(k.declared) == 0 {
		return nil
	}
	var stored, equated, passed, shown []*pg.Node
	collations := map[string]bool{}
	matched := false // PostgreSQL matches expressions with each other, so they must be spelled alike
	sql.Walk(k.tree, func(n *pg.Node) bool {
		for _, row := range n.GetInsertStmt().GetSelectStmt().GetSelectStmt().GetValuesLists() {
			stored = append(stored, row.GetList().Items...)
		}
		for _, assignment := range n.GetUpdateStmt().GetTargetList() {
			stored = append(stored, assignment.GetResTarget().Val)
		}
		if e := n.GetAExpr(); slices.Equal(bind.Names(e.GetName()), []string{"="}) && e.Kind != pg.A_Expr_Kind_AEXPR_NULLIF {
			equated = append(append(equated, e.Lexpr, e.Rexpr), e.Rexpr.GetList().GetItems()...)
		}
		passed = append(append(passed, n.GetFuncCall().GetArgs()...), n.GetAArrayExpr().GetElements()...)
		shown = append(shown, keepModifiers(n)...)
		matched = matched || n.GetSelectStmt().GetDistinctClause() != nil || n.GetGroupingSet() != nil
		if n.GetCollateClause() != nil {
			collations["its own"] = true
		} else if name := collationOf(k.declared[n.GetParamRef()]); name != "" {
			collations[name] = true
		}
		return true
	})
	// Only the columns of a result show a modifier.
	if query := k.tree.GetSelectStmt(); u.expression && len(query.GetTargetList()) == 1 {
		shown = query.TargetList[0].GetResTarget().Val.GetRowExpr().GetArgs()
	} else if insert := k.tree.GetInsertStmt(); insert != nil {
		shown = nil
		for _, n := range insert.ReturningList {
			shown = append(shown, keepModifiers(n)...)
		}
	}
	sql.Walk(k.tree, func(n *pg.Node) bool {
		t, declared := k.declared[n.GetParamRef()]
		if !declared || err != nil || slices.Contains(stored, n) {
			return true
		}
		text, name := "$1"+aliasCast(t.Base), collationOf(t)
		shows := slices.Contains(shown, n) || matched && !slices.Contains(equated, n)
		if !t.Hidden && (t.OID != t.Base && slices.Contains(passed, n) || t.OID == t.Base && t.Typmod >= 0 && shows) {
			text += "::" + t.SQL
		}
		if name != "" && slices.Contains(equated, n) {
			var loose value
			if loose, err = k.frame.ask("SELECT sherd.nondeterministic($1)", k.frame.textValue(name)); !loose.isTrue() {
				name = ""
			}
		}
		switch {
		case name == "":
		case len(collations) > 1 && k.tree.GetCallStmt() == nil: // that of a subquery gives way, as a variable's does
			text = "(SELECT " + text + " COLLATE " + name + ")"
		default:
			text += " COLLATE " + name
		}
		if err == nil {
			var use *pg.Node
			use, err = bind.Expression(text, &pg.Node{Node: n.Node})
			n.Node = use.GetNode()
		}
		return false
	})
	return err
}

// keepModifiers returns the operands whose type modifier n can pass on.
func keepModifiers(n *pg.Node) (operands []*pg.Node) {
	for _, row := range n.GetSelectStmt().GetValuesLists() {
		operands = append(operands, row.GetList().Items...)
	}
	return slices.Concat(operands, []*pg.Node{n.GetResTarget().GetVal(), n.GetCaseWhen().GetResult(), n.GetCaseExpr().GetDefresult()},
		n.GetCoalesceExpr().GetArgs(), n.GetMinMaxExpr().GetArgs())
}

// findCollations gives the columns of q's result theirs, which its description does not have.
func (f *frame) findCollations(q *query, stmt *pg.Node, text string, types []uint32) error {
	if q.result == nil || stmt.GetCallStmt() != nil || !slices.ContainsFunc(q.result.types, func(t catalog.Type) bool { return t.Collatable }) {
		return nil
	}
	tree, err := f.bind(stmt)
	if err != nil {
		return err
	}
	collations, known := make([]string, len(q.result.types)), true
	for i, t := range q.result.types {
		if outputs := tree.Root.Outputs; len(outputs) == len(collations) && tree.Root.Left == nil && outputs[i].Var.Plain() && outputs[i].Var.Definition() != nil {
			collations[i] = outputs[i].Var.Definition().Collation
		} else if t.Collatable {
			known = false
		}
	}
	if !known && isCollated(tree) && !writes(tree) {
		collations, err = f.runner.Collations(text, types, len(collations))
	}
	for i := 0; err == nil && i < len(collations); i++ {
		if q.result.types[i].Collatable {
			q.result.types[i].Collation = collations[i]
		}
	}
	return err
}

// isCollated reports whether a statement involves any collation but the default.
func isCollated(tree *bind.Tree) bool {
	hasCollations := func(table *bind.Item) bool {
		return slices.ContainsFunc(table.Relation.Columns, func(c catalog.Column) bool { return c.Collation != "" && collationOf(typeOf(c)) != "" })
	}
	return slices.ContainsFunc(tree.Root.Tables, hasCollations) || sql.Contains(tree.Root.Node, func(n *pg.Node) bool { return n.GetCollateClause() != nil })
}

func writes(tree *bind.Tree) bool {
	return slices.ContainsFunc(tree.Queries, func(level *bind.Query) bool { return level.Target != nil })
}
