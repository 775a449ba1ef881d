package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// rowsAlias names an input in the query that reads it.
const rowsAlias = "sherd_rows"

// input plans source as an input. Its columns are described if they are not given.
func (p *planner) input(source *pg.Node, columns []catalog.Column, group *catalog.Group, key int) *Input {
	if in := p.reusable(source, group, key); in != nil {
		return in
	}
	written := sql.Clone(source)
	if columns == nil && p.err == nil {
		columns = p.describe(source)
	}
	var keyType catalog.Type
	if group != nil && p.err == nil {
		keyType = columns[key].Type
	}
	in := p.keep(p.statement(source), columns, group, key, keyType)
	p.sources = append(p.sources, inputSource{written, group, key, in})
	return in
}

// inputSource is what an input was asked to be.
type inputSource struct {
	query *pg.Node
	group *catalog.Group
	key   int
	input *Input
}

// reusable returns an input that already holds source's result, or nil. Sharing it saves
// work, and keeps equal the expressions that DISTINCT and GROUP BY must find equal.
func (p *planner) reusable(source *pg.Node, group *catalog.Group, key int) *Input {
	for _, s := range p.sources {
		if s.group != group || group != nil && s.key != key || source.GetSelectStmt() == nil || !sql.Equal(s.query, source) {
			continue
		}
		if p.bind(source).Root.Effects.Has(catalog.Volatile) {
			return nil
		}
		p.literals.fix(s.query, source)
		return s.input
	}
	return nil
}

// keep makes an input of a task's result. If group is set, rows go to the owner of
// column key, as a value of keyType.
func (p *planner) keep(t *Task, columns []catalog.Column, group *catalog.Group, key int, keyType catalog.Type) *Input {
	in := p.newInput(t, columns)
	if p.err != nil {
		return in
	}
	names, sent := inputNames(len(columns)), inputNames(len(columns))
	for i, c := range columns {
		if !c.Type.Binary {
			sent[i] = ExactText(names[i], c.Type)
		}
	}
	if group != nil {
		in.Group, in.Key = group, key
		in.relation.Placement, in.relation.Group, in.relation.Key = catalog.Distributed, group, key
		if group.Keyless {
			in.Key, sent = len(columns), append(sent, "0")
		} else if keyType = keyType.In(group); group.Spans != nil || !sameHash(columns[key].Type, int8Type) || !sameHash(keyType, int8Type) {
			in.Key, sent = len(columns), append(sent, keyType.HashSQL(names[key]+"::"+keyType.SQL))
		}
	}
	if !slices.Equal(names, sent) {
		before, after := "WITH s ("+strings.Join(names, ", ")+") AS (", ") SELECT "+strings.Join(sent, ", ")+" FROM s"
		if t.Query = t.Query.Wrap(before, after); t.Acked != nil {
			t.Acked = t.Acked.Wrap(before, after)
		}
	}
	return in
}

// keepWhole is keep for an input that is not split.
func (p *planner) keepWhole(t *Task, columns []catalog.Column) *Input {
	return p.keep(t, columns, nil, 0, catalog.Type{})
}

// newInput makes an input that each node gets whole.
func (p *planner) newInput(t *Task, columns []catalog.Column) *Input {
	in := &Input{ID: len(p.inputs) + 1, Task: t, Columns: columns}
	in.relation = &catalog.Relation{Schema: inputSchema, Name: "r" + strconv.Itoa(in.ID), Placement: inputPlacement, Readable: true}
	p.inputs = append(p.inputs, in)
	if i := slices.IndexFunc(columns, func(c catalog.Column) bool { return isPseudo(c) && c.Type.SQL != "void" }); i >= 0 {
		p.fail(pgerr.Unsupported("a value of type %s cannot be sent between nodes", columns[i].Type.SQL).
			WithHint("Cast it to a composite type, or to text."))
	}
	for i, c := range columns {
		in.relation.Columns = append(in.relation.Columns, catalog.Column{
			Name: ColumnName(i), Type: c.Type, Collation: c.Collation, Nondeterministic: c.Nondeterministic,
		})
	}
	return in
}

// ExactText returns the SQL for a column as text that reads back the same. Its
// plain text does, unless the session's settings are unusual.
func ExactText(column string, t catalog.Type) string {
	const usual = "(SELECT pg_catalog.current_setting('extra_float_digits')::int > 0 AND pg_catalog.current_setting('DateStyle') LIKE 'ISO%')"
	switch {
	case t.Base == pgtype.BPCharOID: // a cast would drop its padding
		return "pg_catalog.textin(pg_catalog.bpcharout(" + column + "))"
	case t.PrintsExactly():
		return column + "::pg_catalog.text"
	}
	return "CASE WHEN " + usual + " THEN " + column + "::pg_catalog.text ELSE sherd.portable(" + column + ") END"
}

// inputPlacement is that of an input that each node gets whole.
const inputPlacement catalog.Placement = "input"

func isInput(item *bind.Item) bool {
	return item.Kind == bind.Table && item.Relation.Schema == inputSchema
}

// from returns the FROM item that reads the input.
func (in *Input) from(alias string) *pg.Node {
	return pg.MakeFullRangeVarNode(inputSchema, in.relation.Name, alias, -1)
}

// reader returns a query for the input's first columns, under their own names.
func (in *Input) reader(width int) *pg.SelectStmt {
	reader := newSelect(nil, in.from(rowsAlias))
	for i, c := range in.Columns[:min(width, len(in.Columns))] {
		reader.TargetList = append(reader.TargetList, target(c.Name, shippedColumn(i)))
	}
	return reader
}

func (p *planner) inputNamed(name string) *Input {
	id, _ := strconv.Atoi(strings.TrimPrefix(name, "r"))
	return p.inputs[id-1]
}
