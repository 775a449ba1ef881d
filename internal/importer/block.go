package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"sherd/internal/remote"
)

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
