package importer

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"sherd/internal/sql"
)

// worker is a connection to each side, for rows.
type worker struct {
	source, target *pgx.Conn
	loader         *pgx.Conn // to the target, for whatever runs the tables' own expressions
}

func (im *importer) connectWorkers(ctx context.Context) error {
	// The source has checked its foreign keys and run their cascades, and tables arrive in any order.
	const replica = "SET session_replication_role = replica;"
	settings, err := im.loaderSettings(ctx)
	if err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	for range im.Jobs {
		w := &worker{}
		im.workers = append(im.workers, w)
		if w.source, err = im.Source.Connect(ctx); err != nil {
			return fmt.Errorf("the source: %w", err)
		}
		if w.target, err = im.Target.Connect(ctx); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		if w.loader, err = im.Target.Connect(ctx); err != nil {
			return fmt.Errorf("the target: %w", err)
		}
		if err := errors.Join(execf(ctx, w.target, replica), execf(ctx, w.loader, "%s", replica+settings)); err != nil {
			return err
		}
	}
	return nil
}

// each shares items out among the workers, and stops at the first error.
func each[T any](ctx context.Context, workers []*worker, items []T, do func(context.Context, *worker, T) error) error {
	queue := make(chan T, len(items))
	for _, item := range items {
		queue <- item
	}
	close(queue)
	group, ctx := errgroup.WithContext(ctx)
	for _, w := range workers {
		group.Go(func() error {
			for item := range queue {
				if err := do(ctx, w, item); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

var errRewritten = errors.New("the table has been truncated or rewritten since the snapshot")

// read runs do with the source at a snapshot. A snapshot does not outlast a TRUNCATE, and
// row addresses do not outlast a VACUUM FULL. To lock the table against them for the whole
// import would stall the application, so they are detected, as errRewritten.
func (w *worker) read(ctx context.Context, snapshot string, t *table, do func() error) error {
	err := execf(ctx, w.source, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT %s; LOCK ONLY %s IN ACCESS SHARE MODE",
		sql.QuoteLiteral(snapshot), t.Name)
	if err != nil {
		return err
	}
	var intact bool
	err = w.source.QueryRow(ctx, `SELECT relfilenode = pg_relation_filenode(oid) FROM pg_class WHERE oid = $1::int8`, int64(t.OID)).Scan(&intact)
	if err == nil && intact {
		err = do()
	}
	if err == nil {
		err = execf(ctx, w.source, "COMMIT")
	}
	if err == nil && !intact {
		return errRewritten
	}
	return err
}
