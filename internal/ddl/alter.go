package ddl

import (
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/sql"
)

func commands(tree *pg.Node) []*pg.AlterTableCmd {
	var list []*pg.AlterTableCmd
	for _, n := range tree.GetAlterTableStmt().Cmds {
		list = append(list, n.GetAlterTableCmd())
	}
	return list
}

func (s *statement) alterTable() error {
	table, tree, text := s.subjects[0], sql.Clone(s.Tree), s.Text
	for _, cmd := range commands(tree) {
		if err := s.checkCommand(table, cmd); err != nil {
			return err
		}
	}
	if err := s.placePartition(table); err != nil {
		return err
	}
	partial, err := s.checksAcrossNodes(table)
	if err != nil {
		return err
	}
	var fills []*fill
	if (table.kind == "r" || table.kind == "p") && !table.homeOnly() {
		if fills, err = s.findFills(table, tree); err != nil {
			return err
		}
		if err := s.alterShards(tree); err != nil {
			return err
		}
		if text, err = s.textOf(tree); err != nil {
			return err
		}
	}
	err = s.change(text, func() error {
		for _, cmd := range commands(tree) {
			if err := s.adaptCommand(cmd); err != nil {
				return err
			}
		}
		var err error
		if len(fills) == 0 || len(s.view.Map.Workers()) == 0 {
			err = s.treeOnWorkers(tree)
		} else {
			err = s.fillOnWorkers(table, tree, fills)
		}
		if err != nil {
			return err
		}
		return s.followKey(table)
	})
	if pgerr.Is(err, pgerrcode.ForeignKeyViolation) && partial {
		return pgerr.Unsupported("a foreign key from the %s table %q cannot be checked, because the rows that it refers to may be on other nodes", table.Placement, table.Name).
			WithHint("Refer to a reference table, or to a co-located table by the distribution columns.")
	}
	return err
}

// alterShards lets a change to an append-distributed table reach its shards, and refuses one that cannot.
func (s *statement) alterShards(tree *pg.Node) error {
	if !s.subjectIsAppended() {
		return nil
	}
	tree.GetAlterTableStmt().Relation.Inh = true
	table := s.subjects[0]
	key, err := s.ask("SELECT (sherd.append_key($1)).attname", table.oidText())
	for _, cmd := range commands(tree) {
		refused := cmd.Subtype == pg.AlterTableType_AT_AlterColumnType && cmd.Name == key.Value()
		if def := cmd.Def.GetColumnDef(); err == nil && cmd.Subtype == pg.AlterTableType_AT_AddColumn {
			refused, err = s.computesValues(def)
		}
		if refused {
			return pgerr.Unsupported("cannot change the key's type of the append-distributed table %q, or fill a new column with anything but a constant", table.Name).
				WithHint("Add the column, and then set its default and update it. For the key, call undistribute_table first.")
		}
	}
	return err
}

// computesValues reports whether the rows that are there may get anything but one constant in a new column.
func (s *statement) computesValues(def *pg.ColumnDef) (bool, error) {
	schema, name := splitName(def.TypeName.Names)
	if value := constraint(def, pg.ConstrType_CONSTR_DEFAULT); value != nil && !isConstant(value.RawExpr) ||
		constraint(def, pg.ConstrType_CONSTR_IDENTITY) != nil || slices.Contains(serialTypes, name) {
		return true, nil
	}
	domain, err := s.ask("SELECT FROM pg_catalog.pg_type WHERE oid = pg_catalog.to_regtype($1) AND typtype = 'd'", sql.QuoteName(schema, name))
	return len(domain.Rows) > 0, err
}

// followKey tells package placement if the statement has set the type of the table's key.
func (s *statement) followKey(table *object) error {
	for _, cmd := range commands(s.Tree) {
		if cmd.Subtype == pg.AlterTableType_AT_AlterColumnType && cmd.Name == table.key {
			def := cmd.Def.GetColumnDef()
			using := def.RawDefault
			if cast := using.GetTypeCast(); cast != nil && len(cast.TypeName.Typmods) == 0 && sql.Equal(pg.MakeListNode(cast.TypeName.Names), pg.MakeListNode(def.TypeName.Names)) {
				using = cast.Arg
			}
			_, column := splitName(using.GetColumnRef().GetFields())
			return placement.Retyped(s.client, table.OID, using == nil || column == table.key)
		}
	}
	return nil
}

