package ddl

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// fill is a column of a placed table whose existing rows ALTER TABLE gives a value.
// The nodes must end with the values that one server could have given.
type fill struct {
	column string
	added  *pg.ColumnDef // nil if the column changes its type

	// These are SQL, from the home node after the statement. Some may be empty.
	typeName  string
	collation string // the COLLATE clause
	stored    string // the column's default
	value     string // the expression that an added column is filled from
	owned     bool   // value draws on a sequence that the statement created
}

var serialTypes = []string{"smallserial", "serial2", "serial", "serial4", "bigserial", "serial8"}

func (s *statement) describeFill(table *object, f *fill) error {
	result, err := s.ask(`
		SELECT pg_catalog.format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::pg_catalog.regcollation,
		       (SELECT pg_catalog.pg_get_expr(adbin, adrelid) FROM pg_catalog.pg_attrdef WHERE adrelid = attrelid AND adnum = attnum),
		       (SELECT pg_catalog.pg_get_expr(typdefaultbin, 0) FROM pg_catalog.pg_type y WHERE y.oid = atttypid),
		       pg_catalog.pg_get_serial_sequence(attrelid::pg_catalog.regclass::pg_catalog.text, attname)
		FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND attname = $2`, table.oidText(), f.column)
	if err != nil {
		return err
	}
	if len(result.Rows) == 0 {
		return catalog.Stale(table.Name)
	}
	row := result.Rows[0]
	f.typeName, f.collation, f.stored = string(row[0]), string(row[1]), string(row[2])
	if f.added == nil {
		return nil
	}
	_, written := splitName(f.added.TypeName.Names)
	switch explicit := constraint(f.added, pg.ConstrType_CONSTR_DEFAULT); {
	case explicit != nil:
		f.value, err = expressionText(explicit.RawExpr)
	case row[4] != nil && (slices.Contains(serialTypes, written) || constraint(f.added, pg.ConstrType_CONSTR_IDENTITY) != nil):
		f.value, f.owned = "pg_catalog.nextval("+sql.QuoteLiteral(string(row[4]))+")", true
	default:
		f.value = string(row[3])
	}
	return err
}

// retype returns the part of ALTER TABLE that rewrites the column from an expression.
// Unlike UPDATE, that sets off no trigger, rule or policy.
func (f *fill) retype(using string) string {
	return "ALTER " + sql.QuoteIdent(f.column) + " TYPE " + f.typeName + f.collation + " USING " + using
}

// fillOnWorkers runs tree, an ALTER TABLE that has run on the home node.
func (s *statement) fillOnWorkers(table *object, tree *pg.Node, fills []*fill) error {
	var fixed, varying []*fill
	for _, f := range fills {
		if err := s.describeFill(table, f); err != nil {
			return err
		}
		if f.added != nil && f.value == "" {
			continue
		}
		once, err := s.fixValue(table, f)
		if err != nil {
			return err
		}
		if once {
			fixed = append(fixed, f)
		} else {
			varying = append(varying, f)
		}
	}
	if err := s.treeOnWorkers(tree); err != nil {
		return err
	}
	for _, f := range fixed {
		action := "DROP DEFAULT"
		if f.stored != "" {
			action = "SET DEFAULT " + f.stored
		}
		if err := s.onWorkers("ALTER TABLE " + table.SQL() + " ALTER " + sql.QuoteIdent(f.column) + " " + action); err != nil {
			return err
		}
	}
	if table.Placement == catalog.Reference {
		return s.alignCopies(table, varying)
	}
	for _, f := range varying {
		if err := s.renumber(table, f); err != nil {
			return err
		}
	}
	return nil
}

// fixValue reports whether a new column has one value for all rows. If so, it makes
// the home node's value the column's default in the tree.
func (s *statement) fixValue(table *object, f *fill) (bool, error) {
	if f.added == nil {
		return false, nil
	}
	expr, err := parseExpression(f.value)
	if err != nil {
		return false, err
	}
	effects, err := s.effectsOf(expr)
	if err == nil {
		err = refuseEffects("the new column's default", effects)
	}
	if err != nil || effects.Has(catalog.Volatile) {
		return false, err
	}
	value, err := s.storedExpression("SELECT pg_catalog.quote_nullable(sherd.portable(coalesce((SELECT " + sql.QuoteIdent(f.column) +
		" FROM " + table.SQL() + " LIMIT 1), CAST(" + f.value + " AS " + f.typeName + "))))")
	if err != nil {
		return false, err
	}
	if explicit := constraint(f.added, pg.ConstrType_CONSTR_DEFAULT); explicit != nil {
		explicit.RawExpr = value
	} else {
		f.added.Constraints = append(f.added.Constraints, pg.MakeDefaultConstraintNode(value, -1))
	}
	return true, nil
}

