package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// digest sums up a table's rows, in any order.
type digest struct {
	rows     int64
	checksum string
}

func (im *importer) digest(ctx context.Context, conn *pgx.Conn, t *table) (d digest, err error) {
	text := fmt.Sprintf(`ROW(%s)::text COLLATE "C"`, columnList("t.", slices.Concat(t.columnNames(), t.Generated)))
	hash := "hashtextextended(" + text + ", 0)"
	if !im.sameEncoding {
		hash = "('x' || encode(substr(sha256(convert_to(" + text + ", 'UTF8')), 1, 8), 'hex'))::bit(64)::int8"
	}
	err = conn.QueryRow(ctx, fmt.Sprintf("SELECT count(*), coalesce(sum(%s), 0)::text FROM ONLY %s t", hash, t.Name)).Scan(&d.rows, &d.checksum)
	return d, err
}

// compare sets t.compared, if the table is the same through both connections.
func (im *importer) compare(ctx context.Context, w *worker, t *table) error {
	var source, target digest
	var group errgroup.Group
	group.Go(func() (err error) { source, err = im.digest(ctx, w.source, t); return err })
	group.Go(func() (err error) { target, err = im.digest(ctx, w.target, t); return err })
	if err := group.Wait(); err != nil {
		return fmt.Errorf("compare %s: %w", t.Name, err)
	}
	if source != target {
		return fmt.Errorf("%s differs: the source has %d rows with checksum %s, and the target %d with checksum %s",
			t.Name, source.rows, source.checksum, target.rows, target.checksum)
	}
	t.compared = &source
	im.progress("compared %s", t.Name)
	return nil
}

// compareTables compares the target with a snapshot, and returns the tables that it does not cover.
func (im *importer) compareTables(ctx context.Context, snapshot string, tables []*table) (left []*table, err error) {
	err = each(ctx, im.workers, filter(tables, func(t *table) bool { return t.current }), func(ctx context.Context, w *worker, t *table) error {
		if err := w.read(ctx, snapshot, t, func() error { return im.compare(ctx, w, t) }); !errors.Is(err, errRewritten) {
			return err
		}
		return nil
	})
	return filter(tables, func(t *table) bool { return t.compared == nil }), err
}

// verify compares the two sides while the source takes writes. A second slot gives a snapshot
// and its exact place in the stream, so the target can be brought to that very state.
func (im *importer) verify(ctx context.Context) (err error) {
	start := time.Now()
	for left := im.streamed(); len(left) > 0; {
		if err := im.catchUp(ctx); err != nil {
			return err
		}
		if left, err = im.verifyOnce(ctx, left); err != nil {
			return err
		}
	}
	im.say("Row counts and checksums are equal, after %s changes. Catching up and comparing took %s.", humanize.Comma(im.stream.changes), since(start))
	return nil
}

func (im *importer) verifyOnce(ctx context.Context, tables []*table) (left []*table, err error) {
	marker, err := connectStream(ctx, im.Source, nil)
	if err != nil {
		return nil, err
	}
	defer marker.close()
	snapshot, err := marker.createSlot(ctx, im.reporter)
	if err != nil {
		return nil, err
	}
	if err := im.applyUntil(ctx, marker.reached); err != nil {
		return nil, err
	}
	if err := im.copyTables(ctx, snapshot, filter(tables, func(t *table) bool { return !t.current })); err != nil {
		return nil, err
	}
	if left, err = im.compareTables(ctx, snapshot, tables); err != nil || len(left) > 0 {
		return left, err
	}
	return nil, im.checkLinks(ctx, func(c linkCheck) bool { return !slices.ContainsFunc(im.late(), c.concerns) })
}

// compareAtCutOver compares the streamed tables once more. The source takes no more writes,
// and im.target holds a snapshot from before the application was told to use it.
func (im *importer) compareAtCutOver(ctx context.Context) error {
	for _, t := range im.streamed() {
		if err := im.compare(ctx, &worker{source: im.source, target: im.target}, t); err != nil {
			return err
		}
	}
	if err := im.checkLinks(ctx, func(linkCheck) bool { return true }); err != nil {
		return err
	}
	var rows int64
	for _, t := range slices.Concat(im.streamed(), im.late()) {
		rows += t.compared.rows
	}
	im.say("As of the cut-over, both sides have %s rows, with equal checksums.", humanize.Comma(rows))
	return nil
}
