package ddl

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// A materialized view is a real one on every node, and like a local table has rows only
// on the home node. PostgreSQL can fill it only from its own query. So for one that reads
// distributed tables, the planner opens a cursor on the home node, and for the length of
// the REFRESH the view's query is one that reads the cursor.

var (
	divertView  = node.Prepared("SELECT sherd.divert_view($1, $2)")
	restoreView = node.Prepared("SELECT sherd.restore_view($1, $2)")
)

// createMaterialized takes the statement as it is WITH NO DATA, which is what workers run.
func (s *statement) createMaterialized(create *pg.CreateTableAsStmt, empty string) (err error) {
	view, staged := s.subjects[0], false
	if view.kind == "" && !create.Into.SkipData {
		if staged, err = s.checkMaterialized(create.Query); err != nil {
			return err
		}
		restore := s.client.Txn.Exempt(false) // the home node is going to read rows
		err = s.client.Txn.CheckSerializable(s.view.Map.Home(), catalog.AnyTables)
		if restore(); err != nil {
			return err
		}
	}
	text := s.Text
	if staged {
		text = empty
	}
	if err := s.change(text, func() error { return s.onWorkers(empty) }); err != nil || !staged {
		return err
	}
	view.class = relationClass
	if err := s.lookUp(s.subjects); err != nil {
		return err
	}
	if err := s.refreshStaged(view, "REFRESH MATERIALIZED VIEW "+view.SQL()); err != nil {
		return err
	}
	rows, err := s.ask("SELECT pg_catalog.count(*) FROM " + view.SQL())
	s.tag = "SELECT " + rows.Value()
	return err
}

func (s *statement) refresh(refresh *pg.RefreshMatViewStmt) error {
	view := s.subjects[0]
	if view.kind != "m" || refresh.SkipData {
		return s.onHome(s.Text)
	}
	definition, err := s.definition(view)
	if err != nil {
		return err
	}
	query, err := parseStatement(definition)
	if err != nil {
		return err
	}
	staged, err := s.checkMaterialized(query)
	switch {
	case err != nil:
		return err
	case staged:
		return s.refreshStaged(view, s.Text)
	}
	if err := s.onHome(s.Text); err != nil {
		return err
	}
	// The statement may have waited for a table, and then found its rows gone.
	if s.view, err = s.client.View(); err == nil {
		staged, err = s.checkMaterialized(query)
	}
	if err != nil || !staged {
		return err
	}
	return s.refreshStaged(view, s.Text)
}

func (s *statement) definition(view *object) (string, error) {
	found, err := s.ask("SELECT sherd.view_query($1)", view.oidText())
	return found.Value(), err
}

// checkMaterialized reports whether a view's query needs the planner.
func (s *statement) checkMaterialized(query *pg.Node) (staged bool, err error) {
	effects, distributed, err := s.queryEffects(query)
	if err != nil {
		return false, err
	}
	if err := refuseEffects("the query of materialized view "+sql.QuoteIdent(s.subjects[0].Name), effects); err != nil {
		return false, pgerr.From(err).WithHint("Write the function's query into the view.")
	}
	return distributed && s.view.Map.Divided(), nil
}

// refreshStaged runs text, a REFRESH of view.
func (s *statement) refreshStaged(view *object, text string) error {
	definition, err := s.definition(view)
	if err != nil {
		return err
	}
	home := s.view.Map.Nodes[:1]
	owner, err := cluster.Call(s.client, home, txn.Write, divertView, view.oidText())
	if err != nil {
		return err
	}
	if err := s.checkConfined(view, owner[0].Value()); err != nil {
		return err
	}
	// The definition leaves out the schema pg_catalog, so nothing may come before that.
	path, err := s.ask("SELECT pg_catalog.concat_ws(', ', 'pg_catalog', nullif(pg_catalog.current_setting('search_path'), ''), 'pg_temp')")
	if err != nil {
		return err
	}
	restore := cluster.Override(s.client, map[string]string{"role": owner[0].Value(), "search_path": path.Value()})
	_, err = s.Execute("DECLARE sherd_refresh NO SCROLL CURSOR FOR ", definition)
	restore()
	if err != nil {
		return withoutPosition(err)
	}
	if err := s.onHome(text); err != nil {
		return err
	}
	_, err = cluster.Call(s.client, home, txn.Write, restoreView, view.oidText())
	return err
}

// checkConfined makes sure that the query, which runs under SET ROLE to the view's owner, cannot
// get back to the session's own rights. checkMaterialized has seen the code that it names. What is
// left is a function's own SET clause, and the expressions that planning a query can evaluate.
func (s *statement) checkConfined(view *object, owner string) error {
	found, err := s.ask(`
		SELECT EXISTS (SELECT FROM pg_catalog.pg_proc, pg_catalog.unnest(proconfig) c WHERE c ~* '^(role|session_authorization)='),
		       (SELECT pg_catalog.string_agg(DISTINCT call, ', ') FROM pg_catalog.pg_depend, sherd.calls_of(classid, objid) call
		        WHERE refclassid IN ('pg_catalog.pg_proc'::pg_catalog.regclass, 'pg_catalog.pg_operator'::pg_catalog.regclass)
		          AND classid = ANY ('{pg_catalog.pg_class, pg_catalog.pg_constraint, pg_catalog.pg_statistic_ext}'::pg_catalog.regclass[]))
		WHERE NOT pg_catalog.pg_has_role($1, $2, 'USAGE')`, owner, s.client.Txn.Login().Role)
	if err != nil || len(found.Rows) == 0 {
		return err
	}
	effects, err := s.view.Code(string(found.Rows[0][1]))
	if err != nil || found.Value() != "t" && effects.Refusal == "" && len(effects.Settings) == 0 {
		return err
	}
	return pgerr.Unsupported("cannot refresh materialized view %q for its owner, because the database has a function that may change the role", view.Name).
		WithHint("Log in as %s to refresh it.", sql.QuoteIdent(owner))
}

func withoutPosition(err error) error {
	e := pgerr.From(err)
	e.Position = 0
	return e
}
