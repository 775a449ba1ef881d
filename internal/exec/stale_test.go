package exec_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// layouts holds the statements that make an empty table, for each way of laying it out.
var layouts = map[string]string{
	"local":     "CREATE TABLE @ (k int, v int, n int)",
	"reference": "CREATE TABLE @ (k int, v int, n int); SELECT create_reference_table('@')",
	"by k":      "CREATE TABLE @ (k int, v int, n int); SELECT create_distributed_table('@', 'k')",
	"by v":      "CREATE TABLE @ (k int, v int, n int); SELECT create_distributed_table('@', 'v')",
	"apart":     "CREATE TABLE @ (k int, v int, n int); SELECT create_distributed_table('@', 'k', colocate_with => 'none', shard_count => 3)",
	"columnar":  "CREATE TABLE @ (k int, v int, n int) USING columnar; SELECT create_distributed_table('@', 'k')",
}

// create makes a table with ten rows for each k from 0 to 9.
func create(name, layout string) string {
	return strings.ReplaceAll(layouts[layout]+"; INSERT INTO @ SELECT i % 10, i, 0 FROM generate_series(1, 100) i", "@", name)
}

// waiter is a statement on the relation r, with the tag that it has on a table from create.
type waiter struct {
	begin, statement, tag string
	prepared, unnamed     bool
	// mayFail allows 40001, and fresh says that it has not been planned before.
	mayFail, fresh bool
}

var waiters = []waiter{
	{statement: "SELECT * FROM r", tag: "SELECT 100"},
	{statement: "SELECT k FROM r GROUP BY k", tag: "SELECT 10"},
	{statement: "SELECT * FROM r WHERE k = 1", tag: "SELECT 10", prepared: true},
	{statement: "SELECT * FROM r WHERE k = 2", tag: "SELECT 10", begin: "BEGIN"},
	{statement: "COPY (TABLE r) TO STDOUT", tag: "COPY 100"},
	{statement: "UPDATE r SET n = n + 1 WHERE k = 3", tag: "UPDATE 10"},
	{statement: "UPDATE r SET n = n + 1 WHERE k = 4", tag: "UPDATE 10", prepared: true},
	{statement: "UPDATE r SET n = n + 1 WHERE k = 5", tag: "UPDATE 10", begin: "BEGIN", mayFail: true},
	{statement: "UPDATE r SET n = n WHERE k = 6", tag: "UPDATE 10", fresh: true},
	{statement: "DELETE FROM r WHERE k = 7", tag: "DELETE 10", begin: "BEGIN", fresh: true},
	{statement: "SELECT v FROM r WHERE k = 8", tag: "SELECT 10", fresh: true},
	{statement: "COPY r TO STDOUT", tag: "COPY 100", begin: "BEGIN"},
}

func (w waiter) run(t *testing.T, conn *pgx.Conn) (pgconn.CommandTag, error) {
	switch {
	case strings.HasSuffix(w.statement, "STDOUT"):
		return conn.PgConn().CopyTo(t.Context(), &bytes.Buffer{}, w.statement)
	case strings.HasSuffix(w.statement, "STDIN"):
		return conn.PgConn().CopyFrom(t.Context(), strings.NewReader("1\t2\t0\n6\t3\t0\n"), w.statement)
	case w.prepared:
		return conn.PgConn().ExecPrepared(t.Context(), "w", nil, nil, nil).Close()
	case w.unnamed:
		result := conn.PgConn().ExecParams(t.Context(), w.statement, nil, nil, nil, nil).Read()
		for _, row := range result.Rows {
			assert.Len(t, row, len(result.FieldDescriptions), w.statement)
		}
		return result.CommandTag, result.Err
	}
	return conn.Exec(t.Context(), w.statement)
}

