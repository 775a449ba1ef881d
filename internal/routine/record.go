package routine

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// An anonymous record cannot be a parameter, and its text does not say what its fields are.
// So it is taken apart as it arrives, and written out where it is used.

func isAnonymous(oid uint32) bool { return oid == pgtype.RecordOID || oid == pgtype.RecordArrayOID }

// recordOf returns the expression of an anonymous record.
func recordOf(fields []*pg.Node, names []string) (*pg.Node, error) {
	list := make([]string, len(fields))
	for i := range fields {
		list[i] = "$" + strconv.Itoa(i+1) + " AS " + sql.QuoteIdent(names[i])
	}
	alias := "sherd_record"
	for slices.Contains(names, alias) { // a column would hide the row
		alias += "_"
	}
	return bind.Expression(fmt.Sprintf("(SELECT %s FROM (SELECT %s) %[1]s)", alias, strings.Join(list, ", ")), fields...)
}

// spell returns v as a constant expression.
func (f *frame) spell(v value) (*pg.Node, error) {
	switch {
	case v.oid == pgtype.RecordOID && v.row != nil:
		return f.spellRow(v.row)
	case v.oid == pgtype.RecordOID && v.isNull():
		return bind.Expression("NULL::pg_catalog.record")
	case isAnonymous(v.oid) && !v.isNull():
		return nil, unknownFields()
	}
	schema, err := f.schema()
	if err != nil {
		return nil, err
	}
	constant, err := f.constant(schema, v)
	if err != nil {
		return nil, err
	}
	return bind.Expression(constant)
}

func unknownFields() error {
	return pgerr.Unsupported("a routine that spans nodes cannot pass on an anonymous record whose fields are not known").
		WithHint("Cast it to a named type where it is made.")
}

func (f *frame) spellRow(r *row) (_ *pg.Node, err error) {
	fields := make([]*pg.Node, len(r.fields))
	for i, field := range r.fields {
		if fields[i], err = f.spell(field); err == nil && collationOf(r.types[i]) != "" {
			fields[i], err = bind.Expression("$1 COLLATE "+r.types[i].Collation, fields[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return recordOf(fields, r.names)
}

// spellRecords writes out the anonymous records among the values of USING. It reports whether it has.
func (f *frame) spellRecords(stmt *pg.Node, params []value) (found bool, err error) {
	sql.Walk(stmt, func(n *pg.Node) bool {
		i := int(n.GetParamRef().GetNumber()) - 1
		if err != nil || i < 0 || i >= len(params) || !isAnonymous(params[i].oid) || params[i].isNull() {
			return err == nil
		}
		var record *pg.Node
		record, err = f.spell(params[i])
		n.Node, found = record.GetNode(), true
		return false
	})
	return found, err
}

// makesRecords reports whether a query may make a record of a row.
func makesRecords(tree *bind.Tree) bool {
	return sql.Contains(tree.Root.Node, func(n *pg.Node) bool {
		return n.GetRowExpr() != nil || n.GetColumnRef() != nil && tree.Var(n).Column == bind.WholeRow
	})
}

// findRecords gives the anonymous records among the columns of p their fields, as far as they can be told. It starts at column from.
func (f *frame) findRecords(p probe, result *shape, from int) (err error) {
	query := p.tree.GetSelectStmt()
	for i := from; err == nil && query != nil && i < len(result.types); i++ {
		if result.types[i].Base != pgtype.RecordOID {
			continue
		}
		var source *pg.Node
		if len(query.TargetList) == len(result.types) {
			source = query.TargetList[i].GetResTarget().Val
		}
		fields := p.spelled[source.GetSubLink()]
		if fields == nil {
			err = f.attempt(func() (err error) {
				if row := source.GetRowExpr(); row != nil {
					fields, err = f.fieldsOfRow(p, row)
				} else {
					fields, err = f.fieldsOfColumn(p, i)
				}
				return err
			})
		}
		if result.nested == nil {
			result.nested = map[int]*shape{}
		}
		result.nested[i] = fields
	}
	return err
}

// fieldsOfRow describes the arguments of a ROW as further columns of its query.
func (f *frame) fieldsOfRow(p probe, row *pg.RowExpr) (*shape, error) {
	query := p.tree.GetSelectStmt()
	own := query.TargetList
	defer func() { query.TargetList = own }()
	query.TargetList = slices.Clone(own)
	for _, arg := range row.Args {
		query.TargetList = append(query.TargetList, pg.MakeResTargetNodeWithNameAndVal("sherd_field", arg, -1))
	}
	var err error
	if p.text, err = sql.Deparse(p.tree); err != nil {
		return nil, err
	}
	all, err := f.resultOf(p, len(own))
	if err != nil {
		return nil, err
	}
	fields := &shape{types: all.types[len(own):], nested: map[int]*shape{}}
	for i := range fields.types {
		fields.names, fields.nested[i] = append(fields.names, "f"+strconv.Itoa(i+1)), all.nested[len(own)+i]
	}
	return fields, nil
}

// fieldsOfColumn has PostgreSQL trace a column to the row that it stands for.
func (f *frame) fieldsOfColumn(p probe, column int) (*shape, error) {
	// It would follow only the first branch of a set operation.
	if sql.Contains(p.tree, func(n *pg.Node) bool { return n.GetSelectStmt().GetLarg() != nil }) {
		return nil, nil
	}
	names := make([]string, column+1)
	for i := range names {
		names[i] = "sherd_field" + strconv.Itoa(i)
	}
	p.text = fmt.Sprintf("SELECT (%s).* FROM (%s\n) q (%s)", names[column], p.text, strings.Join(names, ", "))
	parts, err := sql.Parse(p.text)
	if err != nil {
		return nil, err
	}
	p.tree = parts[0].Tree
	return f.resultOf(p, math.MaxInt) // it traces no further
}
