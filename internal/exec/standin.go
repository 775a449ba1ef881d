package exec

import (
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
)

// withCatalog brings s to the catalog that the session sees now, and calls work to describe
// or plan it. A worker that stands in for the home node is trusted only with statements
// that keep to the workers. For any other, work is called again with the home node's view.
func (r *Runner) withCatalog(s *Statement, work func() (*plan.Plan, error)) error {
	if err := s.see(r.AnyView()); err != nil {
		return err
	}
	p, err := work()
	switch stoodIn := s.view.StandIn != nil; {
	case stoodIn && (p != nil && needsHome(p) || err != nil && mayNeedHome(err)):
		err = s.see(r.View())
	case !stoodIn && err != nil && r.CanStandIn() && node.IsLoss(err):
		return r.withCatalog(s, work)
	case err != nil && r.turnedAway(err): // to describe a write is to wait as one
		if r.Txn.Holds(catalog.HomeID) {
			return catalog.Replaced("a relation")
		}
		return r.withCatalog(s, work)
	default:
		return err
	}
	if err == nil {
		_, err = work()
	}
	return err
}

func needsHome(p *plan.Plan) bool {
	return p.Traits&^(catalog.Stable|catalog.Volatile) != 0 ||
		slices.ContainsFunc(p.Tasks(), func(t *plan.Task) bool { return t.Target.Place == plan.Home || len(t.Draws) > 0 })
}

// mayNeedHome reports whether a worker's error could be about something that only the home node has.
func mayNeedHome(err error) bool {
	return node.IsLoss(err) || slices.Contains([]string{pgerrcode.UndefinedTable, pgerrcode.UndefinedFunction, pgerrcode.UndefinedObject}, pgerr.From(err).Code)
}
