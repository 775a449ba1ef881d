package columnar

import (
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
	"sherd/internal/spool"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

var (
	holdPacking   = node.Prepared("SELECT sherd.hold_packing($1, $2, $3)")
	surveyPacking = node.Prepared("SELECT * FROM sherd.survey_packing($1, $2, $3, $4)")
)

const (
	// packBudget bounds the memory of a statement's unfinished chunks, on all nodes together.
	packBudget = 512 << 20
	// worthPacking is from how many rows on a node a statement packs them itself.
	worthPacking = 10_000
)

// packer turns the rows that one node sends into chunks. They wait in a spool, since the connection is busy.
type packer struct {
	*leaf
	conn         *node.Conn
	budget, size int
	drafts       map[int]*draft // by the index of their range
	done         spool.Spool
	writer       *gob.Encoder
}

// rowsQuery returns the query for a packer's rows: their columns as chunks hold them, and then their hash.
func (l *leaf) rowsQuery(from string) string {
	hash := "0"
	if l.Group != nil && !l.Keyless() {
		hash = l.KeyType().HashSQL(sql.QuoteIdent(l.Columns[l.Key].Name))
	}
	return "SELECT " + storedList(l.Columns) + ", " + hash + " FROM " + from
}

// packAll runs a statement for the rows on each of leaves, all at once. It calls ready before it inserts their chunks.
func packAll(leaves []*leaf, rows func(*leaf) *node.Statement, ready func(*leaf) error) error {
	packers := make([]*packer, len(leaves))
	for i, l := range leaves {
		p := &packer{leaf: l, budget: packBudget / len(leaves), drafts: map[int]*draft{}}
		defer p.done.Close()
		packers[i], p.writer = p, gob.NewEncoder(&p.done)
		s := rows(l)
		s.ResultFormats = wire.Formats{wire.Binary}
		var err error
		if p.conn, err = l.client.Txn.Conn(l.node, txn.Write); err == nil {
			err = p.conn.Start(s)
		}
		if err != nil {
			return err
		}
	}
	if err := together(packers, (*packer).receive); err != nil {
		return cluster.Redact(err)
	}
	for _, l := range leaves {
		if err := ready(l); err != nil {
			return err
		}
	}
	return cluster.Redact(together(packers, (*packer).store))
}

func together(packers []*packer, work func(*packer) error) error {
	var all errgroup.Group
	for _, p := range packers {
		all.Go(func() error { return work(p) })
	}
	return all.Wait()
}

func (p *packer) receive() error {
	var row [][]byte
	for p.conn.Busy() {
		kind, body, err := p.conn.Receive()
		if err == nil && kind == 'D' {
			row = wire.Row(row[:0], body)
			err = p.add(row)
		}
		if err != nil {
			return err
		}
	}
	for _, i := range slices.Sorted(maps.Keys(p.drafts)) {
		if err := p.finish(i); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) add(row [][]byte) error {
	if row[len(p.Columns)] == nil {
		return pgerr.Unsupported("the distribution column %q of table %q cannot be NULL", p.Columns[p.Key].Name, p.Name).
			WithHint("Give the row a value there: it decides which node holds the row.")
	}
	hash, piece := integer(row[len(p.Columns)]), 0
	if p.Group != nil {
		if piece = p.Group.Find(hash); !p.Group.Covers(hash) {
			return pgerr.New(pgerrcode.CheckViolation, "no range of table %q covers the row's value of %q", p.Name, p.Columns[p.Key].Name).WithHint("Add one with sherd_create_range.")
		}
	}
	d := p.drafts[piece]
	if d == nil {
		d = p.newDraft(shard.Range{Min: math.MaxInt32, Max: math.MinInt32})
		p.drafts[piece] = d
	}
	d.hashes = shard.Range{Min: min(d.hashes.Min, hash), Max: max(d.hashes.Max, hash)}
	switch p.size += d.add(row); {
	case p.full(d):
		return p.finish(piece)
	case p.size > p.budget:
		return p.finish(slices.MaxFunc(slices.Collect(maps.Keys(p.drafts)), func(a, b int) int { return cmp.Compare(p.drafts[a].size, p.drafts[b].size) }))
	}
	return nil
}

// finish leaves the parameters of the statement that inserts a chunk in the spool, all but the secret.
func (p *packer) finish(piece int) error {
	d := p.drafts[piece]
	delete(p.drafts, piece)
	p.size -= d.size
	return p.writer.Encode(p.putStatement(d.finish(p.leaf), true).Params[1:])
}

func (p *packer) store() error {
	reader, s := gob.NewDecoder(io.NewSectionReader(&p.done, 0, p.done.Size())), p.putStatement(&encoded{}, true)
	for {
		var params [][]byte
		err := reader.Decode(&params)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			s.Params = append(s.Params[:1], params...)
			_, err = p.conn.Run(s)
		}
		if err != nil {
			return err
		}
	}
}

// hold reports whether no transaction needs the table's rows to stay as they are.
func (l *leaf) hold(wait bool) (bool, error) {
	result, err := l.call(holdPacking, strconv.FormatBool(wait))
	return result.Value() == "t", err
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
				held, err = l.hold(false)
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
