// Package bind resolves the names in a statement: which relation each FROM item
// is, which column each reference means, and what each call may do.
//
// It annotates the parse tree and never changes it. PostgreSQL has accepted the
// statement beforehand, so binding does not look for errors. Where it cannot be
// sure of something it says so, and the planner takes a slower tier.
package bind

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
)

// Catalog resolves names. A catalog.Schema is one.
type Catalog interface {
	Relation(schema, name string) (*catalog.Relation, error)
	Routine(schema, name string) (*catalog.Routine, error)
	Functions(schema, name string) ([]*catalog.Function, error)
	Code(source string) (catalog.Effects, error)
	Structure(oid uint32) (*catalog.Structure, error)
}

// Tree is a bound statement.
type Tree struct {
	Root *Query
	// Queries lists every level, those of views included, outer before inner.
	Queries []*Query
	// Relations lists every table and view that is named, directly or by a view.
	Relations []*catalog.Relation
	// Sites lists the calls of routines that span nodes, outer before inner.
	Sites []Site
	// Unnamed lists the outputs and XML arguments, outside views, that take a name from their expression.
	Unnamed []Unnamed

	vars       map[*pg.ColumnRef]Var
	calls      map[*pg.Node]call
	subqueries map[*pg.SubLink]*Query
	// jsonQueries holds the level of each JSON_ARRAY(SELECT ...).
	jsonQueries map[*pg.Node]*Query
}

// Query is one level of a statement: a SELECT, a set operation, VALUES or a write.
type Query struct {
	Parent *Query
	// Node holds the statement. It is nil for an arm of a set operation.
	Node *pg.Node
	// Select is nil for a write.
	Select *pg.SelectStmt
	// View is the view whose text this level comes from, if any.
	View *catalog.Relation

	CTEs        []*CTE
	Left, Right *Query   // the arms of a set operation
	Target      *Item    // of a write; but for INSERT, it is also first in From
	Source      *Query   // of an INSERT; nil for DEFAULT VALUES
	Call        *pg.Node // of a CALL
	From        []*Item
	Where       *pg.Node
	Sublinks    []*Sublink

	Outputs []Output
	// Open says that the outputs are not all known, so positions mean nothing.
	Open bool
	// GroupBy holds every grouping expression, from whichever grouping set.
	GroupBy, DistinctOn, OrderBy []Key
	GroupingSets                 bool
	// Aggregated is set if the level may aggregate.
	Aggregated bool
	// Partitions holds the PARTITION BY list of each window call.
	Partitions [][]*pg.Node
	// Unclear says that the level's expressions cannot safely be taken apart.
	Unclear bool

	// Correlated says that the level refers to a column or a CTE outside itself.
	Correlated bool
	// Tables and Effects cover the level and all that is under it.
	Tables  []*Item
	Effects catalog.Effects
	// Locks says that it, or a level under it, has FOR UPDATE or the like.
	Locks bool
}

// Output is a column of a query's result.
type Output struct {
	Name string
	// Expr is nil for a set operation or VALUES, and where no expression can name the column.
	Expr *pg.Node
	// Var is set if the output is a plain column.
	Var Var
}

// Unnamed is an expression with no alias, and the name that PostgreSQL gives it.
type Unnamed struct {
	Target *pg.ResTarget
	Name   string
}

// Key is an item of GROUP BY, DISTINCT ON or ORDER BY.
type Key struct {
	// Node is the item as written: a position, an output's name or an expression.
	Node *pg.Node
	// Output is the index of the output that it names, or -1.
	Output int
	// Expr is what it stands for. It may be nil where Output.Expr is.
	Expr *pg.Node
}

// Sublink is a subquery in an expression.
type Sublink struct {
	Link  *pg.SubLink
	Query *Query
	// Filter says that it stands in FROM or WHERE, below any grouping.
	Filter bool
}

// CTE is one entry of a WITH clause.
type CTE struct {
	Def       *pg.CommonTableExpr
	Owner     *Query
	Query     *Query
	Refs      []*Item // from outside the CTE itself
	Recursive bool

	scope   *scope
	binding bool
}

// Kind is the kind of a FROM item.
type Kind uint8

// The kinds. A view and a reference to a CTE are subqueries.
const (
	Table Kind = iota
	Subquery
	Join
	Function // or anything else that makes rows from no table
)

