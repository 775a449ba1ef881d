package plan

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// describeCall returns what a site calls, and each argument as text. It returns nil for a function that a node must run.
func (p *planner) describeCall(tree *bind.Tree, site bind.Site) (*Call, []*pg.Node) {
	o := p.resolve(tree, site)
	if p.err != nil || o.Language == "c" || o.Language == "internal" {
		return nil, nil
	}
	if !o.Readable() {
		p.fail(pgerr.Unsupported("function %q is written in %s, which Sherd cannot read", o.Name, o.Language))
		return nil, nil
	}
	actual := p.specialize(tree, site.Query, o)
	call := &Call{Function: o.Function, Fields: map[int][]catalog.Column{}, Collation: p.inputCollation(tree, site.Query, o)}
	var args []*pg.Node
	for i, a := range o.Args {
		t := actual(a.Type)
		if t.OID == pgtype.RecordOID && !a.IsOutput() && len(o.given[i]) == 1 && !untyped(o.given[i][0]) {
			t, call.Fields[i] = p.recordType(tree, site.Query, o.given[i][0])
		}
		if call.Args, args = append(call.Args, t), append(args, asText(p.argument(o, i, t), t)); a.IsOutput() {
			call.Results = append(call.Results, catalog.Column{Name: cmp.Or(a.Name, "column"+strconv.Itoa(len(call.Results)+1)), Type: t})
		}
		if t.Pseudo && call.Fields[i] == nil {
			p.fail(pgerr.Unsupported("cannot run %s across nodes with an argument of type %s", o.Signature, t.SQL))
		}
	}
	switch call.Record = o.IsProcedure() || len(call.Results) > 1; {
	case call.Record || call.Results != nil:
	case o.Returns.OID != pgtype.RecordOID, fromItem(site) == nil && (!o.Set || o.Language == "sql"):
		call.Results = []catalog.Column{{Type: actual(o.Returns)}}
	case fromItem(site) == nil:
		p.fail(pgerr.Unsupported("%s spans nodes and returns a record of unknown fields", o.Signature).WithHint("Call it in FROM, with a column definition list."))
	default:
		for _, n := range columnDefinitions(site) {
			t := p.castType(n.GetColumnDef().TypeName, false)
			call.Results, call.Record = append(call.Results, catalog.Column{Name: n.GetColumnDef().Colname, Type: t}), true
		}
	}
	return call, args
}

// inputCollation returns the one that PostgreSQL derives from a call's arguments, or "" for the default.
func (p *planner) inputCollation(tree *bind.Tree, q *bind.Query, o overload) string {
	all := expr("pg_catalog.concat('')")
	for i, given := range o.given {
		if t := o.Args[i].Type; t.Collatable || t.Pseudo {
			all.GetFuncCall().Args = append(all.GetFuncCall().Args, given...)
		}
	}
	var first string
	sql.Walk(all, func(n *pg.Node) bool {
		if c := tree.Var(n).Definition(); c != nil {
			first = cmp.Or(first, c.Collation)
		} else if isCollate(n) {
			names := bind.Names(n.GetCollateClause().Collname)
			if first = sql.QuoteIdent(names[0]); len(names) > 1 {
				first = sql.QuoteName(names[len(names)-2], names[len(names)-1])
			}
		}
		return true
	})
	if first == "" {
		return ""
	}
	if c := p.describeIn(tree, q, all); c != nil {
		return c.Collation
	}
	return first
}

// columnDefinitions returns the list that names the fields of a call in FROM. In ROWS FROM, each call has its own.
func columnDefinitions(site bind.Site) []*pg.Node {
	from := fromItem(site).Node.GetRangeFunction()
	for _, f := range from.Functions {
		if pair := f.GetList().Items; pair[0] == site.Node && pair[1].GetList() != nil {
			return pair[1].GetList().Items
		}
	}
	return from.Coldeflist
}

func asText(value *pg.Node, t catalog.Type) *pg.Node {
	if t.PrintsExactly() && t.Base != pgtype.BoolOID && !t.Enum {
		return expr("$1::pg_catalog.text", value)
	}
	return expr("sherd.portable($1)", value)
}

var answersHole = Hole{Kind: AnswersHole, Type: pgtype.JSONBOID}

