package routine

import (
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

func (f *frame) evaluate(s *plpgsql.SQL) (value, error) {
	l, err := f.link(s, asExpression)
	if err != nil {
		return value{}, err
	}
	return f.valueOf(l)
}

var asExpression = use{expression: true, limit: 2}

func (f *frame) valueOf(l *linked) (value, error) {
	if l.direct.Var != nil {
		return f.load(l.direct)
	}
	params, err := f.paramsOf(l)
	if err != nil {
		return value{}, err
	}
	if l.simple != nil {
		if v, ok := l.simple.eval(params); ok {
			return v, nil
		}
	}
	r, err := f.run(l.query, params, false)
	if err == nil && l.counts {
		f.rowCount = r.count
	}
	switch {
	case err != nil:
		return value{}, err
	case r.count > 1:
		return value{}, pgerr.New(pgerrcode.CardinalityViolation, "query returned more than one row")
	case l.asRow:
		return r.shape.of(r.values(r.first)), nil
	}
	return r.shape.of(r.values(r.first)).row.fields[0], nil
}

func (f *frame) evaluateAll(list []*plpgsql.SQL) (values []value, err error) {
	values = make([]value, len(list))
	for i := 0; err == nil && i < len(list); i++ {
		values[i], err = f.evaluate(list[i])
	}
	return values, err
}

// evaluateAs converts an expression's value to a built-in type.
func (f *frame) evaluateAs(s *plpgsql.SQL, oid uint32) (value, error) {
	v, err := f.evaluate(s)
	if err != nil || v.oid == oid {
		return v, err
	}
	k, err := f.builtin(oid)
	if err != nil {
		return v, err
	}
	return f.coerce(v, k)
}

// test reports whether a condition is true. A nil one is.
func (f *frame) test(condition *plpgsql.SQL) (bool, error) {
	if condition == nil {
		return true, nil
	}
	v, err := f.evaluateAs(condition, pgtype.BoolOID)
	return v.isTrue(), err
}

// text returns an expression's value as UTF-8, and whether it is not NULL.
func (f *frame) text(s *plpgsql.SQL) (string, bool, error) {
	v, err := f.evaluate(s)
	if err != nil {
		return "", false, err
	}
	text, err := f.display(v)
	return f.runner.Charset.Read(string(text)), text != nil, err
}

// textValue is the reverse of text.
func (f *frame) textValue(text string) value {
	return plain(pgtype.TextOID, append([]byte{}, f.runner.Charset.Show(text)...))
}
