package plan

import (
	"slices"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// A view reads its tables with its owner's rights, but its query, once taken apart, runs with the
// caller's. So those tables are lent: sherd.lent_rows reads them for whoever has a ticket.
// Neither the ticket nor the rows are for the caller to see. The view is therefore sealed in
// an input of its own, whose stages hold none of the caller's code.

// Loan is what a ticket allows.
type Loan struct {
	Schema, Table string
	Columns       []string
	Only          bool
	// View is the view that needs it, and Owner that view's.
	View, Owner string

	relation *catalog.Relation
}

// In a tree, a lent table is one in loanSchema.
const loanSchema = "sherd loan"

func isLent(item *bind.Item) bool { return item.Relation != nil && item.Relation.Schema == loanSchema }

// ownItems returns the tables and views that a view's query names.
func ownItems(tree *bind.Tree, view *bind.Item) (used []*bind.Item) {
	for _, q := range tree.Queries {
		if q.View == view.Relation && under(q, view.Sub) {
			used = append(used, slices.DeleteFunc(q.Leaves(), func(item *bind.Item) bool { return item.Relation == nil })...)
		}
	}
	return used
}

// isWithheld reports whether the caller's rights on item may show less than another role's.
func isWithheld(item *bind.Item) bool { return !item.Relation.Readable || item.Relation.RowSecurity }

// hasOthersRights reports whether a view uses its tables as another role than the caller.
func (p *planner) hasOthersRights(view *catalog.Relation) bool {
	return !view.Invoker && view.Owner != p.env.Role()
}

// needsOwner reports whether a view's query, run with the caller's rights, might not give what the view does.
func (p *planner) needsOwner(tree *bind.Tree, view *bind.Item) bool {
	return p.hasOthersRights(view.Relation) && slices.ContainsFunc(ownItems(tree, view), isWithheld)
}

// usedPart returns a query for the columns that the statement uses of a view, and their indexes.
func usedPart(view *bind.Item) (query *pg.SelectStmt, columns []int) {
	query = newSelect(nil, sql.Clone(view.Node))
	for column, name := range view.Columns {
		if view.Used[column] {
			columns, query.TargetList = append(columns, column), append(query.TargetList, target("", bind.ColumnRef(view.Name, name)))
		}
	}
	return query, columns
}

// checkRights has PostgreSQL judge the privileges on a view, and on all that is under it.
func (p *planner) checkRights(view *bind.Item) {
	if query, _ := usedPart(view); p.err == nil {
		p.fail(p.check(selectNode(query)))
	}
}

// seal replaces a view by an input that has its rows.
func (p *planner) seal(tree *bind.Tree, view *bind.Item) {
	if isLocked(view) || view.Sub.Locks || len(p.plan.Settings)+len(p.plan.SetConfigs) > 0 {
		p.fail(pgerr.Unsupported("view %q cannot use its owner's rights across nodes in a statement that locks its rows or changes settings", view.Relation.Name).
			WithHint("Grant its tables too, or restrict it to one value of the distribution column."))
	}
	query, used := usedPart(view)
	query.WhereClause = and(ownFilters(tree, view, slices.DeleteFunc(conditionsOn(view), func(n *pg.Node) bool { return p.mayRunCode(tree, n) }))...)
	inner := p.bind(selectNode(query))
	if p.err != nil {
		return
	}
	in := p.sealed(columnsAt(view.Relation, used), func() *pg.Node {
		p.openAsOwner(inner, inner.Root.From[0])
		return inner.Root.Node
	})
	view.Node.Node = subselect(selectNode(p.standIn(view, used, in, rowsAlias)), view.Name, nil).Node
	p.detach(tree, view)
}

// sealed makes an input of the query that source builds. Neither it nor any of its stages shows the caller what it works on.
func (p *planner) sealed(columns []catalog.Column, source func() *pg.Node) *Input {
	first, shared := len(p.inputs), p.sources
	p.sources = nil
	query := source()
	if p.nodes.Packed && p.err == nil {
		p.openColumnar(p.bind(query))
	}
	in := p.input(query, columns, nil, 0)
	p.sources, in.Task.Sealed, in.Parts = shared, true, append([]*Input{}, p.inputs[first:len(p.inputs)-1]...)
	for _, part := range in.Parts {
		part.Task.Sealed, part.inner = true, true
	}
	return in
}

// mayRunCode reports whether a condition is anything but PostgreSQL's own operators on columns and constants.
func (p *planner) mayRunCode(tree *bind.Tree, condition *pg.Node) bool {
	return sql.Contains(condition, func(n *pg.Node) bool {
		switch part := n.Node.(type) {
		case *pg.Node_AExpr:
			return tree.MayBeUsers(n)
		case *pg.Node_ColumnRef:
			c := tree.Var(n).Definition()
			return c == nil || !catalog.Builtin(c.Type.OID) || c.Type.OddEquality
		case *pg.Node_ParamRef:
			return !catalog.Builtin(p.hole(int(part.ParamRef.Number)).Type)
		case *pg.Node_AConst, *pg.Node_BoolExpr, *pg.Node_NullTest, *pg.Node_List, *pg.Node_String_:
			return false
		}
		return true
	})
}

// openAsOwner replaces a view, whose privileges have been checked, by a query that the caller can run.
func (p *planner) openAsOwner(tree *bind.Tree, view *bind.Item) {
	needsOwner := p.needsOwner(tree, view)
	p.inline(tree, view)
	for _, used := range ownItems(tree, view) {
		switch {
		case !needsOwner || !isWithheld(used):
		case used.Sub == nil:
			p.lend(tree, used, view.Relation)
		case used.Relation.Owner == view.Relation.Owner:
			p.openAsOwner(tree, used)
		default: // what another owner hides is not for this one's code to see
			p.seal(tree, used)
		}
	}
}

// lend replaces a table by a loan of the columns in use.
func (p *planner) lend(tree *bind.Tree, table *bind.Item, view *catalog.Relation) {
	r := table.Relation
	if len(table.System) > 0 || table.Volatile || isTemporary(table) {
		p.fail(pgerr.Unsupported("view %q cannot use its owner's rights across nodes for a system column, a sample or a temporary table", view.Name).
			WithHint("Grant %s too.", r.Name))
		return
	}
	lent := &catalog.Relation{
		OID: r.OID, Root: r.Root, Schema: loanSchema, Name: strconv.Itoa(len(p.loans)), Placement: r.Placement, Group: r.Group, Readable: true,
	}
	if r.Columnar != nil { // sherd.lent_rows refuses a table whose policies apply to the owner
		lent.Columnar = new(*r.Columnar)
		lent.Columnar.Policy = ""
	}
	loan := &Loan{Schema: r.Schema, Table: r.Name, Only: !table.Range.Inh, View: view.Name, Owner: view.Owner, relation: lent}
	alias := &pg.Alias{Aliasname: table.Name}
	for i, c := range r.Columns {
		if i == r.Key {
			lent.Key = len(lent.Columns)
		} else if !table.Used[i] {
			continue
		}
		lent.Columns, loan.Columns = append(lent.Columns, c), append(loan.Columns, c.Name)
		alias.Colnames = append(alias.Colnames, pg.MakeStrNode(table.Columns[i]))
	}
	p.loans = append(p.loans, loan)
	table.Range.Schemaname, table.Range.Relname, table.Range.Alias, table.Range.Inh = loanSchema, lent.Name, alias, true
	p.detach(tree, table)
}

func (p *planner) loanNamed(name string) *Loan {
	i, _ := strconv.Atoi(name)
	return p.loans[i]
}

// around returns the SQL before and after a ticket that makes a subquery of it.
func (l *Loan) around() (before, after string) {
	var columns []string
	for _, c := range l.relation.Columns {
		column := sql.QuoteIdent(c.Name) + " " + c.Type.SQL
		if c.Collation != "" {
			column += " COLLATE " + c.Collation
		}
		columns = append(columns, column)
	}
	return "(SELECT * FROM sherd.lent_rows(", ") lent (" + strings.Join(columns, ", ") + "))"
}
