package routine

import (
	"cmp"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// kind is the type of a variable, or of anything else that values are stored in.
type kind struct {
	catalog.Type
	// shape is set for a composite type.
	shape *shape
}

// anything takes each value as it is. A record is the like for rows.
var (
	anything = &kind{}
	record   = &kind{Type: catalog.Type{OID: pgtype.RecordOID, Base: pgtype.RecordOID}}
)

func (k *kind) holdsRows() bool { return k == record || k.shape != nil }

func (f *frame) kindOf(t catalog.Type) (*kind, error) {
	if t.OID == pgtype.RecordOID {
		return record, nil
	}
	k := &kind{Type: t}
	if t.Binary {
		return k, nil
	}
	schema, err := f.schema()
	if err != nil {
		return nil, err
	}
	structure, err := schema.Structure(t.Base)
	if err == nil && structure.Fields != nil {
		k.shape = shapeOf(structure.Fields)
		k.shape.composite = t
	}
	return k, err
}

func (f *frame) builtin(oid uint32) (*kind, error) {
	schema, err := f.schema()
	if err != nil {
		return nil, err
	}
	t, err := schema.Type(oid, -1)
	if err != nil {
		return nil, err
	}
	return f.kindOf(t)
}

// declaredKind looks up the type of a variable that the body declares.
func (f *frame) declaredKind(v *plpgsql.Var) (*kind, error) {
	schema, err := f.schema()
	if err != nil || f.types[v.Slot] != nil {
		return f.types[v.Slot], err
	}
	types := f.types
	t, err := f.lookUp(schema, v.Type)
	collation := ""
	if v.Type.SQL == "" {
		collation = t.Collation
	}
	if err == nil && v.Type.Array {
		t, err = f.named(schema, t.SQL+"[]")
	}
	if v.Type.SQL != "" {
		t = f.collated(t)
	}
	if t.Collation = cmp.Or(v.Collation, collation, t.Collation); err == nil {
		types[v.Slot], err = f.kindOf(t)
	}
	return types[v.Slot], err
}

func (f *frame) lookUp(schema catalog.Schema, t plpgsql.Type) (catalog.Type, error) {
	if n := len(t.Row); n > 0 { // a built-in type can hide the table's
		if table, err := schema.Relation(append([]string{""}, t.Row...)[n-1], t.Row[n-1]); err != nil {
			return catalog.Type{}, err
		} else if table != nil {
			return f.named(schema, table.SQL())
		}
	}
	if t.SQL != "" {
		return f.named(schema, t.SQL)
	}
	if n := len(t.Column); n > 0 {
		table, err := schema.Relation(append([]string{""}, t.Column...)[n-2], t.Column[n-2])
		switch {
		case err != nil:
			return catalog.Type{}, err
		case table != nil && table.Column(t.Column[n-1]) >= 0:
			return typeOf(table.Columns[table.Column(t.Column[n-1])]), nil
		case t.Like == nil:
			return catalog.Type{}, pgerr.New(pgerrcode.UndefinedColumn, "column %s does not exist", sql.QuoteName(t.Column[n-2], t.Column[n-1]))
		}
	}
	k, err := f.kindAt(*t.Like)
	if err != nil {
		return catalog.Type{}, err
	}
	return k.Type, nil
}

// named resolves a type's name. A parameter's description has the domain, and a column's the modifier.
func (f *frame) named(schema catalog.Schema, name string) (catalog.Type, error) {
	var stmt exec.Statement
	if err := f.runner.Read(&stmt, "SELECT CAST($1 AS "+name+")", nil); err != nil {
		return catalog.Type{}, err
	}
	d, err := f.runner.Describe(&stmt)
	switch {
	case err != nil:
		return catalog.Type{}, err
	case d.ParamTypes[0] == d.Row.Fields[0].DataTypeOID:
		return schema.Type(d.ParamTypes[0], d.Row.Fields[0].TypeModifier)
	}
	return schema.Type(d.ParamTypes[0], -1)
}