// Item is an item of a FROM clause, or the target of a write.
type Item struct {
	Kind  Kind
	Query *Query
	// Node holds the item. It is nil for a target.
	Node    *pg.Node
	Range   *pg.RangeVar // if it is named
	Name    string
	Columns []string
	// Open says that it may have more columns than Columns lists.
	Open bool

	Relation *catalog.Relation // of a table or a view
	Sub      *Query
	CTE      *CTE

	// Parent is the join that the item is a side of.
	Parent      *Item
	Join        *pg.JoinExpr
	Left, Right *Item
	// Using pairs the columns of USING or NATURAL.
	Using [][2]Var
	// Sources says what each column of a join is.
	Sources []Var

	// Mentions holds the references that spell its name.
	Mentions []*pg.Node
	Used     map[int]bool // the columns that something refers to
	System   []string     // the system columns that something refers to
	WholeRow bool
	Starred  bool
	// Version says that it is RETURNING's old or new.
	Version bool
	// Lateral says that a function refers to a column.
	Lateral bool
	// Volatile says that a function or a sample differs each time, or must be computed once for another reason.
	Volatile bool
}

// Var is a column of an item. The zero Var is no column.
type Var struct {
	Item   *Item
	Column int
}

// Special values of Var.Column.
const (
	WholeRow = -1 - iota
	SystemColumn
	UnknownColumn
	noColumn
)

// Plain reports whether v is an ordinary, known column.
func (v Var) Plain() bool { return v.Item != nil && v.Column >= 0 }

// Definition returns the table column that v passes on unchanged, or nil.
func (v Var) Definition() *catalog.Column {
	switch {
	case !v.Plain():
		return nil
	case v.Item.Relation != nil:
		return &v.Item.Relation.Columns[v.Column]
	case v.Item.Kind == Subquery:
		return v.Item.Sub.Definition(v.Column)
	case v.Item.Kind == Join && v.Column < len(v.Item.Using):
		return common(v.Item.Using[v.Column][0].Definition(), v.Item.Using[v.Column][1].Definition())
	}
	return nil
}

// Definition returns the table column that an output passes on unchanged, or nil.
func (q *Query) Definition(output int) *catalog.Column {
	switch {
	case q.Open || output >= len(q.Outputs):
		return nil
	case q.Left != nil:
		return common(q.Left.Definition(output), q.Right.Definition(output))
	}
	return q.Outputs[output].Var.Definition()
}

func common(a, b *catalog.Column) *catalog.Column {
	if a == nil || b == nil || a.Type.Base != b.Type.Base || a.Collation != b.Collation {
		return nil
	}
	return a
}

// Placement returns where a table item's rows live, and "" for any other item.
func (i *Item) Placement() catalog.Placement {
	if i.Kind != Table {
		return ""
	}
	return i.Relation.Placement
}

// Key returns the key column of a distributed table. No expression is that of an append-distributed one.
func (i *Item) Key() Var {
	if i.Relation.Appended() {
		return Var{i, noColumn}
	}
	return Var{i, i.Relation.Key}
}

// Nullable reports whether an outer join of its level can fill the item with NULLs.
func (i *Item) Nullable() bool {
	for ; i.Parent != nil; i = i.Parent {
		if !i.Parent.Preserves(i) {
			return true
		}
	}
	return false
}

// Preserves reports whether a join never fills this side of it with NULLs.
func (i *Item) Preserves(side *Item) bool {
	switch i.Join.Jointype {
	case pg.JoinType_JOIN_INNER:
		return true
	case pg.JoinType_JOIN_LEFT:
		return side == i.Left
	case pg.JoinType_JOIN_RIGHT:
		return side == i.Right
	default:
		return false
	}
}

// Within reports whether i is outer, or a side of it at any depth.
func (i *Item) Within(outer *Item) bool {
	for ; i != nil; i = i.Parent {
		if i == outer {
			return true
		}
	}
	return false
}

// Leaves returns the items of a level that are not joins.
func (q *Query) Leaves() []*Item {
	var leaves []*Item
	var visit func(*Item)
	visit = func(i *Item) {
		if i.Kind == Join {
			visit(i.Left)
			visit(i.Right)
		} else {
			leaves = append(leaves, i)
		}
	}
	for _, i := range q.From {
		visit(i)
	}
	return leaves
}

// Uses reports whether the level, or one under it, uses a table so placed.
func (q *Query) Uses(placement catalog.Placement) bool {
	return slices.ContainsFunc(q.Tables, func(i *Item) bool { return i.Placement() == placement })
}

// Limited reports whether the level has LIMIT or OFFSET.
func (q *Query) Limited() bool {
	return q.Select.GetLimitCount() != nil || q.Select.GetLimitOffset() != nil
}

// Distinct reports whether the level has DISTINCT, with or without ON.
func (q *Query) Distinct() bool { return len(q.Select.GetDistinctClause()) > 0 }

// Var returns the column that expr is a reference to, or the zero Var.
func (t *Tree) Var(expr *pg.Node) Var { return t.vars[expr.GetColumnRef()] }

// Subquery returns the level of a subquery in an expression.
func (t *Tree) Subquery(link *pg.SubLink) *Query { return t.subqueries[link] }
