package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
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

const longestPause = 10 * time.Second

// holdWriters locks every table against writes, and returns when the first had to wait.
//
// A writer may hold one table and wait for another that is locked here. This gives up before
// the source would see that as a deadlock and end the writer. The table that it failed on
// moves to the front of order, which so comes to be the application's own.
func holdWriters(ctx context.Context, conn *pgx.Conn, order []*table) (start time.Time, err error) {
	var deadlockMillis int64
	if err := conn.QueryRow(ctx, `SELECT setting::int8 FROM pg_settings WHERE name = 'deadlock_timeout'`).Scan(&deadlockMillis); err != nil {
		return start, err
	}
	if err := execf(ctx, conn, "BEGIN; SET LOCAL idle_in_transaction_session_timeout = %d; %s", longestPause.Milliseconds(), refusal); err != nil {
		return start, fmt.Errorf("prepare the write block on the source: %w", err)
	}
	lock := func(t *table, mode string, patience time.Duration) error {
		err := execf(ctx, conn, "SET LOCAL lock_timeout = %d; LOCK ONLY %s IN %s MODE", max(1, patience.Milliseconds()), t.Name, mode)
		if remote.Failed(err, pgerrcode.LockNotAvailable, pgerrcode.DeadlockDetected) {
			copy(order[1:], order[:slices.Index(order, t)])
			order[0] = t
			return fmt.Errorf("a transaction on the source still holds %s; %w", t.Name, errNotNow)
		}
		return err
	}
	// This mode holds up no writer, and the wait is long enough to make autovacuum yield.
	for _, t := range order {
		if err := lock(t, "SHARE UPDATE EXCLUSIVE", time.Duration(deadlockMillis)*time.Millisecond+2*time.Second); err != nil {
			return start, err
		}
	}
	start = time.Now()
	deadline := start.Add(time.Duration(min(deadlockMillis, 2000)) * time.Millisecond * 3 / 4)
	var triggers strings.Builder
	for _, t := range order {
		if err := lock(t, "SHARE ROW EXCLUSIVE", time.Until(deadline)); err != nil {
			return start, err
		}
		fmt.Fprintf(&triggers, `CREATE TRIGGER %s BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s EXECUTE FUNCTION %[1]s.refuse_write();
			ALTER TABLE ONLY %[2]s ENABLE ALWAYS TRIGGER %[1]s;`, ownName, t.Name)
	}
	return start, execf(ctx, conn, "SET LOCAL lock_timeout = '1s'; %s", triggers.String())
}

// refusal is the function of the triggers that block writes. Unlike a read-only default, they
// also stop sessions that are open or waiting, and no SET gets past them.
const refusal = `
	CREATE SCHEMA ` + ownName + `;
	CREATE FUNCTION ` + ownName + `.refuse_write() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		RAISE read_only_sql_transaction USING MESSAGE = 'this database has moved to Sherd, and takes no more writes',
			HINT = 'Connect to the Sherd cluster. To go back to this copy, run "sherd import --clean".';
	END $$`

// unblock lets the source take writes again.
func unblock(ctx context.Context, conn *pgx.Conn) error {
	var blocked bool
	if err := conn.QueryRow(ctx, `SELECT to_regproc($1) IS NOT NULL`, ownName+".refuse_write").Scan(&blocked); err != nil || !blocked {
		return err
	}
	tables, err := values[string](ctx, conn, `SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgfoid = to_regproc($1)`, ownName+".refuse_write")
	if err != nil {
		return err
	}
	for _, name := range tables {
		if err := briefly(ctx, conn, name, "DROP TRIGGER "+ownName+" ON "+name, func() {}); err != nil {
			return err
		}
	}
	return execf(ctx, conn, "DROP FUNCTION %s.refuse_write; DROP SCHEMA %[1]s", ownName)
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
