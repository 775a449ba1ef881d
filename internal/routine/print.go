package routine

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// portable returns text that reads back as v, and nil for NULL.
func (f *frame) portable(v value) ([]byte, error) {
	return f.print(v, "sherd.portable($1)", func(v value) bool { return v.binary })
}

// display returns v as the client would see it. Text that was made under other settings may differ from that.
func (f *frame) display(v value) ([]byte, error) {
	return f.print(v, "pg_catalog.concat($1)", func(v value) bool {
		return v.binary || v.styled()
	})
}

// styledTypes are the built-in types whose text depends on settings.
var styledTypes = []uint32{
	pgtype.DateOID, pgtype.DateArrayOID, pgtype.TimestampOID, pgtype.TimestampArrayOID, pgtype.TimestamptzOID, pgtype.TimestamptzArrayOID,
	pgtype.DaterangeOID, pgtype.DaterangeArrayOID, pgtype.TsrangeOID, pgtype.TsrangeArrayOID, pgtype.TstzrangeOID, pgtype.TstzrangeArrayOID,
	pgtype.DatemultirangeOID, pgtype.DatemultirangeArrayOID, pgtype.TsmultirangeOID, pgtype.TsmultirangeArrayOID,
	pgtype.TstzmultirangeOID, pgtype.TstzmultirangeArrayOID, pgtype.IntervalOID, pgtype.IntervalArrayOID, pgtype.ByteaOID, pgtype.ByteaArrayOID,
	pgtype.Float4OID, pgtype.Float4ArrayOID, pgtype.Float8OID, pgtype.Float8ArrayOID, pgtype.PointOID, pgtype.PointArrayOID,
	pgtype.LsegOID, pgtype.LsegArrayOID, pgtype.PathOID, pgtype.PathArrayOID, pgtype.BoxOID, pgtype.BoxArrayOID,
	pgtype.PolygonOID, pgtype.PolygonArrayOID, pgtype.LineOID, pgtype.LineArrayOID, pgtype.CircleOID, pgtype.CircleArrayOID,
}

// styled reports whether settings may have shaped v's text.
func (v value) styled() bool {
	return v.data != nil && !v.binary && (!catalog.Builtin(v.oid) || slices.Contains(styledTypes, v.oid))
}

// durable returns v in a form that a later change of settings cannot make mean something else, as it can 01/02/2020.
func (f *frame) durable(v value) (value, error) {
	if !v.styled() && v.row == nil || f.printsExactly() {
		return v, nil
	}
	return v.mapped(func(v value) (_ value, err error) {
		v.data, err = f.print(v, "sherd.portable($1)", value.styled)
		return v, err
	})
}

func (f *frame) print(v value, query string, needsNode func(value) bool) ([]byte, error) {
	switch {
	case v.row != nil:
		texts := make([][]byte, len(v.row.fields))
		for i, field := range v.row.fields {
			var err error
			if texts[i], err = f.print(field, query, needsNode); err != nil {
				return nil, err
			}
			texts[i] = f.runner.Charset.Mask(texts[i])
		}
		return f.runner.Charset.Unmask(joinRecord(texts)), nil
	case v.data == nil || !needsNode(v):
		return v.data, nil
	}
	printed, err := f.ask("SELECT "+query, v)
	return printed.data, err
}

// printsExactly reports whether the session's settings make all text read back as the same value.
func (f *frame) printsExactly() bool {
	digits, style := f.host.Setting("extra_float_digits"), f.host.Setting("datestyle")
	return strings.HasPrefix(style, "ISO") && digits != "0" && !strings.HasPrefix(digits, "-") &&
		!strings.EqualFold(f.host.Setting("intervalstyle"), "sql_standard")
}

// constant returns v as SQL. An anonymous record is left for its use to give it a type.
func (f *frame) constant(schema catalog.Schema, v value) (string, error) {
	text, err := f.portable(v)
	constant := "NULL"
	if text != nil {
		constant = sql.QuoteLiteral(f.runner.Charset.Read(string(text)))
	}
	if err != nil || v.oid == pgtype.RecordOID || v.oid == 0 {
		return constant, err
	}
	t, err := schema.Type(v.oid, v.typmod)
	return constant + "::" + t.SQL, err
}
