package plan

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
)

// An input has no index, so a correlated subquery would scan all of it for each outer
// row. If it wants the rows that equal an outer column, the node looks them up instead.
// The input's reader restates that equality under lookupAlias, which keeps the tree plain
// SQL for the later analysis. Only emitting it turns it into a lookup.

const lookupAlias = "sherd_lookup"

// lookupKey returns a column of item that must equal an outer level's, and a reference to that.
func lookupKey(tree *bind.Tree, item *bind.Item) (column int, outer *pg.Node) {
	for _, condition := range conditionsOn(item) {
		a, b, _ := equality(condition)
		if tree.Var(a).Item != item {
			a, b = b, a
		}
		own, other := tree.Var(a), tree.Var(b)
		ownType, ownOK := comparedAs(own)
		otherType, otherOK := comparedAs(other)
		if ownOK && otherOK && own.Item == item && other.Item.Query != item.Query && sameHash(ownType, otherType) &&
			(equalAsBytes(*own.Definition()) || ownType.Base == pgtype.UUIDOID) && !becomesJoin(item.Query, other.Item.Query) &&
			(len(b.GetColumnRef().Fields) > 1 || !inputColumnName.MatchString(bind.OutputName(b))) {
			return own.Column, b
		}
	}
	return -1, nil
}

var inputColumnName = regexp.MustCompile(`^c\d+$`)

// becomesJoin reports whether PostgreSQL merges q into outer, and so hashes it by itself.
func becomesJoin(q, outer *bind.Query) bool {
	if q.Parent != outer || !onlyFilters(q) {
		return false
	}
	return holder(q) != nil || slices.ContainsFunc(conjuncts(outer.Where), func(c *pg.Node) bool {
		if b := c.GetBoolExpr(); b.GetBoolop() == pg.BoolExprType_NOT_EXPR {
			c = b.Args[0]
		}
		return c.GetSubLink().GetSubLinkType() == pg.SubLinkType_EXISTS_SUBLINK && c.GetSubLink().Subselect == q.Node
	})
}

// emitLookup rewrites s, if it is such a reader, to put the wanted value before the input, whose name then says which column has it.
func (p *planner) emitLookup(s *pg.SelectStmt) {
	if len(s.GetFromClause()) != 1 {
		return
	}
	table := s.FromClause[0].GetRangeVar()
	own, wanted, ok := equality(s.WhereClause)
	if !ok || table.GetSchemaname() != inputSchema || table.Alias.GetAliasname() != lookupAlias || wanted.GetColumnRef() == nil {
		return
	}
	columns := p.inputNamed(table.Relname).relation
	column := columns.Column(bind.OutputName(own))
	if column < 0 {
		return
	}
	table.Relname += "_" + strconv.Itoa(column+1)
	probe := newSelect([]*pg.Node{target(LookupValue, expr("$1::pg_catalog.text", &pg.Node{Node: wanted.Node}))})
	s.FromClause = slices.Insert(s.FromClause, 0, subselect(selectNode(probe), "sherd_wanted", nil))
}

// LookupValue names the text that an InputHole with an Index finds its rows by.
const LookupValue = "sherd_value"