// behind has waiters wait for a transaction that runs change, and checks their tags.
func behind(t *testing.T, url, change string, waiters []waiter) {
	c := clustertest.Shared(t, 2)
	var nodes, conns []*pgx.Conn
	for _, node := range append([]string{c.HomeURL}, c.WorkerURLs...) {
		nodes = append(nodes, pgtest.Connect(t, node))
	}
	for _, w := range waiters {
		conn := pgtest.Connect(t, url)
		if conns = append(conns, conn); w.prepared {
			_, err := conn.PgConn().Prepare(t.Context(), "w", w.statement, nil)
			require.NoError(t, err)
		}
		// With its plan cached, it waits on a node and not to be described.
		if !w.fresh {
			run(t, conn, "BEGIN")
			_, err := w.run(t, conn)
			require.NoError(t, err, w.statement)
			run(t, conn, "ROLLBACK")
		}
		run(t, conn, w.begin)
	}
	changer := pgtest.Connect(t, url)
	run(t, changer, "BEGIN", change)
	var running sync.WaitGroup
	waits := func() (count int) {
		for _, node := range nodes {
			count += column[int](t, node, "SELECT count(*) FROM pg_locks WHERE locktype = 'relation' AND NOT granted")[0]
		}
		return count
	}
	for i, w := range waiters {
		before := waits()
		running.Go(func() {
			tag, err := w.run(t, conns[i])
			if err != nil && w.mayFail {
				assert.ErrorContains(t, err, "40001", w.statement)
			} else if assert.NoError(t, err, w.statement) {
				assert.Equal(t, w.tag, tag.String(), w.statement)
			}
			_, err = conns[i].Exec(t.Context(), "ROLLBACK")
			assert.NoError(t, err)
		})
		assert.Eventually(t, func() bool { return waits() > before }, 10*time.Second, 2*time.Millisecond, w.statement)
	}
	run(t, changer, "COMMIT")
	running.Wait()
}

func newSchema(t *testing.T) (url, schema string) {
	c := clustertest.Shared(t, 2)
	schema = c.NewSchema(t)
	return clustertest.InSchema(c.URL, schema), schema
}

func TestStatementsBehindAChangeOfColumns(t *testing.T) {
	for _, change := range []string{"ALTER v TYPE real", "ADD z int DEFAULT 1", "DROP n"} {
		t.Run(change, func(t *testing.T) {
			url, _ := newSchema(t)
			pgtest.Exec(t, url, create("r", "by k"))
			dropped := change == "DROP n" // generated SQL names it, and fails its block
			behind(t, url, "ALTER TABLE r "+change, []waiter{
				{statement: "SELECT max(v) FROM r HAVING max(v) = 100", tag: "SELECT 1"},
				{statement: "SELECT * FROM r a JOIN r b ON b.k = a.v WHERE a.k = 1", tag: "SELECT 10", begin: "BEGIN", unnamed: true, mayFail: dropped},
				{statement: "SELECT * FROM r WHERE k = 2", tag: "SELECT 10", unnamed: true},
				{statement: "SELECT * FROM r ORDER BY v LIMIT 3", tag: "SELECT 3", unnamed: true},
				{statement: "UPDATE r SET v = v WHERE k = 4 RETURNING *", tag: "UPDATE 10", unnamed: true},
				{statement: "SELECT * FROM r WHERE k = 5 FOR UPDATE", tag: "SELECT 10", begin: "BEGIN", unnamed: true},
				{statement: "SELECT * FROM r ORDER BY v LIMIT 4", tag: "SELECT 4", begin: "BEGIN", mayFail: dropped},
				{statement: "UPDATE r SET v = v WHERE k = 3 RETURNING k", tag: "UPDATE 10", begin: "BEGIN"},
			})
		})
	}
}

const swap = "ALTER TABLE r RENAME TO old; ALTER TABLE new RENAME TO r"

func TestStatementsBehindASwap(t *testing.T) {
	for _, pair := range [][2]string{
		{"local", "by k"}, {"local", "reference"}, {"by k", "local"}, {"by k", "by v"}, {"by k", "apart"}, {"by k", "columnar"}, {"columnar", "by v"}, {"reference", "by k"},
	} {
		t.Run(pair[0]+" to "+pair[1], func(t *testing.T) {
			url, _ := newSchema(t)
			pgtest.Exec(t, url, create("r", pair[0]), create("new", pair[1]))
			behind(t, url, swap, waiters)
			require.Equal(t, "20 0", pgtest.Value(t, url, "SELECT sum(n) || ' ' || (SELECT sum(n) FROM old) FROM r"))
		})
	}
}