// stub replaces sites by stubs, and so the volatile expressions in the part of the statement that has them.
func (p *planner) stub(tree *bind.Tree, sites []bind.Site, part *pg.Node) *Calls {
	calls := &Calls{}
	var nodes []*pg.Node
	var edits, detachments []func()
	answer := func(call *Call, args []*pg.Node) *pg.Node {
		// Equal calls must stay equal for GROUP BY.
		i := slices.IndexFunc(calls.Sites, call.Equal)
		if i < 0 {
			i, calls.Sites = len(calls.Sites), append(calls.Sites, call)
		}
		array := &pg.Node{Node: &pg.Node_AArrayExpr{AArrayExpr: &pg.A_ArrayExpr{Elements: args}}}
		return expr("sherd.answer($1, $2, $3::pg_catalog.text[])", p.marker(answersHole), integer(i), array)
	}
	for _, site := range sites {
		call, _ := p.describeCall(tree, site)
		if call == nil || p.err != nil {
			continue
		}
		nodes, calls.Ordered = append(nodes, site.Node), calls.Ordered || call.Function.Volatility == "v"
		p.plan.StableCalls = p.plan.StableCalls || call.Function.Volatility != "v"
		o := p.resolve(tree, site)
		// The arguments are read once the calls in them are stubs.
		rows := func() *pg.Node {
			args := make([]*pg.Node, len(call.Args))
			for i, t := range call.Args {
				args[i] = asText(p.argument(o, i, t), t)
			}
			return answer(call, args)
		}
		if item := fromItem(site); item != nil {
			p.nameColumns(item)
			detachments = append(detachments, func() { p.detachStub(tree, item, call) })
			edits = append(edits, func() { p.stubInFrom(item, site.Node, call, rows()) })
		} else {
			edits = append(edits, p.stubInExpression(tree, site.Node, call, rows))
		}
	}
	sql.Walk(part, func(n *pg.Node) bool {
		if t := n.GetResTarget(); t != nil && t.Name == "" && bind.OutputName(t.Val) != "?column?" && !bind.Expands(t.Val) {
			t.Name = bind.OutputName(t.Val)
		}
		facts := tree.Inspect(n)
		if name := tree.Builtin(n); name != "" && tree.Routine(n).Has(catalog.PinsHome) && !facts.Closed() && len(nodes) > 0 {
			p.fail(pgerr.Unsupported("cannot call %s for each row beside a routine that spans nodes", name).
				WithHint("Call it in a statement of its own, or use a transaction's advisory lock."))
		}
		if n.GetFuncCall() == nil || !facts.Closed() || !facts.Has(catalog.Volatile) && !usesSequenceState(n) || facts.Has(catalog.Interpreted) {
			return true
		}
		t, _ := p.typeOf(n, false)
		query := p.generate(selectNode(newSelect([]*pg.Node{target("", asText(n, t))})))
		call := &Call{Results: []catalog.Column{{Type: t}}, Expression: query}
		nodes, calls.Ordered = append(nodes, n), true
		edits = append(edits, func() { n.Node = p.field(expr("$1 -> 0", answer(call, nil)), call, 0).Node })
		return false
	})
	calls.Independent = independent(tree, tree.Root, nodes)
	for _, edit := range slices.Backward(append(edits, detachments...)) {
		edit()
	}
	return calls
}

// field returns one of the values in a row of an answer.
func (p *planner) field(row *pg.Node, call *Call, i int) *pg.Node {
	if call.Anonymous() {
		return expr("sherd.as_record($1 ->> 0)", row)
	}
	value := p.cast(expr("$1 ->> $2", row, integer(i)), call.Results[i].Type.SQL)
	if call.Collation == "" || call.Record || !call.Results[i].Type.Collatable {
		return value
	}
	if call.Function.Set { // it cannot stand in coalesce
		return bind.Substitute(p.stored("$1 COLLATE "+call.Collation), []*pg.Node{value})
	}
	// The collation of a subquery gives way to a COLLATE, as that of a call does.
	return bind.Substitute(p.stored("coalesce($1, (SELECT NULL::"+call.Results[i].Type.SQL+" COLLATE "+call.Collation+"))"), []*pg.Node{value})
}

