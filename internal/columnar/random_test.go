package columnar_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// Rows above id 3000 have values at the edges of their types. Floats are sums of few powers of two, so that the order of addition makes no difference.
const randomTable = `CREATE TABLE dim AS SELECT i %% 7 AS k, nullif(i %% 4, 3) AS n, chr(97 + i %% 3) AS label FROM generate_series(1, 9) i;
	CREATE TABLE t (k int, id int, a smallint, b int, c bigint, m numeric(12,2), w numeric(20,5), f float8, r real, ok bool, d date, ts timestamp, tz timestamptz,
		s text, v varchar(9) COLLATE "C", ch char(4), icu text COLLATE "und-x-icu") %s;
	INSERT INTO t SELECT i %% 11, i, nullif(h %% 19 - 9, 3), h %% 100003 - 5000, h::int8 * (h %% 1000), nullif(h %% 2000 - 700, 0) / 8.0, h / 7.0, (h %% 64) / 16.0, nullif(h %% 9, 2) / 4.0,
		nullif(h %% 3, 2) = 0, '1999-11-01'::date + h %% 500, '1999-12-30'::timestamp + h %% 900000 * interval '7.5 s', '2021-10-30 00:00+00'::timestamptz + nullif(h %% 300, 7) * interval '13 min',
		(ARRAY['', 'a', 'ab/c', 'é/日本/x', 'A%%', 'a_', 'long enough/to need/three words', NULL])[1 + h %% 8], nullif(to_hex(h %% 300), 'a'), chr(65 + h %% 3), (ARRAY['a', 'B', 'b'])[1 + h %% 3]
	FROM generate_series(1, 3000) i, abs(hashint4(i)) h;
	INSERT INTO t (k, id, a, b, c, m, w, f, r, d, ts, tz) VALUES
		(1, 3001, 32767, 2147483647, 9223372036854775807, 9999999999.99, 999999999999999.99999, 'NaN', 'NaN', 'infinity', 'infinity', '-infinity'),
		(2, 3002, -32768, -2147483648, -9223372036854775808, 'NaN', -0.00001, 'Infinity', '-Infinity', '0001-01-01 BC', '4000-02-28 23:59:59.999999 BC', '200000-01-01')`

