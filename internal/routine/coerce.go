package routine

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// coerce converts v as an assignment does.
func (f *frame) coerce(v value, to *kind) (value, error) {
	switch {
	case to == anything:
		return v, nil
	case !to.holdsRows():
		converted, err := f.coerceAll([]value{v}, []catalog.Type{to.Type})
		return converted[0], err
	case v.isNull():
		v = plain(to.Base, nil)
		return v, f.checkDomain(v, to)
	}
	v, err := f.expand(v, to.shape)
	if err != nil || to == record || v.row.equal(to.shape) {
		return v, err
	}
	if v, err = f.fill(to.shape, v.row.fields); err != nil {
		return v, err
	}
	return v, f.checkDomain(v, to)
}

// checkDomain has a node check a row, if k is a domain over its type.
func (f *frame) checkDomain(v value, k *kind) (err error) {
	if k != nil && k.OID != k.Base {
		_, err = f.coerceAll([]value{v}, []catalog.Type{k.Type})
	}
	return err
}

// fill makes a row of values, with NULL for any that are missing.
func (f *frame) fill(s *shape, values []value) (value, error) {
	fields, err := f.coerceAll(values[:min(len(values), len(s.types))], s.types)
	return s.of(fields), err
}

// expand takes apart a composite value that is not NULL. An anonymous record is read as having shape like,
// and stays whole if that is nil.
func (f *frame) expand(v value, like *shape) (value, error) {
	if v.row != nil || v.oid == pgtype.RecordOID && like == nil {
		return v, nil
	}
	own, err := f.builtin(v.oid)
	switch {
	case err != nil:
		return v, err
	case own.shape == nil && like == nil:
		return v, pgerr.Unsupported("input of anonymous composite types is not implemented")
	case own.shape == nil: // PostgreSQL reads its text
		read, err := f.coerceAll([]value{plain(pgtype.TextOID, v.data)}, []catalog.Type{like.composite})
		if err != nil {
			return v, err
		}
		v, own = read[0], &kind{shape: like}
	}
	if v, err = own.shape.split(v.data, f.runner.Charset); err != nil {
		return v, err
	}
	return v, f.identifyFields(v.row.fields)
}

// coerceAll converts each value to the type at its place, in at most one round trip.
func (f *frame) coerceAll(values []value, types []catalog.Type) ([]value, error) {
	converted := slices.Clone(values)
	var casts []string
	var params []value
	var places []int
	for i, v := range values {
		var ok bool
		if converted[i], ok = coerceSimply(v, types[i]); ok {
			continue
		}
		v, err := f.renamed(v)
		if meansNow(v, types[i]) {
			v, err = f.ask("SELECT pg_catalog.now()")
		}
		if err == nil {
			v, err = f.flatten(v)
		}
		if err != nil {
			return converted, err
		}
		if v.oid == pgtype.RecordArrayOID { // only its text can be a parameter
			v = plain(pgtype.TextOID, v.data)
		}
		cast, err := f.castSQL("$"+strconv.Itoa(len(params)+1)+aliasCast(v.oid), v.oid, types[i])
		if err != nil {
			return converted, err
		}
		casts, params, places = append(casts, cast), append(params, v), append(places, i)
	}
	if casts == nil {
		return converted, nil
	}
	results, err := f.askRow("SELECT "+strings.Join(casts, ", "), params...)
	for i, result := range results {
		result.typmod = types[places[i]].Typmod
		converted[places[i]] = result
	}
	return converted, err
}

// flatten turns a row into a value that can be a parameter.
func (f *frame) flatten(v value) (value, error) {
	if v.row == nil && v.oid != pgtype.RecordOID {
		return v, nil
	}
	text, err := f.portable(v)
	if v.oid == pgtype.RecordOID {
		return plain(pgtype.TextOID, text), err
	}
	return plain(v.oid, text), err
}

// castSQL converts as PL/pgSQL does: by an assignment cast if there is one, and otherwise through text.
func (f *frame) castSQL(expr string, from uint32, to catalog.Type) (string, error) {
	schema, err := f.schema()
	if err != nil {
		return "", err
	}
	coercion, err := schema.Coercion(from, to.Base)
	if err != nil {
		return "", err
	}
	if coercion == catalog.Explicit && from != pgtype.TextOID {
		expr = "sherd.portable(" + expr + ")"
	}
	// Unlike a cast, an assignment does not cut a string that is too long.
	if sized := fitted(expr, to); sized != "" {
		return sized + "::" + to.SQL, nil
	}
	structure, err := schema.Structure(to.Base)
	if err != nil || structure.Element == 0 {
		return expr + "::" + to.SQL, err
	}
	element, err := schema.Type(structure.Element, to.Typmod)
	if sized := fitted("e", element); sized != "" {
		return fmt.Sprintf("CASE WHEN (SELECT pg_catalog.count(%s) FROM pg_catalog.unnest(%s::%s[]) e) IS NOT NULL THEN %[2]s::%[4]s END", sized, expr, element.Bare, to.SQL), err
	}
	return expr + "::" + to.SQL, err
}

// fitted returns what fails if expr does not have a length that a type allows, or "" if it allows any.
func fitted(expr string, to catalog.Type) string {
	if name, sized := sizedTypes[to.Base]; sized && to.Typmod >= 0 {
		return fmt.Sprintf("pg_catalog.%s(%s::%s, %d, false)", name, expr, to.Bare, to.Typmod)
	}
	return ""
}

var sizedTypes = map[uint32]string{pgtype.VarcharOID: `"varchar"`, pgtype.BPCharOID: "bpchar", pgtype.BitOID: `"bit"`, pgtype.VarbitOID: "varbit"}

// coerceSimply converts v where that needs no node.
func coerceSimply(v value, to catalog.Type) (value, bool) {
	converted := v
	converted.oid, converted.typmod = to.Base, to.Typmod
	switch {
	case to.OID != to.Base:
		return v, false
	case v.isNull(), v.oid == to.Base && (to.Typmod == -1 || to.Typmod == v.typmod):
		return converted, true
	case v.binary || v.row != nil:
		return v, false
	case catalog.IsText(to.Base) && (catalog.IsText(v.oid) || isNumber(v.oid) || v.oid == pgtype.BPCharOID):
		const header = 4
		if v.oid == pgtype.BPCharOID {
			converted.data = v.data[:len(bytes.TrimRight(v.data, " "))]
		}
		return converted, to.Typmod == -1 || len(converted.data) <= int(to.Typmod)-header
	case isNumber(to.Base) && isNumber(v.oid):
		return convertNumber(v, to)
	}
	return v, false
}

func convertNumber(v value, to catalog.Type) (value, bool) {
	n, ok := parseNumber(v.data)
	if ok && isInteger(to.Base) {
		n, ok = n.rescale(0)
	} else if modifier := int(to.Typmod) - 4; ok && modifier >= 0 {
		precision, scale := modifier>>16, modifier&0xffff
		n, ok = n.rescale(scale)
		ok = ok && (precision > maxDigits && precision > scale+maxDigits || precision <= maxDigits && max(n.digits, -n.digits) < power(precision))
	}
	if !ok {
		return v, false
	}
	converted, ok := n.as(to.Base)
	converted.typmod = to.Typmod
	return converted, ok
}
