package plan

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

func (p *planner) columns(query *Template, writes bool) []catalog.Column {
	if p.err != nil {
		return nil
	}
	columns, err := p.env.Columns(query, writes)
	p.fail(err)
	return columns
}

func (p *planner) describe(query *pg.Node) []catalog.Column {
	return p.columns(p.generate(query), query.GetSelectStmt() == nil)
}

// outputs describes an uncorrelated level's result. The catalog is enough if it only passes columns on.
func (p *planner) outputs(q *bind.Query) []catalog.Column {
	if columns, ok := p.described[q]; ok {
		return columns
	}
	columns := make([]catalog.Column, len(q.Outputs))
	known := !q.Open && q.Left == nil
	for i, o := range q.Outputs {
		if known = known && o.Var.Plain() && o.Var.Item.Relation != nil; known {
			columns[i] = *o.Var.Definition()
			columns[i].Name = o.Name
		}
	}
	if !known {
		columns = p.describe(selectNode(q.Select))
	}
	p.described[q] = columns
	return columns
}

func isPseudo(c catalog.Column) bool { return c.Type.Pseudo }

// typeOf returns the type of a constant expression, or of its elements.
func (p *planner) typeOf(n *pg.Node, array bool) (catalog.Type, bool) {
	if param := n.GetParamRef(); param != nil && !array {
		t, err := p.env.Type(p.stmt.ParamTypes[param.Number-1], -1)
		p.fail(err)
		return t, err == nil
	}
	if array {
		n = expr("($1)[1]", n)
	}
	query, err := p.template(selectNode(newSelect([]*pg.Node{target("", n)})))
	if p.fail(err); err != nil {
		return catalog.Type{}, false
	}
	key := fmt.Sprint(query.Pieces)
	if _, known := p.types[key]; !known {
		if columns := p.columns(query, false); len(columns) == 1 {
			p.types[key] = columns[0].Type
		}
	}
	t, ok := p.types[key]
	return t, ok
}

// castType returns the type that name names, or that of its elements.
func (p *planner) castType(name *pg.TypeName, array bool) catalog.Type {
	t, _ := p.typeOf(castTo(expr("NULL"), name), array) // a failure is the planner's
	return t
}

// commonTypes is only read.
var commonTypes = pgtype.NewMap()

// castBase returns the name of the type that n casts to, with a domain resolved, or "" if n is no cast.
func (p *planner) castBase(n *pg.Node) string {
	to := n.GetTypeCast().GetTypeName()
	if to == nil {
		return ""
	}
	name := bind.OutputName(castTo(nil, to))
	if _, common := commonTypes.TypeForName(name); common || strings.HasPrefix(name, "reg") || bind.Names(to.Names)[0] == "pg_catalog" {
		return name
	}
	return p.castType(&pg.TypeName{Names: to.Names, Typemod: -1}, false).Bare
}

// check has the home node plan a statement, which finds the errors that describing it does not.
func (p *planner) check(stmt *pg.Node) error {
	query, err := p.template(stmt)
	if err == nil {
		_, err = p.env.Estimate(query, p.nodes.Home())
	}
	return err
}
