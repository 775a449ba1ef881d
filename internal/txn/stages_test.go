package txn_test

import (
	"fmt"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

const stagesSchema = `
	CREATE TABLE items (id int, n int, v int) PARTITION BY RANGE (n);
	CREATE TABLE low_items PARTITION OF items FOR VALUES FROM (0) TO (100);
	CREATE TABLE high_items PARTITION OF items DEFAULT;
	CREATE TABLE prices (id int PRIMARY KEY, v int);
	CREATE TABLE results (id int, v int);
	CREATE TABLE rates (id int PRIMARY KEY, v int);
	CREATE TABLE notes (id int, v int);
	CREATE TABLE tasks (id int PRIMARY KEY, n int, v int);
	CREATE TABLE secrets (id int, n int, v int, hidden int);
	CREATE TABLE drops (id int, v int);
	CREATE TABLE ruled (id int, v int);
	CREATE RULE noted AS ON UPDATE TO ruled DO ALSO SELECT 0 WHERE false;
	CREATE VIEW open_tasks AS SELECT id AS task, v FROM tasks WHERE n = 1;
	CREATE SEQUENCE tickets;
	CREATE FUNCTION price_sum() RETURNS bigint STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT sum(v) FROM prices); END';
	GRANT ALL ON items, prices, results, rates, notes, tasks, open_tasks, ruled, tickets TO PUBLIC;
	GRANT SELECT (id, n, v), UPDATE ON secrets TO PUBLIC;
	GRANT UPDATE ON drops TO PUBLIC`

const stagesRows = `
	DELETE FROM items; DELETE FROM prices; DELETE FROM results; DELETE FROM rates; DELETE FROM notes;
	INSERT INTO items SELECT i, i % 2, i FROM generate_series(1, 12) i;
	INSERT INTO prices SELECT i, 10 * i FROM generate_series(1, 12) i;
	INSERT INTO rates SELECT i, i FROM generate_series(0, 3) i;
	INSERT INTO notes SELECT i, i FROM generate_series(1, 3) i;
	DELETE FROM tasks; DELETE FROM secrets; DELETE FROM drops; DELETE FROM ruled;
	INSERT INTO tasks SELECT * FROM items; INSERT INTO secrets SELECT * FROM items; INSERT INTO drops SELECT id, v FROM items; INSERT INTO ruled VALUES (1, 1)`

// overtaker changes rows in every way: into a condition and out of it, once and twice, and there and back.
const overtaker = `BEGIN;
	UPDATE prices SET v = v + 1000; UPDATE rates SET v = v + 100; UPDATE notes SET v = v + 100;
	INSERT INTO items SELECT i, 1, i FROM generate_series(11, 20) i; INSERT INTO prices VALUES (13, 1), (14, 1); INSERT INTO notes VALUES (4, 4);
	UPDATE items SET n = 1 - n WHERE id <= 4; UPDATE items SET v = v + 100 WHERE id BETWEEN 5 AND 8; UPDATE items SET v = v + 100 WHERE id IN (7, 8);
	DELETE FROM items WHERE id IN (9, 10);
	INSERT INTO tasks SELECT i, 1, i FROM generate_series(-5, 0) i; UPDATE tasks SET n = 1 - n WHERE id BETWEEN 1 AND 4;
	UPDATE tasks SET v = v + 100 WHERE id BETWEEN 5 AND 8; DELETE FROM tasks WHERE id IN (9, 10);
	UPDATE secrets SET n = 1 - n WHERE id <= 4; INSERT INTO drops VALUES (13, 1); INSERT INTO ruled VALUES (2, 2);
	COMMIT`

func contents(t *testing.T, conn *pgx.Conn) (all []string) {
	t.Helper()
	for _, table := range []string{"items", "prices", "results", "rates", "notes", "tasks", "secrets", "drops", "ruled"} {
		var rows string
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT coalesce(string_agg(t::text, ' ' ORDER BY t), '') FROM "+table+" t").Scan(&rows))
		all = append(all, rows)
	}
	return all
}

// A transaction commits between a statement's reads and its write. The outcome must be that
// of PostgreSQL, where it commits once the statement has its snapshot.
func TestOvertakenStages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	second, home := r.another(t)
	plainURL := pgtest.Postgres(t)
	// On PostgreSQL the statement waits here. A worker has nothing to wait for.
	const pause = "CREATE FUNCTION pause() RETURNS boolean STABLE LANGUAGE sql AS 'SELECT %s'"
	pgtest.Exec(t, plainURL, stagesSchema, fmt.Sprintf(pause, "pg_advisory_xact_lock_shared(1) IS NOT NULL"))
	pgtest.Exec(t, r.URL, stagesSchema, fmt.Sprintf(pause, "true"), `SELECT create_distributed_table('items', 'id'),
		create_distributed_table('prices', 'id'), create_distributed_table('results', 'id'), create_reference_table('rates'),
		create_distributed_table('tasks', 'id'), create_distributed_table('secrets', 'id'), create_distributed_table('drops', 'id')`)
	plain, plainOther := pgtest.Connect(t, plainURL), pgtest.Connect(t, plainURL)
	conn, other := pgtest.Connect(t, asTeller(t, second)), pgtest.Connect(t, r.URL)
	late := regexp.MustCompile(`(UPDATE|DELETE FROM|INSERT INTO|MERGE INTO) (public\.)?(items|results|notes|rates|tasks|open_tasks|secrets|drops|ruled)|DECLARE|FOR (NO KEY )?UPDATE`)

	overtake := func(t *testing.T, sql, overtaker string) (int, []string) {
		run(t, other, stagesRows)
		reached, released := make(chan struct{}), make(chan struct{})
		reach, release := sync.OnceFunc(func() { close(reached) }), sync.OnceFunc(func() { close(released) })
		defer release()
		for _, p := range append(r.proxies[:3:3], home) {
			parsed := false
			p.SetRule(func(m faultproxy.Message) faultproxy.Action {
				// The home node also gets statements that it is only to describe.
				if m.Role == teller && !m.FromServer {
					if parsed && m.Kind == 'B' {
						reach()
						<-released
					}
					parsed = m.Kind == 'P' && late.Match(m.Body) && !saying("EXPLAIN (")(m) && !saying("pg_collation_for")(m)
				}
				return faultproxy.Pass
			})
			defer p.SetRule(nil)
		}
		done := bySQL("", sql).later(conn)
		select {
		case <-reached:
		case got := <-done:
			require.Fail(t, "the statement was not held", "%v", got)
		}
		run(t, other, overtaker)
		release()
		got := <-done
		require.NoError(t, got.err)
		return got.total, contents(t, other)
	}
	onPostgres := func(t *testing.T, sql, overtaker string) (int, []string) {
		run(t, plainOther, stagesRows, "SELECT pg_advisory_lock(1)")
		done := bySQL("", sql).later(plain)
		await(t, "it waits", func() bool { return value(t, plainOther, "SELECT count(*) FROM pg_locks WHERE NOT granted") > 0 })
		run(t, plainOther, overtaker, "SELECT pg_advisory_unlock(1)")
		want := <-done
		require.NoError(t, want.err)
		return want.total, contents(t, plainOther)
	}

	const sum = "(SELECT sum(v) FROM prices)"
	for _, sql := range []string{
		"UPDATE items SET v = v + " + sum + " WHERE (SELECT pause()) RETURNING v",
		"UPDATE items SET v = v + " + sum + " WHERE (SELECT pause()) AND n = 1 AND random() < 2",
		"UPDATE items SET v = " + sum + " WHERE (SELECT pause()) AND id = 11",
		"EXPLAIN ANALYZE UPDATE items SET v = v + " + sum + " WHERE (SELECT pause()) AND n = 0",
		"UPDATE items i SET v = i.v + p.v FROM prices p WHERE (SELECT pause()) AND p.id = i.id % 3 + 1",
		"UPDATE items i SET v = p.v + r.v + " + sum + " FROM prices p, rates r WHERE (SELECT pause()) AND p.id = i.id AND r.id = i.id % 4",
		"UPDATE items i SET v = (SELECT v FROM prices p WHERE p.id = i.id) + " + sum + " WHERE (SELECT pause())",
		"DELETE FROM items WHERE (SELECT pause()) AND n = 1 AND v < " + sum,
		"INSERT INTO results SELECT i.id, i.v + p.v FROM items i JOIN prices p ON p.id = i.n + 1 WHERE (SELECT pause())",
		"MERGE INTO items i USING (SELECT id % 12 + 1 AS id, v FROM prices WHERE id < 13 AND (SELECT pause())) p ON i.id = p.id AND i.id NOT IN (9, 10) " +
			"WHEN MATCHED THEN UPDATE SET v = i.v + p.v WHEN NOT MATCHED THEN INSERT VALUES (p.id, 0, p.v)",
		"MERGE INTO results r USING prices p ON r.id = p.id WHEN NOT MATCHED AND (SELECT pause()) THEN INSERT VALUES (p.id, p.v + " + sum + ")",
		"WITH gone AS (DELETE FROM items WHERE (SELECT pause()) AND n = 1 RETURNING id) INSERT INTO results SELECT p.id, v FROM gone g JOIN prices p ON p.id = g.id + 1",
		"UPDATE notes SET v = v + (SELECT sum(v) FROM rates) + " + sum + " WHERE (SELECT pause())",
		"INSERT INTO notes SELECT id, v + " + sum + " FROM notes WHERE (SELECT pause())",
		"DECLARE c CURSOR FOR SELECT v + " + sum + " FROM notes WHERE (SELECT pause()); FETCH ALL FROM c",
		// A routine reads under the statement's snapshot.
		"UPDATE items SET v = v + price_sum() WHERE (SELECT pause()) RETURNING v",
		"DELETE FROM tasks WHERE (SELECT pause()) AND v < price_sum()",
		"INSERT INTO results SELECT id, v + price_sum() FROM items WHERE (SELECT pause())",
		// The join column changes.
		"UPDATE items i SET v = p.v FROM prices p WHERE (SELECT pause()) AND p.id = i.n + 1 RETURNING i.v",
		"DELETE FROM tasks t USING prices p WHERE (SELECT pause()) AND p.id = t.n + 1 RETURNING p.v",
		"MERGE INTO tasks t USING (SELECT * FROM prices WHERE (SELECT pause())) p ON p.id = t.n + 1 WHEN MATCHED THEN UPDATE SET v = p.v",
		"UPDATE tasks t SET v = (p.r).v + " + sum + " FROM (SELECT id, prices AS r, ROW(id, v) AS x FROM prices) p WHERE (SELECT pause()) AND p.id = t.id AND p.x IS NOT NULL",
		// Rows are locked as they are found.
		"WITH t AS (SELECT id FROM tasks WHERE pause() AND n = 1 FOR UPDATE) INSERT INTO results SELECT id, " + sum + " FROM t",
		"WITH t AS (SELECT id FROM tasks WHERE pause() AND n = 1 ORDER BY id FOR UPDATE) INSERT INTO results SELECT id, " + sum + " FROM t",
		"WITH t AS (SELECT id, p.v FROM tasks JOIN prices p USING (id) WHERE pause() AND n = 1 FOR UPDATE OF tasks) " +
			"INSERT INTO results SELECT id, v + " + sum + " FROM t",
		"SELECT v + " + sum + " FROM notes WHERE (SELECT pause()) FOR UPDATE",
		"SELECT id + " + sum + " FROM tasks WHERE (SELECT pause()) AND n = 1 AND id NOT BETWEEN 5 AND 8 ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED",
		"UPDATE tasks SET v = " + sum + " WHERE id IN (SELECT id FROM tasks WHERE (SELECT pause()) AND n = 1 AND id NOT BETWEEN 5 AND 8 " +
			"ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING id",
		"UPDATE tasks SET v = v + 0 * nextval('tickets') + " + sum + " WHERE (SELECT pause()) AND n = 1",
		"UPDATE tasks t SET v = p.v + 0 * nextval('tickets') FROM prices p WHERE (SELECT pause()) AND p.id = t.n + 1",
		"UPDATE tasks t SET v = " + sum + " FROM generate_series(-5, 12 + (random() * 0)::int) i WHERE (SELECT pause()) AND i = t.id",
	} {
		for _, sql := range []string{sql, inBlock(sql)} {
			t.Run(sql, func(t *testing.T) {
				wantTotal, want := onPostgres(t, sql, overtaker)
				gotTotal, got := overtake(t, sql, overtaker)
				require.Equal(t, want, got)
				require.Equal(t, wantTotal, gotTotal)
			})
		}
	}
	// These start again, and so must come out as if the other transaction had been first.
	restarted := []string{
		"UPDATE open_tasks SET v = v + " + sum + " RETURNING v",
		"UPDATE secrets SET v = v + " + sum + " WHERE n = 1",
		"UPDATE drops SET v = " + sum,
		"UPDATE ruled SET v = v + " + sum,
		"UPDATE tasks SET v = " + sum + " WHERE n = 1 OR random() > 2",
		"UPDATE tasks t SET v = p.v + " + sum + " FROM prices p WHERE p.id = t.id AND p.xmin <> '0' AND p IS NOT NULL",
		"SELECT sum(v) + " + sum + " FROM (SELECT v FROM tasks WHERE n = 1 FOR UPDATE) t",
		"SELECT v + " + sum + " FROM open_tasks FOR UPDATE",
		"SELECT t.v + p.v + " + sum + " FROM tasks t JOIN prices p USING (id) FOR UPDATE",
		"SELECT v + " + sum + " FROM tasks WHERE n = 1 ORDER BY id LIMIT 2 FOR UPDATE",
		"SELECT v + " + sum + " FROM tasks WHERE n = 1 FOR UPDATE",
		"SELECT v + " + sum + " FROM tasks WHERE n = 1 ORDER BY id FOR UPDATE",
		"SELECT t.v + p.v + " + sum + " FROM tasks t JOIN prices p USING (id) WHERE n = 1 FOR UPDATE OF t",
		"DECLARE c CURSOR FOR SELECT v + " + sum + " FROM notes FOR UPDATE; FETCH ALL FROM c",
	}
	if value(t, plain, "SHOW server_version_num") >= 170000 {
		restarted = append(restarted, "MERGE INTO tasks t USING prices p ON p.id = t.id + 1 WHEN MATCHED THEN UPDATE SET v = p.v WHEN NOT MATCHED BY SOURCE THEN DELETE")
	}
	for _, sql := range restarted {
		for _, sql := range []string{sql, inBlock("INSERT INTO results VALUES (0, 0); " + sql)} {
			t.Run(sql, func(t *testing.T) {
				run(t, plainOther, stagesRows, overtaker)
				wantTotal := value(t, plain, "%s", sql)
				gotTotal, got := overtake(t, sql, overtaker)
				require.Equal(t, contents(t, plainOther), got)
				require.Equal(t, wantTotal, gotTotal)
			})
		}
	}
	t.Run("a commit that changes only what a write assigns is no cause to start again", func(t *testing.T) {
		const sql = "UPDATE open_tasks SET v = v + " + sum + " WHERE (SELECT pause())"
		const overtaker = "UPDATE tasks SET v = v + 1; UPDATE prices SET v = v + 1"
		_, want := onPostgres(t, sql, overtaker)
		_, got := overtake(t, sql, overtaker)
		require.Equal(t, want, got)
	})
	t.Run("a row that comes to one partition as another leaves the next is not half seen", func(t *testing.T) {
		const overtaker = "DELETE FROM items WHERE id = 1; INSERT INTO items VALUES (1, 100, 0); UPDATE prices SET v = 1"
		updated, _ := overtake(t, "UPDATE items SET v = "+sum+" RETURNING v", overtaker)
		require.Equal(t, 12*12, updated)
	})
	// PostgreSQL gives up on such a row with 40001.
	t.Run("a row that has moved to another partition is not lost", func(t *testing.T) {
		updated, _ := overtake(t, "UPDATE items SET v = "+sum+" RETURNING 1", "UPDATE items SET n = 100 WHERE id = 1")
		require.Equal(t, 12, updated)
	})
	t.Run("rows that are updated all the while are neither missed nor refused", func(t *testing.T) {
		run(t, other, stagesRows)
		var stop atomic.Bool
		var updates atomic.Int64
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop.Store(true)
		for id := 1; id <= 3; id++ {
			hot := r.connect(t)
			wg.Go(func() {
				for !stop.Load() && assert.NoError(t, try(hot, fmt.Sprint("UPDATE items SET v = v + 1 WHERE id = ", id))) {
					updates.Add(1)
				}
			})
		}
		const rounds = 40
		before := 12 * 13 / 2
		for range rounds {
			require.Equal(t, 12, value(t, conn, "UPDATE items SET v = v + (SELECT min(id) FROM prices) RETURNING 1"))
		}
		stop.Store(true)
		wg.Wait()
		require.Equal(t, before+12*rounds+int(updates.Load()), value(t, conn, "SELECT sum(v) FROM items"))
	})
	t.Run("a portal of a statement that may start again loses no rows", func(t *testing.T) {
		run(t, other, stagesRows)
		run(t, conn, "BEGIN")
		rows, err := inTwoFetches(conn, "WITH t AS (SELECT task FROM open_tasks FOR UPDATE) SELECT 1 FROM t, prices WHERE id <> task")
		run(t, conn, "ROLLBACK")
		require.Equal(t, answer{total: 6 * 11}, answer{rows, err})
	})
	t.Run("a stage that cannot be planned fails only a write that needs it", func(t *testing.T) {
		run(t, conn, "UPDATE items SET v = CASE WHEN false THEN (SELECT max(1 / 0) FROM prices) ELSE "+sum+" END")
		requireCode(t, pgerrcode.DivisionByZero, try(conn, "UPDATE items SET v = (SELECT max(1 / 0) + min(v) FROM prices)"))
	})
	t.Run("a write does not find the rows that its statement has added", func(t *testing.T) {
		const sql = "WITH added AS (INSERT INTO items SELECT id + 1, 0, v FROM prices RETURNING v) UPDATE items SET v = (SELECT max(v) FROM added) RETURNING 1"
		run(t, other, stagesRows)
		require.Equal(t, 12, value(t, conn, sql))
	})
}

