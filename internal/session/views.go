package session

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// The back ends that a session borrows know neither its prepared statements nor its
// channels. So a statement that asks for those is run with the answer written into it.

// isSystemView reports whether table is the view of this name in pg_catalog.
func (s *Session) isSystemView(table *pg.RangeVar, name string) (bool, error) {
	if table.Relname != name {
		return false, nil
	}
	r, err := s.relation(table)
	return r != nil && r.Schema == "pg_catalog", err
}

var sessionViews = map[string]func(*Session) string{"pg_prepared_statements": (*Session).preparedQuery, "pg_cursors": (*Session).cursorsQuery}

// sessionView returns the subquery that stands for table, or nil if it is none of sessionViews.
func (s *Session) sessionView(table *pg.RangeVar) (*pg.Node, error) {
	query := sessionViews[table.Relname]
	if query == nil {
		return nil, nil
	}
	if is, err := s.isSystemView(table, table.Relname); !is {
		return nil, err
	}
	tree, err := bind.ParseFragment(query(s))
	return &pg.Node{Node: &pg.Node_RangeSubselect{RangeSubselect: &pg.RangeSubselect{Subquery: tree, Alias: aliasOf(table)}}}, err
}

// row is a row of a system view. It may have columns that this version of PostgreSQL lacks.
type row map[string]any

func rowsOf(view string, rows []row) string {
	text, _ := json.Marshal(rows) // it holds only strings, numbers and times
	return "pg_catalog.json_populate_recordset(NULL::pg_catalog." + view + ", " + sql.QuoteLiteral(string(text)) + ")"
}

func (s *Session) preparedQuery() string {
	rows := []row{}
	for _, name := range slices.Sorted(maps.Keys(s.prepared)) {
		if name == "" {
			continue
		}
		p := s.prepared[name]
		r := row{
			"name": name, "statement": p.Text, "prepare_time": p.made.Truncate(time.Microsecond), "from_sql": p.source != "",
			"parameter_types": append([]uint32{}, p.description.ParamTypes...), "generic_plans": 0, "custom_plans": 0,
		}
		if p.source != "" {
			r["statement"] = p.source
		}
		r[map[bool]string{true: "generic_plans", false: "custom_plans"}[len(p.description.ParamTypes) == 0]] = p.runs
		if p.description.Row != nil {
			types := []uint32{}
			for _, field := range p.description.Row.Fields {
				types = append(types, field.DataTypeOID)
			}
			r["result_types"] = types
		}
		rows = append(rows, r)
	}
	// The condition ties the query to the home node, whose OIDs these are.
	return "SELECT * FROM " + rowsOf("pg_prepared_statements", rows) + " WHERE pg_catalog.pg_my_temp_schema() IS NOT NULL"
}

// cursorsQuery lists the home node's cursors as the client declared them, and the session's portals.
func (s *Session) cursorsQuery() string {
	declared, portals := []row{}, []row{}
	for name, c := range s.cursors {
		r := row{"name": name, "statement": c.source}
		if c.tables != nil {
			r["is_scrollable"] = false
		}
		declared = append(declared, r)
	}
	for name, p := range s.portals {
		portals = append(portals, row{
			"name": name, "statement": p.statement.Text, "is_holdable": false, "is_binary": false, "is_scrollable": false,
			"creation_time": time.Now().Truncate(time.Microsecond),
		})
	}
	return `SELECT c.name, coalesce(d.statement, c.statement) AS statement, c.is_holdable, c.is_binary,
			coalesce(d.is_scrollable, c.is_scrollable) AS is_scrollable, c.creation_time
		FROM pg_catalog.pg_cursor() c LEFT JOIN ` + rowsOf("pg_cursors", declared) + ` d USING (name)
		WHERE c.name !~ '^(sherd_|$)' AND c.name <> ALL (` + textArray(slices.Collect(maps.Keys(s.portals))) + `)
		UNION ALL SELECT * FROM ` + rowsOf("pg_cursors", portals)
}

func textArray(items []string) string {
	return sql.QuoteLiteral(catalog.ArrayLiteral(items)) + "::pg_catalog.text[]"
}

const channelsFunction = "pg_listening_channels"

func callsChannels(n *pg.Node) bool { return callsBuiltin(n, channelsFunction) }

// nameChannels keeps the name that a FROM item has from its function.
func nameChannels(item *pg.RangeFunction) {
	if item.Alias == nil && callsChannels(item.Functions[0].GetList().Items[0]) {
		item.Alias = &pg.Alias{Aliasname: channelsFunction}
	}
}

// listChannels writes the session's channels in place of n, if it asks for them.
func (s *Session) listChannels(n *pg.Node) bool {
	if !callsChannels(n) {
		return false
	}
	var names []string
	if s.listener != nil {
		names = slices.SortedFunc(maps.Keys(s.listener.tuned), func(a, b string) int { return s.listener.tuned[a] - s.listener.tuned[b] })
	}
	query, _ := bind.ParseFragment("SELECT pg_catalog.unnest(" + textArray(names) + ")") // it is well formed
	n.Node = query.GetSelectStmt().TargetList[0].GetResTarget().Val.Node
	return true
}

// updateSettings returns the query that PostgreSQL's rule makes of UPDATE pg_settings, or nil for any other update.
func (s *Session) updateSettings(update *pg.UpdateStmt) (*pg.Node, error) {
	if is, err := s.isSystemView(update.Relation, "pg_settings"); !is {
		return nil, err
	}
	target := update.TargetList[0].GetResTarget()
	if len(update.TargetList) > 1 || target.Name != "setting" || target.Val.GetMultiAssignRef() != nil {
		return nil, nil
	}
	query, err := bind.ParseFragment("SELECT pg_catalog.set_config(" + sql.QuoteName(aliasOf(update.Relation).Aliasname, "name") + ", NULL::pg_catalog.text, false)")
	if err != nil {
		return nil, err
	}
	stmt := query.GetSelectStmt()
	if target.Val.GetSetToDefault() == nil {
		stmt.TargetList[0].GetResTarget().Val.GetFuncCall().Args[1].GetTypeCast().Arg = target.Val
	}
	stmt.FromClause = append([]*pg.Node{{Node: &pg.Node_RangeVar{RangeVar: update.Relation}}}, update.FromClause...)
	stmt.WhereClause, stmt.WithClause = update.WhereClause, update.WithClause
	return query, nil
}
