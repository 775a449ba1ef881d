package ddl

import (
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// fill is a column of a table whose existing rows ALTER TABLE gives a value.
// The nodes must end with the values that one server could have given.
type fill struct {
	column string
	added  *pg.ColumnDef // nil if the column changes its type

	// These are SQL, from the home node after the statement. Some may be empty.
	typeName  string
	collation string // the COLLATE clause
	stored    string // the column's default
	value     string // the expression that an added column is filled from
	sequence  string // the one that the statement has created for the column

	replaced bool // the workers add the column with another default
}

var serialTypes = []string{"smallserial", "serial2", "serial", "serial4", "bigserial", "serial8"}

// isNodesOwn reports whether n may be an OID or a system column.
func isNodesOwn(n *pg.Node) bool {
	if to := n.GetTypeCast().GetTypeName(); to != nil {
		_, name := splitName(to.Names)
		return strings.HasPrefix(name, "reg")
	}
	return n.GetColumnRef() != nil && bind.IsSystemColumn(bind.OutputName(n))
}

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
		f.value, f.sequence = nextval(string(row[4])), string(row[4])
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
	var varying []*fill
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
		if !once {
			varying = append(varying, f)
		}
	}
	if err := s.numberOnWorkers(table, tree, varying); err != nil {
		return err
	}
	for _, f := range fills {
		if !f.replaced {
			continue
		}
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
	return nil
}

// fixValue reports whether a new column has one value for all rows. If so, it makes
// the home node's value the column's default in the tree. If not, it stops the default's clock.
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
	switch {
	case err != nil:
		return false, err
	case !table.placed() && (effects.Has(catalog.Volatile) || !effects.Has(catalog.UsesHome)):
		return false, nil // workers have no rows of it, but do compute a single value
	case effects.Has(catalog.Volatile):
		stopped := sql.Clone(expr)
		if err = s.stopClock(table, stopped, f.added.TypeName); err == nil && !sql.Equal(stopped, expr) {
			f.replaceDefault(stopped)
		}
		return false, err
	}
	value, err := s.storedExpression("SELECT pg_catalog.quote_nullable(sherd.portable(coalesce((SELECT " + sql.QuoteIdent(f.column) +
		" FROM " + table.SQL() + " LIMIT 1), CAST(" + f.value + " AS " + f.typeName + "))))")
	if err == nil {
		f.replaceDefault(value)
	}
	return true, err
}

func (f *fill) replaceDefault(value *pg.Node) {
	f.replaced = true
	if explicit := constraint(f.added, pg.ConstrType_CONSTR_DEFAULT); explicit != nil {
		explicit.RawExpr = value
	} else {
		f.added.Constraints = append(f.added.Constraints, pg.MakeDefaultConstraintNode(value, -1))
	}
}