// Workers take jobs while others add them. Each job is taken once, and no statement is refused.
func TestJobQueue(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pgtest.Exec(t, r.URL, "CREATE TABLE jobs (id int PRIMARY KEY, taken int NOT NULL DEFAULT 0)", "GRANT ALL ON jobs TO teller",
		"SELECT create_distributed_table('jobs', 'id')")
	const jobs = 120
	var taken atomic.Int64
	var wg sync.WaitGroup
	for _, take := range []string{
		"UPDATE jobs SET taken = taken + 1 WHERE id = (SELECT id FROM jobs WHERE taken = 0 ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING 1",
		inBlock("WITH j AS (SELECT id FROM jobs WHERE taken = 0 LIMIT 3 FOR UPDATE SKIP LOCKED) UPDATE jobs SET taken = taken + 1 FROM j WHERE j.id = jobs.id RETURNING 1"),
		inBlock("UPDATE jobs SET taken = taken + 1 WHERE id IN (SELECT id FROM jobs WHERE taken = 0 ORDER BY id LIMIT 1 FOR UPDATE) RETURNING 1"),
		"UPDATE jobs SET taken = taken + 1 WHERE id IN (SELECT j.id FROM jobs j JOIN branches b ON b.id = j.id % 5 WHERE taken = 0 " +
			"ORDER BY j.id LIMIT 1 FOR UPDATE OF j SKIP LOCKED) RETURNING 1",
	} {
		conn := r.connect(t)
		wg.Go(func() {
			for deadline := time.Now().Add(patience); taken.Load() < jobs && time.Now().Before(deadline); {
				n, err := sum(conn, take)
				if taken.Add(int64(n)); !assert.NoError(t, err, take) {
					return
				}
			}
		})
	}
	producer := r.connect(t)
	for id := 0; id < jobs; id += 2 {
		assert.NoError(t, try(producer, fmt.Sprintf("INSERT INTO jobs VALUES (%d), (%d)", id, id+1)))
	}
	wg.Wait()
	require.Equal(t, jobs, value(t, producer, "SELECT count(*) FROM jobs WHERE taken = 1"))
}
