package plan

import (
	"cmp"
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

// gather runs the whole statement on one node, with every distributed table as an input.
func (p *planner) gather(tree *bind.Tree) *Task {
	// A page of rows comes first, so that its values can reduce the other tables.
	tree = p.stage(tree, slices.DeleteFunc(homeObstacles(tree, tree.Root), func(o obstacle) bool {
		return o.item == nil || o.query == nil || o.query.Select.GetLimitCount() == nil || tree.Root.Locks
	}))
	if tree = p.stage(tree, homeObstacles(tree, tree.Root)); p.err == nil && tree.Root.Uses(catalog.Distributed) {
		p.fail(pgerr.Unsupported("this statement cannot be run across nodes").WithHint(routeHint))
	}
	t := p.local(tree)
	t.Tier = Gather
	return t
}

const routeHint = "Restrict every distributed table to one value of its distribution column."

// cheapest returns the layout whose obstacles are expected to move the fewest bytes.
func (p *planner) cheapest(tree *bind.Tree, layouts []layout) layout {
	if l := clean(layouts); l != nil || len(layouts) == 1 {
		return *cmp.Or(l, &layouts[0])
	}
	p.plan.Estimated = true
	pins := findPins(tree, tree.Root, nil, nil)
	sizes := map[obstacle]float64{}
	cost := func(l layout) (total float64) {
		for _, o := range l.obstacles {
			id := obstacle{item: o.item, query: o.query}
			if _, known := sizes[id]; !known {
				sizes[id] = p.estimate(tree, pins, o)
			}
			copies := len(l.group.Nodes)
			if o.group != nil {
				copies = 1
			}
			total += sizes[id] * float64(1+copies)
		}
		return total
	}
	return slices.MinFunc(layouts, func(a, b layout) int { return cmp.Compare(cost(a), cost(b)) })
}

func (p *planner) estimate(tree *bind.Tree, pins *pinner, o obstacle) float64 {
	if o.query == nil {
		return p.size(p.scan(tree, pins, o.item).query, tablesOf(o.item))
	}
	return p.size(cmp.Or(p.filtered(tree, o.item), o.query.Select), o.query.Tables)
}

// size returns how many bytes the nodes expect of a query that reads tables.
func (p *planner) size(source *pg.SelectStmt, tables []*bind.Item) float64 {
	nodes := p.nodes.Nodes[:1]
	if i := slices.IndexFunc(tables, func(t *bind.Item) bool { return t.Placement() == catalog.Distributed }); i >= 0 {
		nodes = tables[i].Relation.Group.Nodes
	}
	if slices.ContainsFunc(tables, isTemporary) {
		nodes = p.nodes.Nodes[:1]
	}
	query, err := p.template(selectNode(source))
	if p.fail(err); p.err != nil {
		return 0
	}
	bytes, err := p.env.Estimate(query, nodes[0])
	p.fail(err)
	return bytes * float64(len(nodes))
}

func isTemporary(table *bind.Item) bool {
	return table.Relation != nil && strings.HasPrefix(table.Relation.Schema, "pg_temp")
}

// stage replaces obstacles by inputs, and returns the statement bound afresh.
func (p *planner) stage(tree *bind.Tree, obstacles []obstacle) *bind.Tree {
	if len(obstacles) == 0 {
		return tree
	}
	p.edited = true
	pins := findPins(tree, tree.Root, nil, nil)
	// Every scan reads the tree as it was bound, so the edits come afterwards.
	var edits []func()
	obstacles = p.openUp(tree, obstacles)
	for _, o := range obstacles {
		if o.query != nil {
			edits = append(edits, p.stageSubquery(tree, o))
		} else {
			edits = append(edits, p.stageItem(tree, pins, o))
		}
	}
	for _, edit := range edits {
		edit()
	}
	for _, o := range obstacles {
		unlock(o.item)
	}
	return p.bind(tree.Root.Node)
}

// readFirst makes the inputs that depend on no write come before every write. A
// statement does not see its own changes, but a later stage would.
func (p *planner) readFirst() {
	var follows func(t *Task) bool
	follows = func(t *Task) bool {
		return t.changes() || slices.ContainsFunc(t.Query.Inputs(), func(in *Input) bool { return follows(in.Task) })
	}
	tasks := p.plan.Tasks()
	if !slices.ContainsFunc(tasks[1:], (*Task).changes) {
		return
	}
	reads := slices.DeleteFunc(slices.Clone(p.inputs), func(in *Input) bool { return !slices.Contains(tasks, in.Task) || follows(in.Task) || in.inner })
	p.plan.Before = append(reads, p.plan.Before...)
}

func (p *planner) stageSubquery(tree *bind.Tree, o obstacle) (edit func()) {
	q, source := o.query, sql.Clone(cmp.Or(p.reducedSubquery(tree, o.item), o.query.Select))
	source.LockingClause = append(source.LockingClause, p.locksOn(o.item)...)
	plain := q.Left == nil && len(source.ValuesLists) == 0 && !q.Limited() && !q.Locks
	switch kind := o.link.GetSubLinkType(); {
	case !plain:
	case kind == pg.SubLinkType_EXISTS_SUBLINK:
		source.LimitCount, source.LimitOption = integer(1), pg.LimitOption_LIMIT_OPTION_COUNT
	case kind == pg.SubLinkType_EXPR_SUBLINK && !q.Aggregated: // a second row is enough for the error
		source.LimitCount, source.LimitOption = integer(2), pg.LimitOption_LIMIT_OPTION_COUNT
	case (kind == pg.SubLinkType_ANY_SUBLINK || isSetArm(q)) && !q.Distinct() && len(q.OrderBy) == 0 && len(q.Outputs) == 1 && isIntegerVar(q.Outputs[0].Var):
		source.DistinctClause = []*pg.Node{{}}
	}
	var in *Input
	if bound := rankBound(tree, o.item); bound != nil {
		in = p.rankedInput(source, bound, p.outputs(q), o.group, o.key)
	} else {
		in = p.input(selectNode(source), p.outputs(q), o.group, o.key)
	}
	if o.item != nil && len(q.GroupBy) == 1 && !q.GroupingSets && !q.Unclear && !tree.Inspect(pg.MakeListNode(q.Select.TargetList)).ReturnsSet {
		key := tree.Var(q.GroupBy[0].Expr)
		if i := slices.IndexFunc(q.Outputs, func(o bind.Output) bool { return o.Var == key }); i >= 0 && isIntegerVar(key) &&
			len(q.OrderBy) == 0 && isJoinedOn(tree, bind.Var{Item: o.item, Column: i}) {
			in.Unique = i + 1
		}
	}
	reader := in.reader(len(in.Columns))
	for i, column := range reader.TargetList {
		// In an arm or under INSERT, a bare constant takes its type from outside.
		if o.item == nil && o.link == nil && !q.Open && i < len(q.Outputs) && untyped(q.Outputs[i].Expr) {
			column.GetResTarget().Val = q.Outputs[i].Expr
		}
	}
	return func() { overwrite(q.Select, reader) }
}

// isSetArm reports whether q is an arm of a set operation that removes duplicates.
func isSetArm(q *bind.Query) bool {
	return (q == q.Parent.Left || q == q.Parent.Right) && !q.Parent.Select.All
}

func isIntegerVar(v bind.Var) bool {
	t, ok := comparedAs(v)
	return ok && sameHash(t, int8Type)
}

// openUp replaces each subquery that cannot be an input by the tables that it reads. That is
// one which returns a value of type record, or whose rows may have no end.
func (p *planner) openUp(tree *bind.Tree, obstacles []obstacle) []obstacle {
	var opened []obstacle
	for _, o := range obstacles {
		if o.query == nil || !p.mayBeEndless(o.query) && !slices.ContainsFunc(p.outputs(o.query), isPseudo) {
			opened = append(opened, o)
			continue
		}
		opened = append(opened, p.openUp(tree, homeObstacles(tree, o.query))...)
	}
	return opened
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
	if i := slices.IndexFunc(columns, isPseudo); i >= 0 {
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
