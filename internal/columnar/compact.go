package columnar

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/chunk"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
)

const (
	compactInterval = 5 * time.Second
	// compactRows bounds a background transaction, which keeps the table's UPDATE and DELETE on its node waiting.
	compactRows = 200_000
	// A shard's chunks of up to smallChunk rows and smallBytes are merged once it has manyChunks. None of them fills a draft.
	smallChunk, smallBytes, manyChunks = chunk.MaxRows / 8, maxDraftBytes / 8, 8
)

// compactSettings make the compactor give way to clients.
var compactSettings = node.NewSettings(map[string]string{
	"default_transaction_isolation": "read committed", "default_transaction_read_only": "off", "statement_timeout": "0",
	"lock_timeout": "100ms", "jit": "off", "search_path": "pg_catalog", "application_name": "sherd compaction",
})

// Compact packs rows and merges small chunks in the background, until ctx ends. It packs a table's rows
// on a node once they are many, or once their number has stayed the same for a while.
func Compact(ctx context.Context, db *cluster.Database) {
	var last []backlog
	for db.Await(ctx, func(m *catalog.Map) bool { return m.Packed && !m.Jobs }) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(compactInterval):
		}
		before := last
		last = compactAll(ctx, db, "", func(b backlog) bool {
			return b.unpacked == worthPacking || slices.ContainsFunc(before, func(old backlog) bool {
				return old.node.ID == b.node.ID && old.schema == b.schema && old.name == b.name && old.unpacked == b.unpacked
			})
		})
	}
}

// CompactNow does that at once, for the table with this name or else for all. It leaves out what is in use.
func CompactNow(db *cluster.Database, table string) {
	compactAll(context.Background(), db, table, func(backlog) bool { return true })
}

// compactAll returns the backlogs that it has found. A failure leaves the rows as they are, for the next time.
func compactAll(ctx context.Context, db *cluster.Database, table string, due func(backlog) bool) (found []backlog) {
	transaction := func(work func(*cluster.Client, *catalog.Map) error) bool {
		const attempts = 50 // DDL on any table outdates one
		done, err := inTransaction(ctx, db, work)
		for i := 1; i < attempts && pgerr.Is(err, pgerrcode.SerializationFailure); i++ {
			done, err = inTransaction(ctx, db, work)
		}
		if err != nil {
			db.Cluster.Log.Debug("cannot compact a columnar table now", "database", db.Name, "error", err)
		}
		return done && ctx.Err() == nil
	}
	var nodes []*catalog.Node
	transaction(func(_ *cluster.Client, m *catalog.Map) error { nodes = m.Nodes; return nil })
	for _, n := range nodes {
		var backlogs []backlog
		transaction(func(c *cluster.Client, _ *catalog.Map) (err error) {
			backlogs, err = survey(c, []*catalog.Node{n}, table)
			return err
		})
		for _, b := range backlogs {
			for more := b.fragmented || b.unpacked > 0 && due(b); more; {
				more = transaction(func(c *cluster.Client, _ *catalog.Map) error { return compact(c, &b) }) && b.unpacked == worthPacking
			}
			found = append(found, b)
		}
	}
	return found
}

// inTransaction does work as the service role, unless a job is running, and reports whether it has committed it.
func inTransaction(ctx context.Context, db *cluster.Database, work func(*cluster.Client, *catalog.Map) error) (bool, error) {
	c := cluster.NewClient(db, db.Cluster.Pools.Service().Role, nil)
	c.Txn.Settings = compactSettings
	defer c.Txn.Rollback()
	defer context.AfterFunc(ctx, c.Txn.Interrupt)()
	defer cluster.Shield(c)()
	c.Txn.Begin()
	view, err := c.View()
	if err != nil || view.Map.Jobs {
		return false, err
	}
	if err = work(c, view.Map); err == nil {
		err = c.Txn.Commit()
	}
	return err == nil, err
}

// compact packs a batch of rows, merges small chunks, and brings b up to date.
func compact(c *cluster.Client, b *backlog) error {
	l, err := findLeaf(c, b.node, b.schema, b.name)
	if err != nil {
		return err
	}
	if b.unpacked == 0 { // a node only guesses at what can be merged, and the lock keeps writers waiting
		if small, err := l.mergeable(); len(small) == 0 {
			return err
		}
	}
	if _, err := l.hold(true); err != nil {
		return err
	}
	if c.Outdated() { // the table may have changed before it was locked
		return catalog.Altered(b.name)
	}
	if b.unpacked > 0 {
		if err := packRows([]*leaf{l}, compactRows); err != nil {
			return err
		}
	}
	if err := l.mergeSmall(); err != nil {
		return err
	}
	left, err := survey(c, []*catalog.Node{b.node}, l.SQL())
	if b.unpacked = 0; len(left) > 0 {
		*b = left[0]
	}
	return err
}

// mergeable returns the small chunks of each shard that has many.
func (l *leaf) mergeable() (map[int][]header, error) {
	headers, err := l.headers()
	small := map[int][]header{}
	for _, h := range headers {
		piece := 0
		if l.Group != nil {
			piece = l.Group.Find(h.hashes.Min)
		}
		if h.rows <= min(smallChunk, l.Columnar.Rows/8) && h.bytes <= smallBytes && (l.Group == nil || l.Group.Find(h.hashes.Max) == piece) {
			small[piece] = append(small[piece], h)
		}
	}
	maps.DeleteFunc(small, func(_ int, list []header) bool { return len(list) < manyChunks })
	return small, err
}

func (l *leaf) mergeSmall() error {
	small, err := l.mergeable()
	for _, list := range small {
		if err == nil {
			err = l.merge(list)
		}
	}
	return err
}

// merge replaces chunks by one, or as many of them as fit.
func (l *leaf) merge(headers []header) error {
	d := l.newDraft(headers[0].hashes)
	for _, h := range headers {
		if d.rows+h.rows > min(l.Columnar.Rows, chunk.MaxRows) || l.full(d) {
			break
		}
		e, err := l.take(h.id)
		if e == nil {
			return cmp.Or(err, error(catalog.Altered(l.Name)))
		}
		columns, err := l.decodeAll(e)
		if err != nil {
			return err
		}
		d.addFrom(l, columns, others(e.rows, nil))
		d.hashes = shard.Range{Min: min(d.hashes.Min, h.hashes.Min), Max: max(d.hashes.Max, h.hashes.Max)}
	}
	return l.put(d.finish(l))
}
