// Package introspect keeps Sherd's own objects out of what clients read from PostgreSQL's
// catalogs, so that psql, pg_dump and frameworks find only the user's schema.
package introspect

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

const ownSchema = "'sherd'::pg_catalog.regnamespace::pg_catalog.oid"

// ofUsers is the condition that a column does not hold the OID of one of Sherd's relations.
func ofUsers(column string) string {
	return "NOT EXISTS (SELECT FROM pg_catalog.pg_class sherd_c WHERE sherd_c.oid = %[1]s." + column + " AND sherd_c.relnamespace = " + ownSchema + ")"
}

// conditions holds what the user's rows of each catalog satisfy.
var conditions = map[string]string{
	"pg_namespace":  "%s.nspname <> 'sherd'",
	"pg_class":      "%s.relnamespace <> " + ownSchema,
	"pg_type":       "%s.typnamespace <> " + ownSchema,
	"pg_constraint": "%s.connamespace <> " + ownSchema,
	"pg_proc":       "%s.pronamespace <> " + ownSchema + " AND %[1]s.pronamespace <> 'pg_toast'::pg_catalog.regnamespace::pg_catalog.oid",
	"pg_trigger":    "%s.tgname !~ '^!?sherd_' AND " + ofUsers("tgrelid"),
	"pg_rewrite":    "%s.rulename !~ '^sherd_' AND " + ofUsers("ev_class"),
	"pg_rules":      "%s.rulename !~ '^sherd_'",
	"pg_attribute":  ofUsers("attrelid"),
	"pg_attrdef":    ofUsers("adrelid"),
	"pg_index":      ofUsers("indrelid"),
	"pg_sequence":   ofUsers("seqrelid"),
	"pg_policy":     ofUsers("polrelid"),
	"pg_aggregate":  "NOT EXISTS (SELECT FROM pg_catalog.pg_proc sherd_p WHERE sherd_p.oid = %s.aggfnoid AND sherd_p.pronamespace = " + ownSchema + ")",
	// Scripts end all of a database's back ends before they drop it, and may not be allowed to end the service role's.
	"pg_stat_activity": "%s.application_name IS DISTINCT FROM 'sherd'",
	// Sherd's advisory locks have two keys, of which the first is one of these.
	"pg_locks": "(%s.locktype <> 'advisory' OR %[1]s.objsubid <> 2 OR %[1]s.classid NOT BETWEEN 1936221554 AND 1936221559)",
}

// triggerDefinitions would name the function that stands in for that of a diverted trigger.
var triggerDefinitions = []string{"pg_get_triggerdef", "pg_catalog.pg_get_triggerdef"}

// Hide edits a statement so that the catalogs which it reads seem to lack Sherd's
// objects, and reports whether it did.
func Hide(tree *pg.Node, schema catalog.Schema) (edited bool, err error) {
	h := hider{schema: schema}
	var queries []*pg.SelectStmt
	h.expandViews(tree)
	sql.Walk(tree, func(n *pg.Node) bool {
		if call := n.GetFuncCall(); call != nil && slices.Contains(triggerDefinitions, strings.Join(bind.Names(call.Funcname), ".")) {
			call.Funcname, h.edits = []*pg.Node{pg.MakeStrNode("sherd"), call.Funcname[len(call.Funcname)-1]}, h.edits+1
		}
		if query := n.GetSelectStmt(); query != nil {
			queries = append(queries, query)
		}
		return true
	})
	for seen := map[*pg.SelectStmt]bool{}; len(queries) > 0; queries = queries[1:] {
		switch query := queries[0]; {
		case seen[query]:
		case query.Larg != nil:
			seen[query], queries = true, append(queries, query.Larg, query.Rarg)
		default:
			seen[query] = true
			h.query(query)
		}
	}
	return h.edits > 0, h.err
}

type hider struct {
	schema    catalog.Schema
	shadowed  []string            // the names of WITH queries
	expanding []*catalog.Relation // the views that the tree is from
	edits     int
	err       error
}

// query does without subqueries, through which system columns and primary keys would not show.
func (h *hider) query(query *pg.SelectStmt) {
	for _, item := range query.FromClause {
		if join := item.GetJoinExpr(); join != nil {
			h.join(join)
		} else if condition := h.condition(item.GetRangeVar()); condition != nil {
			query.WhereClause = and(query.WhereClause, condition)
		}
	}
}

// and is flat, as the grammar makes it.
func and(left, right *pg.Node) *pg.Node {
	if left == nil {
		return right
	}
	args := []*pg.Node{left}
	if e := left.GetBoolExpr(); e.GetBoolop() == pg.BoolExprType_AND_EXPR {
		args = e.Args
	}
	return pg.MakeBoolExprNode(pg.BoolExprType_AND_EXPR, append(args, right), -1)
}

// join filters a catalog by joining it with a row of no columns, which works on either side of an outer join.
func (h *hider) join(join *pg.JoinExpr) {
	for _, side := range []**pg.Node{&join.Larg, &join.Rarg} {
		if inner := (*side).GetJoinExpr(); inner != nil {
			h.join(inner)
		} else if condition := h.condition((*side).GetRangeVar()); condition != nil {
			filter := h.parse("SELECT FROM (SELECT) sherd_" + strconv.Itoa(h.edits)).GetSelectStmt().GetFromClause()
			*side = pg.MakeJoinExprNode(pg.JoinType_JOIN_INNER, *side, filter[0], condition)
		}
	}
}

// relation returns nil if table is nil, or may name a WITH query.
func (h *hider) relation(table *pg.RangeVar) *catalog.Relation {
	if table == nil || table.Schemaname == "" && slices.Contains(h.shadowed, table.Relname) {
		return nil
	}
	r, err := h.schema.Relation(table.Schemaname, table.Relname)
	if h.err == nil {
		h.err = err
	}
	return r
}

func isSystem(r *catalog.Relation) bool {
	return r.Schema == "pg_catalog" || r.Schema == "information_schema"
}

// condition returns what the user's rows of table satisfy, or nil if it has no others.
func (h *hider) condition(table *pg.RangeVar) *pg.Node {
	r := h.relation(table)
	if r == nil || !isSystem(r) || len(table.Alias.GetColnames()) > 0 {
		return nil
	}
	format := conditions[r.Name]
	if i := slices.IndexFunc(r.Columns, namesSchema); i >= 0 && catalog.Builtin(r.OID) && format == "" {
		format = "%s." + r.Columns[i].Name + " IS DISTINCT FROM 'sherd'"
		if r.Columns[i].Name == "specific_schema" { // the only routines in pg_toast are Sherd's
			format += " AND %[1]s.specific_schema <> 'pg_toast'"
		}
	}
	if format == "" {
		return nil
	}
	name := table.Relname
	if table.Alias != nil {
		name = table.Alias.Aliasname
	}
	h.edits++
	return h.parse("SELECT WHERE " + fmt.Sprintf(format, sql.QuoteIdent(name))).GetSelectStmt().GetWhereClause()
}

// namesSchema reports whether a column of a system view says which schema its object is in.
func namesSchema(c catalog.Column) bool {
	return c.Name == "schemaname" || c.Name == "schema_name" || strings.HasSuffix(c.Name, "_schema")
}

func (h *hider) parse(query string) *pg.Node {
	tree, err := bind.ParseFragment(query)
	if err != nil {
		h.err = err
	}
	return tree
}
