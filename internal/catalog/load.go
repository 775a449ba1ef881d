package catalog

import (
	"maps"
	"slices"

	"sherd/internal/node"
)

// storedMap is what sherd.describe_map returns.
type storedMap struct {
	Snapshot      string
	Partial       bool
	ChangedGroups []int32
	ChangedTables []uint32

	Nodes []struct {
		ID int32
		node.Address
		Standbys []node.Address
	}
	Ranges []storedRange
	Packed bool
	Jobs   bool
	Groups []storedGroup
	Placed map[uint32]int32
	Eras   map[uint32]int64
}

// LoadMap reads the map as home, a connection to the home node, sees it. If older is not nil, it
// was read from the same server, and only what has changed since then is read.
func LoadMap(home Querier, pools *node.Pools, older *Map) (*Map, error) {
	var stored storedMap
	var since string
	if older != nil {
		since = older.snapshot
	}
	if err := queryJSON(home, &stored, "SELECT sherd.describe_map(nullif($1, '')::pg_catalog.pg_snapshot)", since); err != nil {
		return nil, err
	}
	m := &Map{Groups: map[int32]*Group{}, Jobs: stored.Jobs, Packed: stored.Packed, placed: stored.Placed, eras: stored.Eras, snapshot: stored.Snapshot}
	m.meanings = &memo[lookup, Meaning]{}
	m.setNodes(&stored, pools)
	if stored.Partial {
		// Groups point to their nodes.
		if !slices.EqualFunc(m.Nodes, older.Nodes, func(a, b *Node) bool { return *a == *b }) {
			return LoadMap(home, pools, nil)
		}
		m.Nodes, m.Groups = older.Nodes, updated(older.Groups, stored.ChangedGroups, nil)
		for _, id := range older.movers {
			if m.Groups[id] != nil {
				m.movers = append(m.movers, id)
			}
		}
		m.placed, m.eras = updated(older.placed, stored.ChangedTables, stored.Placed), updated(older.eras, stored.ChangedTables, stored.Eras)
	}
	return m, m.addGroups(&stored)
}

// updated returns old without the changed keys, and with what they now hold. It shares old if there are none.
func updated[K comparable, V any](old map[K]V, changed []K, now map[K]V) map[K]V {
	if len(changed) == 0 {
		return old
	}
	result := maps.Clone(old)
	if result == nil {
		result = map[K]V{}
	}
	for _, key := range changed {
		delete(result, key)
	}
	maps.Copy(result, now)
	return result
}

func (m *Map) setNodes(stored *storedMap, pools *node.Pools) {
	for _, n := range stored.Nodes {
		pool := pools.Home()
		if n.ID != HomeID {
			pool = pools.At(n.Address)
		}
		m.Nodes = append(m.Nodes, &Node{ID: n.ID, Pool: pool})
		// Without standbys, the home node's listed address is only for show.
		servers := append([]node.Address{n.Address}, n.Standbys...)
		if n.ID == HomeID && n.Standbys == nil {
			continue
		} else if n.ID == HomeID && !slices.Contains(servers, pool.Address()) {
			servers = append(servers, pool.Address())
		}
		m.Servers = append(m.Servers, servers)
	}
}

func (m *Map) addGroups(stored *storedMap) (err error) {
	groups, ranges := map[int32]storedGroup{}, map[int32][]storedRange{}
	for _, r := range stored.Ranges {
		groups[r[0]], ranges[r[0]] = storedGroup{ID: r[0]}, append(ranges[r[0]], r)
	}
	for _, g := range stored.Groups {
		groups[g.ID] = g
	}
	for id, g := range groups {
		if m.Groups[id], err = m.newGroup(g, ranges[id]); err != nil {
			return err
		}
		if slices.Contains(m.Groups[id].leaving, true) {
			m.movers = append(m.movers, id)
		}
	}
	m.Moving = m.movers != nil
	return nil
}

// ClearChanges drops the record of the changes that m has, on home, a connection of the service role.
func (m *Map) ClearChanges(home Querier) error {
	_, err := home.Query("SELECT sherd.clear_edits(nullif($1, '')::pg_catalog.pg_snapshot)", m.snapshot)
	return err
}
