package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/vector"
)

// No node can read the chunks of a columnar table. So before any tier is tried, each such table that the statement
// reads becomes an input, which the coordinator fills with its rows or, if it can, with its groups (vectorgroups.go).
// One that it writes or locks stays as it is, and has its rows thawed first (thaw.go).

// Sieve is conditions on some columns of a columnar table.
type Sieve struct {
	Table   *catalog.Relation
	Columns []catalog.Column
	Filter  []*vector.Expr
	// Constants gives one row of values of these Kinds. It is nil if there are none.
	Constants *Template
	Kinds     []ConstantKind
}

// ConstantKind is a type, or with List, an array of it.
type ConstantKind struct {
	Type uint32
	List bool
}

// Scan makes an input's rows of those that its task returns, which are what a columnar.Intake takes.
type Scan struct {
	Sieve
	Program vector.Program
	// Origin says that the table's name follows the Columns.
	Origin bool
	// Fallback gives the same groups, for when the vector engine cannot.
	Fallback *Input
}

func isColumnar(item *bind.Item) bool {
	return item.Kind == bind.Table && item.Relation.Columnar != nil
}

// isThawed reports whether a statement needs a table's rows to be ordinary ones.
func isThawed(item *bind.Item) bool {
	for q := item.Query; q != nil; q = q.Parent {
		if q.Target != nil && slices.Contains(tablesOf(q.Target), item) {
			return true
		}
	}
	return isLocked(item)
}

// openColumnar replaces the columnar tables that a statement only reads.
func (p *planner) openColumnar(tree *bind.Tree) *bind.Tree {
	isRead := func(item *bind.Item) bool { return isColumnar(item) && !isThawed(item) }
	for p.err == nil && slices.ContainsFunc(tree.Root.Tables, isRead) {
		if !p.expandViews(tree, func(view *bind.Item) bool { return slices.ContainsFunc(view.Sub.Tables, isRead) }) &&
			!dropUnused(tree) && !lowerHaving(tree) && !p.lowerFilters(tree) {
			own := slices.DeleteFunc(items(tree), func(item *bind.Item) bool { return !isRead(item) })
			if len(own) == 0 {
				p.fail(pgerr.Unsupported("a columnar table cannot be read in this position"))
			} else if own[0].Relation.Columnar.Policy != "" {
				p.guardRows(tree, own[0])
			} else if !p.scanGroups(tree, own[0]) && !p.groupBeforeJoin(tree, own[0]) && !p.spellOutRows(tree, own[0]) {
				p.scanRows(tree, own[0], false)
			}
		}
		if p.edited = true; p.err == nil {
			copyAssignedRows(tree.Root.Node, false)
			tree = p.bind(tree.Root.Node)
		}
	}
	return tree
}

// spellOutRows lists the columns where a table's whole row is used beside tableoid, which would count as one. It reports whether it has.
func (p *planner) spellOutRows(tree *bind.Tree, item *bind.Item) (edited bool) {
	sql.Walk(tree.Root.Node, func(n *pg.Node) bool {
		isRow := func(n *pg.Node) bool {
			fields := n.GetColumnRef().GetFields()
			return tree.Var(n) == bind.Var{Item: item, Column: bind.WholeRow} && len(fields) == 1
		}
		if t := n.GetResTarget(); len(item.System) > 0 && t != nil && t.Name == "" && isRow(t.Val) {
			t.Name = bind.OutputName(t.Val)
		} else if len(item.System) > 0 && isRow(n) {
			row := expr("ROW()")
			for _, name := range item.Columns {
				row.GetRowExpr().Args = append(row.GetRowExpr().Args, bind.ColumnRef(item.Name, name))
			}
			n.Node, edited = expr("CASE WHEN $1 IS NOT NULL THEN $2 END", bind.ColumnRef(item.Name, "tableoid"), p.cast(row, item.Relation.SQL())).Node, true
			return false
		}
		return true
	})
	return edited
}

func (p *planner) newVectorizer(tree *bind.Tree, item *bind.Item, sieve *Sieve) *vectorizer {
	sieve.Table = item.Relation
	return &vectorizer{planner: p, tree: tree, item: item, sieve: sieve}
}

// siftConditions adds to the sieve what it can of the conditions on its table. It returns those, as they read with the
// table alone, and whether they are all that there are.
func (z *vectorizer) siftConditions() (applied []*pg.Node, all bool) {
	all = true
	for _, condition := range conditionsOn(z.item) {
		if own, whole := restriction(z.tree, z.item, condition); whole && z.filter(condition) {
			applied = append(applied, own)
		} else {
			all = false
		}
	}
	return applied, all
}

func usedIndexes(item *bind.Item) (used []int) {
	for column := range item.Columns {
		if item.Used[column] {
			used = append(used, column)
		}
	}
	return used
}

