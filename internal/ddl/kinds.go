package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/sql"
)

// Handles reports whether Run takes the statement: any utility statement but those
// that are about the session itself.
func Handles(tree *pg.Node) bool {
	switch n := tree.GetNode().(type) {
	case *pg.Node_SelectStmt:
		return selectInto(n.SelectStmt) != nil
	case nil, *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt,
		*pg.Node_TransactionStmt, *pg.Node_VariableSetStmt, *pg.Node_VariableShowStmt, *pg.Node_ConstraintsSetStmt,
		*pg.Node_DiscardStmt, *pg.Node_PrepareStmt, *pg.Node_ExecuteStmt, *pg.Node_DeallocateStmt,
		*pg.Node_DeclareCursorStmt, *pg.Node_FetchStmt, *pg.Node_ClosePortalStmt, *pg.Node_CopyStmt,
		*pg.Node_ExplainStmt, *pg.Node_DoStmt, *pg.Node_CallStmt,
		*pg.Node_ListenStmt, *pg.Node_UnlistenStmt, *pg.Node_NotifyStmt:
		return false
	}
	return true
}

// selectInto returns the SELECT that holds a query's INTO clause, or nil.
func selectInto(s *pg.SelectStmt) *pg.SelectStmt {
	for s.GetLarg() != nil {
		s = s.Larg
	}
	if s.GetIntoClause() == nil {
		return nil
	}
	return s
}

// locksTables reports whether the statement may keep writers out of tables that exist.
func locksTables(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_AlterTableStmt, *pg.Node_IndexStmt, *pg.Node_DropStmt, *pg.Node_RenameStmt, *pg.Node_AlterObjectSchemaStmt, *pg.Node_TruncateStmt,
		*pg.Node_LockStmt, *pg.Node_CreateTrigStmt, *pg.Node_CreatePolicyStmt, *pg.Node_AlterPolicyStmt, *pg.Node_RuleStmt:
		return true
	case *pg.Node_ViewStmt:
		return n.ViewStmt.Replace
	case *pg.Node_CreateStmt:
		return len(n.CreateStmt.InhRelations) > 0 || sql.Contains(tree, func(n *pg.Node) bool { return n.GetConstraint().GetPktable() != nil })
	}
	return false
}

// usesRows reports whether the nodes read or write rows for the statement in a way that SERIALIZABLE must watch.
func usesRows(tree *pg.Node) bool {
	return tree.GetTruncateStmt() != nil || tree.GetRefreshMatViewStmt() != nil
}

// Standalone reports whether PostgreSQL refuses the statement inside a transaction block.
func Standalone(tree *pg.Node) bool { return standaloneName(tree) != "" }

// standaloneName returns what PostgreSQL calls a statement that needs a
// transaction of its own, and "" for any other.
func standaloneName(tree *pg.Node) string {
	when := func(holds bool, name string) string {
		if holds {
			return name
		}
		return ""
	}
	switch n := tree.GetNode().(type) {
	case *pg.Node_VacuumStmt:
		return when(n.VacuumStmt.IsVacuumcmd, "VACUUM")
	case *pg.Node_ClusterStmt:
		return when(n.ClusterStmt.Relation == nil, "CLUSTER")
	case *pg.Node_IndexStmt:
		return when(n.IndexStmt.Concurrent, "CREATE INDEX CONCURRENTLY")
	case *pg.Node_DropStmt:
		return when(n.DropStmt.Concurrent, "DROP INDEX CONCURRENTLY")
	case *pg.Node_ReindexStmt:
		if enabled(option(n.ReindexStmt.Params, "concurrently")) {
			return "REINDEX CONCURRENTLY"
		}
		return when(n.ReindexStmt.Relation == nil, "REINDEX "+strings.TrimPrefix(n.ReindexStmt.Kind.String(), "REINDEX_OBJECT_"))
	case *pg.Node_AlterTableStmt:
		return when(slices.ContainsFunc(n.AlterTableStmt.Cmds, func(cmd *pg.Node) bool {
			return cmd.GetAlterTableCmd().GetDef().GetPartitionCmd().GetConcurrent()
		}), "ALTER TABLE ... DETACH CONCURRENTLY")
	case *pg.Node_CreatedbStmt:
		return "CREATE DATABASE"
	case *pg.Node_DropdbStmt:
		return "DROP DATABASE"
	case *pg.Node_AlterDatabaseStmt:
		return when(option(n.AlterDatabaseStmt.Options, "tablespace") != nil, "ALTER DATABASE SET TABLESPACE")
	case *pg.Node_AlterSystemStmt:
		return "ALTER SYSTEM"
	case *pg.Node_CreateTableSpaceStmt:
		return "CREATE TABLESPACE"
	case *pg.Node_DropTableSpaceStmt:
		return "DROP TABLESPACE"
	}
	return ""
}

