package routine

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/charset"
)

// value is a value as a node has sent it, or a row that has been taken apart. With neither, it is NULL.
// A value is never changed in place.
type value struct {
	// oid is never that of a domain.
	oid    uint32
	typmod int32
	data   []byte
	binary bool
	row    *row
	// object is set for a regclass or the like that a query or the caller has given.
	object *object
}

type row struct {
	*shape
	fields []value
}

// shape is the names and types of a row's fields.
type shape struct {
	names []string
	types []catalog.Type
	// composite is set if the rows are of a named type.
	composite catalog.Type
	// nested holds, by their places, the shapes of the fields that are anonymous records, as far as they are known.
	nested map[int]*shape
}

func shapeOf(columns []catalog.Column) *shape {
	s := &shape{}
	for _, c := range columns {
		s.names, s.types = append(s.names, c.Name), append(s.types, typeOf(c))
	}
	return s
}

func (s *shape) equal(other *shape) bool {
	return s == other || s != nil && other != nil && s.composite == other.composite &&
		slices.Equal(s.names, other.names) && slices.Equal(s.types, other.types)
}

// of returns the row that has these fields, and NULL in any that are missing.
func (s *shape) of(fields []value) value {
	for _, t := range s.types[len(fields):] {
		fields = append(fields, null(t))
	}
	v := value{oid: pgtype.RecordOID, typmod: -1, row: &row{s, fields}}
	if s.composite.OID != 0 {
		v.oid = s.composite.Base
	}
	return v
}

// split returns the row that has this text.
func (s *shape) split(text []byte, encoding charset.Charset) (value, error) {
	texts, err := splitRecord(encoding.Mask(text), len(s.types))
	fields := make([]value, len(texts))
	for i, text := range texts {
		fields[i] = null(s.types[i])
		if fields[i].data = encoding.Unmask(text); s.nested[i] != nil && text != nil && err == nil {
			fields[i], err = s.nested[i].split(fields[i].data, encoding)
		}
	}
	return s.of(fields), err
}

// mapped returns v with change applied to it, or to each of its fields if it is a row that has been taken apart.
func (v value) mapped(change func(value) (value, error)) (_ value, err error) {
	if v.row == nil {
		return change(v)
	}
	fields := slices.Clone(v.row.fields)
	for i := 0; err == nil && i < len(fields); i++ {
		fields[i], err = fields[i].mapped(change)
	}
	v.row = &row{v.row.shape, fields}
	return v, err
}

func null(t catalog.Type) value { return value{oid: t.Base, typmod: t.Typmod} }

func plain(oid uint32, data []byte) value { return value{oid: oid, typmod: -1, data: data} }

func integer(oid uint32, n int64) value { return plain(oid, strconv.AppendInt(nil, n, 10)) }

var booleans = map[bool]value{true: plain(pgtype.BoolOID, []byte("t")), false: plain(pgtype.BoolOID, []byte("f"))}

func (v value) isNull() bool { return v.data == nil && v.row == nil }

// splitRecord takes apart the text of a composite value.
func splitRecord(text []byte, count int) (fields [][]byte, err error) {
	scanner := pgtype.NewCompositeTextScanner(nil, text)
	for scanner.Next() {
		fields = append(fields, bytes.Clone(scanner.Bytes()))
	}
	if len(fields) > count { // a row of no fields looks like one of a NULL
		fields = fields[:count]
	}
	return fields, scanner.Err()
}

// joinRecord is the reverse of splitRecord. It quotes as PostgreSQL does.
func joinRecord(fields [][]byte) []byte {
	text := []byte{'('}
	for i, field := range fields {
		if i > 0 {
			text = append(text, ',')
		}
		if field == nil || len(field) > 0 && !bytes.ContainsAny(field, "\"\\(), \t\n\r\f\v") {
			text = append(text, field...)
			continue
		}
		text = append(text, '"')
		for _, c := range field {
			if text = append(text, c); c == '"' || c == '\\' {
				text = append(text, c)
			}
		}
		text = append(text, '"')
	}
	return append(text, ')')
}

func (v value) isTrue() bool { return len(v.data) > 0 && v.data[0] == 't' }
