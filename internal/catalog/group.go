package catalog

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"sherd/internal/shard"
	"sherd/internal/sql"
)

// Group is a co-location group: its tables keep equal keys on the same node.
type Group struct {
	ID int32
	// Ranges has two for a shard that has moved in part.
	Ranges []shard.Range
	Owners []*Node // of each range
	Nodes  []*Node // those that own a range or, unless it is keyless, are about to, by id
	// Keyless says that its tables have no distribution column: one node takes all new rows.
	Keyless bool
	// Appended says that it is keyless, but that each of Nodes may hold loads of any rows.
	Appended bool
	// Spans is set for a range distribution. Under Places, a key's hash is its place among the bounds.
	Spans, Places *shard.Spans
	index         shard.Map

	// Each range has the stamp of the transit that brought it to its owner, and may be due to leave.
	stamps  []int32
	leaving []bool
	// epoch is the latest stamp of all. While it stays the same, no row leaves Nodes.
	epoch int32
	// edition is stamped when the spans change, and filled when rows may appear where none could be.
	edition, filled int32
}

// Owner returns the node that holds the keys with this hash.
func (g *Group) Owner(hash int32) *Node { return g.Owners[g.index.Find(hash)] }

// Find returns the index of the range that holds a hash.
func (g *Group) Find(hash int32) int { return g.index.Find(hash) }

// Covers reports whether a key with this hash belongs to a shard.
func (g *Group) Covers(hash int32) bool {
	return g.Spans == nil || hash > shard.Uncovered+shard.BlockMask
}

// OwnersBetween calls found for the nodes that hold the keys from one place to another, perhaps repeatedly.
func (g *Group) OwnersBetween(first, last int32, found func(*Node)) {
	for place := first; place <= last; place++ {
		if block := g.Spans.Blocks[place]; g.Covers(block) {
			for _, n := range g.Owners[g.index.Find(block) : g.index.Find(block|shard.BlockMask)+1] {
				found(n)
			}
		}
	}
}

// storedGroup is what sherd.describe_map says of a group that is not plainly hashed.
type storedGroup struct {
	ID                int32
	Keyless, Appended bool
	Edition, Filled   int32
	Holders           []int32
	Type              uint32
	Collation         string
	Bytewise          bool
	Spans             *struct {
		Bounds []string
		Blocks []int32
	}
}

// storedRange is a piece of a range: its group, min, max, node, stamp, transit and target.
type storedRange [7]int32

func (m *Map) newGroup(stored storedGroup, ranges []storedRange) (g *Group, err error) {
	g = &Group{ID: stored.ID, Keyless: stored.Keyless, Appended: stored.Appended, edition: stored.Edition, filled: stored.Filled, epoch: stored.Filled}
	holders := stored.Holders
	for _, r := range ranges {
		if holders = append(holders, r[3]); r[5] != 0 && (!g.Keyless || g.Appended) {
			holders = append(holders, r[6])
		}
	}
	if g.Nodes = slices.DeleteFunc(slices.Clone(m.Nodes), func(n *Node) bool { return !slices.Contains(holders, n.ID) }); len(g.Nodes) == 0 {
		g.Nodes = m.Nodes[:1]
	}
	if stored.Spans != nil {
		g.setSpans(stored)
		ranges = fillGaps(ranges, g.Nodes[0].ID)
	}
	for _, r := range ranges {
		g.Ranges, g.Owners = append(g.Ranges, shard.Range{Min: r[1], Max: r[2]}), append(g.Owners, m.Node(r[3]))
		g.stamps, g.leaving, g.epoch = append(g.stamps, r[4]), append(g.leaving, r[5] != 0), max(g.epoch, r[4], r[5])
	}
	if g.index, err = shard.NewMap(g.Ranges); err != nil {
		return nil, fmt.Errorf("co-location group %d: %w", g.ID, err)
	}
	return g, nil
}

func (g *Group) setSpans(stored storedGroup) {
	arguments := func(blocks []int32) string {
		return sql.QuoteLiteral(ArrayLiteral(stored.Spans.Bounds)) + ", '" + IntArray(blocks) + "'"
	}
	g.Spans = &shard.Spans{Blocks: stored.Spans.Blocks, Arguments: arguments(stored.Spans.Blocks), Collation: stored.Collation, Mask: shard.BlockMask}
	g.Spans.SetBounds(stored.Type, stored.Spans.Bounds, stored.Bytewise)
	g.Places = g.Spans.Places(arguments)
}

// fillGaps gives a node the hashes of no span. Its guard refuses rows that have one.
func fillGaps(ranges []storedRange, node int32) (all []storedRange) {
	next := int64(math.MinInt32)
	for _, r := range ranges {
		if int64(r[1]) > next {
			all = append(all, storedRange{1: int32(next), 2: r[1] - 1, 3: node})
		}
		all, next = append(all, r), int64(r[2])+1
	}
	if next <= math.MaxInt32 {
		all = append(all, storedRange{1: int32(next), 2: math.MaxInt32, 3: node})
	}
	return all
}

// IntArray returns numbers as the text of an array.
func IntArray[T int | int32](numbers []T) string {
	text := []byte{'{'}
	for i, n := range numbers {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(n), 10)
	}
	return string(append(text, '}'))
}