func TestLoadsBehindASwap(t *testing.T) {
	for _, pair := range [][2]string{{"local", "reference"}, {"by k", "by v"}, {"by k", "local"}, {"columnar", "by v"}} {
		t.Run(pair[0]+" to "+pair[1], func(t *testing.T) {
			url, _ := newSchema(t)
			pgtest.Exec(t, url, create("r", pair[0]), create("new", pair[1]))
			behind(t, url, swap, []waiter{
				{statement: "COPY r FROM STDIN", tag: "COPY 2"},
				{statement: "INSERT INTO r VALUES (1, 6, 0)", tag: "INSERT 0 1"},
				{statement: "INSERT INTO r SELECT 6, generate_series(2, 3), 0", tag: "INSERT 0 2"},
			})
			require.Equal(t, "8", pgtest.Value(t, url, "SELECT count(*) FROM r WHERE v IN (2, 3, 6)"))
		})
	}
}

func TestSwapOfLikeTablesFailsNoWrite(t *testing.T) {
	url, _ := newSchema(t)
	pgtest.Exec(t, url, create("r", "by k"), create("new", "by k"))
	behind(t, url, swap, []waiter{{statement: "UPDATE r SET n = 1 WHERE k = 5", tag: "UPDATE 10", begin: "BEGIN"}})
}

func TestDropOfAnotherTableFailsNoWrite(t *testing.T) {
	url, _ := newSchema(t)
	pgtest.Exec(t, url, create("r", "by k"), create("other", "by v"))
	behind(t, url, "ALTER TABLE r ADD extra int; DROP TABLE other", []waiter{{statement: "UPDATE r SET n = 1 WHERE k = 5", tag: "UPDATE 10", begin: "BEGIN"}})
}

func TestStatementsBehindOtherReplacements(t *testing.T) {
	for name, c := range map[string]struct{ setup, change string }{
		"drop":   {create("r", "by k"), "DROP TABLE r; " + create("r", "by v")},
		"schema": {create("r", "by k") + "; CREATE SCHEMA #_a; CREATE SCHEMA #_b; " + create("#_b.r", "by v"), "ALTER TABLE r SET SCHEMA #_a; ALTER TABLE #_b.r SET SCHEMA #"},
		"view":   {create("a", "by k") + "; " + create("b", "by v") + "; CREATE VIEW r AS TABLE a", "CREATE OR REPLACE VIEW r AS TABLE b"},
	} {
		t.Run(name, func(t *testing.T) {
			url, schema := newSchema(t)
			pgtest.Exec(t, url, strings.ReplaceAll(c.setup, "#", schema))
			behind(t, url, strings.ReplaceAll(c.change, "#", schema), waiters[:len(waiters)-1]) // COPY takes no view
			require.Equal(t, "20", pgtest.Value(t, url, "SELECT sum(n) FROM r"))
		})
	}
}

func TestSwapAfterASnapshot(t *testing.T) {
	url, schema := newSchema(t)
	pgtest.Exec(t, url, create("r", "local"), create("new", "by k"))
	conn, pinned := pgtest.Connect(t, url), pgtest.Connect(t, url)
	run(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT")
	run(t, pinned, "CREATE TEMP TABLE scratch ()", "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT")
	pgtest.Exec(t, url, swap)
	tag, err := conn.Exec(t.Context(), fmt.Sprintf("TABLE %s.r", schema))
	require.NoError(t, err)
	require.Equal(t, "SELECT 100", tag.String())
	_, err = pinned.Exec(t.Context(), fmt.Sprintf("TABLE %s.r", schema))
	require.ErrorContains(t, err, "was replaced by a concurrent transaction (SQLSTATE 40001)")
}
