package ddl

import (
	"encoding/json"
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// runColumnar is run for a statement that may concern columnar tables. PostgreSQL would check
// or rewrite only their ordinary rows, so all are thawed first where that can happen.
func (s *statement) runColumnar(run func() error) error {
	options, err := s.takeOptions()
	if err != nil {
		return err
	}
	var thawed []*catalog.Relation
	planned := s.view.Map
	if planned.Packed {
		if thawed, err = s.thawConcerned(); err != nil {
			return err
		}
	}
	if err := run(); err != nil {
		return err
	}
	if err := s.followPacked(thawed, planned); err != nil {
		return err
	}
	if options != nil {
		text, _ := json.Marshal(options) // it is only strings
		if _, err := s.ask("SELECT sherd.set_options($1, $2)", s.subjects[0].SQL(), string(text)); err != nil {
			return err
		}
	}
	if s.Tree.GetAlterTableStmt() == nil || s.alone {
		return nil
	}
	return s.followAlter(thawed)
}

// followPacked follows the statement, which began under the map planned.
func (s *statement) followPacked(thawed []*catalog.Relation, planned *catalog.Map) error {
	current, err := s.client.DB.Current()
	if err != nil || !current.Map.Packed && !s.view.Map.Packed {
		return err
	}
	if current.Map != planned {
		if err := s.checkThawed(thawed, planned, current.Map); err != nil {
			return err
		}
	}
	return s.outdatePacked(thawed)
}

// takeOptions removes the options columnar.*, which no node knows, and returns them. One that is reset has no value.
func (s *statement) takeOptions() (options map[string]*string, err error) {
	take := func(list []*pg.Node) []*pg.Node {
		return slices.DeleteFunc(list, func(n *pg.Node) bool {
			o := n.GetDefElem()
			if o.GetDefnamespace() != "columnar" {
				return false
			}
			if options == nil {
				options = map[string]*string{}
			}
			if options[o.Defname] = nil; o.Arg != nil {
				options[o.Defname] = new(optionText(o.Arg))
			}
			return true
		})
	}
	if create := s.Tree.GetCreateStmt(); create != nil {
		create.Options = take(create.Options)
	} else if s.Tree.GetAlterTableStmt() != nil {
		for _, cmd := range commands(s.Tree) {
			if list := cmd.Def.GetList(); cmd.Subtype == pg.AlterTableType_AT_SetRelOptions || cmd.Subtype == pg.AlterTableType_AT_ResetRelOptions {
				// Resetting an option that does not exist does nothing, under the same lock.
				if list.Items = take(list.Items); len(list.Items) == 0 {
					cmd.Subtype, list.Items = pg.AlterTableType_AT_ResetRelOptions, []*pg.Node{pg.MakeSimpleDefElemNode("sherd", nil, -1)}
				}
			}
		}
	}
	if options != nil {
		s.Text, err = sql.Deparse(s.Tree)
	}
	return options, err
}

func optionText(arg *pg.Node) string {
	if number := arg.GetInteger(); number != nil {
		return strconv.Itoa(int(number.Ival))
	}
	_, word := splitName(arg.GetTypeName().GetNames())
	return word + arg.GetString_().GetSval() + arg.GetFloat().GetFval()
}

// leavesRows lists the parts of ALTER TABLE that neither read nor change a row, nor keep a table from being packed.
var leavesRows = []pg.AlterTableType{
	pg.AlterTableType_AT_ColumnDefault, pg.AlterTableType_AT_DropNotNull, pg.AlterTableType_AT_SetStatistics, pg.AlterTableType_AT_SetOptions,
	pg.AlterTableType_AT_ResetOptions, pg.AlterTableType_AT_SetStorage, pg.AlterTableType_AT_SetCompression, pg.AlterTableType_AT_DropColumn,
	pg.AlterTableType_AT_DropConstraint, pg.AlterTableType_AT_ChangeOwner, pg.AlterTableType_AT_ClusterOn, pg.AlterTableType_AT_DropCluster,
	pg.AlterTableType_AT_SetRelOptions, pg.AlterTableType_AT_ResetRelOptions, pg.AlterTableType_AT_EnableTrig, pg.AlterTableType_AT_DisableTrig,
	pg.AlterTableType_AT_EnableTrigAll, pg.AlterTableType_AT_DisableTrigAll, pg.AlterTableType_AT_EnableTrigUser, pg.AlterTableType_AT_DisableTrigUser,
	pg.AlterTableType_AT_ReplicaIdentity, pg.AlterTableType_AT_EnableRowSecurity, pg.AlterTableType_AT_DisableRowSecurity,
	pg.AlterTableType_AT_ForceRowSecurity, pg.AlterTableType_AT_NoForceRowSecurity, pg.AlterTableType_AT_DetachPartition,
	pg.AlterTableType_AT_DetachPartitionFinalize, pg.AlterTableType_AT_AddIdentity, pg.AlterTableType_AT_SetIdentity, pg.AlterTableType_AT_DropIdentity,
	pg.AlterTableType_AT_AttachPartition,
}

// changesAccess lists the parts of ALTER TABLE that thaw nothing, but may change which rows a plan should see, or how it may write them.
var changesAccess = []pg.AlterTableType{
	pg.AlterTableType_AT_EnableRowSecurity, pg.AlterTableType_AT_DisableRowSecurity, pg.AlterTableType_AT_ForceRowSecurity,
	pg.AlterTableType_AT_NoForceRowSecurity, pg.AlterTableType_AT_ChangeOwner, pg.AlterTableType_AT_SetAccessMethod,
}

// outdatePacked follows a statement that has done that, or has thawed tables.
func (s *statement) outdatePacked(thawed []*catalog.Relation) (err error) {
	var changed []*catalog.Relation
	if s.Tree.GetCreateTrigStmt() != nil || s.Tree.GetCreatePolicyStmt() != nil || s.Tree.GetAlterPolicyStmt() != nil ||
		s.Tree.GetDropStmt().GetRemoveType() == pg.ObjectType_OBJECT_POLICY ||
		s.Tree.GetAlterTableStmt() != nil && slices.ContainsFunc(commands(s.Tree), func(cmd *pg.AlterTableCmd) bool { return slices.Contains(changesAccess, cmd.Subtype) }) {
		changed, err = s.packedNow(s.subjects)
	}
	for _, r := range slices.Concat(thawed, changed) {
		if err == nil {
			err = columnar.Outdate(s.client, s.view.Map, r)
		}
	}
	return err
}

// checkThawed fails if a table that needed a thaw has had none, because it was converted while the statement waited for its lock.
func (s *statement) checkThawed(thawed []*catalog.Relation, planned, committed *catalog.Map) error {
	tables, err := s.concerned()
	if err != nil {
		return err
	}
	packed, err := s.packedNow(tables)
	for _, r := range packed {
		if committed.RenewedSince(planned, r.OID) && !slices.ContainsFunc(thawed, func(other *catalog.Relation) bool { return other.OID == r.OID }) {
			return catalog.Altered(r.Name)
		}
	}
	return err
}

// packedNow returns those of tables that may have chunks, as the statement has left them.
func (s *statement) packedNow(tables []*object) (packed []*catalog.Relation, err error) {
	view, err := s.client.View()
	for i := 0; err == nil && view.Map.Packed && i < len(tables); i++ {
		var r *catalog.Relation
		if r, err = view.Relation(tables[i].Schema, tables[i].Name); r != nil && r.Columnar != nil {
			packed = append(packed, r)
		}
	}
	return packed, err
}

// concerned returns the tables whose rows the statement may read or change.
func (s *statement) concerned() (tables []*object, err error) {
	named := func(o *object) bool { return o.OID == s.subjects[0].OID }
	switch n := s.Tree.Node.(type) {
	case *pg.Node_AlterTableStmt:
		if n.AlterTableStmt.Objtype == pg.ObjectType_OBJECT_TYPE {
			return s.tablesOfUsersTypes()
		}
		for _, cmd := range commands(s.Tree) {
			reads := !slices.Contains(leavesRows, cmd.Subtype)
			switch def := cmd.Def.GetColumnDef(); cmd.Subtype {
			case pg.AlterTableType_AT_AddColumn:
				reads, err = s.computesValues(def)
				reads = reads || slices.ContainsFunc(def.Constraints, func(n *pg.Node) bool { return checksRows(def, n.GetConstraint()) })
			case pg.AlterTableType_AT_SetAccessMethod:
				reads = cmd.Name != "columnar"
			case pg.AlterTableType_AT_DetachPartition:
				reads = s.alone && s.subjects[0].placed() // see detachAtOnce
			case pg.AlterTableType_AT_AttachPartition:
				tables, err = s.defaultPartition(s.subjects[0])
				tables = append(tables, slices.DeleteFunc(slices.Clone(s.mentions), named)...)
			default:
			}
			if err != nil || reads {
				return slices.Concat(s.subjects, s.mentions), err
			}
		}
	case *pg.Node_CreateStmt:
		if n.CreateStmt.Partbound != nil {
			return s.defaultPartition(s.mention(n.CreateStmt.InhRelations[0].GetRangeVar()))
		}
		if len(n.CreateStmt.InhRelations) > 0 || sql.Contains(s.Tree, func(n *pg.Node) bool { return n.GetConstraint().GetPktable() != nil }) {
			return s.mentions, nil
		}
	case *pg.Node_IndexStmt:
		if n.IndexStmt.Unique || n.IndexStmt.WhereClause != nil || slices.ContainsFunc(n.IndexStmt.IndexParams, func(part *pg.Node) bool { return part.GetIndexElem().Expr != nil }) {
			return s.subjects, nil
		}
	case *pg.Node_AlterObjectSchemaStmt:
		if n.AlterObjectSchemaStmt.ObjectType == pg.ObjectType_OBJECT_TABLE && s.subjects[0].placed() {
			return s.tablesBy("SELECT relation FROM sherd.tables JOIN sherd.groups USING (group_id) WHERE relation = $1::pg_catalog.oid AND tenant IS NOT NULL", s.subjects[0].oidText())
		}
	case *pg.Node_RuleStmt:
		return s.subjects, nil
	case *pg.Node_CreateTrigStmt:
		if n.CreateTrigStmt.Deferrable {
			return s.subjects, nil
		}
	case *pg.Node_AlterEnumStmt:
		if n.AlterEnumStmt.OldVal != "" {
			return s.tablesOfUsersTypes()
		}
	case *pg.Node_AlterDomainStmt:
		return s.tablesOfUsersTypes()
	}
	return tables, nil
}

// checksRows reports whether a constraint of a new column must be checked for the rows that are there.
func checksRows(def *pg.ColumnDef, c *pg.Constraint) bool {
	if c.Contype == pg.ConstrType_CONSTR_NOTNULL {
		value := constraint(def, pg.ConstrType_CONSTR_DEFAULT).GetRawExpr()
		return value == nil || sql.Contains(value, func(n *pg.Node) bool { return n.GetAConst().GetIsnull() })
	}
	return c.Contype != pg.ConstrType_CONSTR_NULL && c.Contype != pg.ConstrType_CONSTR_DEFAULT
}

func (s *statement) defaultPartition(parent *object) ([]*object, error) {
	return s.tablesBy("SELECT partdefid FROM pg_catalog.pg_partitioned_table WHERE partrelid = $1", parent.oidText())
}

// tablesOfUsersTypes returns the packed tables that have a column whose type may have the statement's as a part.
func (s *statement) tablesOfUsersTypes() ([]*object, error) {
	return s.tablesBy(`WITH RECURSIVE users (type) AS (
			SELECT pg_catalog.to_regtype($1)::pg_catalog.oid
			UNION
			SELECT t.oid FROM users, pg_catalog.pg_type t WHERE type IN (typbasetype, typelem)
			    OR type IN (SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = typrelid UNION ALL SELECT rngsubtype FROM pg_catalog.pg_range WHERE t.oid IN (rngtypid, rngmultitypid)))
		SELECT attrelid FROM pg_catalog.pg_attribute WHERE attrelid IN (SELECT sherd.packed_tables()) AND atttypid IN (TABLE users)`, s.subjects[0].SQL())
}

// tablesBy returns those whose OIDs a query gives.
func (s *statement) tablesBy(query string, args ...string) (tables []*object, err error) {
	result, err := s.ask("SELECT nspname, relname FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE c.oid IN ("+query+")", args...)
	for _, row := range result.Rows {
		tables = append(tables, newObject(relationClass, string(row[0]), string(row[1])))
	}
	return tables, err
}

// thawLock returns a lock for the tables that the statement concerns. It admits readers if PostgreSQL's own would.
func (s *statement) thawLock() columnar.LockMode {
	alters := s.Tree.GetAlterTableStmt().GetObjtype() == pg.ObjectType_OBJECT_TABLE && slices.ContainsFunc(commands(s.Tree), func(cmd *pg.AlterTableCmd) bool {
		return cmd.Def.GetConstraint().GetPktable() == nil
	})
	if alters || s.Tree.GetRuleStmt() != nil || s.Tree.GetAlterObjectSchemaStmt() != nil {
		return columnar.AccessExclusive
	}
	return columnar.ShareRowExclusive
}

func (s *statement) thawConcerned() (thawed []*catalog.Relation, err error) {
	tables, err := s.concerned()
	for i := 0; err == nil && i < len(tables); i++ {
		var r *catalog.Relation
		if r, err = s.view.Relation(tables[i].Schema, tables[i].Name); r == nil || r.Columnar == nil || slices.Contains(thawed, r) {
			continue
		}
		if s.alone && s.Tree.GetIndexStmt() != nil {
			return nil, pgerr.Unsupported("cannot build this index on the columnar table %q concurrently", r.Name).WithHint("Leave out CONCURRENTLY.")
		}
		if s.client.Txn.Begin(); slices.Contains(s.subjects, tables[i]) { // which also turns away a role that has no rights to it
			err = s.onHome("LOCK TABLE " + r.SQL() + " IN " + string(s.thawLock()) + " MODE")
		}
		if thawed = append(thawed, r); err == nil {
			err = columnar.ThawUnder(s.client, r, s.view.Map.Holders(r), s.thawLock())
		}
	}
	return thawed, err
}

// followAlter gives the chunks of the statement's table its new columns, and packs one that has become columnar.
// Other rows that have been thawed are packed again in the background.
func (s *statement) followAlter(thawed []*catalog.Relation) error {
	has := func(kind pg.AlterTableType) bool {
		return slices.ContainsFunc(commands(s.Tree), func(cmd *pg.AlterTableCmd) bool { return cmd.Subtype == kind })
	}
	converted := has(pg.AlterTableType_AT_SetAccessMethod)
	if !converted && (!s.view.Map.Packed || thawed != nil || !has(pg.AlterTableType_AT_AddColumn)) {
		return nil
	}
	view, err := s.client.View()
	if err != nil {
		return err
	}
	r, err := view.Relation(s.subjects[0].Schema, s.subjects[0].Name)
	if r == nil || r.Columnar == nil {
		return err
	}
	if err := columnar.FillColumns(s.client, r, view.Map.Holders(r)); err != nil || !converted || r.Partitioned {
		return err
	}
	return columnar.PackAll(s.client, r, view.Map.Holders(r))
}

// compactFirst has VACUUM pack what it can, so that it then frees the space of those rows.
func (s *statement) compactFirst() {
	if !s.view.Map.Packed || !s.Tree.GetVacuumStmt().GetIsVacuumcmd() {
		return
	}
	if len(s.subjects) == 0 {
		columnar.CompactNow(s.client.DB, "")
	}
	for _, o := range s.subjects {
		if r, _ := s.view.Relation(o.Schema, o.Name); r != nil && r.Columnar != nil { // VACUUM itself reports a failure
			columnar.CompactNow(s.client.DB, r.SQL())
		}
	}
}