// scanRows replaces a table by an input that has at least the rows which meet its conditions. With guarded, the caller is not to see them.
func (p *planner) scanRows(tree *bind.Tree, item *bind.Item, guarded bool) {
	r, scan := item.Relation, &Scan{Origin: len(item.System) > 0}
	if item.Volatile || scan.Origin && (!slices.Equal(item.System, []string{"tableoid"}) || item.Starred && !canSpellOutStars(tree, item)) {
		p.fail(pgerr.Unsupported("the columnar table %q cannot be sampled, and has no system column but tableoid", item.Name).WithHint("Use a row table."))
		return
	}
	z, used := p.newVectorizer(tree, item, &scan.Sieve), usedIndexes(item)
	for _, column := range used {
		z.column(r.Columns[column])
	}
	applied, all := z.siftConditions()
	columns := slices.Clone(scan.Columns)
	if scan.Origin {
		origin, _ := p.typeOf(expr("NULL::pg_catalog.regclass"), false)
		columns = append(columns, catalog.Column{Name: "tableoid", Type: origin})
	}
	// The rows go back to the nodes that they have come from, for co-located joins and for the nodes to share the work.
	key := slices.Index(used, r.Key)
	if limited := all && z.limitRows(&scan.Program); limited || r.Group == nil || r.Keyless() {
		key = -1
	}
	in := z.keepScan(scan, applied, columns, guarded)
	if key >= 0 && p.err == nil {
		in.Group, in.Key = r.Group, key
		in.relation.Placement, in.relation.Group, in.relation.Key = catalog.Distributed, r.Group, key
	}
	reader := p.standIn(item, used, in, rowsAlias)
	if scan.Origin && item.Starred {
		spellOutStars(item.Query)
	}
	item.Node.Node = subselect(selectNode(reader), item.Name, nil).Node
	p.detach(tree, item)
}

// limitRows has the scan keep only the first rows of a level that does nothing but filter, sort and limit them.
func (z *vectorizer) limitRows(program *vector.Program) bool {
	q := z.item.Query
	if len(q.From) != 1 || q.From[0] != z.item || q.Select == nil || q.Aggregated || q.Distinct() || len(q.Partitions) > 0 || q.Open || returnsSets(z.tree, q) {
		return false
	}
	return z.limit(program, q, func(key *pg.Node) int {
		if v := z.tree.Var(key); v.Item == z.item && v.Plain() {
			if e := z.column(*v.Definition()); z.sortable(e) || e.Type == pgtype.Float8OID {
				return e.Index
			}
		}
		return -1
	})
}

// limit gives a program a level's LIMIT, and as much of its ORDER BY as column finds among the program's results.
func (z *vectorizer) limit(program *vector.Program, q *bind.Query, column func(key *pg.Node) int) bool {
	count := rowsNeeded(q.Select)
	if count == nil || !z.isConstant(q.Select.LimitCount) || q.Select.LimitOffset != nil && !z.isConstant(q.Select.LimitOffset) {
		return false
	}
	var order []vector.SortKey
	for i, key := range q.OrderBy {
		by, index := q.Select.SortClause[i].GetSortBy(), -1
		if key.Expr != nil && len(by.UseOp) == 0 {
			index = column(key.Expr)
		}
		if index < 0 {
			break
		}
		order = append(order, vector.SortKey{Column: index, Descending: by.SortbyDir == pg.SortByDir_SORTBY_DESC, NullsFirst: nullsFirst(by)})
	}
	if len(order) == 0 && len(q.OrderBy) > 0 {
		return false
	}
	program.Order, program.Limit = order, z.constant(count, pgtype.Int8OID)
	program.Decisive = len(order) == len(q.OrderBy) && q.Select.LimitOption != pg.LimitOption_LIMIT_OPTION_WITH_TIES
	return program.Limit != nil
}

// asStored returns columns with the formats that the vector engine gives them.
func asStored(columns []catalog.Column) []catalog.Column {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].Type.Binary = vector.IsBinary(columns[i].Type.Base)
	}
	return columns
}

