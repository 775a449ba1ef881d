package catalog

import (
	"maps"
	"slices"

	"sherd/internal/shard"
)

// A move holds up only the writers of some lanes. Each lane is a 256th of the hashes,
// and EveryLane stands for all of a group's. sherd.lane_key counts in the same way.
const EveryLane = 256

// Lane returns the lane of a hash.
func Lane(hash int32) int { return int(hash>>24) + EveryLane/2 }

// Reach is the rows of a group that a statement may touch.
type Reach struct {
	// Group is as the statement was routed by it.
	Group *Group
	// Hashes are those of its keys, or nil for any.
	Hashes []int32
	// Anywhere says that it only needs each row to be on one of the group's Nodes.
	Anywhere bool
}

// Shifted reports whether rows within r have moved between r's map and m, even if only there and back.
func (m *Map) Shifted(r Reach) bool {
	then, now := r.Group, m.Groups[r.Group.ID]
	switch {
	case now == nil || now == then:
		return false
	case r.Anywhere && (!then.Keyless || then.Appended) && now.epoch == then.epoch:
		return false
	case now.filled > then.filled && (r.Hashes == nil || slices.ContainsFunc(r.Hashes, func(hash int32) bool { return !then.Covers(hash) })):
		return true
	case now.edition != then.edition: // a key may have another hash now
		return slices.Contains(then.leaving, true) || slices.Max(now.stamps) > then.epoch
	case r.Hashes != nil:
		return slices.ContainsFunc(r.Hashes, func(hash int32) bool { return then.stamp(hash) != now.stamp(hash) })
	}
	differs := func(piece shard.Range) bool { return then.stamp(piece.Min) != now.stamp(piece.Min) }
	return slices.ContainsFunc(then.Ranges, differs) || slices.ContainsFunc(now.Ranges, differs)
}

func (g *Group) stamp(hash int32) int32 { return g.stamps[g.index.Find(hash)] }

// ShiftedSince reports whether any rows have moved, or been put in transit, between then and m.
func (m *Map) ShiftedSince(then *Map) bool {
	if m == then {
		return false
	}
	for _, g := range then.Groups {
		if now := m.Groups[g.ID]; now != nil && now.epoch != g.epoch || m.Shifted(Reach{Group: g}) {
			return true
		}
	}
	return false
}

// AsOf returns m with its groups' rows where they were in then.
func (m *Map) AsOf(then *Map) *Map {
	old := *m
	old.snapshot, old.Moving, old.Groups, old.Nodes = "", true, maps.Clone(m.Groups), slices.Clone(m.Nodes)
	for id, g := range then.Groups {
		if m.Groups[id] != nil {
			old.Groups[id] = g
		}
	}
	for _, n := range then.Nodes {
		if m.Node(n.ID) == nil {
			old.Nodes = append(old.Nodes, n)
		}
	}
	slices.SortFunc(old.Nodes, func(a, b *Node) int { return int(a.ID - b.ID) })
	return &old
}

// Lanes returns the lanes that hold rows within r which are due to move, by the id of their node.
func (m *Map) Lanes(r Reach) (lanes map[int32][]int) {
	g := m.Groups[r.Group.ID]
	if g == nil || !m.Moving {
		return nil
	}
	add := func(piece, lane int) {
		if id := g.Owners[piece].ID; g.leaving[piece] && !slices.Contains(lanes[id], lane) {
			if lanes == nil {
				lanes = map[int32][]int{}
			}
			lanes[id] = append(lanes[id], lane)
		}
	}
	if g.edition != r.Group.edition {
		r.Hashes = nil
	}
	if r.Hashes == nil {
		for piece := range g.Ranges {
			add(piece, EveryLane)
		}
	}
	for _, hash := range r.Hashes {
		add(g.index.Find(hash), Lane(hash))
	}
	const maxLanes = 16
	for id, list := range lanes {
		if slices.Sort(list); len(list) > maxLanes {
			lanes[id] = []int{EveryLane}
		}
	}
	return lanes
}