// checksAcrossNodes reports whether a violation of a foreign key may be due only to a node's
// partial view, which hides package placement's own refusal.
func (s *statement) checksAcrossNodes(child *object) (bool, error) {
	for _, cmd := range commands(s.Tree) {
		if cmd.Subtype == pg.AlterTableType_AT_ValidateConstraint && !child.placed() {
			found, err := s.ask(`SELECT FROM pg_catalog.pg_constraint WHERE conrelid = $1 AND conname = $2
				AND sherd.placement(confrelid) = 'distributed'`, child.oidText(), cmd.Name)
			if err != nil || len(found.Rows) > 0 {
				return true, err
			}
		}
		for _, n := range append(slices.Clip(cmd.Def.GetColumnDef().GetConstraints()), cmd.Def) {
			key := n.GetConstraint()
			if key.GetPktable() == nil {
				continue
			}
			parent := s.mention(key.Pktable)
			byKey := child.key == "" || slices.ContainsFunc(key.FkAttrs, func(name *pg.Node) bool { return name.GetString_().Sval == child.key })
			if parent.Placement == catalog.Local && child.placed() ||
				parent.Placement == catalog.Distributed && (!byKey || parent.group != child.group) {
				return true, nil
			}
		}
	}
	return false, nil
}

// placePartition places a table that is about to be attached as its parent is, if it is placed otherwise,
// or is local and its rows must be checked against a co-located table's.
func (s *statement) placePartition(parent *object) error {
	cmd := commands(s.Tree)[0]
	if cmd.Subtype != pg.AlterTableType_AT_AttachPartition || parent.kind != "p" || parent.Placement != catalog.Distributed {
		return nil
	}
	table := s.mention(cmd.Def.GetPartitionCmd().Name)
	if err := s.unplace(table, parent); err != nil {
		return err
	}
	partition := table.oidText()
	call, err := s.ask(`
		SELECT pg_catalog.format('SELECT pg_catalog.create_distributed_table(%L, %L, %L, %L)', c.oid::pg_catalog.regclass, nullif($3, ''),
		                         CASE method WHEN 'r' THEN 'range' ELSE 'hash' END, pg_catalog.pg_partition_root($1)), tenant IS NOT NULL
		FROM pg_catalog.pg_class c, sherd.groups WHERE c.oid = $2 AND group_id = $4 AND relkind IN ('r', 'p') AND NOT relispartition
		  AND (tenant IS NOT NULL AND sherd.tenant_group(c.oid) <> group_id OR $5 AND sherd.placement(c.oid) = 'local'
		       AND EXISTS (SELECT FROM sherd.tree(c.oid) part WHERE pg_catalog.pg_relation_size(part) > 0)
		       AND EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = $1::pg_catalog.regclass AND sherd.placement(confrelid) = 'distributed'))`,
		parent.oidText(), partition, parent.key, parent.group, strconv.FormatBool(s.view.Map.Divided()))
	if err != nil || len(call.Rows) == 0 {
		return err
	}
	if isTrue(call.Rows[0][1]) {
		return placement.JoinTenant(s.client, s.view.Map, partition, parent.group)
	}
	_, err = s.Execute("", call.Value())
	return err
}

// unplace takes a table that is about to be attached out of a placement that is not its parent's. Its rows go straight to
// their new nodes if both are hash-distributed and have a like column for the key. Otherwise it becomes local for the moment.
func (s *statement) unplace(table, parent *object) error {
	if !table.placed() || table.OID != table.Root || table.Root == parent.Root || table.group == parent.group && table.key == parent.key {
		return nil
	}
	call, err := s.ask(`
		SELECT CASE WHEN EXISTS (SELECT FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_attribute b USING (attname, atttypid, attcollation, attgenerated)
		                         WHERE (a.attrelid, b.attrelid, attname) = ($1, $2, $3))
		                 AND NOT EXISTS (SELECT FROM sherd.tables JOIN sherd.groups USING (group_id) WHERE relation::pg_catalog.oid IN ($1, $2) AND method <> 'h') AND $4
		       THEN pg_catalog.format('SELECT pg_catalog.alter_distributed_table(%L, %L, colocate_with => %L)', $1::pg_catalog.regclass, $3, $2::pg_catalog.regclass)
		       ELSE pg_catalog.format('SELECT pg_catalog.undistribute_table(%L)', $1::pg_catalog.regclass) END
		WHERE sherd.tenant_group($1) IS NULL`,
		table.oidText(), strconv.FormatUint(uint64(parent.Root), 10), parent.key, strconv.FormatBool(table.Placement == catalog.Distributed))
	if err == nil && len(call.Rows) > 0 {
		_, err = s.Execute("", call.Value())
	}
	return err
}

