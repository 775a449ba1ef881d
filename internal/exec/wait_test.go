package exec_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

type outcome struct {
	tag pgconn.CommandTag
	err error
}

// blocked starts a statement, and returns once it waits for a row.
func blocked(t *testing.T, conn *pgx.Conn, statement string) <-chan outcome {
	return blockedIn(t, func() (pgconn.CommandTag, error) { return conn.Exec(t.Context(), statement) })
}

func blockedIn(t *testing.T, work func() (pgconn.CommandTag, error)) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		tag, err := work()
		done <- outcome{tag, err}
	}()
	var workers []*pgx.Conn
	for _, url := range clustertest.Shared(t, 2).WorkerURLs {
		worker, err := pgx.Connect(t.Context(), url)
		require.NoError(t, err)
		defer func() { _ = worker.Close(t.Context()) }()
		workers = append(workers, worker)
	}
	for {
		for _, worker := range workers {
			if column[bool](t, worker, "SELECT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted)")[0] {
				return done
			}
		}
		select {
		case o := <-done:
			require.FailNow(t, "the statement did not wait", "%v", o)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

func run(t *testing.T, conn *pgx.Conn, statements ...string) {
	for _, statement := range statements {
		_, err := conn.Exec(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

func TestMergeInsertsWhenItsMatchGoes(t *testing.T) {
	conn := connect(t, "CREATE TABLE acc (k int, id serial, e text)", "SELECT create_distributed_table('acc', 'k')")
	other := another(t, conn)
	for _, on := range []string{"acc.k = s.k AND acc.e = s.e", "acc.e = s.e"} {
		for change, want := range map[string][]string{"DELETE FROM acc": {"a"}, "UPDATE acc SET e = 'b'": {"a", "b"}, "UPDATE acc SET id = 0": {"matched"}} {
			run(t, conn, "TRUNCATE acc", "INSERT INTO acc (k, e) VALUES (1, 'a')", "BEGIN", change)
			done := blocked(t, other, "MERGE INTO acc USING (VALUES (1, 'a')) s (k, e) ON "+on+
				" WHEN MATCHED THEN UPDATE SET e = 'matched' WHEN NOT MATCHED THEN INSERT (k, e) VALUES (s.k, s.e)")
			run(t, conn, "COMMIT")
			o := <-done
			require.NoError(t, o.err)
			require.Equal(t, "MERGE 1", o.tag.String())
			require.Equal(t, want, column[string](t, conn, "SELECT e FROM acc ORDER BY e"), change)
		}
	}
}

func TestMovedRowIsNotMissed(t *testing.T) {
	// Keys 1 and 6 are on different workers.
	conn := connect(t, "CREATE TABLE m (k int, id int, n int) PARTITION BY LIST (id)", "CREATE TABLE m1 (n int, id int, k int)",
		"ALTER TABLE m ATTACH PARTITION m1 DEFAULT", "SELECT create_distributed_table('m', 'k')", "CREATE VIEW mv AS SELECT * FROM m")
	other := another(t, conn)
	race := func(statement string) outcome {
		run(t, conn, "DELETE FROM m", "INSERT INTO m VALUES (1, 1, 0)", "BEGIN", "UPDATE m SET k = 6, n = 1")
		done := blocked(t, other, statement)
		run(t, conn, "COMMIT")
		return <-done
	}
	for _, statement := range []string{
		"UPDATE m SET n = n + 1 WHERE id = 1",
		"DELETE FROM m",
		"UPDATE mv SET n = 5 WHERE id = 1",
		"UPDATE m SET n = 5 FROM t WHERE t.v = m.id AND t.k < 10",
		"MERGE INTO m USING (VALUES (1)) s (id) ON m.id = s.id WHEN MATCHED THEN DELETE",
		"SELECT FROM m WHERE id = 1 ORDER BY n FOR UPDATE",
		"SELECT FROM m WHERE id = 1 FOR SHARE",
	} {
		o := race(statement)
		require.NoError(t, o.err, statement)
		require.EqualValues(t, 1, o.tag.RowsAffected(), statement)

		run(t, other, "BEGIN")
		require.ErrorContains(t, race(statement).err, "40001", statement)
		run(t, other, "ROLLBACK")
	}
	// The moved row no longer qualifies, so nothing is missed.
	run(t, other, "BEGIN")
	o := race("UPDATE m SET n = 7 WHERE n = 0")
	require.NoError(t, o.err)
	require.Zero(t, o.tag.RowsAffected())
}

const free = "SELECT count(*) FROM (SELECT FROM t FOR UPDATE SKIP LOCKED) x"

func TestRowsAreLockedInOrder(t *testing.T) {
	conn := connect(t)
	waiter, watcher := another(t, conn), another(t, conn)
	for _, limit := range []string{"", "LIMIT 30"} {
		for _, held := range []int{1, 6, 17} {
			run(t, conn, "BEGIN", fmt.Sprint("UPDATE t SET v = v WHERE k = ", held))
			done := blocked(t, waiter, "SELECT k FROM t WHERE k <= 30 ORDER BY k "+limit+" FOR UPDATE")
			require.Equal(t, []int{1000 - held}, column[int](t, watcher, free))
			run(t, conn, fmt.Sprint("SELECT FROM t WHERE k > ", held, " FOR UPDATE NOWAIT"), "COMMIT")
			o := <-done
			require.NoError(t, o.err)
			require.EqualValues(t, 30, o.tag.RowsAffected())
		}
	}
}

func TestFewRowsAreLocked(t *testing.T) {
	conn := connect(t)
	watcher := another(t, conn)
	for statement, locked := range map[string]int{
		"WITH a AS (UPDATE t SET v = v WHERE k = 5 RETURNING k + 1 AS next) UPDATE t SET v = v FROM a WHERE k = next":                 2,
		"SELECT x.k FROM unnest('{1,2}'::int[]) w, LATERAL (SELECT k FROM t WHERE v = w ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED) x": 2,
		"SELECT x.k FROM t o, LATERAL (SELECT k FROM t WHERE v = o.k ORDER BY k LIMIT 2 FOR UPDATE) x WHERE o.k < 3":                  4,
		"SELECT k FROM t WHERE pg_try_advisory_xact_lock(k) ORDER BY k LIMIT 1 FOR UPDATE SKIP LOCKED":                                1,
		"SELECT * FROM (SELECT k FROM t ORDER BY k FOR UPDATE SKIP LOCKED) x LIMIT 1":                                                 1,
	} {
		run(t, conn, "BEGIN", statement)
		require.Equal(t, []int{1000 - locked}, column[int](t, watcher, free), statement)
		require.Equal(t, []bool{true}, column[bool](t, watcher, "SELECT pg_try_advisory_xact_lock(2)"), statement)
		run(t, conn, "ROLLBACK")
	}
}
