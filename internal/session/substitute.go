package session

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/sql"
)

// substitute returns what is to run in place of a statement that depends on the session's own state, or nil.
func (s *Session) substitute(tree *pg.Node) (*exec.Substitute, error) {
	var err error
	var instead exec.Substitute
	var exports []*pg.FuncCall
	var editsCatalog bool
	edited, shadowed := s.ownPIDs(tree), map[string]bool{}
	sql.Walk(tree, func(n *pg.Node) bool {
		if cte := n.GetCommonTableExpr(); cte != nil {
			shadowed[cte.Ctename] = true
		}
		return true
	})
	sql.Walk(tree, func(n *pg.Node) bool {
		var replacement *pg.Node
		switch table := n.GetRangeVar(); {
		case err != nil:
		case table != nil && (table.Schemaname != "" || !shadowed[table.Relname]):
			replacement, err = s.sessionView(table)
		case callsBuiltin(n, exportFunction):
			exports = append(exports, n.GetFuncCall())
		case n.GetFuncCall() != nil:
			edited = s.listChannels(n) || edited
		case n.GetRangeFunction() != nil:
			nameChannels(n.GetRangeFunction())
		case n.GetResTarget() != nil && n.GetResTarget().Name == "" && callsChannels(n.GetResTarget().Val):
			n.GetResTarget().Name = channelsFunction
		default:
			var changed, edits bool
			if edits, err = s.editsCatalog(n); err == nil {
				changed, err = s.currentRow(n)
			}
			edited, editsCatalog = edited || changed, editsCatalog || edits
		}
		if replacement != nil {
			n.Node, edited = replacement.Node, true
		}
		return replacement == nil
	})
	if update := tree.GetUpdateStmt(); update != nil && err == nil {
		var query *pg.Node
		if query, err = s.updateSettings(update); query != nil {
			tree, instead.Verb, edited = query, "UPDATE", true
		}
	}
	switch {
	case err != nil:
		return nil, err
	case editsCatalog:
		return s.editingCatalog(tree)
	case exports != nil:
		return s.exportingSnapshots(tree, exports), nil
	case !edited:
		return nil, nil
	}
	instead.Text, err = sql.Deparse(tree)
	return &instead, err
}

func (s *Session) relation(table *pg.RangeVar) (*catalog.Relation, error) {
	view, err := s.runner.View()
	if err != nil {
		return nil, err
	}
	return view.Relation(table.Schemaname, table.Relname)
}

func aliasOf(table *pg.RangeVar) *pg.Alias {
	if table.Alias != nil {
		return table.Alias
	}
	return &pg.Alias{Aliasname: table.Relname}
}

// callsBuiltin reports whether n calls a function of pg_catalog with no arguments.
func callsBuiltin(n *pg.Node, name string) bool {
	call := n.GetFuncCall()
	if call == nil || len(call.Args) > 0 {
		return false
	}
	names := bind.Names(call.Funcname)
	return slices.Equal(names, []string{name}) || slices.Equal(names, []string{"pg_catalog", name})
}