// checkCommand refuses a part of ALTER TABLE that the nodes could not carry out on their own rows.
func (s *statement) checkCommand(table *object, cmd *pg.AlterTableCmd) error {
	switch cmd.Subtype {
	case pg.AlterTableType_AT_AddColumn:
		def := cmd.Def.GetColumnDef()
		if err := s.checkEvaluable(table, "the checks of the new column's type", &pg.Node{Node: &pg.Node_TypeName{TypeName: def.TypeName}}); err != nil {
			return err
		}
		for _, n := range def.Constraints {
			what, on := "the new column's expression", table
			if n.GetConstraint().Contype == pg.ConstrType_CONSTR_DEFAULT {
				// What a default needs of the home node, fillOnWorkers brings from there.
				what, on = "the new column's default", newObject(relationClass, "", table.Name)
			}
			if err := s.checkEvaluable(on, what, n); err != nil {
				return err
			}
		}
	case pg.AlterTableType_AT_AlterColumnType:
		return s.checkEvaluable(table, "the conversion of column "+sql.QuoteIdent(cmd.Name), cmd.Def)
	case pg.AlterTableType_AT_AddConstraint, pg.AlterTableType_AT_SetExpression:
		return s.checkEvaluable(table, "the expression", cmd.Def)
	case pg.AlterTableType_AT_ValidateConstraint:
		check, err := s.storedExpression(`SELECT pg_catalog.pg_get_expr(conbin, conrelid) FROM pg_catalog.pg_constraint
			WHERE conrelid = $1 AND conname = $2`, table.oidText(), cmd.Name)
		if err != nil {
			return err
		}
		return s.checkEvaluable(table, "the constraint", check)
	case pg.AlterTableType_AT_AddInherit:
		return s.refuseTemporaryChild([]*pg.Node{cmd.Def})
	default:
	}
	return nil
}

// adaptCommand changes a part of ALTER TABLE that has run on the home node into what workers need.
func (s *statement) adaptCommand(cmd *pg.AlterTableCmd) error {
	switch cmd.Subtype {
	case pg.AlterTableType_AT_AttachPartition:
		if attach := cmd.Def.GetPartitionCmd(); attach.Bound != nil {
			return s.copyBound(s.mention(attach.Name), &attach.Bound)
		}
	case pg.AlterTableType_AT_ColumnDefault, pg.AlterTableType_AT_SetExpression:
		return s.copyDefault(cmd.Name, cmd.Def)
	case pg.AlterTableType_AT_AddColumn:
		def := cmd.Def.GetColumnDef()
		return s.copyDefault(def.Colname, constraint(def, pg.ConstrType_CONSTR_GENERATED).GetRawExpr())
	case pg.AlterTableType_AT_SetIdentity:
		if options := cmd.Def.GetList(); needsRestart(options.Items) {
			options.Items = append(options.Items, pg.MakeSimpleDefElemNode("restart", nil, -1))
		}
	default:
	}
	return nil
}

// findFills returns the columns of a table that tree may fill with something
// other than a constant. It makes each USING expression in tree read one clock.
func (s *statement) findFills(table *object, tree *pg.Node) ([]*fill, error) {
	var fills []*fill
	for _, cmd := range commands(tree) {
		def := cmd.Def.GetColumnDef()
		switch {
		case cmd.Subtype == pg.AlterTableType_AT_AlterColumnType && def.RawDefault != nil && table.placed():
			if err := s.stopClock(table, def.RawDefault, def.TypeName); err != nil {
				return nil, err
			}
			effects, err := s.effectsOf(def.RawDefault)
			if err != nil {
				return nil, err
			}
			if table.Placement == catalog.Reference && (effects.Has(catalog.Stable|catalog.Volatile) || sql.Contains(def.RawDefault, isNodesOwn)) {
				fills = append(fills, &fill{column: cmd.Name})
			}
		case cmd.Subtype == pg.AlterTableType_AT_AddColumn && !isConstant(constraint(def, pg.ConstrType_CONSTR_DEFAULT).GetRawExpr()) &&
			constraint(def, pg.ConstrType_CONSTR_GENERATED) == nil:
			skipped, err := s.skipsColumn(table, cmd)
			if err != nil {
				return nil, err
			}
			if !skipped {
				fills = append(fills, &fill{column: def.Colname, added: def})
			}
		}
	}
	return fills, nil
}

// skipsColumn reports whether ADD COLUMN IF NOT EXISTS is going to find its column.
func (s *statement) skipsColumn(table *object, add *pg.AlterTableCmd) (bool, error) {
	name := add.Def.GetColumnDef().Colname
	if !add.MissingOk || slices.ContainsFunc(commands(s.Tree), func(cmd *pg.AlterTableCmd) bool {
		return cmd.Subtype == pg.AlterTableType_AT_DropColumn && cmd.Name == name
	}) {
		return false, nil
	}
	if err := s.onHome("LOCK TABLE " + table.SQL()); err != nil {
		return false, err
	}
	found, err := s.ask("SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attname = $2", table.oidText(), name)
	return len(found.Rows) > 0, err
}

// constraint returns a column's constraint of that kind, or nil.
func constraint(def *pg.ColumnDef, kind pg.ConstrType) *pg.Constraint {
	for _, n := range def.Constraints {
		if n.GetConstraint().Contype == kind {
			return n.GetConstraint()
		}
	}
	return nil
}
