package plan

import (
	"slices"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/pgerr"
)

// The rows of an append-distributed table lie on any of its nodes, in tables that inherit from it.
// It has no key, so nothing is routed or co-located by it, and nothing can find a row again.

// examineAppended refuses what would need that, and lets ONLY take in the shards.
func (p *planner) examineAppended(tree *bind.Tree) {
	for _, q := range tree.Queries {
		for _, item := range append(q.Leaves(), q.Target) {
			if item == nil || item.Relation == nil || !item.Relation.Appended() {
				continue
			}
			switch r := item.Relation; {
			case isLocked(item):
				p.fail(cannotFindAgain(r, "lock rows of"))
			case slices.Contains(item.System, "ctid"):
				p.fail(cannotFindAgain(r, "use the ctid of"))
			case item.Range.Inh || item == q.Target && q.Node.GetInsertStmt() != nil:
			case q.View != nil:
				p.fail(pgerr.Unsupported("view %q reads ONLY the append-distributed table %q", q.View.Name, r.Name).WithHint("Leave out ONLY."))
			default:
				item.Range.Inh, p.edited = true, true
			}
		}
	}
}

// cannotFindAgain refuses an action that needs to know which node holds a row of an append-distributed table.
func cannotFindAgain(r *catalog.Relation, action string) error {
	return pgerr.Unsupported("cannot %s the append-distributed table %q", action, r.Name).WithHint("Use hash or range distribution.")
}
