package doblock

import (
	"fmt"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/placement"
	"sherd/internal/sql"
)

// probe sets an argument to a variable's value, or if there is no such variable, to the
// name itself. A name that is both a variable and a column fails when the step is checked.
const probe = `BEGIN sherd_args[%d] := sherd.constant(%s) || %s;
EXCEPTION WHEN undefined_column OR undefined_table THEN sherd_args[%[1]d] := %[4]s; END; `

// withVariables replaces each name in a statement that may be a variable with a parameter,
// and returns the code that sets sherd_args for those.
func withVariables(statement string) (text, probes string, err error) {
	parts, err := sql.Parse(statement)
	if err != nil || len(parts) != 1 {
		return statement, "", placement.Redact(err)
	}
	tree := parts[0].Tree
	if create := tree.GetCreateTableAsStmt(); create.GetObjtype() == pg.ObjectType_OBJECT_TABLE {
		tree = create.Query
	}
	switch tree.Node.(type) {
	case *pg.Node_SelectStmt, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt:
	default:
		return statement, "", nil
	}
	names, outputs := namesIn(tree)
	tokens, at := slices.Collect(sql.Tokens(statement)), 0
	for n, name := range names {
		first := slices.IndexFunc(tokens, func(t sql.Token) bool { return t.Start == int(name.Location) })
		last, field := first+2*(len(name.Fields)-1), name.Fields[len(name.Fields)-1]
		start, end := tokens[first].Start, tokens[last].End
		variable, ending := statement[start:end], ""
		if field.GetAStar() != nil {
			variable, ending = statement[start:tokens[last-2].End], ".*"
		} else if outputs[name] {
			ending = " AS " + sql.QuoteIdent(field.GetString_().Sval)
			if tree != parts[0].Tree {
				variable = "sherd.column_value(" + variable + ")"
			}
		}
		probes += fmt.Sprintf(probe, n+1, variable, sql.QuoteLiteral(ending), sql.QuoteLiteral(statement[start:end]))
		text, at = text+statement[at:start]+fmt.Sprintf(" $%d ", n+1), end
	}
	return strings.TrimSpace(text + statement[at:]), probes, nil
}

// namesIn returns the names that PL/pgSQL would look up, in the order of the text, and
// which of them give an output column its name.
func namesIn(tree *pg.Node) (names []*pg.ColumnRef, outputs map[*pg.ColumnRef]bool) {
	outputs = map[*pg.ColumnRef]bool{}
	aliases := map[*pg.ColumnRef]bool{}
	var note func(*pg.SelectStmt)
	note = func(query *pg.SelectStmt) {
		if query == nil {
			return
		}
		note(query.Larg)
		note(query.Rarg)
		given := map[string]bool{}
		for _, n := range query.TargetList {
			target := n.GetResTarget()
			given[target.Name], outputs[target.Val.GetColumnRef()] = true, target.Name == ""
		}
		for _, n := range slices.Concat(query.SortClause, query.GroupClause, query.DistinctClause) {
			if n.GetSortBy() != nil {
				n = n.GetSortBy().Node
			}
			if ref := n.GetColumnRef(); len(ref.GetFields()) == 1 && (query.Larg != nil || given[ref.Fields[0].GetString_().GetSval()]) {
				aliases[ref] = true
			}
		}
	}
	sql.Walk(tree, func(n *pg.Node) bool {
		note(n.GetSelectStmt())
		if ref := n.GetColumnRef(); ref != nil && !aliases[ref] && ref.Fields[0].GetAStar() == nil {
			names = append(names, ref)
		}
		return true
	})
	slices.SortFunc(names, func(a, b *pg.ColumnRef) int { return int(a.Location - b.Location) })
	return slices.CompactFunc(names, func(a, b *pg.ColumnRef) bool { return a.Location == b.Location }), outputs
}
