package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// IsClockType reports whether t is a date or a time, and so can be written as 'now'.
func IsClockType(t catalog.Type) bool {
	return slices.Contains([]uint32{pgtype.TimestamptzOID, pgtype.TimestampOID, pgtype.DateOID, pgtype.TimeOID, pgtype.TimetzOID}, t.Base)
}

func isNowLiteral(n *pg.Node) bool {
	return strings.EqualFold(strings.TrimSpace(n.GetAConst().GetSval().GetSval()), "now")
}

var nowInside = regexp.MustCompile(`(?i)^\s*([{([](.*\W)?)?now(\W|$)`)

// mayReadClock reports whether n is a literal that is 'now', or an array or a range with it.
func mayReadClock(n *pg.Node) bool { return nowInside.MatchString(n.GetAConst().GetSval().GetSval()) }

// callNow turns the literal 'now' into a call of now(), which can have one value on all nodes.
// It does so where the literal is cast to a date or a time, or is stored in or compared with a column that is one.
func (p *planner) callNow(tree *bind.Tree) *bind.Tree {
	if !sql.Contains(p.stmt.Tree, isNowLiteral) {
		return tree
	}
	// Unlike a call, CASE leaves an output the name that it had.
	const now = "CASE WHEN true THEN pg_catalog.now() END"
	meets := func(value *pg.Node, c *catalog.Column) {
		if isNowLiteral(value) && c != nil && IsClockType(c.Type) {
			value.Node = p.cast(expr(now), c.Type.Bare).Node
		}
	}
	for _, q := range tree.Queries {
		storedValues(q, meets)
	}
	sql.Walk(p.stmt.Tree, func(n *pg.Node) bool {
		if cast := n.GetTypeCast(); isNowLiteral(p.belowText(cast.GetArg())) {
			if IsClockType(p.castType(cast.TypeName, false)) {
				cast.Arg = expr(now)
			}
		}
		if e := n.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_BETWEEN && isNowLiteral(e.Lexpr) { // each bound gives it a type
			n.Node = expr("$1 >= $2 AND $1 <= $3", append([]*pg.Node{e.Lexpr}, comparedOperands(n)...)...).Node
		}
		for _, other := range comparedOperands(n) {
			meets(other, tree.Var(n.GetAExpr().Lexpr).Definition())
			meets(n.GetAExpr().Lexpr, tree.Var(other).Definition())
		}
		return true
	})
	return p.bind(tree.Root.Node)
}

// belowText returns what n casts to text, or else n.
func (p *planner) belowText(n *pg.Node) *pg.Node {
	if arg := n.GetTypeCast().GetArg(); isNowLiteral(arg) && p.castType(n.GetTypeCast().TypeName, false).Base == pgtype.TextOID {
		return arg
	}
	return n
}

// qualifyClocks gives its schema to each call of a user's function that hides now() or the like.
func (p *planner) qualifyClocks(tree *bind.Tree) *bind.Tree {
	changed := false
	sql.Walk(p.stmt.Tree, func(n *pg.Node) bool {
		if call := n.GetFuncCall(); len(call.GetFuncname()) == 1 && isTime(n) && tree.MayBeUsers(n) {
			visible, err := p.env.Functions("", catalogCall(n))
			p.fail(err)
			for _, f := range visible {
				if f.Schema != "pg_catalog" && len(f.Args) == 0 {
					call.Funcname, changed = []*pg.Node{pg.MakeStrNode(f.Schema), call.Funcname[0]}, true
				}
			}
		}
		return true
	})
	if !changed {
		return tree
	}
	return p.bind(tree.Root.Node)
}

// missesTime reports whether the coordinator must run a routine of the home node, whose copy cannot be given the
// transaction's time. That is too slow for the rows of a table, and cannot take every owner's rights.
func (p *planner) missesTime(r *catalog.Routine, schema, name string) bool {
	if !p.options.FixNow || p.native || !r.Readable || !r.Has(catalog.ReadsClock) || !r.Has(catalog.UsesHome) ||
		sql.Contains(p.stmt.Tree, func(n *pg.Node) bool { return n.GetRangeVar() != nil }) {
		return false
	}
	found, err := p.env.Functions(schema, name)
	p.fail(err)
	return len(found) == 1 && found[0].Definer == ""
}

// storedValues calls visit for each expression that a write gives to a column.
func storedValues(q *bind.Query, visit func(value *pg.Node, c *catalog.Column)) {
	if q.Target == nil {
		return
	}
	table := q.Target.Relation
	list := slices.Concat(assignments(q)...)
	for i, n := range list {
		for _, value := range assignedCopies(list, i) {
			visit(value, &table.Columns[table.Column(n.GetResTarget().Name)])
		}
	}
	var inserts []insertion
	if q.Node.GetInsertStmt() != nil {
		in := newInsertion(q)
		if in.rows == nil && !q.Source.Open {
			in.rows = [][]*pg.Node{nil}
			for _, o := range q.Source.Outputs {
				in.rows[0] = append(in.rows[0], o.Expr)
			}
		}
		inserts = append(inserts, in)
	}
	for _, n := range q.Node.GetMergeStmt().GetMergeWhenClauses() {
		if clause := n.GetMergeWhenClause(); clause.CommandType == pg.CmdType_CMD_INSERT {
			inserts = append(inserts, mergeInsertion(q, clause))
		}
	}
	for _, in := range inserts {
		for _, row := range in.rows {
			for i, value := range row[:min(len(row), len(in.columns))] {
				visit(value, &table.Columns[in.columns[i]])
			}
		}
	}
}

// exposeTimeDefaults makes an INSERT into a view that hides a column whose default is the time
// an INSERT into its table, as far as that changes nothing else. The default can then be spelled out.
func (p *planner) exposeTimeDefaults(tree *bind.Tree) *bind.Tree {
	for p.err == nil && tree.Root.Node.GetInsertStmt() != nil {
		q, view := tree.Root, tree.Root.Target.Relation
		_, hidden := written(q.Target)
		infer := q.Node.GetInsertStmt().OnConflictClause.GetInfer()
		onExpression := infer.GetWhereClause() != nil || slices.ContainsFunc(infer.GetIndexElems(), func(n *pg.Node) bool { return n.GetIndexElem().Expr != nil })
		wholeRow := slices.ContainsFunc(tree.Inspect(q.Node).Vars, func(v bind.Var) bool { return v.Item.Query == q && !v.Plain() })
		if !slices.ContainsFunc(hidden, p.timeDefault) || view.Checked || view.Triggers || view.Rules || q.Unclear || onExpression || wholeRow ||
			p.hasOthersRights(view) {
			break
		}
		p.restateInsert(tree)
		tree = p.bind(q.Node)
	}
	return tree
}

func (p *planner) timeDefault(c catalog.Column) bool {
	return c.Default != "" && UsesTime(p.stored(c.Default))
}

// isTime reports whether n gives the start time of the transaction or statement.
func isTime(n *pg.Node) bool {
	switch catalogCall(n) {
	case "now", "transaction_timestamp", "statement_timestamp":
		return len(n.GetFuncCall().Args) == 0
	}
	return n.GetSqlvalueFunction() != nil && sql.TimeTypes[bind.OutputName(n)] != ""
}

// UsesTime reports whether tree reads the start time of the transaction or statement.
func UsesTime(tree *pg.Node) bool { return sql.Contains(tree, isTime) }
