package plan

import (
	"cmp"
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// merge plans a MERGE into a distributed table.
//
// If it never inserts, each node needs every source row that could match its own.
// If it does, each source row must also be on one node only, or several would find
// it unmatched: that of the key which it is joined on and inserted with. Where there
// is no such key, it runs in parts.
func (p *planner) merge(tree *bind.Tree) *Task {
	q, stmt := tree.Root, tree.Root.Node.GetMergeStmt()
	for _, node := range stmt.MergeWhenClauses {
		if !p.expandValues(q, node.GetMergeWhenClause()) {
			continue
		}
		if tree = p.bind(q.Node); p.err != nil {
			return &Task{}
		}
		return p.merge(tree)
	}
	table, _ := written(q.Target)
	joined, rounded := p.joinedKey(tree, table)
	inserts, insertsJoined := false, true
	drawn := p.drawnInMerge(tree)
	for position, node := range stmt.MergeWhenClauses {
		clause := node.GetMergeWhenClause()
		if clause.CommandType == pg.CmdType_CMD_INSERT {
			i := slices.Index(mergeInsertion(q, clause).columns, table.Key)
			inserts, insertsJoined = true, insertsJoined && i >= 0 && joined.Item != nil && tree.Var(clause.Values[i]) == joined
			continue
		}
		for i, assignment := range clause.TargetList {
			if !slices.Contains(drawn[position], i) {
				p.checkDefaults(tree, assignment)
			}
		}
	}
	if p.err != nil {
		return &Task{}
	}
	// A key that is rounded matches nothing, so its row can go where it is inserted.
	// That takes a cast which cannot fail, and no subquery that needs the row where it was.
	if rounded = rounded && inserts; rounded && (lengthCheck(table.KeyType()) == "" || len(q.Sublinks) > 0) {
		insertsJoined = false
	}
	if len(drawn) > 0 || inserts && (!insertsJoined || slices.ContainsFunc(usedDefaults(q), p.homeDefault) || sql.Contains(q.Node, func(n *pg.Node) bool {
		return n.GetMergeWhenClause() != nil && tree.Inspect(n).Has(catalog.UsesHome)
	})) {
		return p.mergeInParts(tree, joined, drawn)
	}
	if !p.nodesFindRows(tree) {
		p.fail(cannotWriteThrough(table, "The view reads other nodes' rows."))
	}
	where := Target{Place: Owners, Group: table.Group}
	if joined.Item == nil {
		tree, _ = p.aroundTarget(tree)
	} else if tree, where.Input = p.colocateSource(tree, joined, table, rounded); where.Input != nil && !mergesBySource(stmt) {
		where.Place = Filled
	}
	p.checkOnWorkers(tree, tree.Root.Node)
	t := p.task(Scatter, tree, where)
	if joined.Item != nil && !mergesBySource(stmt) {
		t.Missed = nil // a row with a new key no longer matches
	}
	return t
}

// joinedKey returns the source column that ON equates with the target's key, or the zero Var.
// It also reports whether storing that column in the key may round it.
func (p *planner) joinedKey(tree *bind.Tree, table *catalog.Relation) (joined bind.Var, rounded bool) {
	q := tree.Root
	key := bind.Var{Item: q.Target, Column: table.Key}
	if _, ok := comparedAs(key); !ok || table.Appended() {
		return bind.Var{}, false
	}
	for _, condition := range conjuncts(q.Node.GetMergeStmt().JoinCondition) {
		a, b, _ := equality(condition)
		for _, pair := range [][2]bind.Var{{tree.Var(a), tree.Var(b)}, {tree.Var(b), tree.Var(a)}} {
			if pair[0] == key && pair[1].Plain() && pair[1].Item == q.From[1] && q.From[1].Kind != bind.Join && len(q.From[1].System) == 0 {
				columns := p.describe(selectNode(newSelect([]*pg.Node{target("", bind.ColumnRef(q.From[1].Name, q.From[1].Columns[pair[1].Column]))}, q.From[1].Node)))
				if len(columns) == 1 && sameHash(columns[0].Type, table.KeyType()) && !columns[0].Nondeterministic {
					return pair[1], mayRound(columns[0].Type, table.KeyType())
				}
			}
		}
	}
	return bind.Var{}, false
}

// colocateSource puts each source row on the node that owns its joined column, rounded if asked.
// It returns the input that does so, or nil if the rows are there already.
func (p *planner) colocateSource(tree *bind.Tree, joined bind.Var, table *catalog.Relation, rounded bool) (*bind.Tree, *Input) {
	q, source := tree.Root, joined.Item
	keys := map[bind.Var]bool{joined: true, {Item: q.Target, Column: table.Key}: true}
	obstacles := p.around(tree, q, source, layout{group: table.Group, keys: keys}).obstacles
	if !p.plan.Apart && !rounded && !tree.Inspect(source.Node).Has(catalog.UsesHome) && slices.ContainsFunc(p.spreadItem(tree, source), func(l layout) bool {
		return len(l.obstacles) == 0 && l.group == table.Group && l.isKey(joined)
	}) {
		return p.stage(tree, obstacles), nil
	}
	name, keyType := cmp.Or(source.Name, "sherd_source"), table.KeyType()
	if !rounded {
		keyType = unmodified(keyType)
	}
	query := selectNode(newSelect(star(), sql.Clone(source.Node)))
	columns := p.describe(query)
	key := slices.IndexFunc(columns, func(c catalog.Column) bool { return c.Name == source.Columns[joined.Column] })
	tree = p.stage(tree, obstacles)
	rows := p.keep(p.statement(query), columns, table.Group, key, keyType)
	reader := newSelect(star(), rows.from(rowsAlias))
	if source.WholeRow && mergesBySource(q.Node.GetMergeStmt()) {
		// If PostgreSQL flattens the subquery, a missing source row becomes a row of NULLs.
		reader.LimitOffset, reader.LimitOption = integer(0), pg.LimitOption_LIMIT_OPTION_COUNT
	}
	p.detachCall(tree, tree.Root.From[1], columns)
	source.Node.Node = subselect(selectNode(reader), name, catalog.ColumnNames(columns)).Node
	if source = tree.Root.From[1]; source.Relation != nil {
		p.detach(tree, source)
	}
	return p.bind(tree.Root.Node), rows
}
