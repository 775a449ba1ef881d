package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/admin"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// The extension citus is only a row of pg_extension on the home node, which libraries
// look for. Its interface is there with or without the row.
const extensionName = "citus"

var listCitus = node.Prepared("SELECT sherd.list_citus($1)")

func namesCitus(n *pg.Node) bool { return n.GetString_().GetSval() == extensionName }

func concernsCitus(tree *pg.Node) bool {
	comment, drop := tree.GetCommentStmt(), tree.GetDropStmt()
	return tree.GetCreateExtensionStmt().GetExtname() == extensionName || tree.GetAlterExtensionStmt().GetExtname() == extensionName ||
		tree.GetAlterExtensionContentsStmt().GetExtname() == extensionName ||
		comment.GetObjtype() == pg.ObjectType_OBJECT_EXTENSION && namesCitus(comment.Object) ||
		drop.GetRemoveType() == pg.ObjectType_OBJECT_EXTENSION && slices.ContainsFunc(drop.Objects, namesCitus)
}

func (s *statement) citusExtension() error {
	switch n := s.Tree.Node.(type) {
	case *pg.Node_CreateExtensionStmt:
		s.tag = "CREATE EXTENSION"
		_, err := cluster.Call(s.client, s.view.Map.Nodes[:1], txn.Write, listCitus)
		return err
	case *pg.Node_AlterExtensionStmt:
		s.tag = "ALTER EXTENSION"
		return nil
	case *pg.Node_AlterExtensionContentsStmt:
		return pgerr.Unsupported("extension citus cannot have members").WithHint("Leave the statement out.")
	case *pg.Node_DropStmt:
		if len(n.DropStmt.Objects) > 1 {
			return pgerr.Unsupported("cannot drop extension citus together with another").WithHint("Drop them one by one.")
		}
	}
	return s.onHome(s.Text)
}

// createSchema distributes the new schema if citus.enable_schema_based_sharding is on.
func (s *statement) createSchema(create *pg.CreateSchemaStmt) (err error) {
	name := create.Schemaname
	if name == "" {
		if name, err = s.roleName(create.Authrole); err != nil {
			return err
		}
	}
	name = sql.QuoteIdent(name)
	tenant, err := s.ask(`SELECT nullif(pg_catalog.current_setting('citus.enable_schema_based_sharding', true), '')::pg_catalog.bool
		AND $1 <> 'public' AND pg_catalog.to_regnamespace($1) IS NULL`, name)
	if err == nil {
		err = s.everywhere(s.Text)
	}
	if err != nil || tenant.Value() != "t" {
		return err
	}
	if _, err := s.ask("SELECT pg_catalog.citus_schema_distribute($1)", name); err != nil {
		return err
	}
	return admin.After(s.client)
}