// option returns the last option of that name, or nil.
func option(options []*pg.Node, name string) *pg.DefElem {
	for _, o := range slices.Backward(options) {
		if o.GetDefElem().GetDefname() == name {
			return o.GetDefElem()
		}
	}
	return nil
}

// enabled reads a Boolean option, which may be nil.
func enabled(o *pg.DefElem) bool {
	switch v := o.GetArg().GetNode().(type) {
	case *pg.Node_Integer:
		return v.Integer.Ival != 0
	case *pg.Node_Boolean:
		return v.Boolean.Boolval
	case *pg.Node_String_:
		return strings.EqualFold(v.String_.Sval, "true") || strings.EqualFold(v.String_.Sval, "on")
	}
	return o != nil
}

// isMaintenance reports whether the statement changes neither rows nor definitions,
// so that it need not be atomic across nodes.
func isMaintenance(tree *pg.Node) bool {
	switch tree.Node.(type) {
	case *pg.Node_VacuumStmt, *pg.Node_ClusterStmt, *pg.Node_ReindexStmt, *pg.Node_CheckPointStmt:
		return true
	}
	return false
}

// affectsPlans reports whether a plan from before the statement may be wrong after it.
func affectsPlans(tree *pg.Node) bool {
	switch tree.Node.(type) {
	case *pg.Node_CommentStmt, *pg.Node_SecLabelStmt, *pg.Node_CreateStatsStmt, *pg.Node_AlterStatsStmt,
		*pg.Node_AlterDefaultPrivilegesStmt, *pg.Node_DropTableSpaceStmt, *pg.Node_AlterTableSpaceOptionsStmt:
		return false
	}
	return true
}

// affectsPlacement reports whether the statement can create, drop or change a table or a key's type.
func affectsPlacement(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_CreateSchemaStmt:
		return len(n.CreateSchemaStmt.SchemaElts) > 0
	case *pg.Node_IndexStmt:
		return n.IndexStmt.Unique
	case *pg.Node_CreateStmt, *pg.Node_CreateTableAsStmt, *pg.Node_SelectStmt, *pg.Node_CreateForeignTableStmt,
		*pg.Node_AlterTableStmt, *pg.Node_RenameStmt, *pg.Node_AlterObjectSchemaStmt, *pg.Node_CreateTrigStmt,
		*pg.Node_DropStmt, *pg.Node_DropOwnedStmt, *pg.Node_RuleStmt, *pg.Node_AlterEnumStmt, *pg.Node_AlterDomainStmt, *pg.Node_ImportForeignSchemaStmt,
		*pg.Node_CreateExtensionStmt, *pg.Node_AlterExtensionStmt, *pg.Node_AlterExtensionContentsStmt:
		return true
	}
	return WrittenBy(tree) != nil
}

// affectsLogins reports whether the statement changes what a back end reads only
// when it starts.
func affectsLogins(tree *pg.Node) bool {
	switch n := tree.Node.(type) {
	case *pg.Node_RenameStmt:
		return n.RenameStmt.RenameType == pg.ObjectType_OBJECT_ROLE
	case *pg.Node_AlterRoleStmt:
		// Open sessions need their connections most after a new password: a coordinator may have no keys for it yet.
		return slices.ContainsFunc(n.AlterRoleStmt.Options, func(o *pg.Node) bool {
			return o.GetDefElem().Defname != "password" && o.GetDefElem().Defname != "validUntil"
		})
	case *pg.Node_AlterRoleSetStmt, *pg.Node_DropRoleStmt, *pg.Node_AlterDatabaseSetStmt:
		return true
	}
	return false
}
