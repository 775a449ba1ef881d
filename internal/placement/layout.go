package placement

import (
	"encoding/json"
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

var arrange = node.Prepared("SELECT sherd.arrange($1, $2, $3)")

// layout says how some tables must look on each node. It comes from
// sherd.describe_layout and goes to sherd.arrange.
type layout struct {
	Tables        []*table
	Groups        json.RawMessage
	DroppedGroups []int32
}

// direction is the way that a table's rows must go.
type direction string

const (
	moveOut    direction = "out"    // from the home node to where they belong
	moveAcross direction = "across" // from any node to where they now belong
	moveIn     direction = "in"     // from the workers to the home node
	moveDrop   direction = "drop"   // the workers' copies are no longer wanted
)

// table is one table or partition.
type table struct {
	Name      string // as SQL
	Placement catalog.Placement
	Columns   []string // without the generated ones
	Move      direction
	// Packed is the schema and the name of a table that has a side table.
	Packed []string

	// These are set for a distributed table.
	Group     int32
	GroupType uint32 // the base type that the group was made for
	Keyless   bool
	Ranged    bool
	Key       string
	KeyType   catalog.Type
	NewHash   string // the SQL for the hash of the key of the row named new

	// These only pass through.
	Forced, Always, Switches, CopySwitches json.RawMessage
}

// readLayout has the home node run s, which returns a layout.
func readLayout(c *cluster.Client, m *catalog.Map, s node.Statement, args ...string) (*layout, error) {
	results, err := cluster.Call(c, m.Nodes[:1], txn.Write, s, args...)
	if err != nil {
		return nil, err
	}
	l := &layout{}
	if err := json.Unmarshal(results[0].Rows[0][0], l); err != nil {
		return nil, err
	}
	for _, t := range l.Tables {
		if t.Placement != catalog.Distributed {
			continue
		}
		if !t.Keyless && !shard.SameHash(t.KeyType.Base, t.GroupType) {
			return nil, pgerr.Unsupported("cannot change distribution column %q of table %s to type %s, which hashes differently", t.Key, t.Name, t.KeyType.SQL).
				WithHint("Call undistribute_table, change the column, and distribute the table again.")
		}
		t.NewHash = t.hashSQL("new." + sql.QuoteIdent(t.Key))
	}
	return l, nil
}

func (t *table) hashSQL(key string) string {
	switch {
	case t.Keyless:
		return "0"
	case t.Ranged:
		return t.KeyType.RangeHashSQL(key, t.Group)
	}
	return t.KeyType.HashSQL(key)
}

// moving returns the part of l whose rows must move.
func (l *layout) moving() *layout {
	return &layout{Groups: l.Groups, Tables: slices.DeleteFunc(slices.Clone(l.Tables), func(t *table) bool { return t.Move == "" })}
}

// arrange carries l out on nodes. If bare, it strips the tables of whatever would
// act on, or stand in the way of, moving their rows.
func (l *layout) arrange(c *cluster.Client, nodes []*catalog.Node, bare bool) error {
	if len(l.Tables) == 0 && len(l.DroppedGroups) == 0 {
		return nil
	}
	// SQL reads an empty list, but not a null one.
	text, err := json.Marshal(layout{append([]*table{}, l.Tables...), l.Groups, append([]int32{}, l.DroppedGroups...)})
	if err == nil {
		_, err = cluster.Call(c, nodes, txn.Write, arrange, string(text), strconv.FormatBool(bare))
	}
	return err
}
