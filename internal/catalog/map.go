// Package catalog says where rows live, and what the user's schema holds.
//
// The truth is in the schema "sherd" and PostgreSQL's own catalogs, on the home
// node. A Map holds every node and group. A Scope looks up names as they are needed and
// remembers them. Both belong to one catalog version and never change their
// answers: a new version gets new ones.
package catalog

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"sherd/internal/node"
)

// HomeID is the id of the home node.
const HomeID = 0

// Node is one PostgreSQL server of the cluster.
type Node struct {
	ID   int32
	Pool *node.Pool
}

// Everywhere runs use on each of nodes at once, as the service role.
func Everywhere(nodes []*Node, database string, use func(i int, c *node.Conn) error) error {
	failures := make([]error, len(nodes))
	var wg sync.WaitGroup
	for i, n := range nodes {
		wg.Go(func() {
			failures[i] = n.Pool.Service(database, func(c *node.Conn) error { return use(i, c) })
		})
	}
	wg.Wait()
	return errors.Join(failures...)
}

// Map holds the nodes and the groups of one database.
type Map struct {
	Nodes  []*Node // by id, so the home node is first
	Groups map[int32]*Group
	// Moving says that some rows are due to move, or have since. Jobs says that a job has not ended.
	Moving, Jobs bool
	// Packed says that some table has chunks, or can.
	Packed bool
	// Servers has each node's listed primary, and then its standbys.
	Servers [][]node.Address

	placed map[uint32]int32 // table to group, or to 0 for a reference table
	eras   map[uint32]int64 // of the tables whose rows have ever moved
	movers []int32          // the groups that have rows due to move
	// snapshot is that under which it was read, unless the reader had written.
	snapshot string
	meanings *memo[lookup, Meaning]
}

// Home returns the home node.
func (m *Map) Home() *Node { return m.Nodes[0] }

// Workers returns every node but the home node.
func (m *Map) Workers() []*Node { return m.Nodes[1:] }

// Node returns the node with this id, or nil.
func (m *Map) Node(id int32) *Node {
	i, found := slices.BinarySearchFunc(m.Nodes, id, func(n *Node, id int32) int { return int(n.ID - id) })
	if !found {
		return nil
	}
	return m.Nodes[i]
}

// GroupOf returns the group of the table with this Root, or nil if it is not distributed.
func (m *Map) GroupOf(root uint32) *Group { return m.Groups[m.placed[root]] }

// Moved reports whether this map places r otherwise than r says, or r's rows have
// moved since it was described, even if only there and back.
func (m *Map) Moved(r *Relation) bool {
	return r.Era != 0 && r.Era != max(m.eras[r.OID], 1) || m.PlacesOtherwise(r)
}

// PlacesOtherwise reports whether this map gives r another placement or group than r says.
func (m *Map) PlacesOtherwise(r *Relation) bool {
	group, placed := m.placed[r.Root]
	return placed != (r.Placement != Local) || r.Group != nil && r.Group.ID != group
}

// Displaced is Moved, except for a table that has only been given a group, or another, which has its rows where they were.
func (m *Map) Displaced(r *Relation) bool {
	now := m.GroupOf(r.Root)
	if now == nil || !m.Moved(r) {
		return m.Moved(r)
	}
	era := max(m.eras[r.OID], 1)
	if r.Placement == Local {
		return era != r.Era+1 || slices.ContainsFunc(now.stamps, func(stamp int32) bool { return stamp != 0 }) ||
			slices.ContainsFunc(now.Owners, func(n *Node) bool { return n.ID != HomeID })
	}
	then := r.Group
	return then == nil || era != r.Era || now.epoch > then.epoch || !slices.Equal(now.Ranges, then.Ranges) ||
		!slices.EqualFunc(now.Owners, then.Owners, func(a, b *Node) bool { return a.ID == b.ID })
}

// Querier runs a query on the home node. A *node.Conn is one.
type Querier interface {
	Query(sql string, args ...string) (node.Result, error)
}

// queryJSON leaves into as it is if the query gives NULL. The JSON travels as
// hexadecimal, so that the session's client encoding does not touch it.
func queryJSON(home Querier, into any, query string, args ...string) error {
	result, err := home.Query("SELECT pg_catalog.encode(pg_catalog.convert_to(("+query+")::pg_catalog.text, 'UTF8'), 'hex')", args...)
	if err != nil || result.Value() == "" {
		return err
	}
	text, err := hex.DecodeString(result.Value())
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}
