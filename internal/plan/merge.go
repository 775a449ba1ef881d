package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// merge plans a MERGE into a distributed table.
//
// If it never inserts, each node needs every source row that could match its own.
// If it does, each source row must also be on one node only, or several would find
// it unmatched: that of the key which it is joined on and inserted with. Where there
// is no such key, the rows to insert are found by a query of their own.
func (p *planner) merge(tree *bind.Tree) *Task {
	q, stmt := tree.Root, tree.Root.Node.GetMergeStmt()
	table, _ := written(q.Target)
	joined := p.joinedKey(tree, table)
	inserts, insertsJoined, bySource := false, true, false
	for _, node := range stmt.MergeWhenClauses {
		clause := node.GetMergeWhenClause()
		bySource = bySource || clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			i := slices.Index(mergeInsertion(q, clause).columns, table.Key)
			inserts, insertsJoined = true, insertsJoined && i >= 0 && joined.Item != nil && tree.Var(clause.Values[i]) == joined
			continue
		}
		p.checkAssignments(tree, clause.TargetList)
	}
	if p.err != nil {
		return &Task{}
	}
	if inserts && (!insertsJoined || slices.ContainsFunc(usedDefaults(q), p.homeDefault) || contains(q.Node, func(n *pg.Node) bool {
		return n.GetMergeWhenClause() != nil && tree.Inspect(n).Has(catalog.UsesHome)
	})) {
		return p.mergeInParts(tree)
	}
	where := Target{Place: Owners, Group: table.Group}
	if joined.Item == nil {
		tree, _ = p.aroundTarget(tree)
	} else if tree, where.Input = p.colocateSource(tree, joined, table); where.Input != nil && !bySource {
		where.Place = Filled
	}
	p.checkOnWorkers(tree, tree.Root.Node)
	return p.task(Scatter, tree, where)
}

// mergeInParts finds the unmatched source rows, runs the clauses for target rows, and then inserts.
func (p *planner) mergeInParts(tree *bind.Tree) *Task {
	q, stmt := tree.Root, tree.Root.Node.GetMergeStmt()
	returnsSource := q.Unclear || slices.ContainsFunc(q.Outputs, func(o bind.Output) bool {
		facts := tree.Inspect(o.Expr)
		return len(facts.Subqueries) > 0 || slices.ContainsFunc(facts.Vars, func(v bind.Var) bool { return v.Item != q.Target })
	})
	if returnsSource || q.Node != p.stmt.Tree || tree.Inspect(stmt.SourceRelation).Has(catalog.Volatile) || q.From[1].Volatile {
		p.fail(pgerr.Unsupported("this MERGE must join on the distribution column of %q and insert that same source column, with no serial default", q.Target.Name).
			WithDetail("That is so in a WITH clause, with a volatile source, and with RETURNING of more than the target's columns.").
			WithHint("Use INSERT ... ON CONFLICT, or separate statements."))
		return &Task{}
	}
	match := newSelect(nil, &pg.Node{Node: &pg.Node_RangeVar{RangeVar: stmt.Relation}})
	match.WhereClause = stmt.JoinCondition
	open := []*pg.Node{expr("NOT $1", exists(match))} // what no earlier clause has taken
	var kept, inserts []*pg.Node
	for _, node := range stmt.MergeWhenClauses {
		clause := node.GetMergeWhenClause()
		if clause.MatchKind != pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_TARGET {
			kept = append(kept, node)
			continue
		}
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			inserts = append(inserts, p.insertUnmatched(q, clause, and(slices.Concat(open, conjuncts(clause.Condition))...)))
		}
		if clause.Condition != nil {
			open = append(open, expr("$1 IS NOT TRUE", clause.Condition))
		}
	}
	parts := inserts
	if p.plan.Verb, stmt.MergeWhenClauses = "MERGE", kept; len(kept) > 0 {
		parts = slices.Insert(parts, 0, q.Node)
	}
	if len(q.Outputs) > 0 {
		return p.returnAll(parts)
	}
	for _, part := range parts[1:] {
		in := p.keep(p.statement(part), nil, nil, 0, catalog.Type{})
		in.Counts, p.plan.After = true, append(p.plan.After, in)
	}
	return p.statement(parts[0])
}