// stubInExpression returns the edit that replaces n. A record has no fields to select once it is a stub's, so
// the edit does the selecting.
func (p *planner) stubInExpression(tree *bind.Tree, n *pg.Node, call *Call, rows func() *pg.Node) (edit func()) {
	row := func() *pg.Node {
		if call.Function.Set {
			return expr("pg_catalog.jsonb_array_elements($1)", rows())
		}
		return expr("$1 -> 0", rows())
	}
	var selection *pg.Node
	sql.Walk(tree.Root.Node, func(outer *pg.Node) bool {
		if outer.GetAIndirection().GetArg() == n {
			selection = outer
		}
		return selection == nil
	})
	switch {
	case !call.Record:
		return func() { n.Node = p.field(row(), call, 0).Node }
	case selection == nil:
		return func() { n.Node = p.record(row(), call).Node }
	case bind.Expands(selection):
		return func() { p.spreadFields(tree, selection, call, row) }
	}
	return func() {
		path := selection.GetAIndirection()
		name := path.Indirection[0].GetString_().GetSval()
		path.Arg = p.field(row(), call, slices.IndexFunc(call.Results, func(c catalog.Column) bool { return c.Name == name }))
		if path.Indirection = path.Indirection[1:]; len(path.Indirection) == 0 {
			selection.Node = path.Arg.Node
		}
	}
}

func (p *planner) record(row *pg.Node, call *Call) *pg.Node {
	template := newSelect(nil)
	var names, documents []string
	for _, c := range call.Results {
		if c.Type.Base == pgtype.JSONOID || c.Type.Base == pgtype.JSONBOID {
			documents = append(documents, c.Name)
		}
		template.TargetList, names = append(template.TargetList, target(c.Name, p.null(c))), append(names, c.Name)
	}
	whole := newSelect([]*pg.Node{target("", bind.ColumnRef("", "sherd_record"))}, subselect(selectNode(template), "sherd_record", nil))
	array := func(items []string) *pg.Node { return pg.MakeAConstStrNode(catalog.ArrayLiteral(items), -1) }
	return expr("sherd.as_record($1, $2, $3, $4)", scalar(whole), array(names), array(documents), row)
}

// spreadFields replaces (f()).* in a select list. As in PostgreSQL, each field calls f again.
func (p *planner) spreadFields(tree *bind.Tree, selection *pg.Node, call *Call, row func() *pg.Node) {
	for _, q := range tree.Queries {
		i := slices.IndexFunc(q.Select.GetTargetList(), func(n *pg.Node) bool { return n.GetResTarget().Val == selection })
		if i < 0 {
			continue
		}
		var fields []*pg.Node
		for j, c := range call.Results {
			fields = append(fields, target(c.Name, p.field(row(), call, j)))
		}
		q.Select.TargetList = slices.Replace(q.Select.TargetList, i, i+1, fields...)
		return
	}
	p.fail(pgerr.Unsupported("cannot expand the result of %s here", call.Function.Signature).WithHint("Call it in FROM."))
}

// nameColumns lets ROWS FROM keep the names that its functions give its columns.
func (p *planner) nameColumns(item *bind.Item) {
	if functions := item.Node.GetRangeFunction(); len(functions.Functions) > 1 && !item.Lateral {
		names := catalog.ColumnNames(p.describe(selectNode(newSelect(star(), item.Node))))
		functions.Alias = subselect(nil, item.Name, names).GetRangeSubselect().Alias
	}
}

// detachStub keeps the meaning of the whole row of a call in FROM.
func (p *planner) detachStub(tree *bind.Tree, item *bind.Item, call *Call) {
	if f := item.Node.GetRangeFunction(); item.WholeRow && !call.Record && !f.Ordinality && len(f.Functions) == 1 {
		names := append(bind.Names(f.Alias.GetColnames()), cmp.Or(call.Results[0].Name, item.Name))
		p.detachFunction(tree, item, call.Results[0].Type, names[0])
	}
}

