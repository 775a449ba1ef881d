// Package importer copies a live PostgreSQL database into a Sherd cluster, as a client of both.
//
//  1. It inspects both sides, says what it will change, and asks (inspect.go, plan.go).
//  2. It creates and distributes the schema in one transaction on the target (schema.go).
//  3. It publishes the source's tables (publish.go) and copies a snapshot (copy.go).
//  4. It applies the changes since that snapshot (stream.go, batch.go, apply.go).
//  5. It stops the stream exactly at a second snapshot, and compares the two sides (compare.go).
//  6. It pauses the source's writes, applies the last changes, and refuses further ones (cutover.go, block.go).
//
// An import is never resumed. Its slots are temporary, so one that is killed holds back no
// WAL. Whatever else it changes, on either side, it first records there, and the next
// import or Clean undoes that (clean.go).
package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
)

// ownName is the name of the publication, the triggers and the schemas that an import creates.
const ownName = "sherd_import"

// ErrDeclined is the result of an import whose user has said no.
var ErrDeclined = errors.New("stopped, as answered")

// Options describe an import.
type Options struct {
	Source, Target *remote.Database
	// Distribution is SQL that places the tables. If it is empty, the advice that keeps the schema does.
	Distribution string
	// Offline holds the source's writes for the whole copy, and so needs no change stream.
	Offline bool
	// Jobs is the number of connections to each side that copy at once.
	Jobs int
	// Ask puts a question to the user. Changes are applied while it waits for the second answer.
	Ask func(question string) bool
	Out io.Writer
}

type importer struct {
	Options
	*reporter
	source, target *pgx.Conn // for all but rows; they hold the locks that keep other imports out
	workers        []*worker
	stream         *stream // nil if offline

	inventory
	baseline fingerprint
	script   []string // of pg_dump
	roles    *roles
	checks   []linkCheck
	resume   []string // what turns the target's triggers back on

	changedSource, changedTarget bool
}

// Run imports a database. If it fails or ctx ends before the cut-over, it undoes its changes to both sides.
func Run(ctx context.Context, options Options) error {
	if options.Jobs < 1 {
		return errors.New("--jobs must be at least 1")
	}
	im := &importer{Options: options, reporter: &reporter{out: options.Out}}
	// A source must notice a machine that has vanished, to drop its slot and locks.
	im.Source = im.Source.With(map[string]string{
		"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "3",
		"jit": "off",
	})
	defer im.close()
	err := im.run(ctx)
	if err == nil {
		return im.finish(ctx)
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	im.close()
	return errors.Join(remote.Explained(err), im.undo(ctx))
}

func (im *importer) run(ctx context.Context) error {
	if err := im.inspect(ctx); err != nil {
		return err
	}
	im.describe()
	if err := confirm(ctx, im.Ask, "Start the import?"); err != nil {
		return err
	}
	if err := im.createSchema(ctx); err != nil {
		return err
	}
	return im.watchingSchema(ctx, func(ctx context.Context) error {
		if err := im.connectWorkers(ctx); err != nil {
			return err
		}
		if !im.Offline {
			if err := im.replicate(ctx); err != nil {
				return err
			}
		}
		return im.cutOver(ctx)
	})
}

// replicate brings the target level with the source, and keeps it so until the user wants the cut-over.
func (im *importer) replicate(ctx context.Context) error {
	if err := im.publish(ctx); err != nil {
		return err
	}
	snapshot, err := im.stream.createSlot(ctx, im.reporter)
	if err != nil {
		return err
	}
	first := im.streamed()
	if views, err := values[string](ctx, im.source, populatedViews); err != nil {
		return err
	} else if len(views) > 0 { // They may read the late tables, and are filled before the cut-over.
		first = append(first, im.late()...)
	}
	if err := im.copyTables(ctx, snapshot, first); err != nil {
		return err
	}
	if err := im.stream.start(ctx); err != nil {
		return err
	}
	if err := im.verify(ctx); err != nil {
		return err
	}
	if err := im.refreshViews(ctx); err != nil {
		return err
	}
	answer := ask(im.Ask, "Cut over now? The source will then refuse writes. Until you answer, its changes are applied.")
	for {
		select {
		case err := <-answer:
			return err
		case <-time.After(250 * time.Millisecond):
			start := time.Now()
			if err := im.applyCommitted(ctx); err != nil {
				return err
			}
			im.progress("%s; answer yes to cut over", im.stream.status(start))
		}
	}
}

// ask yields nil once the user has said yes.
func ask(user func(string) bool, question string) <-chan error {
	answer := make(chan error, 1)
	go func() {
		if !user(question) {
			answer <- ErrDeclined
		}
		close(answer)
	}()
	return answer
}

func confirm(ctx context.Context, user func(string) bool, question string) error {
	select {
	case err := <-ask(user, question):
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finish runs after the cut-over, which nothing undoes any more.
func (im *importer) finish(ctx context.Context) error {
	if im.stream != nil {
		im.stream.close()
	}
	err := im.compareAtCutOver(ctx)
	if err != nil && ctx.Err() != nil {
		err = errors.New("interrupted after the cut-over, which stands: only the last comparison was left out")
	} else if err != nil {
		err = fmt.Errorf("the comparison after the cut-over has failed, and both sides are left as they are: %w", err)
	}
	im.close()
	return errors.Join(remote.Explained(err), tidy(ctx, "the source", im.Source, unpublish))
}

func (im *importer) undo(ctx context.Context) error {
	if !im.changedSource && !im.changedTarget {
		return nil
	}
	im.say("Cleaning up.")
	var source, target error
	if im.changedSource {
		source = tidy(ctx, "the source", im.Source, unblock, unpublish)
	}
	if im.changedTarget {
		target = tidy(ctx, "the target", im.Target, dropUnfinished)
	}
	return errors.Join(source, target)
}

func (im *importer) close() {
	if im.stream != nil {
		im.stream.close()
	}
	for _, w := range im.workers {
		remote.Close(w.source)
		remote.Close(w.target)
		remote.Close(w.loader)
	}
	remote.Close(im.source)
	remote.Close(im.target)
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// values returns a query's only column.
func values[T any](ctx context.Context, conn *pgx.Conn, query string, args ...any) ([]T, error) {
	rows, _ := conn.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

func execf(ctx context.Context, conn *pgx.Conn, format string, args ...any) error {
	_, err := conn.Exec(ctx, fmt.Sprintf(format, args...))
	return err
}
