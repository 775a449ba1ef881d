package ddl

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// maintain runs VACUUM, ANALYZE, CLUSTER, REINDEX or CHECKPOINT.
func (s *statement) maintain() (err error) {
	if reindex := s.Tree.GetReindexStmt(); reindex != nil {
		var invalid []string
		invalid, err = s.supplyIndexes(reindex)
		if s.alone && reindex.Kind == pg.ReindexObjectType_REINDEX_OBJECT_INDEX && len(invalid) > 0 {
			defer func() { s.stopEnforcing(err, invalid[0]) }()
		}
		if err != nil {
			return err
		}
	}
	// CLUSTER records its index, which a later one relies on wherever the table is by then.
	spread := func(o *object) bool {
		return o.placed() || !o.homeOnly() && o.OID != 0 && (catalog.Builtin(o.OID) || s.Tree.GetVacuumStmt() == nil)
	}
	if len(s.subjects) > 0 && !slices.ContainsFunc(s.subjects, spread) {
		return s.onHome(s.Text)
	}
	switch {
	case s.alone && s.Tree.GetReindexStmt() != nil:
		// An index becomes valid on the home node only once it is valid elsewhere.
		if err = s.onNodes(s.view.Map.Workers(), s.Text); err == nil {
			err = s.onHome(s.Text)
		}
	case s.alone && every(s.subjects, spread):
		err = s.onNodes(s.view.Map.Nodes, s.Text)
	default:
		tree := sql.Clone(s.Tree)
		if vacuum := tree.GetVacuumStmt(); vacuum != nil {
			vacuum.Rels = s.keep(vacuum.Rels, spread)
		}
		if err = s.onHome(s.Text); err == nil {
			err = s.treeOnWorkers(tree)
		}
	}
	// Reading a table's size waits for its lock.
	if vacuum := s.Tree.GetVacuumStmt(); err != nil || !s.alone || vacuum == nil || enabled(option(vacuum.Options, "skip_locked")) {
		return err
	}
	return s.sumEstimates()
}

// shareQuery estimates a node's rows and pages of each of the tables $1 from the
// density, as PostgreSQL's planner does.
const shareQuery = `
	SELECT CASE WHEN relpages > 0 THEN reltuples::pg_catalog.float8 * pages / relpages ELSE 0 END, pages
	FROM pg_catalog.unnest($1::pg_catalog.text[]) WITH ORDINALITY u (name, i)
	LEFT JOIN LATERAL (SELECT reltuples, relpages, pg_catalog.pg_relation_size(oid) / pg_catalog.current_setting('block_size')::pg_catalog.int4 AS pages
	                   FROM pg_catalog.pg_class WHERE oid = pg_catalog.to_regclass(name)) c ON true
	ORDER BY i`

// sumEstimates makes pg_class on the home node, which is what clients read, count the
// rows of every node. Rows per page stay as they are, and so the node's own plans.
func (s *statement) sumEstimates() error {
	var named []string
	for _, o := range s.subjects {
		named = append(named, o.oidText())
	}
	found, err := s.ask(`
		SELECT pg_catalog.format('%s.%I', relnamespace::pg_catalog.regnamespace, relname)
		FROM sherd.tables, LATERAL (SELECT relation UNION SELECT relid FROM pg_catalog.pg_partition_tree(relation)) p (rel)
		JOIN pg_catalog.pg_class c ON c.oid = rel
		WHERE group_id IS NOT NULL AND relkind = 'r' AND reltuples >= 0
		  AND pg_catalog.pg_has_role(relowner, 'USAGE') AND pg_catalog.has_schema_privilege(relnamespace, 'USAGE')
		  AND ($1::pg_catalog.oid[] = '{}' OR c.oid = ANY ($1) OR relation = ANY ($1))`, catalog.ArrayLiteral(named))
	if err != nil || len(found.Rows) == 0 {
		return err
	}
	tables := column(found)
	rows, pages := make([]float64, len(tables)), make([]float64, len(tables))
	for _, n := range s.view.Map.Nodes {
		share, err := s.askNode(n, node.Statement{SQL: shareQuery}.With(catalog.ArrayLiteral(tables)))
		if err != nil {
			return err
		}
		for i, row := range share.Rows {
			rows[i] += parseNumber(row[0])
			pages[i] += parseNumber(row[1])
		}
	}
	// The statement has done its work. An estimate that cannot be stored does not fail it.
	if err := s.client.DB.Service(func(c *node.Conn) error {
		_, err := c.Query("SELECT sherd.store_estimates($1, $2, $3)", catalog.ArrayLiteral(tables), numberArray(rows), numberArray(pages))
		return err
	}); err != nil {
		s.client.DB.Cluster.Log.Debug("cannot store row estimates", "error", err)
	}
	return nil
}

// parseNumber reads a number from a node. NULL gives 0.
func parseNumber(text []byte) float64 {
	number, _ := strconv.ParseFloat(string(text), 64)
	return number
}

func numberArray(numbers []float64) string {
	items := make([]string, len(numbers))
	for i, number := range numbers {
		items[i] = strconv.FormatFloat(number, 'f', 0, 64)
	}
	return catalog.ArrayLiteral(items)
}
