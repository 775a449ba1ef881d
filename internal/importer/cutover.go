package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
	"sherd/internal/sql"
)

var errNotNow = errors.New("the cut-over will be tried again")

// cutOver makes the target the only copy that takes writes. On success im.target is left
// in a transaction that sees it as it was at that moment.
func (im *importer) cutOver(ctx context.Context) error {
	order := slices.Clone(im.tables)
	for attempt := 1; ; attempt++ {
		if !im.Offline {
			if err := im.catchUp(ctx); err != nil {
				return err
			}
		}
		err := im.tryCutOver(ctx, order)
		if !errors.Is(err, errNotNow) {
			return err
		}
		im.say("  %s", err)
		// Each attempt holds the application up, so they get rarer.
		if !sleep(ctx, time.Duration(min(attempt, 10))*500*time.Millisecond) {
			return ctx.Err()
		}
	}
}

// tryCutOver holds the source's writers in one transaction, whose commit refuses them for
// good. So until its last step, the source goes on by itself if this process dies or stalls.
func (im *importer) tryCutOver(ctx context.Context, order []*table) error {
	holder, err := im.Source.Connect(ctx)
	if err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	defer remote.Close(holder)
	start, err := holdWriters(ctx, holder, order)
	if err != nil {
		return err
	}
	if !im.Offline {
		if err := im.applyCommitted(ctx); err != nil {
			return err
		}
	}
	patience := "1min"
	if len(im.late()) > 0 {
		patience = "0"
	}
	if err := execf(ctx, holder, "SET LOCAL idle_in_transaction_session_timeout = '%s'", patience); err != nil {
		return fmt.Errorf("the last changes took over %s, so the source has let its writes go on; %w", longestPause, errNotNow)
	}
	if err := im.baseline.check(ctx, im.source); err != nil {
		return err
	}
	if err := im.copyLate(ctx, holder); err != nil {
		return err
	}
	if err := im.carrySequences(ctx); err != nil {
		return fmt.Errorf("carry the sequences over: %w", err)
	}
	if err := execf(ctx, im.target, "BEGIN; %s; %s", strings.Join(im.resume, ";"), dropRecord); err != nil {
		return fmt.Errorf("turn the target's triggers on: %w", err)
	}
	// Once one side has committed, an interrupt would only leave more to undo.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyLimit)
	defer cancel()
	im.changedSource = true
	if err := execf(ctx, holder, "COMMIT"); err != nil {
		return fmt.Errorf("the source: %w", err)
	}
	if err := execf(ctx, im.target, "COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT FROM pg_class LIMIT 1"); err != nil {
		return fmt.Errorf("the target: %w", err)
	}
	im.say("Cut over, with writes paused for %s. The source now refuses them: point the application at Sherd.", since(start))
	return nil
}

// copyLate copies and compares the tables that the stream does not carry, while holder keeps them still.
func (im *importer) copyLate(ctx context.Context, holder *pgx.Conn) error {
	late := im.late()
	if len(late) == 0 {
		return nil
	}
	var snapshot string
	if err := holder.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&snapshot); err != nil {
		return err
	}
	if err := im.copyTables(ctx, snapshot, late); err != nil {
		return err
	}
	if left, err := im.compareTables(ctx, snapshot, late); err != nil {
		return err
	} else if len(left) > 0 {
		return fmt.Errorf("%s: %w", left[0].Name, errRewritten)
	}
	if err := im.checkLinks(ctx, func(c linkCheck) bool { return slices.ContainsFunc(late, c.concerns) }); err != nil || !im.Offline {
		return err
	}
	return im.refreshViews(ctx)
}

func (im *importer) carrySequences(ctx context.Context) error {
	names, err := values[string](ctx, im.source, `
		SELECT c.oid::regclass::text FROM pg_class c WHERE relkind = 'S' AND relpersistence <> 't'
		AND NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = (c.tableoid, c.oid, 'e'))`)
	if err != nil {
		return err
	}
	for group := range slices.Chunk(names, 200) {
		calls, err := values[string](ctx, im.source, strings.Join(mapped(group, func(name string) string {
			return fmt.Sprintf("SELECT format('setval(%%L, %%L, %%L)', %s, last_value, is_called) FROM %s", sql.QuoteLiteral(name), name)
		}), " UNION ALL "))
		if err != nil {
			return err
		}
		if err := execf(ctx, im.target, "SELECT %s", strings.Join(calls, ", ")); err != nil {
			return err
		}
	}
	return nil
}
