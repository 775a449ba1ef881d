package columnar

import (
	"maps"
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/txn"
)

var (
	holdPacking   = node.Prepared("SELECT sherd.hold_packing($1, $2, $3)")
	surveyPacking = node.Prepared("SELECT * FROM sherd.survey_packing($1, $2, $3, $4)")
	locksRows     = node.Prepared(`SELECT FROM pg_catalog.pg_locks l, pg_catalog.pg_class c, pg_catalog.pg_namespace n
		WHERE (l.pid, l.mode, l.relation, c.relnamespace, n.nspname, c.relname)
		      OPERATOR(pg_catalog.=) (pg_catalog.pg_backend_pid(), 'RowShareLock', c.oid, n.oid, $1, $2)`)
)

// worthPacking is from how many rows on a node a statement packs them itself.
const worthPacking = 10_000

// hold reports whether no transaction needs the table's rows to stay as they are.
func (l *leaf) hold(wait bool) (bool, error) {
	result, err := l.call(holdPacking, strconv.FormatBool(wait))
	return result.Value() == "t", err
}

// claim is hold for a client's transaction, which does not wait. One that has run FOR UPDATE or the like on
// the table may have a cursor open, which would pass over a packed row as it does a deleted one.
func (l *leaf) claim() (bool, error) {
	if locked, err := l.run(locksRows.With(l.Schema, l.Name)); err != nil || len(locked.Rows) > 0 {
		return false, err
	}
	return l.hold(false)
}

// PackStaged makes chunks of a Loadable table from the rows of a staging table on each of nodes.
func PackStaged(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, staging string) error {
	defer cluster.Shield(c)()
	leaves := make([]*leaf, len(nodes))
	for i, n := range nodes {
		leaves[i] = &leaf{r, c, n}
	}
	// A write that had thawed its rows before the commit would find these on some nodes only.
	return packAll(leaves, func(l *leaf) *node.Statement { return &node.Statement{SQL: l.rowsQuery(staging)} }, func(l *leaf) error {
		_, err := l.hold(true)
		return err
	})
}

// packRows packs up to most of the rows of a table on each of its nodes. With no limit, the transaction has the table to itself.
func packRows(leaves []*leaf, most int) error {
	return packAll(leaves, func(l *leaf) *node.Statement {
		from := "sherd.take_rows($1, $2, nullif($3::pg_catalog.int4, 0)) r (" + definitions(l.Columns) + ")"
		return l.statement(node.Statement{SQL: l.rowsQuery(from)}, strconv.Itoa(most))
	}, func(*leaf) error { return nil })
}

// backlog is what a table has to be packed or merged on a node.
type backlog struct {
	schema, name string
	node         *catalog.Node
	unpacked     int // up to worthPacking
	fragmented   bool
}

// survey returns the backlog of each leaf under a table, or of all if the name is empty.
func survey(c *cluster.Client, nodes []*catalog.Node, table string) (all []backlog, err error) {
	results, err := cluster.Call(c, nodes, txn.Read, surveyPacking, table, strconv.Itoa(worthPacking), strconv.Itoa(smallChunk))
	for i := 0; err == nil && i < len(nodes); i++ {
		for _, row := range results[i].Rows {
			unpacked, _ := strconv.Atoi(string(row[2])) // it is an integer column
			all = append(all, backlog{string(row[0]), string(row[1]), nodes[i], unpacked, string(row[3]) == "t"})
		}
	}
	return all, err
}

// PackLoaded follows a statement that has put many rows in a table. It packs them unless that would have to wait.
func PackLoaded(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, rows int64) error {
	if rows < worthPacking || c.Txn.KeepsSnapshot() {
		return nil
	}
	return packUnder(c, r, nodes, worthPacking/10, batchRows)
}

// PackAll packs every row of a table that the transaction has locked exclusively, and frees their space. Older snapshots will not see them.
func PackAll(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node) error {
	if c.Txn.KeepsSnapshot() { // to free the space would be to lose the rows that its snapshot does not show
		return packUnder(c, r, nodes, 1, batchRows)
	}
	return packUnder(c, r, nodes, 1, 0)
}

// batchRows is how many rows a node deletes in one statement.
const batchRows = 2_000_000

// packUnder packs the leaves that have at least so many rows, in batches of most.
func packUnder(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, least, most int) error {
	defer cluster.Shield(c)()
	for packed := true; packed; {
		backlogs, err := survey(c, nodes, r.SQL())
		due := map[uint32][]*leaf{}
		for _, b := range backlogs {
			if err != nil || b.unpacked < least {
				continue
			}
			var l *leaf
			held := false
			if l, err = findLeaf(c, b.node, b.schema, b.name); err == nil {
				held, err = l.claim()
			}
			if held {
				due[l.OID] = append(due[l.OID], l)
			}
		}
		for _, oid := range slices.Sorted(maps.Keys(due)) {
			if err == nil {
				err = packRows(due[oid], most)
			}
		}
		if err != nil {
			return err
		}
		packed, least = len(due) > 0 && most > 0, worthPacking
	}
	return nil
}
