package columnar

import (
	"cmp"
	"encoding/gob"
	"errors"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/jackc/pgerrcode"
	"golang.org/x/sync/errgroup"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
	"sherd/internal/spool"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// packBudget bounds the memory of a statement's unfinished chunks, on all nodes together.
const packBudget = 512 << 20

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
