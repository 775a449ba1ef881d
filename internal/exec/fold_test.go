package exec_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func rawRows(t *testing.T, conn *pgx.Conn, query string, format int16) [][][]byte {
	result := conn.PgConn().ExecParams(t.Context(), query, nil, nil, nil, []int16{format}).Read()
	require.NoError(t, result.Err, query)
	return result.Rows
}

func randomNumeric(r *rand.Rand, size int) string {
	places := func() (text string) {
		for range r.IntN(size) {
			text += string("0000123456789995"[r.IntN(16)])
		}
		return text
	}
	return []string{"", "-"}[r.IntN(2)] + "0" + places() + "." + places()
}

func TestCoordinatorMergesAsPostgreSQLDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	words := []string{"NULL", "''", "'a'", "'a '", "'B'", "'ab'", "'é'", "'z'", "'€'", "'ÿ'", "'Š'"}
	var rows []string
	for k := range 3000 {
		g := r.IntN(1 + r.IntN(900))
		n := randomNumeric(r, 1+g%24)
		if g%7 == 0 && r.IntN(2) == 0 {
			n = "NULL"
		}
		rows = append(rows, fmt.Sprintf("(%d, %d, %s, %d, %d, %s)", k, g, words[r.IntN(len(words))], int32(r.Uint32())>>(g%32), int64(r.Uint64())>>(g%64), n))
	}
	create := `CREATE TABLE m (k int, g int, word text COLLATE "C", i int, b bigint, n numeric)`
	fill := "INSERT INTO m VALUES " + strings.Join(rows, ", ")
	url := pgtest.Postgres(t)
	pgtest.Exec(t, url, create, fill)
	oracle, conn := pgtest.Connect(t, url), connect(t, create, "SELECT create_distributed_table('m', 'k')", fill)

	queries := []string{
		"SELECT g, avg(i), avg(b), avg(n), sum(b), sum(n), count(n), min(i) FROM m GROUP BY g ORDER BY g",
		"SELECT g FROM m GROUP BY g ORDER BY avg(n) DESC, sum(b), g LIMIT 200",
		"SELECT word, avg(i) FILTER (WHERE g = 3), sum(n * i) FROM m GROUP BY word ORDER BY word DESC",
		"SELECT avg(n), avg(i::int2) FROM m WHERE g % 32 > 16",
		"SELECT avg(n), sum(n), count(*) FROM m WHERE g < 0",
		"SELECT word, k FROM m ORDER BY word NULLS FIRST, k DESC",
		"SELECT k FROM m ORDER BY (word || g)::varchar DESC, k LIMIT 500 OFFSET 300",
	}
	for _, query := range queries {
		require.Regexp(t, "in the coordinator|merged in order", strings.Join(column[string](t, conn, "EXPLAIN ANALYZE "+query), "\n"))
	}
	// These are left to a node.
	queries = append(queries,
		"SELECT g, sum(v), avg(v) FROM (SELECT g, CASE k % 500 WHEN 0 THEN 'NaN' WHEN 1 THEN 'inf' WHEN 2 THEN '-inf' ELSE n END v FROM m) s GROUP BY g ORDER BY g",
		"SELECT g, avg(n * 1e-990), avg(n * 1e990) FROM m WHERE g < 9 GROUP BY g ORDER BY g",
		`SELECT word, k FROM m ORDER BY word COLLATE "und-x-icu", k`)
	for _, encoding := range []string{"UTF8", "WIN1252"} {
		for _, c := range []*pgx.Conn{oracle, conn} {
			rawRows(t, c, "SET client_encoding = "+encoding, pgx.TextFormatCode)
		}
		for _, query := range queries {
			for _, format := range []int16{pgx.TextFormatCode, pgx.BinaryFormatCode} {
				require.Equal(t, rawRows(t, oracle, query, format), rawRows(t, conn, query, format), query)
			}
		}
	}
}

func TestSortsAWideResult(t *testing.T) {
	rows := rawRows(t, connect(t), "SELECT "+strings.Repeat("v + 1, ", 1000)+"k FROM t ORDER BY k DESC LIMIT 1", pgx.TextFormatCode)
	require.Equal(t, "1000", string(rows[0][1000]))
}

func TestPagesOfGroupsDoNotOverlap(t *testing.T) {
	conn := connect(t)
	for _, order := range []string{"", "ORDER BY count(*)"} {
		var groups []int
		for page := range 5 {
			groups = append(groups, column[int](t, conn, "SELECT v FROM t GROUP BY v "+order+" LIMIT 2 OFFSET $1", 2*page)...)
		}
		require.ElementsMatch(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, groups, order)
	}
}
