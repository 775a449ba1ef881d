package routine

import (
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
	"sherd/internal/sql"
)

// probe is a query that is only described.
type probe struct {
	tree  *pg.Node
	text  string
	types []uint32
	// spelled holds the fields of what stands for each of the routine's own records.
	spelled map[*pg.SubLink]*shape
}

func (f *frame) resultOf(p probe, from int) (*shape, error) {
	q, err := f.prepare(p.text, p.types)
	if err == nil {
		err = f.findCollations(q, p.tree, p.text, p.types)
	}
	if err == nil {
		err = f.findRecords(p, q.result, from)
	}
	if err != nil {
		return nil, err
	}
	return q.result, nil
}

func (f *frame) bind(stmt *pg.Node) (*bind.Tree, error) {
	schema, err := f.schema()
	if err != nil {
		return nil, err
	}
	return bind.Bind(stmt, schema)
}

// refine adds to q's result what a description leaves out. p is q, or the query of the cursor that OPEN declares with q.
func (f *frame) refine(q *query, p probe, u use) error {
	if q.result != nil && u.returned {
		if err := f.findDomains(q, p.tree); err != nil {
			return err
		}
	}
	if q.result != nil {
		if err := f.findCollations(q, p.tree, p.text, p.types); err != nil {
			return err
		}
		return f.findRecords(p, q.result, 0)
	}
	if q.stmt.Utility.GetDeclareCursorStmt() == nil || p.tree.GetSelectStmt() == nil {
		return nil
	}
	tree, err := f.bind(p.tree)
	if err == nil && (isCollated(tree) || makesRecords(tree)) {
		q.fetched, err = f.resultOf(p, 0)
	}
	return err
}

// findDomains fills in q.exact.
func (f *frame) findDomains(q *query, stmt *pg.Node) error {
	tree, err := f.bind(stmt)
	if err != nil || tree.Root.Left != nil || tree.Root.Unclear || len(tree.Root.Outputs) != len(q.result.types) {
		return err
	}
	q.exact = make([]uint32, len(q.result.types))
	for i, o := range tree.Root.Outputs {
		if c := o.Var.Definition(); c != nil && o.Var.Item.Relation != nil {
			q.exact[i] = c.Type.OID
		} else if o.Expr.GetAConst() != nil || tree.Builtin(o.Expr) == "count" || o.Expr.GetAExpr() != nil && o.Expr.GetAExpr().Kind == pg.A_Expr_Kind_AEXPR_OP && !tree.MayBeUsers(o.Expr) {
			q.exact[i] = q.result.types[i].Base
		}
	}
	return nil
}

// Probe has PostgreSQL describe a query whose names are in doubt.
func (k *linker) Probe(query *pg.Node) (valid bool, undefined *pg.Node, err error) {
	if err := k.fillIn(query); err != nil {
		return false, nil, err
	}
	text, err := sql.Deparse(query)
	if err != nil {
		return false, nil, err
	}
	undone, err := k.frame.try(func() error {
		_, err := k.frame.prepare(text, k.types)
		return err
	})
	if !undone {
		return err == nil, nil, err
	}
	failure := pgerr.From(err)
	parts, err := sql.Parse(text)
	if err != nil || failure.Code != pgerrcode.UndefinedColumn {
		return false, nil, err
	}
	own := plpgsql.References(query)
	for i, n := range plpgsql.References(parts[0].Tree) {
		if i < len(own) && utf8.RuneCountInString(text[:n.GetColumnRef().Location])+1 == int(failure.Position) {
			return false, own[i], nil
		}
	}
	return false, nil, nil
}

// attempt runs a look-up that PostgreSQL may reject, and returns only the errors that are not the look-up's own.
func (f *frame) attempt(lookUp func() error) error {
	if undone, err := f.try(lookUp); !undone {
		return err
	}
	return nil
}

// try runs use under a savepoint, which the statements that wait must not fall under.
// It reports whether use has failed by its own fault, and has been undone.
func (f *frame) try(use func() error) (undone bool, err error) {
	if err := f.flush(); err != nil {
		return false, err
	}
	undone, err = f.runner.Try(use)
	return undone && !circumstantial(err), err
}

// circumstantial reports whether an error comes of what else is going on, and not of the statement.
func circumstantial(err error) bool {
	code := pgerr.From(err).Code
	return interrupts(err) || aborted(err) || pgerr.From(err).Fatal() || pgerrcode.IsTransactionRollback(code) ||
		pgerrcode.IsInsufficientResources(code) || code == pgerrcode.LockNotAvailable
}