// sequencesOf returns the sequences that expr names in calls of nextval, and takes the calls out.
func sequencesOf(expr *pg.Node) []string {
	var sequences []string
	sql.Walk(expr, func(n *pg.Node) bool {
		call := n.GetFuncCall()
		if _, name := splitName(call.GetFuncname()); name != "nextval" || len(call.Args) != 1 {
			return true
		}
		arg := call.Args[0]
		for arg.GetTypeCast() != nil {
			arg = arg.GetTypeCast().Arg
		}
		if name := arg.GetAConst().GetSval(); name != nil {
			sequences, n.Node = append(sequences, name.Sval), arg.Node
		}
		return true
	})
	return sequences
}

// renumber puts right a new column of a distributed table whose default needs the home
// node. Each worker has numbered its rows from its own copy of a sequence. So the
// sequence's state is handed from node to node, and each numbers its rows again.
func (s *statement) renumber(table *object, f *fill) error {
	expr, err := parseExpression(f.value)
	if err != nil {
		return err
	}
	names := sequencesOf(expr)
	effects, err := s.effectsOf(expr)
	if err != nil || len(names) == 0 && !effects.Has(catalog.UsesHome) {
		return err
	}
	filled, err := s.workersWithRows(table)
	if err != nil || len(filled) == 0 {
		return err
	}
	if effects.Has(catalog.UsesHome) {
		return needsHomeError(table, "the new column's default")
	}
	sequences, err := s.holdSequences(names, f.owned)
	if err != nil {
		return err
	}
	holder := s.view.Map.Home()
	for _, worker := range filled {
		if err := s.handOver(sequences, holder, worker); err != nil {
			return err
		}
		if err := s.onNodes([]*catalog.Node{worker}, "ALTER TABLE "+table.SQL()+" "+f.retype(f.value)); err != nil {
			return err
		}
		holder = worker
	}
	return s.handOver(sequences, holder, s.view.Map.Home())
}

// workersWithRows goes by size, which no policy hides. The table has just been rewritten.
func (s *statement) workersWithRows(table *object) ([]*catalog.Node, error) {
	var filled []*catalog.Node
	for _, worker := range s.view.Map.Workers() {
		found, err := s.askNode(worker, node.Statement{SQL: `
			SELECT FROM (SELECT $1::pg_catalog.regclass UNION SELECT relid FROM pg_catalog.pg_partition_tree($1)) p (rel)
			WHERE pg_catalog.pg_relation_size(rel) > 0 LIMIT 1`}.With(table.SQL()))
		if err != nil {
			return nil, err
		}
		if len(found.Rows) > 0 {
			filled = append(filled, worker)
		}
	}
	return filled, nil
}

// holdSequences returns the sequences' names as SQL. Unless they are new, and so unseen,
// it keeps other sessions from drawing on them until the transaction ends.
func (s *statement) holdSequences(names []string, unseen bool) ([]string, error) {
	found, err := s.ask(`SELECT seqrelid::pg_catalog.regclass, seqincrement FROM pg_catalog.pg_sequence
		WHERE seqrelid = ANY ($1::pg_catalog.regclass[])`, catalog.ArrayLiteral(names))
	for _, row := range found.Rows {
		if err == nil && !unseen {
			_, err = s.ask("ALTER SEQUENCE " + string(row[0]) + " INCREMENT BY " + string(row[1]))
		}
	}
	return column(found), err
}

func (s *statement) handOver(sequences []string, from, to *catalog.Node) error {
	for _, sequence := range sequences {
		state, err := s.askNode(from, &node.Statement{SQL: "SELECT last_value, is_called FROM " + sequence})
		if err != nil {
			return err
		}
		set := node.Statement{SQL: "SELECT pg_catalog.setval($1, $2, $3)"}
		if _, err := s.askNode(to, set.With(sequence, string(state.Rows[0][0]), string(state.Rows[0][1]))); err != nil {
			return err
		}
	}
	return nil
}
