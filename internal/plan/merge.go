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
// it unmatched: that of the key which it is joined on and inserted with.
func (p *planner) merge(tree *bind.Tree) *Task {
	q, stmt := tree.Root, tree.Root.Node.GetMergeStmt()
	table, _ := written(q.Target)
	joined := joinedKey(tree, table)
	inserts, bySource := false, false
	for _, node := range stmt.MergeWhenClauses {
		clause := node.GetMergeWhenClause()
		bySource = bySource || clause.MatchKind == pg.MergeMatchKind_MERGE_WHEN_NOT_MATCHED_BY_SOURCE
		value, assigned := newKey(clause.TargetList, table)
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			in := mergeInsertion(q, clause)
			inserts, assigned, value = true, true, nil
			if i := slices.Index(in.columns, table.Key); i >= 0 {
				value = clause.Values[i]
			}
		}
		if v := tree.Var(value); assigned && (v.Item == nil || v != joined && v != bind.Var{Item: q.Target, Column: table.Key}) {
			p.fail(pgerr.Unsupported("MERGE into the distributed table %q must join on its distribution column, and write that same source column to it", table.Name).
				WithHint("Use INSERT ... ON CONFLICT, or separate statements."))
		}
	}
	if i := slices.IndexFunc(usedDefaults(q), p.homeDefault); i >= 0 {
		p.fail(pgerr.Unsupported("MERGE cannot fill the serial column %q of a distributed table", usedDefaults(q)[i].Name).
			WithHint("Call nextval in the source query, or use INSERT ... ON CONFLICT."))
	}
	if p.err != nil {
		return &Task{}
	}
	where := Target{Place: Owners, Group: table.Group}
	if joined.Item != nil && joined.Item == q.From[1] {
		if tree, where.Input = p.colocateSource(tree, joined, table); where.Input != nil && !bySource {
			where.Place = Filled
		}
	} else if inserts {
		p.fail(pgerr.Unsupported("the source of a MERGE that inserts into a distributed table cannot be a join").WithHint("Make it a subquery."))
	} else {
		tree, _ = p.aroundTarget(tree)
	}
	p.checkOnWorkers(tree, tree.Root.Node)
	return p.task(Scatter, tree, where)
}

// joinedKey returns the source column that ON equates with the target's key, or the zero Var.
func joinedKey(tree *bind.Tree, table *catalog.Relation) bind.Var {
	q := tree.Root
	key := bind.Var{Item: q.Target, Column: table.Key}
	for _, condition := range conjuncts(q.Node.GetMergeStmt().JoinCondition) {
		a, b, _ := equality(condition)
		for _, pair := range [][2]bind.Var{{tree.Var(a), tree.Var(b)}, {tree.Var(b), tree.Var(a)}} {
			if pair[0] == key && pair[1].Plain() && pair[1].Item != q.Target {
				return pair[1]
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
	if slices.ContainsFunc(p.spreadItem(tree, source), func(l layout) bool {
		return len(l.obstacles) == 0 && l.group == table.Group && l.isKey(joined)
	}) {
		return p.stage(tree, obstacles), nil
	}
	name := source.Name
	query := selectNode(newSelect(star(), sql.Clone(source.Node)))
	columns := p.describe(query)
	key := slices.IndexFunc(columns, func(c catalog.Column) bool { return c.Name == source.Columns[joined.Column] })
	if p.err == nil && (!sameHash(columns[key].Type, table.KeyType()) || columns[key].Nondeterministic) {
		p.fail(pgerr.Unsupported("MERGE joins the distribution column of %q to a column of type %s", table.Name, columns[key].Type.SQL).
			WithHint("Cast it to %s in the source query.", table.KeyType().SQL))
	}
	tree = p.stage(tree, obstacles)
	rows := p.keep(p.statement(query), columns, table.Group, key, table.KeyType())
	source.Node.Node = subselect(selectNode(newSelect(star(), rows.from(rowsAlias))), name, columnNames(columns)).Node
	return p.bind(tree.Root.Node), rows
}
