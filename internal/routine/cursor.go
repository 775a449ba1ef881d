package routine

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// A routine's cursors are the session's own, so that its caller can read them too.

func (f *frame) cursorName(v *plpgsql.Var) (string, error) {
	name := f.values[v.Slot]
	if name.isNull() {
		return "", pgerr.New(pgerrcode.NullValueNotAllowedDataException, "cursor variable %q is null", v.Name)
	}
	return f.runner.Charset.Read(string(name.data)), nil
}

func (f *frame) open(s *plpgsql.Open) error {
	query := s.Query
	if err := f.passCursorArguments(&query); err != nil {
		return err
	}
	if held := &f.values[s.Var.Slot]; held.isNull() {
		if s.Var.Constant {
			return pgerr.New(pgerrcode.ErrorInAssignment, "variable %q is declared CONSTANT", s.Var.Name)
		}
		name, err := f.unusedName()
		if err != nil {
			return err
		}
		held.data, held.binary = []byte(name), false
	}
	name, err := f.cursorName(s.Var)
	if err != nil {
		return err
	}
	r, err := f.runQuery(&query, use{prefix: "DECLARE " + sql.QuoteIdent(name) + " " + s.Scroll + " CURSOR FOR "}, false)
	if pgerr.Is(err, pgerrcode.DuplicateCursor) {
		return pgerr.New(pgerrcode.DuplicateCursor, "cursor %q already in use", name)
	}
	if delete(f.fetched, name); err == nil && r.query != nil && r.query.fetched != nil {
		shapes := f.fetched
		shapes[name] = r.query.fetched
		forget := func() { delete(shapes, name) }
		f.runner.Txn.AddHook(txn.Hook{Done: forget, Undone: forget})
	}
	return err
}

// unusedName returns a name for a cursor. Routines that run on the home node choose theirs in the same way.
func (in *Interpreter) unusedName() (_ string, err error) {
	var taken node.Result
	if in.runner.Txn.Holds(catalog.HomeID) {
		taken, err = in.consultHome("SELECT name FROM pg_catalog.pg_cursor()")
	}
	for {
		in.cursors++
		name := fmt.Sprintf("<unnamed portal %d>", in.cursors)
		if !slices.ContainsFunc(taken.Rows, func(row [][]byte) bool { return string(row[0]) == name }) {
			return name, err
		}
	}
}

// passCursorArguments turns the use of a bound cursor into that of its query.
func (f *frame) passCursorArguments(q *plpgsql.Query) error {
	if q.Cursor == nil {
		return nil
	}
	cursor := q.Cursor.Cursor
	values, err := f.evaluateAll(q.Args)
	for i := 0; err == nil && i < len(values); i++ {
		if err = f.declare(cursor.Args[i]); err == nil {
			err = f.store(plpgsql.Ref{Var: cursor.Args[i]}, values[i])
		}
	}
	*q = plpgsql.Query{Static: cursor.Query}
	return err
}

func (f *frame) fetch(s *plpgsql.Fetch) error {
	name, err := f.cursorName(s.Var)
	if err != nil {
		return err
	}
	direction := s.Direction
	if s.Count != nil {
		count, err := f.evaluateAs(s.Count, pgtype.Int4OID)
		if err != nil {
			return err
		}
		if count.isNull() {
			return pgerr.New(pgerrcode.NullValueNotAllowedDataException, "relative or absolute cursor position is null")
		}
		direction += " " + string(count.data)
	}
	r, err := f.runText(s.Kind+" "+direction+" FROM "+sql.QuoteIdent(name), nil, false)
	if err != nil {
		return err
	}
	f.rowCount = r.processed()
	if f.setFound(f.rowCount > 0); s.Into == nil {
		return nil
	}
	// The client may have closed it, and declared another of its name.
	if known := f.fetched[name]; known != nil && slices.Equal(known.names, r.shape.names) && sameTypes(known, r.shape) {
		r.shape = known
	}
	return f.storeRow(s.Into, r.shape, r.values(r.first))
}

func (f *frame) closeCursor(v *plpgsql.Var) error {
	name, err := f.cursorName(v)
	if err == nil {
		_, err = f.runText("CLOSE "+sql.QuoteIdent(name), nil, false)
	}
	return err
}

// overCursor is a FOR over a bound cursor. That needs a real one only if the routine may ask where it stands, or may have it open.
func (f *frame) overCursor(s *plpgsql.Loop, pass func() bool) error {
	cursor, query := s.Rows.Cursor, *s.Rows
	if err := f.declare(s.Targets[0].Var); err != nil {
		return err
	}
	if !s.Positions && (f.values[cursor.Slot].isNull() || !slices.Contains(f.body.Opened, cursor)) {
		if err := f.passCursorArguments(&query); err != nil {
			return err
		}
		return f.overQuery(s, &query, pass)
	}
	before := f.values[cursor.Slot]
	err := f.open(&plpgsql.Open{Var: cursor, Scroll: cursor.Cursor.Scroll, Query: query})
	for more := true; more && err == nil; {
		if err = f.flush(); err != nil {
			break
		}
		found, count := f.values[f.body.Found.Slot], f.rowCount
		err = f.fetch(&plpgsql.Fetch{Place: plpgsql.Place{Kind: "FETCH"}, Var: cursor, Into: s.Targets})
		more = err == nil && f.rowCount > 0
		f.values[f.body.Found.Slot], f.rowCount = found, count
		more = more && pass()
	}
	if err == nil {
		err = f.closeCursor(cursor)
	}
	f.values[cursor.Slot] = before
	return err
}
