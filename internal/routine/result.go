package routine

import (
	"cmp"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// give runs RETURN, RETURN NEXT or RETURN QUERY.
func (f *frame) give(s *plpgsql.Return) error {
	switch {
	case s.Rows != nil:
		return f.giveRows(s.Rows)
	case s.Value == nil && s.Next:
		return f.giveOutputs()
	case s.Value == nil:
		f.returned = true
		return nil
	}
	v, err := f.evaluate(s.Value)
	if err != nil {
		return err
	}
	if s.Next {
		return f.giveNext(s.Value, v)
	}
	f.returned, f.result = true, &v
	return nil
}

// giveNext adds to a set. A row variable that is NULL adds a row of NULLs.
func (f *frame) giveNext(s *plpgsql.SQL, v value) error {
	l, err := f.link(s, asExpression)
	if err != nil {
		return err
	}
	if r := l.direct; r.Var != nil && r.Field == "" && v.isNull() && f.kinds[r.Var.Slot].holdsRows() {
		fields := f.shapeAt(r.Var)
		if fields == nil {
			return notAssigned(r.Var)
		}
		v = fields.of(nil)
	}
	return f.giveValue(v)
}

// finish follows the body's last statement.
func (f *frame) finish() error {
	fn := f.Function
	switch {
	case f.result != nil && f.fired != nil:
		return f.located(f.checkLetsThrough(*f.result))
	case f.result != nil:
		return f.located(f.giveValue(*f.result))
	case fn.Set || f.gave:
		return nil
	case slices.ContainsFunc(fn.Args, catalog.Argument.IsOutput):
		return f.giveOutputs()
	case fn.IsProcedure():
		return nil
	case fn.Returns.SQL == "void" && fn.Language == "sql":
		return f.emit([][]byte{nil})
	case fn.Returns.SQL == "void":
		return f.emit([][]byte{{}})
	}
	e := pgerr.New(pgerrcode.FunctionExecutedNoReturnStatement, "control reached end of %s without RETURN", map[bool]string{false: "function", true: "trigger procedure"}[f.fired != nil])
	e.Where = "PL/pgSQL function " + fn.Signature
	return e
}

func (f *frame) giveOutputs() error {
	var outputs []value
	for slot, i := range f.args {
		if f.Function.Args[i].IsOutput() {
			outputs = append(outputs, f.values[slot])
		}
	}
	return f.send(outputs)
}

// resultKind returns the type of a whole row of the result.
func (f *frame) resultKind() (*kind, error) {
	if f.Record {
		return &kind{Type: record.Type, shape: shapeOf(f.Results)}, nil
	}
	return f.kindOf(f.Results[0].Type)
}

func (f *frame) giveValue(v value) error {
	k, err := f.resultKind()
	if err != nil {
		return err
	}
	if k.shape != nil && !v.isNull() {
		if own, err := f.builtin(v.oid); err != nil {
			return err
		} else if !own.holdsRows() {
			return pgerr.New(pgerrcode.DatatypeMismatch, "cannot return non-composite value from function returning composite type")
		}
		if v, err = f.expand(v, k.shape); err != nil {
			return err
		}
		if !sameTypes(v.row.shape, k.shape) {
			return mismatch("returned record type does not match expected record type", v.row.shape, k.shape)
		}
	}
	if v, err = f.coerce(v, k); err != nil {
		return err
	}
	return f.sendWhole(v)
}

func sameTypes(a, b *shape) bool {
	return slices.EqualFunc(a.types, b.types, func(x, y catalog.Type) bool { return x.Base == y.Base })
}

// mismatch returns the error for rows that are not of the types wanted.
func mismatch(message string, got, wanted *shape) error {
	e := pgerr.New(pgerrcode.DatatypeMismatch, "%s", message)
	for i, t := range got.types[:min(len(got.types), len(wanted.types))] {
		if t.Base != wanted.types[i].Base {
			return e.WithDetail("Returned type %s does not match expected type %s in column %d.", t.SQL, wanted.types[i].SQL, i+1)
		}
	}
	if len(got.types) != len(wanted.types) {
		return e.WithDetail("Number of returned columns (%d) does not match expected column count (%d).", len(got.types), len(wanted.types))
	}
	return e
}

// lacksDomains reports whether q, whose base types are those wanted, surely differs in a domain.
func (q *query) lacksDomains(wanted *shape) bool {
	for i, oid := range q.exact {
		if oid != 0 && oid != wanted.types[i].OID {
			return true
		}
	}
	return false
}

func (f *frame) giveRows(q *plpgsql.Query) error {
	k, err := f.resultKind()
	if err != nil {
		return err
	}
	isSQL := f.Function.Language == "sql"
	u := use{tentative: f.guards > 0, returned: !isSQL}
	if !f.Function.Set {
		u.limit, f.gave = 1, true
	}
	r, failure := f.runQuery(q, u, f.Function.Set)
	defer r.close()
	if failure != nil && (r == nil || !r.undone || r.count == 0 || f.identify(r.objects) != nil) { // the rows before a caught error stay in the result
		return failure
	}
	wanted := cmp.Or(k.shape, &shape{types: []catalog.Type{k.Type}})
	// A SQL function may also return a composite value as one column, and has its columns converted.
	whole := k.shape == nil || isSQL && r.shape != nil && len(r.shape.types) == 1 && (len(wanted.types) > 1 || r.shape.types[0].Base == k.Base)
	if k == record && r.shape != nil {
		if whole, err = f.isOneRow(r.shape); err != nil {
			return err
		}
	}
	if r.shape == nil || !isSQL && (!sameTypes(r.shape, wanted) || r.query.lacksDomains(wanted)) {
		return mismatch("structure of query does not match function result type", cmp.Or(r.shape, &shape{}), wanted)
	}
	if failure == nil {
		f.rowCount = r.count
		f.setFound(r.count > 0)
	}
	err = r.each(func(fields []value) (bool, error) {
		v := r.shape.of(fields)
		if whole {
			v = fields[0]
		}
		v, err := f.coerce(v, k)
		if err == nil {
			err = f.sendWhole(v)
		}
		return true, err
	})
	return cmp.Or(failure, err)
}

// isOneRow reports whether a result's only column holds rows.
func (f *frame) isOneRow(s *shape) (bool, error) {
	if len(s.types) != 1 {
		return false, nil
	}
	k, err := f.kindOf(s.types[0])
	return err == nil && k.holdsRows(), err
}

// sendRecord gives a record whose fields the caller has not named, as the query that sherd.as_record takes.
func (f *frame) sendRecord(v value) error {
	if v.row == nil {
		return unknownFields()
	}
	spelled, err := f.spellRow(v.row)
	if err != nil {
		return err
	}
	text, err := sql.Deparse(spelled.GetSubLink().Subselect.GetSelectStmt().FromClause[0].GetRangeSubselect().Subquery)
	if err != nil {
		return err
	}
	return f.emit([][]byte{f.textValue(text).data})
}

func (f *frame) sendWhole(v value) error {
	switch {
	case f.Anonymous() && !v.isNull():
		return f.sendRecord(v)
	case !f.Record:
		return f.send([]value{v})
	case v.row == nil:
		return f.emit(nil)
	}
	return f.send(v.row.fields)
}

func (f *frame) send(values []value) (err error) {
	texts := make([][]byte, len(values))
	for i, v := range values {
		if len(f.Function.Config) > 0 { // the caller reads it under other settings
			if v, err = f.durable(v); err == nil {
				v, err = f.qualified(v)
			}
		} else {
			v, err = f.renamed(v)
		}
		if err == nil {
			texts[i], err = f.portable(v)
		}
		if err != nil {
			return err
		}
	}
	return f.emit(texts)
}
