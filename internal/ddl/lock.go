package ddl

import (
	"strings"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// lock takes the locks on the home node and then, for relations that can have rows
// elsewhere, on the workers. LOCK must not fix a transaction's snapshot, so names
// are resolved through the cache, before the home node joins.
func (s *statement) lock(lock *pg.LockStmt) error {
	if !s.InBlock {
		return pgerr.New(pgerrcode.NoActiveSQLTransaction, "LOCK TABLE can only be used in transaction blocks")
	}
	var relations []*catalog.Relation
	for _, item := range lock.Relations {
		r, err := s.view.Relation(item.GetRangeVar().Schemaname, item.GetRangeVar().Relname)
		if err != nil {
			return err
		}
		relations = append(relations, r)
	}
	defer s.client.Txn.Postpone()()
	results, err := s.client.Txn.Everywhere(s.view.Map.Nodes[:1], txn.Read, &node.Statement{SQL: s.Text})
	if err != nil {
		return err
	}
	s.tag = results[0].Tag
	s.client.Txn.Locked(s.view.Map.Home())
	if s.view, err = s.client.View(); err != nil {
		return err
	}
	spread, err := s.spreadRelations(lock, relations)
	if err != nil || len(spread) == 0 {
		return err
	}
	text, err := sql.Deparse(&pg.Node{Node: &pg.Node_LockStmt{LockStmt: &pg.LockStmt{Relations: spread, Mode: lock.Mode, Nowait: lock.Nowait}}})
	if err == nil {
		_, err = s.client.Txn.Everywhere(s.view.Map.Workers(), txn.Read, &node.Statement{SQL: text, Mute: true})
	}
	if err == nil {
		s.client.Txn.Locked(s.view.Map.Workers()...)
	}
	return err
}

// spreadRelations returns the items of a LOCK that workers must lock too.
func (s *statement) spreadRelations(lock *pg.LockStmt, relations []*catalog.Relation) ([]*pg.Node, error) {
	var spread []*pg.Node
	for i, r := range relations {
		switch {
		case r == nil: // created since it was resolved
			spread = append(spread, lock.Relations[i])
		case r.Schema == ownSchema || r.Schema == "pg_catalog":
		case r.View != "" && strings.HasPrefix(r.Schema, temporarySchema):
			return nil, pgerr.Unsupported("cannot lock the temporary view %q", r.Name).WithHint("Lock its tables.")
		case r.View != "" || isPlaced(s.view.Map, r.Root):
			spread = append(spread, lock.Relations[i])
		}
	}
	return spread, nil
}
