package columnar

import (
	"cmp"
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/chunk"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/shard"
	"sherd/internal/txn"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

// Chunks follow their table through schema changes and moves.

var (
	unfilledColumns = node.Prepared("SELECT * FROM sherd.unfilled_columns($1, $2)")
	fillColumn      = node.Prepared("SELECT sherd.fill_column($1, $2, $3, $4)")
	clearChunks     = node.Prepared("SELECT sherd.clear_chunks($1, $2)")
	lockForThaw     = node.Prepared("SELECT sherd.lock_for_thaw($1, $2, $3)")
	checkThawed     = node.Prepared("SELECT sherd.check_thawed($1, $2)")
	outdatePacked   = node.Prepared("SELECT sherd.outdate_packed($1, $2)")
)

// ThawAll precedes a schema change that reads or rewrites a table's rows. It fails if the transaction's snapshot misses some.
func ThawAll(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node) error {
	return ThawUnder(c, r, nodes, AccessExclusive)
}

// LockMode is that of LOCK TABLE.
type LockMode string

// Those that schema changes take.
const (
	ShareRowExclusive LockMode = "SHARE ROW EXCLUSIVE"
	AccessExclusive   LockMode = "ACCESS EXCLUSIVE"
)

// ThawUnder is ThawAll for a change that takes this lock on the table.
//
// It takes that first. Otherwise the change would come to wait for a writer that waits for its thaw. A
// partition is left to the change, since writers lock its parent before it.
func ThawUnder(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, mode LockMode) error {
	defer cluster.Shield(c)()
	if c.Txn.Begin(); r.Root == r.OID {
		if _, err := cluster.Call(c, nodes, txn.Write, lockForThaw, r.SQL(), string(mode)); err != nil {
			return err
		}
	}
	err := Thaw(c, r, nodes, Sieve{}, false)
	if err == nil && c.Txn.KeepsSnapshot() {
		_, err = cluster.Call(c, nodes, txn.Write, checkThawed, r.SQL())
	}
	return err
}

// Outdate follows a change to a table's types, keys, triggers or policies. No node would hold a statement
// that has waited for it, or has an older snapshot, to the new ones where it reads or writes chunks.
func Outdate(c *cluster.Client, m *catalog.Map, r *catalog.Relation) error {
	defer cluster.Shield(c)()
	_, err := cluster.Call(c, m.Nodes[:1], txn.Write, outdatePacked, r.SQL())
	c.CatalogChanged()
	return err
}

// FillColumns gives the chunks of a table the columns that the transaction has added, with the value that its older rows have there.
func FillColumns(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node) error {
	defer cluster.Shield(c)()
	return eachLeaf(c, r, nodes, func(l *leaf) error {
		unfilled, err := l.call(unfilledColumns)
		for i := 0; err == nil && i < len(unfilled.Rows); i++ {
			err = l.fill(l.Columns[l.Column(string(unfilled.Rows[i][0]))], unfilled.Rows[i][1])
		}
		return err
	})
}

func (l *leaf) fill(c catalog.Column, text []byte) error {
	value, err := l.run(&node.Statement{SQL: "SELECT " + stored("$1::"+c.Type.Bare, c.Type), Params: [][]byte{text}, ResultFormats: wire.Formats{wire.Binary}})
	if err == nil {
		_, err = l.run(withBinary(l.statement(fillColumn, c.Name), chunk.Encode(vector.Of(c.Type.Base, value.Rows[0][0]), l.Columnar.Level)))
	}
	return err
}

// Truncated empties the side tables of those of tables that have one.
func Truncated(c *cluster.Client, nodes []*catalog.Node, tables []string) error {
	_, err := cluster.Call(c, nodes, txn.Write, clearChunks, catalog.ArrayLiteral(tables))
	return err
}

// Loosen thaws a table's chunks on a node that reach both into a range and beyond it, as they can once their shard has been split.
func Loosen(c *cluster.Client, schema, name string, n *catalog.Node, r shard.Range) error {
	return eachWithin(c, schema, name, n, r, func(l *leaf, h header) (bool, error) {
		if h.hashes.Min >= r.Min && h.hashes.Max <= r.Max {
			return true, nil
		}
		return l.thaw(h.id, Sieve{})
	})
}

// Carry then moves those within the range to another node.
func Carry(c *cluster.Client, schema, name string, source, target *catalog.Node, r shard.Range) (rows, bytes int64, err error) {
	err = eachWithin(c, schema, name, source, r, func(l *leaf, h header) (bool, error) {
		e, err := l.take(h.id)
		if e == nil || h.hashes.Min < r.Min || h.hashes.Max > r.Max {
			return false, err
		}
		for _, data := range e.data {
			bytes += int64(len(data))
		}
		rows += int64(e.rows)
		return true, (&leaf{l.Relation, c, target}).put(e)
	})
	return rows, bytes, err
}

// eachWithin calls use for each chunk that has hashes within a range. use reports whether it has found the chunk as it was.
func eachWithin(c *cluster.Client, schema, name string, n *catalog.Node, r shard.Range, use func(*leaf, header) (bool, error)) error {
	l, err := findLeaf(c, n, schema, name)
	if err != nil {
		return err
	}
	headers, err := l.headers()
	for _, h := range slices.DeleteFunc(headers, func(h header) bool { return h.hashes.Max < r.Min || h.hashes.Min > r.Max }) {
		if there, err := use(l, h); err != nil || !there {
			return cmp.Or(err, error(catalog.Altered(name)))
		}
	}
	return err
}

// HasChunks reports whether some tables have any with hashes within r, on the node that conn leads to.
func HasChunks(conn *node.Conn, secret string, tables []string, r shard.Range) (bool, error) {
	result, err := conn.Query("SELECT FROM unnest($2::text[]) name, sherd.chunks_of($1, name) WHERE max_hash >= $3 AND min_hash <= $4 LIMIT 1",
		secret, catalog.ArrayLiteral(tables), text(r.Min), text(r.Max))
	return len(result.Rows) > 0, err
}
