package exec

import (
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/plan"
	"sherd/internal/txn"
)

// Rows may be moved to another node while a statement is on its way to them. One that has
// an effect first holds those that are due to move. A plain read holds nothing: it finds out
// afterwards that they have gone, before it has answered, and starts again.

const (
	// hopefulTries is how often a read starts again before it holds its rows too.
	hopefulTries = 3
	maxShifts    = 10
)

// routes is what a run knows of how it depends on the map.
type routes struct {
	nodes *catalog.Map
	// These hold the keys that its task has been routed by. The first costs no allocation.
	firstKey routedKey
	moreKeys []routedKey

	shifts int // how often it has started again
	// held says that its rows cannot move, and settled that its snapshots are known to fit nodes.
	held, settled bool
	// acted says that it may have had an effect.
	acted bool
}

type routedKey struct {
	group *catalog.Group
	hash  int32
}

// owner returns the node of a key, and notes that the run relies on that.
func (r *routes) owner(group *catalog.Group, hash int32) *catalog.Node {
	if r.firstKey.group == nil {
		r.firstKey = routedKey{group, hash}
	} else {
		r.moreKeys = append(r.moreKeys, routedKey{group, hash})
	}
	return group.Owner(hash)
}

// oneStep reports whether a plan does nothing before it knows its keys, and keeps to them.
func oneStep(p *plan.Plan) bool {
	t := p.Main
	return p.Stages == 1 && !p.Packing.Needed() && !p.Firing.Diverts && p.Cascades == nil && t.Moves == nil && t.Calls == nil && !t.DrawsWrite
}

func (x *run) hasEffect() bool { return x.plan.Writes || x.plan.Has(catalog.Volatile) }

// reaches returns the rows that the statement may touch.
func (x *run) reaches() (all []catalog.Reach) {
	p := x.plan
	find := func(g *catalog.Group) *catalog.Reach {
		i := slices.IndexFunc(all, func(r catalog.Reach) bool { return r.Group.ID == g.ID })
		if i < 0 {
			i, all = len(all), append(all, catalog.Reach{Group: g})
		}
		return &all[i]
	}
	groups, anywhere := []*catalog.Group{p.Cascades}, !x.hasEffect()
	for _, r := range p.Relations {
		groups = append(groups, r.Group)
	}
	if x.lendsSnapshots() {
		groups, anywhere = slices.AppendSeq(groups, maps.Values(x.nodes.Groups)), false
	}
	for _, t := range p.Tasks() {
		groups = append(groups, t.Target.Group, t.Moves)
		for _, key := range t.Target.Keys {
			groups = append(groups, key.Group)
		}
		split := slices.ContainsFunc(t.Query.Inputs(), func(in *plan.Input) bool { return in.Group != nil })
		anywhere = anywhere && !split && len(t.Target.Keys)+len(t.Target.Limits) == 0 && t.Target.Place != plan.Filled
	}
	for _, g := range groups {
		if g != nil {
			find(g).Anywhere = anywhere
		}
	}
	if oneStep(p) && x.firstKey.group != nil {
		for _, key := range append([]routedKey{x.firstKey}, x.moreKeys...) {
			r := find(key.group)
			r.Hashes = append(r.Hashes, key.hash)
		}
	}
	return all
}

// holdRows keeps the statement's rows from moving, unless it can do without.
func (x *run) holdRows() error {
	if x.held || x.dry {
		return nil
	}
	if !x.plan.Writes && x.Txn.KnowsMap() {
		return nil
	}
	if !x.hasEffect() && !x.lendsSnapshots() && !x.portal && x.args.Prefix == "" && x.shifts < hopefulTries {
		return nil
	}
	x.held = true
	return placement.Hold(x.Client, x.reaches()...)
}

// holdForTask precedes each task. A move may have been announced during the stages before it.
func (x *run) holdForTask(t *plan.Task) error {
	if x.nodes.Moving || x.plan.Stages > 1 && (t.Writes || t.Locks) && !x.DB.Has(x.nodes) {
		return x.holdRows()
	}
	return nil
}

// dueToMove reports whether the newest map has rows of the statement elsewhere, or in transit.
func (x *run) dueToMove() bool {
	now, err := x.DB.Current()
	return err == nil && slices.ContainsFunc(x.reaches(), func(r catalog.Reach) bool { return now.Map.Shifted(r) || now.Map.Lanes(r) != nil })
}

// checkShift fails if the nodes' snapshots, which have been taken, may not show the rows where the statement has looked.
func (x *run) checkShift() error {
	if !x.plan.Writes && (x.settled || x.Txn.KnowsMap()) || x.DB.Has(x.nodes) {
		return nil
	}
	return placement.CheckShift(x.Client, x.reaches()...)
}

// checkCommitted is checkShift for a write that has committed by itself, and so has held nothing.
// It can fail only if the coordinator has stalled from before a move was announced until its rows had gone.
func (x *run) checkCommitted(first *stream) error {
	err := x.checkShift()
	if !txn.IsShifted(err) {
		return nil
	}
	if verb := first.result.Verb; x.firstKey.group != nil && x.moreKeys == nil && verb != "SELECT" && slices.Contains(verbs, verb) {
		if first.result.Count != 0 {
			return nil // it has found its one key
		}
		return err
	}
	return pgerr.New(pgerrcode.TransactionResolutionUnknown, "the statement has committed, but may have missed rows that were moved to another node meanwhile")
}

// blameShift replaces the error of a read that has not found its rows, or of a write that has brought one to its former node.
func (x *run) blameShift(err error) error {
	if x.plan == nil || x.answered || !placement.Disowned(err) && (x.hasEffect() || !slices.Contains([]string{"21", "22", "P0"}, pgerr.From(err).Code[:2])) {
		return err
	}
	if shifted := x.checkShift(); txn.IsShifted(shifted) {
		x.acted = true // a block has failed on the node
		return shifted
	}
	return err
}

// startOver undoes a run that has found its rows moved or a table replaced, and reports whether it could.
func (x *run) startOver() bool {
	switch {
	case x.answered || x.shifts >= maxShifts:
		return false
	case x.alone && (x.acted || !x.held || x.Txn.KeepsSnapshot()):
		x.Txn.Restart()
		return true
	case x.acted || x.Txn.Discard() != nil:
		return false
	}
	// The lanes stay held, so that the next run finds its rows.
	x.unpark()
	if x.stages != x.callers {
		x.stages.Close(false)
	}
	return true
}
