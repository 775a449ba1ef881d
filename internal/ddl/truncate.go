package ddl

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/plan"
)

// truncatedQuery lists the tables that a TRUNCATE of $1 reaches, each with the
// functions of its user's TRUNCATE triggers that run on the node. $2 says CASCADE.
// Names do not come from pg_class, where an old snapshot can find two rows of a table.
var truncatedQuery = node.Prepared(`
	WITH RECURSIVE reached (rel) AS (
		SELECT pg_catalog.unnest($1::pg_catalog.regclass[])::pg_catalog.oid
		UNION
		SELECT next FROM reached, LATERAL (
			SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = rel
			UNION ALL
			SELECT conrelid FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_constraint k ON k.oid = tgconstraint
			WHERE $2 AND tgrelid = rel AND confrelid = rel) s (next))
	SELECT (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass, rel, 0)).identity,
	       coalesce(pg_catalog.pg_partition_root(rel)::pg_catalog.oid, rel),
	       (SELECT pg_catalog.string_agg(tgfoid::pg_catalog.regproc || '()', ', ') FROM pg_catalog.pg_trigger
	        WHERE tgrelid = rel AND tgtype & 32 <> 0 AND tgenabled IN ('O', 'A') AND tgfoid <> sherd.divert_function() AND tgname !~ '^` + ownTriggerPrefix + `'),
	       EXISTS (SELECT FROM pg_catalog.pg_inherits WHERE inhrelid = rel AND inhparent IN (TABLE reached))
	FROM reached`)

// truncated is a table that a TRUNCATE reaches.
type truncated struct {
	name     string // as SQL
	root     uint32
	triggers string // calls, as SQL
	// implied says that its parent is reached too. It then takes no privilege of its own, unless it is named.
	implied bool
}

func (s *statement) reachedByTruncate(n *catalog.Node, tables []string, cascade bool) ([]truncated, error) {
	result, err := s.askNode(n, truncatedQuery.With(catalog.ArrayLiteral(tables), strconv.FormatBool(cascade)))
	reached := make([]truncated, len(result.Rows))
	for i, row := range result.Rows {
		reached[i] = truncated{string(row[0]), parseOID(row[1]), string(row[2]), string(row[3]) == "t"}
	}
	return reached, err
}

func (s *statement) truncate(truncate *pg.TruncateStmt) error {
	var tables []*catalog.Relation
	for _, o := range s.subjects {
		r, err := s.view.Relation(o.Schema, o.Name)
		if err != nil {
			return err
		}
		if r != nil {
			tables = append(tables, r)
		}
	}
	return s.Firing(plan.Truncating(tables, s.view.Schema), false, func() error { return s.empty(truncate) })
}

// empty empties the tables on the home node, and those with rows elsewhere on the
// workers. It looks at what the statement reached while it holds the locks.
func (s *statement) empty(truncate *pg.TruncateStmt) error {
	if err := s.onHome(s.Text); err != nil {
		return err
	}
	defer s.client.Txn.Exempt(!s.InBlock)() // by itself, it has read nothing on the workers
	var named []string
	for _, o := range s.subjects {
		named = append(named, o.SQL())
	}
	reached, err := s.reachedByTruncate(s.view.Map.Home(), named, truncate.Behavior == pg.DropBehavior_DROP_CASCADE)
	if err != nil {
		return err
	}
	if s.view, err = s.client.View(); err != nil {
		return err
	}
	var all, placed, appended []string
	for _, table := range reached {
		if all = append(all, table.name); isPlaced(s.view.Map, table.root) && !table.implied {
			placed = append(placed, table.name)
		}
		if group := s.view.Map.GroupOf(table.root); group != nil && group.Appended {
			appended = append(appended, table.name)
		}
		if table.triggers == "" {
			continue
		}
		effects, err := s.view.Code(table.triggers)
		if err == nil {
			err = refuseEffects("the TRUNCATE trigger of table "+table.name, effects)
		}
		if err != nil {
			return err
		}
	}
	if s.view.Map.Packed {
		nodes := s.view.Map.Nodes
		if placed == nil {
			nodes = nodes[:1]
		}
		if err := columnar.Truncated(s.client, nodes, all); err != nil {
			return err
		}
	}
	if appended != nil {
		if err := placement.Truncated(s.client, s.view.Map, appended); err != nil {
			return err
		}
	}
	if len(placed) == 0 || len(s.view.Map.Workers()) == 0 {
		return nil
	}
	if slices.ContainsFunc(reached, func(t truncated) bool { return t.triggers != "" }) {
		if err := s.refuseWorkerTriggers(placed); err != nil {
			return err
		}
	}
	// CASCADE reaches only local tables, which are empty there.
	return s.onWorkers("TRUNCATE " + strings.Join(placed, ", ") + " CASCADE")
}

// isPlaced reports whether the root of a partition tree is a distributed or a reference table.
func isPlaced(m *catalog.Map, root uint32) bool {
	return m.Moved(&catalog.Relation{Root: root, Placement: catalog.Local})
}

func (s *statement) refuseWorkerTriggers(tables []string) error {
	reached, err := s.reachedByTruncate(s.view.Map.Workers()[0], tables, true)
	for _, table := range reached {
		if table.triggers != "" {
			return pgerr.Unsupported("the TRUNCATE trigger of table %s would fire on every node", table.name).
				WithHint("Use DELETE, or disable the trigger.")
		}
	}
	return err
}
