package session

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// PostgreSQL does not let a session empty, alter or drop a table that one of its cursors is reading. A cursor
// over gathered rows reads none. So during such a statement each has a twin on the home node: a cursor
// for the client's own query, which is never fetched. The home node then knows exactly which tables are in use.

// reader is what it takes to declare the twin of a cursor of the open transaction.
type reader struct {
	query node.Statement
	path  string // the search path
}

func (s *Session) noteReader(name string, stmt *exec.Statement, args *exec.Args) {
	path, _ := s.runner.Txn.Settings.Get("search_path")
	r := reader{path: cmp.Or(path, node.Default), query: node.Statement{
		SQL: stmt.Text[after(stmt.Text, "for", 2):], ParamTypes: slices.Clone(stmt.Declared), ParamFormats: slices.Clone(args.ParamFormats), Mute: true,
	}}
	for _, value := range args.Params {
		r.query.Params = append(r.query.Params, bytes.Clone(value))
	}
	if s.readers == nil {
		s.readers = map[string]reader{}
	}
	s.readers[name] = r
	forget := func() { delete(s.readers, name) }
	s.runner.Txn.AddHook(txn.Hook{Done: forget, Undone: forget})
}

// needsUnused reports whether PostgreSQL may refuse a statement for a table that is in use.
// Others get no twins, which would stop the ALTER TABLE by which Sherd follows them up.
func needsUnused(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_TruncateStmt, *pg.Node_AlterTableStmt, *pg.Node_IndexStmt, *pg.Node_ClusterStmt, *pg.Node_RefreshMatViewStmt:
		return true
	case *pg.Node_DropStmt:
		return slices.Contains([]pg.ObjectType{
			pg.ObjectType_OBJECT_TABLE, pg.ObjectType_OBJECT_MATVIEW, pg.ObjectType_OBJECT_INDEX, pg.ObjectType_OBJECT_SCHEMA,
		}, n.DropStmt.RemoveType)
	}
	return false
}

// holdCursorTables declares the twins that a statement needs, and returns their names.
func (s *Session) holdCursorTables(next *pg.Node) (twins []string, err error) {
	if !needsUnused(next) {
		s.forgetReadersOf(namedBy(next))
		return nil, nil
	}
	for name, r := range s.readers {
		open, err := s.cursorFormats(name)
		if open == nil && err == nil {
			delete(s.readers, name)
			continue
		}
		twin, declared := "sherd_twin_"+strconv.FormatUint(s.binds, 10), false
		if s.binds++; err == nil {
			declared, err = s.declareTwin(twin, r)
		}
		if err != nil {
			return nil, err
		}
		if declared {
			twins = append(twins, twin)
		}
	}
	return twins, nil
}

// namedBy returns the name that a statement gives to a relation or a schema, if any.
func namedBy(tree *pg.Node) string {
	return cmp.Or(tree.GetRenameStmt().GetNewname(), tree.GetAlterObjectSchemaStmt().GetRelation().GetRelname(),
		tree.GetCreateStmt().GetRelation().GetRelname(), tree.GetViewStmt().GetView().GetRelname(),
		tree.GetCreateTableAsStmt().GetInto().GetRel().GetRelname(), tree.GetSelectStmt().GetIntoClause().GetRel().GetRelname())
}

// forgetReadersOf gives up on the queries in which a name may come to mean another table.
func (s *Session) forgetReadersOf(name string) {
	maps.DeleteFunc(s.readers, func(_ string, r reader) bool {
		for token := range sql.Tokens(r.query.SQL) {
			if (token.Kind == sql.Word || token.Kind == sql.QuotedIdent) && token.Name(r.query.SQL) == name {
				return true
			}
		}
		return false
	})
}

// declareTwin does without one if the home node cannot plan the query now.
func (s *Session) declareTwin(twin string, r reader) (declared bool, err error) {
	t, settings := s.runner.Txn, s.runner.Txn.Settings
	t.Settings = settings.With("search_path", r.path)
	defer func() { t.Settings = settings }()
	r.query.SQL = "DECLARE " + twin + " NO SCROLL CURSOR FOR " + r.query.SQL
	err = s.consultHome(func(c *node.Conn) error {
		if _, err := c.Query("SAVEPOINT " + twin); err != nil {
			return err
		}
		_, failure := c.Run(&r.query)
		if declared = failure == nil; !declared {
			if _, err := c.Query("ROLLBACK TO " + twin); err != nil || pgerr.Is(failure, pgerrcode.QueryCanceled) {
				return failure
			}
		}
		_, err := c.Query("RELEASE " + twin)
		return err
	})
	return declared, err
}