// keepScan makes an input of a scan, whose result has these columns. One statement on each node
// gives its chunks and its other rows, so PostgreSQL checks the privileges, and one snapshot shows both.
func (z *vectorizer) keepScan(scan *Scan, conditions []*pg.Node, columns []catalog.Column, guarded bool) *Input {
	item, r := z.item, z.item.Relation
	rows := newSelect(nil, sql.Clone(item.Node))
	rows.WhereClause = and(conditions...)
	terms := &columnar.Terms{Schema: r.Schema, Table: r.Name, Columns: catalog.ColumnNames(scan.Columns), Only: !item.Range.Inh, Guarded: guarded}
	if isLent(item) {
		loan := z.loanNamed(r.Name)
		terms.Schema, terms.Table, terms.Only = loan.Schema, loan.Table, loan.Only
	}
	sent := []string{"NULL", "NULL", "NULL"}
	for i, c := range scan.Columns {
		rows.TargetList = append(rows.TargetList, target(ColumnName(i), bind.ColumnRef(item.Name, item.Columns[r.Column(c.Name)])))
		if sent = append(sent, ColumnName(i)); !vector.IsBinary(c.Type.Base) {
			sent[len(sent)-1] = "sherd.portable(" + ColumnName(i) + ")"
		}
	}
	if scan.Origin {
		rows.TargetList, sent = append(rows.TargetList, target("origin", bind.ColumnRef(item.Name, "tableoid"))), append(sent, "origin::pg_catalog.regclass::pg_catalog.text")
	}
	z.finish()
	query, err := z.template(selectNode(rows))
	if z.fail(err); z.err != nil {
		query = &Template{Pieces: []Piece{{}}}
	}
	t := &Task{Tier: Scatter, Target: z.holders(z.tree, item), Reads: true, Sealed: true, Query: newTemplate(slices.Concat([]Piece{
		{"SELECT *" + strings.Repeat(", NULL", len(sent)-3) + " FROM sherd.read_chunks(", Hole{Kind: TermsHole, Type: pgtype.TextOID, Terms: terms}},
		{", ", Hole{Kind: RequestHole, Type: pgtype.JSONBOID}},
		{Text: ") UNION ALL SELECT " + strings.Join(sent, ", ") + " FROM ("},
	}, query.Pieces, []Piece{{Text: ") s"}}))}
	in := z.newInput(t, asStored(columns))
	in.Scan, scan.Program.Filter = scan, scan.Filter
	for _, c := range columns {
		scan.Program.Types = append(scan.Program.Types, c.Type.Base)
	}
	return in
}

// holders returns the nodes that hold the rows of a table that can count.
func (p *planner) holders(tree *bind.Tree, table *bind.Item) Target {
	if table.Placement() != catalog.Distributed {
		return Target{Place: Home}
	}
	return p.owners(tree, layout{group: table.Relation.Group, anchors: []*bind.Item{table}})
}

// guardRows replaces a table that has row security by a sealed input of the rows that its policies allow.
func (p *planner) guardRows(tree *bind.Tree, item *bind.Item) {
	r, used := item.Relation, usedIndexes(item)
	if len(item.System) > 0 || item.Volatile || len(p.plan.Settings)+len(p.plan.SetConfigs) > 0 {
		p.fail(pgerr.Unsupported("the columnar table %q cannot apply its policies in a statement that uses its system columns, samples it or changes settings", r.Name))
		return
	}
	query := newSelect(nil, rangeNode(&pg.RangeVar{Schemaname: r.Schema, Relname: r.Name, Inh: item.Range.Inh, Relpersistence: "p"}))
	for _, column := range used {
		query.TargetList = append(query.TargetList, target("", bind.ColumnRef(r.Name, r.Columns[column].Name)))
	}
	conditions := conjuncts(p.stored(r.Columnar.Policy))
	// What the vector engine can evaluate cannot tell of the rows that it sees.
	probe := p.newVectorizer(tree, item, &Sieve{})
	for _, condition := range conditionsOn(item) {
		if own, whole := restriction(tree, item, condition); whole && !p.mayRunCode(tree, condition) && !sql.Contains(condition, isArithmetic) && probe.filter(condition) {
			conditions = append(conditions, bind.Rewrite(own, func(n *pg.Node) *pg.Node {
				if n.GetColumnRef() == nil {
					return nil
				}
				return bind.ColumnRef(r.Name, r.Columns[slices.Index(item.Columns, bind.OutputName(n))].Name)
			}))
		}
	}
	query.WhereClause = and(conditions...)
	inner := p.bind(selectNode(query))
	if p.err != nil {
		return
	}
	in := p.sealed(columnsAt(r, used), func() *pg.Node {
		qualifyCalls(inner, inner.Root.Node)
		p.scanRows(inner, inner.Root.From[0], true)
		return inner.Root.Node
	})
	item.Node.Node = subselect(selectNode(p.standIn(item, used, in, rowsAlias)), cmp.Or(item.Name, r.Name), nil).Node
	p.detach(tree, item)
}

// isArithmetic reports whether n is an operator that could fail on some value, and so tell of it.
func isArithmetic(n *pg.Node) bool {
	names := bind.Names(n.GetAExpr().GetName())
	return len(names) > 0 && comparisons[names[len(names)-1]] == 0 && n.GetAExpr().Kind != pg.A_Expr_Kind_AEXPR_BETWEEN
}