// returnAll runs writes in order, and appends what they return.
func (p *planner) returnAll(writes []*pg.Node) *Task {
	var all *pg.SelectStmt
	for _, write := range writes {
		in := p.input(write, nil, nil, 0)
		p.plan.Before = append(p.plan.Before, in)
		if rows := in.reader(len(in.Columns)); all == nil {
			all = rows
		} else {
			all = &pg.SelectStmt{Op: pg.SetOperation_SETOP_UNION, All: true, Larg: all, Rarg: rows, LimitOption: rows.LimitOption}
		}
	}
	return p.statement(selectNode(all))
}

// insertUnmatched returns the INSERT that stands for a clause. Its rows are found before anything is written.
func (p *planner) insertUnmatched(q *bind.Query, clause *pg.MergeWhenClause, where *pg.Node) *pg.Node {
	stmt, in := q.Node.GetMergeStmt(), mergeInsertion(q, clause)
	query := newSelect(nil, stmt.SourceRelation)
	query.WhereClause = where
	insert := &pg.InsertStmt{Relation: sql.Clone(stmt.Relation), Override: clause.Override}
	insert.Relation.Inh = true
	for i, column := range in.columns {
		c, value := in.table.Columns[column], clause.Values[i]
		if value.GetSetToDefault() == nil {
			query.TargetList = append(query.TargetList, target(c.Name, p.cast(value, c.Type.Bare)))
			insert.Cols = append(insert.Cols, pg.MakeResTargetNodeWithName(c.Name, -1))
		}
	}
	rows := p.input(selectNode(sql.Clone(query)), nil, nil, 0)
	insert.SelectStmt = selectNode(rows.reader(len(rows.Columns)))
	for _, o := range q.Outputs {
		insert.ReturningList = append(insert.ReturningList, target(o.Name, bind.Rewrite(o.Expr, func(n *pg.Node) *pg.Node {
			if n.GetMergeSupportFunc() != nil {
				return expr("'INSERT'::pg_catalog.text")
			}
			return nil
		})))
	}
	p.plan.Before = append(p.plan.Before, rows)
	return &pg.Node{Node: &pg.Node_InsertStmt{InsertStmt: insert}}
}

// joinedKey returns the source column that ON equates with the target's key, or the zero Var.
func (p *planner) joinedKey(tree *bind.Tree, table *catalog.Relation) bind.Var {
	q := tree.Root
	key := bind.Var{Item: q.Target, Column: table.Key}
	for _, condition := range conjuncts(q.Node.GetMergeStmt().JoinCondition) {
		a, b, _ := equality(condition)
		for _, pair := range [][2]bind.Var{{tree.Var(a), tree.Var(b)}, {tree.Var(b), tree.Var(a)}} {
			if pair[0] == key && pair[1].Plain() && pair[1].Item == q.From[1] && q.From[1].Kind != bind.Join {
				columns := p.describe(selectNode(newSelect([]*pg.Node{target("", bind.ColumnRef(q.From[1].Name, q.From[1].Columns[pair[1].Column]))}, q.From[1].Node)))
				if len(columns) == 1 && sameHash(columns[0].Type, table.KeyType()) && !columns[0].Nondeterministic {
					return pair[1]
				}
			}
		}
	}
	return bind.Var{}
}

// colocateSource puts each source row on the node that owns its joined column. It
// returns the input that does so, or nil if the rows are there already.
func (p *planner) colocateSource(tree *bind.Tree, joined bind.Var, table *catalog.Relation) (*bind.Tree, *Input) {
	q, source := tree.Root, joined.Item
	keys := map[bind.Var]bool{joined: true, {Item: q.Target, Column: table.Key}: true}
	obstacles := p.around(tree, q, source, layout{group: table.Group, keys: keys}).obstacles
	if !p.plan.Apart && slices.ContainsFunc(p.spreadItem(tree, source), func(l layout) bool {
		return len(l.obstacles) == 0 && l.group == table.Group && l.isKey(joined)
	}) {
		return p.stage(tree, obstacles), nil
	}
	name := source.Name
	query := selectNode(newSelect(star(), sql.Clone(source.Node)))
	columns := p.describe(query)
	key := slices.IndexFunc(columns, func(c catalog.Column) bool { return c.Name == source.Columns[joined.Column] })
	tree = p.stage(tree, obstacles)
	rows := p.keep(p.statement(query), columns, table.Group, key, table.KeyType())
	source.Node.Node = subselect(selectNode(newSelect(star(), rows.from(rowsAlias))), name, columnNames(columns)).Node
	return p.bind(tree.Root.Node), rows
}
