package routine

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

func (f *frame) assign(s *plpgsql.Assign) error {
	subscripts, err := f.evaluateAll(s.Subscripts)
	if err != nil {
		return err
	}
	l, err := f.link(s.Value, asExpression)
	if err != nil {
		return err
	}
	v, err := f.valueOf(l)
	if err != nil {
		return err
	}
	target, err := f.kindAt(s.Target)
	switch {
	case err != nil:
	case s.Path != nil:
		v, err = f.withPart(s, target, subscripts, v, l.untyped)
	case l.untyped:
		v, err = f.input(v, target.Type)
	}
	if err != nil {
		return err
	}
	return f.store(s.Target, v)
}

// input gives a string constant its type, where a cast of text would read it otherwise:
// '1' is one year as an interval year, and an OID as a regclass.
func (f *frame) input(constant value, to catalog.Type) (value, error) {
	if constant.isNull() || (to.Base != pgtype.IntervalOID || to.Typmod < 0) && aliasTypes[to.Base] == "" {
		return constant, nil
	}
	return f.ask("SELECT " + sql.QuoteLiteral(f.runner.Charset.Read(string(constant.data))) + "::" + to.SQL)
}

// maxSubscripts is what sherd.with_element takes.
const maxSubscripts = 3

// withPart returns the value of an assignment's target, with a part of it changed.
func (f *frame) withPart(s *plpgsql.Assign, target *kind, subscripts []value, part value, untyped bool) (value, error) {
	whole, err := f.load(s.Target)
	if err != nil {
		return whole, err
	}
	schema, err := f.schema()
	if err != nil {
		return whole, err
	}
	structure, err := schema.Structure(whole.oid)
	if err != nil {
		return whole, err
	}
	if structure.Element == 0 || len(subscripts) > maxSubscripts || strings.Join(s.Path, "") != strings.Repeat("[]", len(subscripts)) {
		if untyped {
			part.oid = 0
		}
		return f.withAnyPart(whole, s.Path, append(subscripts, part))
	}
	element, err := schema.Type(structure.Element, target.Typmod)
	if err == nil && untyped {
		part, err = f.input(part, element)
	}
	if err != nil {
		return whole, err
	}
	return f.withElement(whole, structure.Element, subscripts, part)
}

// withAnyPart has a node's own PL/pgSQL make the assignment. values holds the subscripts, and then the part.
func (f *frame) withAnyPart(whole value, path []string, values []value) (value, error) {
	schema, err := f.schema()
	if err != nil {
		return whole, err
	}
	var assignment strings.Builder
	for i, v := range values {
		if assignment.WriteString(path[i]); i == len(values)-1 {
			assignment.WriteString(" := ")
		}
		constant, err := f.constant(schema, v)
		if err != nil {
			return whole, err
		}
		assignment.WriteString(constant)
	}
	t, err := schema.Type(whole.oid, -1)
	if err != nil {
		return whole, err
	}
	return f.ask("SELECT sherd.with_part($1, $2)::"+t.SQL, whole, f.textValue(assignment.String()))
}

func (f *frame) withElement(whole value, elementOID uint32, subscripts []value, element value) (value, error) {
	k, err := f.builtin(elementOID)
	if err == nil {
		element, err = f.coerce(element, k)
	}
	if err != nil {
		return whole, err
	}
	if changed, ok := f.replaceElement(whole, subscripts[0], element); ok && len(subscripts) == 1 {
		return changed, nil
	}
	args := []string{"$1", "$2::" + k.SQL}
	for i := range subscripts {
		args = append(args, "$"+strconv.Itoa(i+3)+"::int")
	}
	return f.ask("SELECT sherd.with_element("+strings.Join(args, ", ")+")", append([]value{whole, element}, subscripts...)...)
}
