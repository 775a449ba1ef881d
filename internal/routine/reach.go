package routine

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// A FOR reads all its rows first, since its body needs the nodes' connections. PostgreSQL
// computes them as it goes, so the error of a row is held back until the loop reaches it.

func (f *frame) overQuery(s *plpgsql.Loop, q *plpgsql.Query, pass func() bool) (err error) {
	var r *rows
	read := func() (err error) {
		r, err = f.runQuery(q, use{}, true)
		return err
	}
	defer func() { r.close() }()
	if !s.Leaves {
		err = read()
	} else if undone, failure := f.runner.Try(read); undone && r != nil && r.count > 0 && !circumstantial(failure) {
		return f.untilFailure(s, r, failure, pass)
	} else {
		err = failure
	}
	switch {
	case err != nil:
		return err
	case r.shape == nil:
		return pgerr.New(pgerrcode.InvalidCursorDefinition, "cannot open %s query as cursor", r.Verb)
	case r.count == 0:
		return f.storeRow(s.Targets, r.shape, nil)
	}
	passed, _, err := f.overRows(s, r, r.count, pass)
	if err == nil && passed < r.count && r.WroteAhead {
		return cannotLeave("calls a routine that writes across nodes for each row")
	}
	return err
}

func cannotLeave(reason string) error {
	return pgerr.Unsupported("cannot leave a loop early whose query %s", reason).WithHint("Do that in the body of the loop.")
}

// overRows runs the body for up to limit rows. It returns for how many it has, and whether the body has ended the loop.
func (f *frame) overRows(s *plpgsql.Loop, r *rows, limit int64, pass func() bool) (passed int64, left bool, err error) {
	err = r.each(func(fields []value) (bool, error) {
		passed++
		err := f.storeRow(s.Targets, r.shape, fields)
		left = err == nil && !pass()
		return !left && passed < limit, err
	})
	return passed, left, err
}

// untilFailure runs a loop whose query has failed after some rows, and has been undone.
func (f *frame) untilFailure(s *plpgsql.Loop, r *rows, failure error, pass func() bool) error {
	const first, later = 10, 50 // the sizes of PostgreSQL's groups
	reached := r.count
	if f.prefetches && s.Rows.Cursor == nil {
		reached -= min(reached, (reached-first+later)%later)
	}
	parts, err := sql.Parse(r.query.stmt.Text)
	if err != nil || reached == 0 || r.shape == nil || parts[0].Tree.GetSelectStmt() == nil {
		return failure
	}
	tree, err := f.bind(parts[0].Tree)
	if err != nil || writes(tree) || f.identify(r.objects) != nil {
		return failure
	}
	outer := f.unreached
	defer func() { f.unreached = outer }()
	f.unreached = failure
	switch _, left, err := f.overRows(s, r, reached, pass); {
	case err != nil:
		return err
	case !left:
		return failure
	case slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool { return q.Locks || q.Effects.Has(catalog.Volatile) }):
		return cannotLeave("locks rows or calls a volatile function, and fails on a later row")
	}
	return nil
}
