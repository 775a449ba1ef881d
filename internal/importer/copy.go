package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"sherd/internal/remote"
)

// chunkBytes is about how much of a table one COPY carries.
const chunkBytes = 32 << 20

// chunk is a range of a table's pages. The last has no end, since the table may have grown.
type chunk struct {
	*table
	condition string
	bytes     int64
}

func (t *table) chunks() (chunks []chunk) {
	n := max(1, min(t.Bytes/chunkBytes, t.Pages))
	for i := range n {
		c := chunk{t, fmt.Sprintf("ctid >= '(%d,0)'", t.Pages*i/n), t.Bytes / n}
		if i < n-1 {
			c.condition += fmt.Sprintf(" AND ctid < '(%d,0)'", t.Pages*(i+1)/n)
		}
		chunks = append(chunks, c)
	}
	return chunks
}

// copyTables makes the target's tables what they are in a snapshot, and marks them current.
// One that has been rewritten since is left as not current, for a later snapshot.
func (im *importer) copyTables(ctx context.Context, snapshot string, tables []*table) error {
	if len(tables) == 0 {
		return nil
	}
	start := time.Now()
	if err := each(ctx, im.workers, tables, func(ctx context.Context, w *worker, t *table) error { return t.empty(ctx, w) }); err != nil {
		return err
	}
	var chunks []chunk
	var total int64
	for _, t := range tables {
		chunks, total = append(chunks, t.chunks()...), total+t.Bytes
	}
	slices.SortStableFunc(chunks, func(a, b chunk) int { return cmp.Compare(b.bytes, a.bytes) })
	var rows, done atomic.Int64
	var rewritten sync.Map
	err := each(ctx, im.workers, chunks, func(ctx context.Context, w *worker, c chunk) error {
		err := w.read(ctx, snapshot, c.table, func() error {
			n, err := w.copy(ctx, c)
			rows.Add(n)
			return err
		})
		if errors.Is(err, errRewritten) {
			rewritten.Store(c.table, true)
		} else if err != nil {
			return fmt.Errorf("copy %s: %w", c.Name, err)
		}
		im.progress("copied %d%%, %s rows", 100*done.Add(c.bytes)/max(total, 1), humanize.Comma(rows.Load()))
		return nil
	})
	if err != nil {
		return err
	}
	im.say("Copied %s rows in %s.", humanize.Comma(rows.Load()), since(start))
	return each(ctx, im.workers, tables, func(ctx context.Context, w *worker, t *table) error {
		if _, stale := rewritten.Load(t); stale {
			im.say("%s was truncated or rewritten meanwhile, and will be copied again.", t.Name)
			return nil
		}
		t.current = true
		return execf(ctx, w.loader, "ANALYZE %s", t.Name)
	})
}

// empty is TRUNCATE for a table that others may refer to.
func (t *table) empty(ctx context.Context, w *worker) error {
	if err := execf(ctx, w.target, "DELETE FROM ONLY %s", t.Name); err != nil {
		return fmt.Errorf("empty %s on the target: %w", t.Name, err)
	}
	return nil
}

func (w *worker) copy(ctx context.Context, c chunk) (rows int64, err error) {
	query := fmt.Sprintf("COPY (SELECT %s FROM ONLY %s WHERE %s) TO STDOUT", columnList("", c.columnNames()), c.Name, c.condition)
	return remote.CopyIn(ctx, w.loader.PgConn(), c.copyIn(), func(out io.Writer) error {
		_, err := w.source.PgConn().CopyTo(ctx, out, query)
		return err
	})
}
