package ddl

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

func (s *statement) createIndex(index *pg.IndexStmt) error {
	table := s.subjects[0]
	if err := s.checkEvaluable(table, "the index's expression", append(slices.Clip(index.IndexParams), index.WhereClause)...); err != nil {
		return err
	}
	if index.IfNotExists {
		// The home node is going to skip it, so a worker that lacks it must too.
		invalid, err := s.ask("SELECT FROM pg_catalog.pg_index WHERE indexrelid = pg_catalog.to_regclass($1) AND indrelid = $2 AND NOT indisvalid",
			sql.QuoteName(table.Schema, index.Idxname), table.oidText())
		if err != nil {
			return err
		}
		if len(invalid.Rows) > 0 {
			return s.onHome(s.Text)
		}
	}
	if index.Idxname != "" && !index.Concurrent {
		return s.everywhere(s.Text)
	}
	if err := s.checkConcurrentUnique(index); err != nil {
		return err
	}
	before, err := s.indexNames(table)
	if err != nil {
		return err
	}
	return s.change(s.Text, func() error {
		after, err := s.indexNames(table)
		if err != nil {
			return err
		}
		built := slices.DeleteFunc(after, func(name string) bool {
			return slices.Contains(before, name) || index.Idxname != "" && name != index.Idxname
		})
		if len(built) != 1 {
			return s.onWorkers(s.Text)
		}
		// An invalid index that only the home node has makes it choose another name.
		text := s.Text
		if index.Idxname == "" {
			tokens := s.tokens()
			on := tokens[slices.IndexFunc(tokens, s.isWord("on"))].Start
			text = text[:on] + sql.QuoteIdent(built[0]) + " " + text[on:]
		}
		if !index.Concurrent {
			return s.onWorkers(text)
		}
		return s.buildOnWorkers(sql.QuoteName(table.Schema, built[0]), text)
	})
}

func (s *statement) indexNames(table *object) ([]string, error) {
	names, err := s.ask(`SELECT relname FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid WHERE indrelid = $1`, table.oidText())
	return column(names), err
}

// checkConcurrentUnique does before the build what package placement does after one
// that can be rolled back.
func (s *statement) checkConcurrentUnique(index *pg.IndexStmt) error {
	table := s.subjects[0]
	if index.Concurrent && s.subjectIsAppended() {
		return pgerr.Unsupported("cannot index the append-distributed table %q concurrently", table.Name).WithHint("Leave out CONCURRENTLY.")
	}
	if !index.Concurrent || !index.Unique || table.key == "" {
		return nil
	}
	if slices.ContainsFunc(index.IndexParams, func(n *pg.Node) bool {
		part := n.GetIndexElem()
		return part.Name == table.key && len(part.Collation)+len(part.Opclass) == 0
	}) {
		return nil
	}
	return pgerr.Unsupported("a unique index on the distributed table %q must include its distribution column %q", table.Name, table.key).
		WithDetail("Each node sees only its own rows.").
		WithHint("Add %s to the index's columns, with no COLLATE clause or operator class.", sql.QuoteIdent(table.key))
}

func (s *statement) subjectIsAppended() bool {
	group := s.view.Map.GroupOf(s.subjects[0].Root)
	return group != nil && group.Appended
}

// buildOnWorkers completes a concurrent build that the home node has finished. If
// that fails, the index is left invalid, as PostgreSQL leaves it.
func (s *statement) buildOnWorkers(index, text string) error {
	// An interrupted DROP INDEX CONCURRENTLY can have left the name taken.
	err := s.onWorkers("DROP INDEX CONCURRENTLY IF EXISTS " + index)
	if err == nil {
		err = s.onWorkers(text)
	}
	if err == nil {
		return nil
	}
	// The session's own connections may have been cancelled.
	undoErr := s.client.DB.Service(func(c *node.Conn) error {
		_, err := c.Query("SELECT sherd.invalidate_index($1)", index)
		return err
	})
	if undoErr != nil {
		s.client.DB.Cluster.Log.Warn("cannot mark an index as invalid", "index", index, "error", undoErr)
		return pgerr.From(err).WithHint("Index %s shows as valid, but some nodes lack it. Drop it.", index)
	}
	s.stopEnforcing(err, index)
	return err
}

var shelveIndex = node.Statement{SQL: "SELECT sherd.shelve_index($1, $2, $3)"}

// stopEnforcing keeps the nodes that have built a unique index from turning down rows that the others take, if failure says that one has found duplicates.
func (s *statement) stopEnforcing(failure error, index string) {
	if !pgerr.Is(failure, pgerrcode.UniqueViolation) {
		return
	}
	for _, step := range []string{"1", "2"} {
		if _, err := cluster.Call(s.client, s.view.Map.Nodes, txn.Write, shelveIndex, index, step); err != nil {
			s.client.DB.Cluster.Log.Warn("cannot stop enforcing an invalid index", "index", index, "error", err)
			return
		}
	}
}

var reindexLeftover = regexp.MustCompile(`_cc(new|old)\d*"?$`)

// supplyIndexes gives the workers those invalid indexes that are to be rebuilt, whose build has failed before it reached them. It returns all the invalid ones.
func (s *statement) supplyIndexes(reindex *pg.ReindexStmt) ([]string, error) {
	if reindex.Kind != pg.ReindexObjectType_REINDEX_OBJECT_INDEX && standaloneName(s.Tree) == "REINDEX CONCURRENTLY" {
		return nil, nil // it skips invalid indexes
	}
	var target, schema string
	if reindex.Relation != nil {
		target = s.subjects[0].oidText()
	} else if reindex.Kind == pg.ReindexObjectType_REINDEX_OBJECT_SCHEMA {
		schema = reindex.Name
	}
	invalid, err := s.askExactly(`
		SELECT pg_catalog.format('%I.%I', nspname, relname), pg_catalog.pg_get_indexdef(indexrelid)
		FROM pg_catalog.pg_index JOIN pg_catalog.pg_class c ON c.oid = indexrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE NOT indisvalid AND relpersistence <> 't' AND nspname <> 'pg_toast' AND $2::pg_catalog.name IN ('', nspname)
		  AND ($1 = '' OR nullif($1, '')::pg_catalog.oid IN (indexrelid, indrelid, pg_catalog.pg_partition_root(indrelid)))`,
		target, schema)
	for _, row := range invalid.Rows {
		create := string(row[1])
		if standaloneName(s.Tree) == "REINDEX CONCURRENTLY" {
			create = strings.Replace(create, " INDEX ", " INDEX CONCURRENTLY ", 1)
		}
		var lacking []*catalog.Node
		for _, worker := range s.view.Map.Workers() {
			found, err := s.askNode(worker, node.Statement{SQL: "SELECT pg_catalog.to_regclass($1)"}.With(string(row[0])))
			if err != nil {
				return nil, err
			}
			if found.Value() == "" {
				lacking = append(lacking, worker)
			}
		}
		if lacking != nil && reindexLeftover.Match(row[0]) { // another session may be about to drop it
			return nil, pgerr.Unsupported("cannot rebuild the invalid index %s, which some nodes lack", row[0]).WithHint("Drop the index.")
		}
		if err = s.onNodes(lacking, create); err != nil {
			break
		}
	}
	return column(invalid), err
}
