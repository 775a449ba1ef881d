package plan

import (
	"slices"
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

// locksOn returns the locking clauses that cover a FROM item, without their OF lists.
// When the item is read as an input they go with it, since locking its copies would
// lock nothing. That locks every row that passes the item's own conditions, which
// may be more than the join keeps.
func (p *planner) locksOn(item *bind.Item) []*pg.Node {
	if item == nil || item.Kind == bind.Function {
		return nil
	}
	if isLocked(holder(item.Query)) {
		p.fail(pgerr.Unsupported("cannot lock rows of %q from outside a subquery that joins across nodes", item.Name).
			WithHint("Put FOR UPDATE inside the subquery."))
	}
	if len(item.Query.Select.GetLockingClause()) > 0 && !namesDiffer(item.Query) {
		p.fail(pgerr.Unsupported("cannot lock rows across nodes in a FROM clause that has a name twice").WithHint("Give each table an alias of its own."))
	}
	return ownLocks(item)
}

// namesDiffer reports whether a locking clause can name each item of a level. Names can repeat in different schemas, or under a join's alias.
func namesDiffer(q *bind.Query) bool {
	seen := map[string]bool{}
	return !slices.ContainsFunc(q.Leaves(), func(item *bind.Item) bool {
		repeated := seen[item.Name] && item.Name != ""
		seen[item.Name] = true
		return repeated
	})
}

// lowerLocks moves a level's locking clauses into one of its subqueries that joins across nodes.
func (p *planner) lowerLocks(tree *bind.Tree) (changed bool) {
	for _, item := range items(tree) {
		sub, locks := item.Sub, ownLocks(item)
		if locks == nil || sub == nil || item.Range != nil || !namesDiffer(item.Query) ||
			!keepsRows(sub) || !sub.Uses(catalog.Distributed) || p.spreadsCleanly(tree, sub) {
			continue
		}
		sub.Select.LockingClause = append(sub.Select.LockingClause, locks...)
		unlock(item)
		return true
	}
	return false
}

// isLocked reports whether a locking clause covers item, at its own level or from outside.
func isLocked(item *bind.Item) bool {
	return item != nil && (len(ownLocks(item)) > 0 || isLocked(holder(item.Query)))
}

func ownLocks(item *bind.Item) []*pg.Node {
	var clauses []*pg.Node
	for _, n := range item.Query.Select.GetLockingClause() {
		if named := n.GetLockingClause().LockedRels; len(named) == 0 || slices.ContainsFunc(named, isNamed(item)) {
			clause := sql.Clone(n)
			clause.GetLockingClause().LockedRels = nil
			clauses = append(clauses, clause)
		}
	}
	return clauses
}

func isNamed(item *bind.Item) func(*pg.Node) bool {
	return func(n *pg.Node) bool { return n.GetRangeVar().Relname == item.Name }
}

// checkOuterLocks has PostgreSQL judge a lock on the nullable side of an outer join, which it
// allows only if it can simplify the join. Once that side is an input, no node could tell.
func (p *planner) checkOuterLocks(tree *bind.Tree) {
	if slices.ContainsFunc(items(tree), func(item *bind.Item) bool { return item.Nullable() && len(ownLocks(item)) > 0 }) {
		p.fail(p.check(tree.Root.Node))
	}
}

// unlock takes an item out of its level's locking clauses.
func unlock(item *bind.Item) {
	if item == nil || item.Query.Select == nil {
		return
	}
	s := item.Query.Select
	s.LockingClause = slices.DeleteFunc(s.LockingClause, func(n *pg.Node) bool {
		clause := n.GetLockingClause()
		if len(clause.LockedRels) == 0 {
			for i, leaf := range item.Query.Leaves() {
				if leaf.Kind != bind.Function && leaf.CTE == nil {
					if sub := leaf.Node.GetRangeSubselect(); leaf.Name == "" { // OF needs a name
						leaf.Name = "sherd_unnamed" + strconv.Itoa(i)
						sub.Alias = &pg.Alias{Aliasname: leaf.Name}
					}
					clause.LockedRels = append(clause.LockedRels, pg.MakeSimpleRangeVarNode(leaf.Name, -1))
				}
			}
		}
		clause.LockedRels = slices.DeleteFunc(clause.LockedRels, isNamed(item))
		return len(clause.LockedRels) == 0
	})
}

func lockForUpdate(item *bind.Item) []*pg.Node {
	return []*pg.Node{{Node: &pg.Node_LockingClause{LockingClause: &pg.LockingClause{
		LockedRels: []*pg.Node{pg.MakeSimpleRangeVarNode(item.Name, -1)},
		Strength:   pg.LockClauseStrength_LCS_FORNOKEYUPDATE, WaitPolicy: pg.LockWaitPolicy_LockWaitBlock,
	}}}}
}

// rowIdentity returns what names a row of a table while the row is locked. For a
// distributed table the first is its key, and so says which node the rest refer to.
func (p *planner) rowIdentity(item *bind.Item) []*pg.Node {
	if item.Relation.Appended() {
		p.fail(cannotFindAgain(item.Relation, "compute this write row by row for"))
	}
	identity := []*pg.Node{bind.ColumnRef(item.Name, "ctid"), expr("$1::pg_catalog.regclass", bind.ColumnRef(item.Name, "tableoid"))}
	if item.Relation.Keyless() {
		identity = slices.Insert(identity, 0, expr("0"))
	} else if item.Relation.Group != nil {
		identity = slices.Insert(identity, 0, bind.ColumnRef(item.Name, item.Columns[item.Relation.Key]))
	}
	return identity
}

// lockRows makes an input of the identity of a write's target rows, followed by
// values. It returns that and the condition that joins it, as rowsAlias, to the target.
func (p *planner) lockRows(target *bind.Item, from []*pg.Node, where *pg.Node, values []*pg.Node) (*Input, *pg.Node) {
	query := newSelect(nil, append([]*pg.Node{rangeNode(target.Range)}, from...)...)
	query.WhereClause, query.LockingClause = where, lockForUpdate(target)
	var same []*pg.Node
	for i, part := range p.rowIdentity(target) {
		query.TargetList, same = append(query.TargetList, named(i, part)), append(same, expr("$1 = $2", part, shippedColumn(i)))
	}
	for _, value := range values {
		query.TargetList = append(query.TargetList, named(len(query.TargetList), value))
	}
	return p.input(selectNode(sql.Clone(query)), nil, target.Relation.Group, 0), and(same...)
}