// grammar has the choices for each <name>. The first few of those for expressions lead to no others.
var grammar = map[string][]string{
	"int":  {"a", "b", "c", "id", "k", "7", "-3", "40000", "(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(<int> / <int>)", "(<int> % 5)", "length(<text>)", "octet_length(<text>)", "<int>::int2", "<int>::int8", "coalesce(<int>, <int>)", "CASE WHEN <bool> THEN <int> ELSE <int> END", "CASE <int> WHEN 1 THEN <int> END"},
	"num":  {"m", "w", "m", "w", "1.50", "-0.125", "m", "w", "(<num> + <num>)", "(<num> - <int>)", "(<num> * <num>)", "<int>::numeric", "extract(<part> FROM <time>)"},
	"real": {"f", "r", "f", "r", "0.25", "'NaN'::float8", "f", "r", "(<int> % 99)::float8", "date_part('<part>', <time>)"},
	"text": {"s", "v", "icu", "s", "v", "s", "v", "icu", "split_part(<text>, '/', <small>)", "left(<text>, <small>)", "substr(<text>, <small>)", "substring(<text> FROM 2 FOR <small>)"},
	"time": {"d", "ts", "tz", "d", "ts", "tz", "d", "ts", "date_trunc('<unit>', ts)", "date_trunc('<unit>', tz)", "ts::date", "d::timestamp"},
	"bool": {"ok", "a > 0", "b <= 100", "ch = 'B'", "m >= 10", "s IS NULL", "k = 3", "id < 1500", "(<int> <op> <int>)", "(<num> <op> <num>)", "(<num> <op> <int>)", "(<real> <op> <real>)", "(<int> <op> <real>)",
		"(<text> <op> <word>)", "(<text> LIKE <word>)", "(<time> <op> <instant>)", "(<time> <op> <time>)", "(<int> IN (1, 2, <small>))", "(<int> NOT IN (0, NULL))", "(<num> IN (1.25, 2))", "(<text> IN (<word>, 'a'))",
		"(<int> BETWEEN 0 AND 5)", "(<bool> AND <bool>)", "(<bool> OR <bool>)", "(NOT <bool>)", "(<key> IS NOT NULL)"},
	"op":      {"<", "<=", "=", "<>", ">=", ">"},
	"small":   {"1", "2", "3", "1", "2", "0", "-1"},
	"word":    {"'a'", "''", "'a%'", "'%/%'", "'_'", `'a\_'`, "'%日_/%'", "'B'", "'1f'"},
	"instant": {"'2000-01-01'", "'2000-01-05 03:00'::timestamp", "'2000-03-01'::date", "'2021-10-31 02:30'::timestamptz", "'infinity'"},
	"part":    {"year", "month", "day", "dow", "isodow", "doy", "week", "quarter", "hour", "minute"},
	"unit":    {"second", "minute", "hour", "day", "week", "month", "quarter", "year"},
	"key":     {"<int>", "<text>", "<time>", "<bool>", "m", "ch"},
	"ordered": {"<int>", "<text>", "<time>", "m", "w", "f"},
	"agg": {"count(*)", "count(<key>)", "count(DISTINCT <key>)", "sum(<int>)", "sum(<num>)", "sum(f)", "avg(<int>)", "avg(<num>)", "avg(r)", "min(<ordered>)", "max(<ordered>)",
		"count(*) FILTER (WHERE <bool>)", "sum(<int>) FILTER (WHERE <bool>)"},
	"rows": {"t", "t WHERE id <= 3000", "t WHERE id <= 3000 AND <bool>", "t WHERE id <= 3000 AND <bool>", "t WHERE <bool>"},
	"query": {"SELECT <agg>, <agg> FROM <rows>", "SELECT <key> AS g, <agg>, <agg> FROM <rows> GROUP BY g ORDER BY g", "SELECT <key> AS g, <key> AS h, <agg> FROM <rows> GROUP BY g, h ORDER BY 3 DESC, g, h LIMIT 7",
		"SELECT <key> AS g, count(*) FROM <rows> GROUP BY g HAVING count(*) > 2 ORDER BY g DESC NULLS LAST LIMIT 3", "SELECT id, <ordered> AS o FROM <rows> ORDER BY o DESC, id LIMIT 5 OFFSET 1",
		"SELECT <label> AS g, <agg>, <agg>, <other> FROM t <join> WHERE id <= 3000 AND <bool> GROUP BY g HAVING count(*) > 0 ORDER BY g", "SELECT <agg>, <other> FROM t <join> WHERE <bool>"},
	"join":  {"JOIN dim USING (k)", "LEFT JOIN (SELECT n, label FROM dim) dim ON n = a AND ok", "JOIN (SELECT n, label FROM dim) dim ON n < a", "RIGHT JOIN dim USING (k)", "CROSS JOIN (SELECT n, label FROM dim WHERE k < 2) dim"},
	"label": {"label", "n", "label || ch", "<key>"},
	"other": {"count(*)", "max(label)", "count(DISTINCT n)", "sum(n)", "avg(m)"},
}

var placeholder = regexp.MustCompile(`<([a-z]+)>`)

func expand(r *rand.Rand, text string, depth int) string {
	const leaves = 8
	return placeholder.ReplaceAllStringFunc(text, func(name string) string {
		choices := grammar[strings.Trim(name, "<>")]
		if depth > 4 {
			choices = choices[:min(leaves, len(choices))]
		}
		return expand(r, choices[r.IntN(len(choices))], depth+1)
	})
}

func compareRandomQueries(t *testing.T, seed uint64, count int) {
	url, _ := newSchema(t)
	plainURL := pgtest.Postgres(t)
	pgtest.Exec(t, plainURL, fmt.Sprintf(randomTable, ""))
	pgtest.Exec(t, url, fmt.Sprintf(randomTable, "USING columnar; SELECT create_distributed_table('t', 'k', shard_count => 4)"))
	cluster, plain, r := pgtest.Connect(t, url), pgtest.Connect(t, plainURL), rand.New(rand.NewPCG(seed, 0))
	answered := 0
	for i := range count {
		if i == count/2 { // the edges join the chunks
			pgtest.Exec(t, url, "VACUUM t")
		}
		query := "SET TimeZone = '" + []string{"UTC", "UTC", "Europe/Paris"}[i%3] + "'; " + expand(r, "<query>", 0)
		want, wantErr := lines(t, plain, query)
		got, err := lines(t, cluster, query)
		if wantErr == nil && err == nil {
			answered++
			require.Equal(t, want, got, query)
			continue
		}
		// Which of a row's faults comes first, or whether a row that is not needed is looked at, depends on the plan.
		var failure *pgconn.PgError
		if wantErr == nil {
			require.ErrorAs(t, err, &failure, query)
			require.Regexp(t, "^22", failure.Code, query)
			require.Regexp(t, "WHERE", query, err)
		} else if !strings.Contains(query, "WHERE") {
			require.Error(t, err, "%s: %v", query, wantErr)
		}
	}
	require.Greater(t, answered, count/2)
}

func TestRandomQueriesAgreeWithPostgreSQL(t *testing.T) {
	t.Parallel()
	compareRandomQueries(t, 1, 400)
}
