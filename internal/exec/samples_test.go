package exec_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/sql"
)

// replyTo is what a client can tell of a statement.
func replyTo(t *testing.T, conn *pgx.Conn, extended bool, statement string, params ...[]byte) string {
	var result *pgconn.Result
	if extended || params != nil {
		result = conn.PgConn().ExecParams(t.Context(), statement, params, nil, nil, nil).Read()
	} else if results, err := conn.PgConn().Exec(t.Context(), statement).ReadAll(); err != nil {
		result = &pgconn.Result{Err: err}
	} else {
		result = results[len(results)-1]
	}
	if e, ok := result.Err.(*pgconn.PgError); ok { //nolint:errorlint // pgconn does not wrap it
		return e.Code
	}
	require.NoError(t, result.Err)
	return fmt.Sprintf("%s %q", result.CommandTag, result.Rows)
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// keyKinds spell the nth value of a key in all the ways that clients do.
var keyKinds = map[string][]string{
	"int":           {"%d", "-%d", "'%d'", "%d.4", "' %d'", "%d::bigint"},
	"bigint":        {"%d", "400000000%d0", "'%d'", "- %d"},
	"smallint":      {"%d", "'%d'"},
	"text":          {"'k%d'", "'it''s %d'", `E'a\\%d'`, "$$\"%d,$$", "'%d'::text", "'é%d'"},
	"varchar(6)":    {"'k%d'", "'k%d       '"},
	"uuid":          {"'%032d'", "'%032d'::uuid", "'{%032d}'"},
	"numeric":       {"%d", "%d.0", "'%d.50'"},
	"interval year": {"'%d'", "'%d years'"},
	"tiny":          {"%d", "'%d'"},
}

func TestLongStatementsAgreeWithPostgreSQL(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for _, kind := range slices.Sorted(maps.Keys(keyKinds)) {
		cluster, plain := clustertest.Shared(t, 2).Connect(t), pgtest.Connect(t, pgtest.Postgres(t))
		both := func(statement string, params ...[]byte) {
			t.Helper()
			extended := r.IntN(2) == 0 && !strings.Contains(statement, ";")
			require.Equal(t, replyTo(t, plain, extended, statement, params...), replyTo(t, cluster, extended, statement, params...), "%s: %s", kind, statement)
		}
		both(`CREATE DOMAIN tiny AS int CHECK (VALUE < 1000); CREATE TYPE mood AS ENUM ('sad', 'glad');
			CREATE TABLE a (k ` + kind + ` PRIMARY KEY, id serial, n numeric(6, 1), s varchar(5), m mood, at timestamptz DEFAULT now());
			CREATE TABLE l (LIKE a INCLUDING INDEXES); CREATE TABLE r (LIKE a INCLUDING INDEXES)`)
		_, err := cluster.Exec(t.Context(), "SELECT create_distributed_table('a', 'k'), create_reference_table('r')")
		require.NoError(t, err)
		keys := func(most int) (list []string) {
			spelling := pick(r, keyKinds[kind]...)
			for _, n := range r.Perm(300)[:1+r.IntN(most)] {
				if list = append(list, fmt.Sprintf(spelling, n)); r.IntN(60) == 0 {
					spelling = pick(r, keyKinds[kind]...)
				}
			}
			return list
		}
		for range 30 {
			table, id := pick(r, "a", "a", "a", "l", "r"), pick(r, "DEFAULT", "7")
			if table != "a" {
				id = "7"
			}
			var rows []string
			for _, key := range keys(30) {
				rows = append(rows, fmt.Sprintf("(%s, %s, %s,%s /* , */, %s)", key, id, pick(r, "1", "-2.25", "NULL", "'3'", "4::int"),
					pick(r, "'x'", "NULL", "''", "true", "12", "'a),('"), pick(r, "'sad'", "NULL", "'glad'")))
			}
			both("INSERT INTO " + table + " (k, id, n, s, m) VALUES " + strings.Join(rows, ", ") + " ON CONFLICT (k) DO UPDATE SET n = " + table + ".n + 1" +
				pick(r, "", " RETURNING k, id, n + 2, s, m, at = now()"))
			list := strings.Join(keys(40), pick(r, ", ", " /**/,"))
			both(fmt.Sprintf(pick(r,
				"SELECT k, n FROM %s WHERE k IN (%s) ORDER BY k LIMIT 25",
				"SELECT count(*), sum(n) FROM %s WHERE k IN (%s) AND id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10)",
				"SELECT count(*) FROM %s WHERE k NOT IN (%s)",
				"SELECT k IN (%[2]s) AS listed, count(*) FROM %[1]s GROUP BY 1 ORDER BY 1",
				"SELECT count(*) FROM %s x JOIN a y ON x.n = y.n WHERE x.k IN (%s) OR y.s IS NULL",
				"SELECT count(*) FROM %s x LEFT JOIN a y USING (k) WHERE k IN (%s)",
				"SELECT count(*), (SELECT max(n) FROM a WHERE k IN (%[2]s)) FROM %[1]s WHERE k IN (%[2]s)",
				"WITH gone AS (DELETE FROM %s WHERE k IN (%s) AND s = '12' RETURNING n) SELECT count(*) FROM gone JOIN a USING (n)",
				"SELECT 1; UPDATE %s SET n = n + 1 WHERE k IN (%s)",
				"DELETE FROM %s WHERE k IN (%s) AND s = 'x'",
			), table, list))
			both("SELECT k, id, n, s, m FROM " + table + " ORDER BY k")
		}
		// Each row is on the node where its key is looked for.
		both("SELECT count(*) FROM a x JOIN a y USING (k)")
		for _, key := range keys(20) {
			both("SELECT n FROM a WHERE k = " + key)
			both("SELECT count(*) FROM a WHERE k IN ($1, $2, $3)", []byte(strings.Trim(key, "'")), nil, []byte(strings.Trim(keys(1)[0], "'")))
			both("SELECT count(*) FROM a WHERE k IN ($1, $2)", []byte(strings.Trim(key, "'")), []byte(strings.Trim(keys(1)[0], "'")))
		}
		both("INSERT INTO a (k, m) VALUES (" + strings.Join(keys(1), "") + ", 'bad')" + strings.Repeat(", ("+keys(1)[0]+", NULL)", 5))
		both("INSERT INTO a (k, missing) VALUES (1, 1), (2, 2), (3, 3), (4, 4)")
		both("BEGIN; SELECT FROM l LIMIT 0; SELECT missing FROM a WHERE id IN (1, 2, 3, 4, 5, 6, 7, 8)")
		both("ROLLBACK")
	}
}

func TestLongStatementsAreNotParsed(t *testing.T) {
	conn := connect(t, "CREATE TABLE u (k int, id serial, s text)", "SELECT create_distributed_table('u', 'k')")
	send := func(length int) {
		var keys, rows []string
		for i := range length {
			keys, rows = append(keys, fmt.Sprint(1+i)), append(rows, fmt.Sprintf("(%d, %s)", i-3, []string{"NULL", "'x'"}[i*length%3%2]))
		}
		require.Equal(t, fmt.Sprint("INSERT 0 ", length, " []"), replyTo(t, conn, false, "INSERT INTO u (k, s) VALUES "+strings.Join(rows, ",")))
		require.Equal(t, fmt.Sprintf(`SELECT 1 [["%d"]]`, length), replyTo(t, conn, false, "SELECT count(*) FROM t WHERE k IN ("+strings.Join(keys, ",")+")"))
		require.Equal(t, `SELECT 1 [["1"]]`, replyTo(t, conn, false, strings.Repeat("SELECT v FROM t WHERE k = 1;", length)))
	}
	send(20)
	before := sql.Parses()
	for length := 21; length < 200; length += 17 {
		send(length)
	}
	require.Equal(t, before, sql.Parses())
}

func TestSharedDrawsLeaveNoGaps(t *testing.T) {
	const clients, each = 8, 150
	cluster := clustertest.Shared(t, 2)
	url := clustertest.InSchema(cluster.URL, cluster.NewSchema(t))
	pgtest.Exec(t, url, "CREATE TABLE u (k int, id serial)", "SELECT create_distributed_table('u', 'k')")
	var group errgroup.Group
	for range clients {
		conn := pgtest.Connect(t, url)
		group.Go(func() error {
			for i, last := 0, 0; i < each; i++ {
				var id, current int
				_, err := conn.Exec(t.Context(), "SELECT nextval('u_id_seq') WHERE $1::int % 2 = 0", i)
				if err == nil {
					err = conn.QueryRow(t.Context(), "INSERT INTO u VALUES ($1) RETURNING id", i).Scan(&id)
				}
				if current = id; err == nil && i%2 == 0 {
					err = conn.QueryRow(t.Context(), "SELECT (currval('u_id_seq') + lastval()) / 2").Scan(&current)
				}
				if err != nil || id <= last || current != id {
					return fmt.Errorf("after %d: id %d, currval %d, %w", last, id, current, err)
				}
				last = id
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	require.Equal(t, fmt.Sprint(clients*each, " ", clients*each*3/2), pgtest.Value(t, url, "SELECT count(DISTINCT id) || ' ' || (SELECT last_value FROM u_id_seq) FROM u"))
}

func TestALoneSessionKeepsItsSequenceState(t *testing.T) {
	for _, cache := range []string{"1", "1000"} {
		conn := connect(t, "CREATE TABLE u (k int, id smallserial)", "ALTER SEQUENCE u_id_seq CACHE "+cache, "SELECT create_distributed_table('u', 'k')",
			"CREATE FUNCTION latest() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN currval(''u_id_seq''); END'")
		for i := 1; i < 5; i++ {
			require.Equal(t, []int{i}, column[int](t, conn, "INSERT INTO u VALUES ($1) RETURNING id", i))
			require.Equal(t, []int{i}, column[int](t, conn, "SELECT latest()"))
		}
	}
}
