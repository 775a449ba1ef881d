package plan

import (
	"slices"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
)

// No query can make the calls in MERGE's clauses, in ON CONFLICT, or of a write through a view. They
// become stubs before the write is planned, and it is the write that runs to no effect until they are all made.

// stubWrite replaces those calls by stubs, and returns the tree as it then is.
func (p *planner) stubWrite(tree *bind.Tree) *bind.Tree {
	q := tree.Root
	if q.Target == nil || p.err != nil {
		return tree
	}
	table, _ := written(q.Target)
	clauses, spread := pg.MakeListNode(rowClauses(q)), table.Placement == catalog.Distributed
	sites := slices.DeleteFunc(slices.Clone(tree.Sites), func(site bind.Site) bool {
		return !holds(clauses, site.Node) || spread && site.Query != q && !site.Query.Correlated && !callsWriter(tree, site.Query)
	})
	// On the home node, each run would advance the sequences.
	if len(sites) == 0 || !spread && p.plan.Has(catalog.UsesSequences) {
		return tree
	}
	p.writeCalls = p.stub(tree, sites, clauses)
	p.writeCalls.Live = true
	return p.bind(q.Node)
}

// rowClauses returns the parts of a write that only the write itself can evaluate.
func rowClauses(q *bind.Query) (clauses []*pg.Node) {
	merge, conflict := q.Node.GetMergeStmt(), q.Node.GetInsertStmt().GetOnConflictClause()
	clauses = slices.Concat(merge.GetMergeWhenClauses(), conflict.GetTargetList(), []*pg.Node{merge.GetJoinCondition(), conflict.GetWhereClause()})
	if q.Target.Sub != nil && merge == nil {
		clauses = append(append(clauses, q.Node.GetUpdateStmt().GetTargetList()...), q.Where)
	}
	return slices.DeleteFunc(clauses, func(n *pg.Node) bool { return n == nil })
}

// placeWriteCalls gives those calls to the tasks that their stubs have ended up in.
func (p *planner) placeWriteCalls() {
	for _, t := range p.plan.Tasks() {
		if t.Calls == nil && slices.ContainsFunc(t.Query.Pieces, func(piece Piece) bool { return piece.Hole.Kind == AnswersHole }) {
			t.Calls, t.Lifted = p.writeCalls, nil
		}
	}
}
