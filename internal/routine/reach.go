package routine

import (
	"slices"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// A FOR reads all its rows first, since its body needs the nodes' connections. PostgreSQL
// computes them as it goes, so the error of a row is held back until the loop reaches it.

func (f *frame) overQuery(s *plpgsql.Loop, q *plpgsql.Query, pass func() bool) error {
	r, err := f.runQuery(q, use{tentative: s.Leaves || f.guards > 0}, true) // otherwise nothing outlasts the error
	defer r.close()
	switch {
	case r != nil && r.undone:
		return f.untilFailure(s, r, err, pass)
	case err != nil:
		return err
	case r.shape == nil:
		return pgerr.New(pgerrcode.InvalidCursorDefinition, "cannot open %s query as cursor", r.Verb)
	case r.count == 0:
		return f.storeRow(s.Targets, r.shape, nil)
	}
	if r.Verb != "SELECT" {
		defer f.forbidEnd(pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cannot perform transaction commands inside a cursor loop that is not read-only"))()
	}
	passed, _, err := f.overRows(s, r, r.count, pass)
	if err != nil || f.group(s, passed-1).end >= r.count {
		return err
	}
	if !r.WroteAhead {
		if writes, err := f.writesAsItGoes(r.query); !writes {
			return err
		}
	}
	return cannotLeave("calls a routine that writes, or draws from a sequence, for each row")
}

// forbidEnd has COMMIT and ROLLBACK fail, until allow is called.
func (in *Interpreter) forbidEnd(failure error) (allow func()) {
	outer := in.unreached
	in.unreached = failure
	return func() { in.unreached = outer }
}

// span is a range of a result's rows, counted from 0.
type span struct{ start, end int64 }

// group returns the rows that PostgreSQL computes together with row i.
func (f *frame) group(s *plpgsql.Loop, i int64) span {
	const first, later = 10, 50
	switch {
	case !f.prefetches || s.Rows.Cursor != nil:
		return span{i, i + 1}
	case i < first:
		return span{0, first}
	}
	start := i - (i-first)%later
	return span{start, start + later}
}

// writesAsItGoes reports whether reading more of a query's rows changes more. A write, and a function in FROM, run whole at once.
func (f *frame) writesAsItGoes(q *query) (found bool, err error) {
	if q.onlyReads {
		return false, nil
	}
	schema, err := f.schema()
	if err != nil {
		return false, err
	}
	parts, err := sql.Parse(q.stmt.Text)
	if err != nil || parts[0].Tree.GetSelectStmt() == nil {
		return false, err
	}
	sql.Walk(parts[0].Tree, func(n *pg.Node) bool {
		if call := n.GetFuncCall(); call != nil && !found && err == nil {
			var effects catalog.Effects
			name := bind.ReadCall(call)
			effects, err = schema.Code(sql.QuoteName(name.Schema, name.Name) + "()")
			found = err == nil && (effects.Has(catalog.WritesTables) || name.Name == "nextval")
		}
		cte := n.GetCommonTableExpr()
		return n.GetRangeFunction() == nil && (cte == nil || cte.Ctequery.GetSelectStmt() != nil)
	})
	q.onlyReads = !found && err == nil
	return found, err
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
	reached := f.group(s, r.count).start
	parts, err := sql.Parse(r.query.stmt.Text)
	if err != nil || reached == 0 || r.shape == nil || parts[0].Tree.GetSelectStmt() == nil {
		return failure
	}
	tree, err := f.bind(parts[0].Tree)
	if err != nil || writes(tree) || f.identify(r.objects) != nil {
		return failure
	}
	defer f.forbidEnd(failure)()
	switch _, left, err := f.overRows(s, r, reached, pass); {
	case err != nil:
		return err
	case !left:
		return failure
	case tree.Sites != nil || slices.ContainsFunc(tree.Queries, func(q *bind.Query) bool { return q.Locks || q.Effects.Has(catalog.Volatile) }):
		return cannotLeave("locks rows or calls a volatile function, and fails on a later row")
	}
	return nil
}