func (p *planner) stubInFrom(item *bind.Item, site *pg.Node, call *Call, rows *pg.Node) {
	original := item.Node.GetRangeFunction()
	if !call.Function.Set { // it gives a row in any case
		rows = expr("pg_catalog.jsonb_build_array($1 -> 0)", rows)
	}
	elements := p.stored("(SELECT FROM pg_catalog.jsonb_array_elements($1) WITH ORDINALITY sherd_answer (sherd_row, ordinality))")
	query := bind.Substitute(elements, []*pg.Node{rows}).GetSubLink().Subselect.GetSelectStmt()
	row := bind.ColumnRef("sherd_answer", "sherd_row")
	for i, c := range call.Results {
		query.TargetList = append(query.TargetList, target(cmp.Or(c.Name, item.Name), p.field(row, call, i)))
	}
	structure, err := p.env.Structure(call.Results[0].Type.Base)
	if p.fail(err); err != nil {
		return
	}
	if len(original.Functions) > 1 {
		// Only a function can stand in ROWS FROM. unnest would flatten arrays, and knows no record's fields.
		if call.Record || structure.Element != 0 || item.Lateral {
			p.fail(pgerr.Unsupported("%s spans nodes, and cannot be one of several in ROWS FROM", call.Function.Signature).WithHint("Join it WITH ORDINALITY."))
		}
		array := scalar(query)
		array.GetSubLink().SubLinkType = pg.SubLinkType_ARRAY_SUBLINK
		site.Node = expr("pg_catalog.unnest($1)", array).Node
		return
	}
	if !call.Record && structure.Fields != nil {
		query.TargetList[0] = target("", expr("($1).*", p.field(row, call, 0)))
	}
	if original.Ordinality {
		query.TargetList = append(query.TargetList, target("", bind.ColumnRef("sherd_answer", "ordinality")))
	}
	replacement := subselect(selectNode(query), item.Name, bind.Names(original.Alias.GetColnames()))
	replacement.GetRangeSubselect().Lateral, item.Node.Node = true, replacement.Node
}

// independent reports whether q makes the same calls whatever they return. It errs towards no.
func independent(tree *bind.Tree, q *bind.Query, calls []*pg.Node) bool {
	within := func(nodes ...*pg.Node) (n int) {
		for _, call := range calls {
			if slices.ContainsFunc(nodes, func(part *pg.Node) bool { return holds(part, call) }) {
				n++
			}
		}
		return n
	}
	if q.Select == nil || q.Left != nil || len(q.CTEs) > 0 {
		return false
	}
	s, own := q.Select, within(selectNode(q.Select))
	listed := within(slices.Concat(s.TargetList, s.ValuesLists)...)
	// In a subquery, a CASE and the like, whether one call is made can depend on another.
	tangled := sql.Contains(selectNode(s), func(n *pg.Node) bool {
		lazy := n.GetCaseExpr() != nil || n.GetCoalesceExpr() != nil || n.GetBoolExpr() != nil || n.GetFuncCall().GetAggFilter() != nil ||
			n.GetAExpr() != nil && n.GetAExpr().Kind != pg.A_Expr_Kind_AEXPR_OP || slices.Contains(calls, n)
		return lazy && within(n) > 1 || n.GetSubLink() != nil && within(n) > 0
	})
	var below []*bind.Query
	for _, item := range q.Leaves() {
		if item.Sub != nil && within(item.Node) > 0 {
			below = append(below, item.Sub)
		}
	}
	grows := tree.Inspect(pg.MakeListNode(s.TargetList)).ReturnsSet
	switch {
	case tangled:
		return false
	case len(below) == 1 && len(q.From) == 1 && q.From[0].Sub != nil:
		// The calls of this level must not depend on the rows that they are made for.
		closed := !slices.ContainsFunc(calls, func(n *pg.Node) bool {
			return !holds(q.From[0].Node, n) && holds(selectNode(s), n) && !tree.Inspect(n).Closed()
		})
		return onlyFilters(q) && q.Where == nil && closed && !tree.Inspect(pg.MakeListNode(below[0].Select.GetTargetList())).ReturnsSet &&
			within(below[0].Select.GetTargetList()...) == within(q.From[0].Node) && !below[0].Distinct() && independent(tree, below[0], calls)
	case own == 1 && below == nil:
		return !q.Limited() || listed == 1 && !q.Distinct() && !grows
	}
	return listed == own && !grows && !q.Aggregated && len(q.Partitions) == 0 && (!q.Limited() || !q.Distinct() && len(q.OrderBy) == 0)
}
