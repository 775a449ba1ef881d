package routine

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

func (f *frame) assign(s *plpgsql.Assign) error {
	subscripts, err := f.evaluateAll(s.Subscripts)
	if err != nil {
		return err
	}
	v, err := f.evaluate(s.Value)
	if err == nil && len(subscripts) > 0 {
		v, err = f.withElement(s.Target, subscripts, v)
	}
	if err != nil {
		return err
	}
	return f.store(s.Target, v)
}

// withElement returns the array or jsonb at r, with one element changed.
func (f *frame) withElement(r plpgsql.Ref, subscripts []value, element value) (value, error) {
	whole, err := f.load(r)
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
	function, elementOID, cast := "sherd.with_element", structure.Element, "::int"
	if whole.oid == pgtype.JSONBOID && len(subscripts) == 1 {
		function, elementOID, cast = "sherd.with_member", pgtype.JSONBOID, ""
	} else if elementOID == 0 {
		return whole, pgerr.Unsupported("cannot assign to this element of %q in a routine that spans nodes", r.Var.Name)
	}
	var k *kind
	if k, err = f.builtin(elementOID); err == nil {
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
		args = append(args, "$"+strconv.Itoa(i+3)+cast)
	}
	changed, err := f.ask("SELECT "+function+"("+strings.Join(args, ", ")+")", append([]value{whole, element}, subscripts...)...)
	if err != nil {
		return whole, err
	}
	return changed[0], nil
}
