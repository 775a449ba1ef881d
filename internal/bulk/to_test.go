package bulk_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var filled = append(items, `INSERT INTO t SELECT (ARRAY['é,"', E'a\tb\\', '', NULL])[i % 4 + 1], i, i FROM generate_series(1, 40) i`)

// dumpsUnordered requires the same first line, and the same others in any order.
func (p *pair) dumpsUnordered(sql string, header bool) {
	p.t.Helper()
	sorted := func(o outcome) outcome {
		lines := strings.Split(o.Output, "\n")
		if header {
			slices.Sort(lines[1:])
		} else {
			slices.Sort(lines)
		}
		o.Output = strings.Join(lines, "\n")
		return o
	}
	require.Equal(p.t, sorted(p.plain.dump(p.t, sql)), sorted(p.sherd.dump(p.t, sql)), sql)
}

func TestTableTo(t *testing.T) {
	p := newPair(t, filled...)
	p.dumpsUnordered("COPY t TO STDOUT", false)
	p.dumpsUnordered("COPY t (n, note) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE *, ENCODING 'latin1')", true)
	p.dumpsUnordered("COPY t (nope) TO STDOUT", false)
	p.dumpsUnordered("COPY nope TO STDOUT", false)
	p.dumpsUnordered("COPY t TO STDOUT (HEADER match)", false)
	for _, keep := range []string{"true", "k = 3", "false"} {
		p.must("DELETE FROM t WHERE NOT " + keep)
		want, got := p.plain.dump(t, "COPY t TO STDOUT BINARY"), p.sherd.dump(t, "COPY t TO STDOUT BINARY")
		require.Equal(t, want.Tag, got.Tag)
		require.Len(t, got.Output, len(want.Output))
		p.must("DELETE FROM t")
		p.loads("COPY t FROM STDIN BINARY", got.Output)
	}
	p.dumpsUnordered("COPY t TO STDOUT CSV HEADER", true)
}

func TestQueryTo(t *testing.T) {
	p := newPair(t, filled...)
	for _, sql := range []string{
		"(SELECT * FROM t ORDER BY k) TO STDOUT",
		"(SELECT * FROM t ORDER BY k) TO STDOUT BINARY",
		"(SELECT * FROM t WHERE k < 0) TO STDOUT BINARY",
		"(SELECT * FROM t WHERE k < 0) TO STDOUT CSV HEADER",
		"(SELECT FROM t) TO STDOUT",
		`(SELECT note AS "é", sum(n), ')' FROM t GROUP BY 1 ORDER BY 2) TO STDOUT (FORMAT csv, HEADER, FORCE_QUOTE (sum), NULL 'é', ENCODING 'latin1')`,
		"((SELECT k FROM t) UNION (SELECT 0) ORDER BY 1) TO STDOUT (DELIMITER '|')",
		"(UPDATE t SET n = n + 1 WHERE k = 3 RETURNING *) TO STDOUT",
		"(UPDATE t SET n = n + 1 RETURNING 1) TO STDOUT",
		"(UPDATE t SET n = -1 WHERE k = 3 RETURNING *) TO STDOUT",
		"(DELETE FROM t) TO STDOUT",
		"(SELECT 1 INTO x) TO STDOUT",
		"(SELECT nope FROM t) TO STDOUT",
		"(SELECT k FROM t) TO STDOUT (nope)",
		"(SELECT k FROM t) TO STDOUT (FORMAT csv, FORCE_QUOTE (n))",
		"(SELECT k, n AS k FROM t ORDER BY 1, 2) TO STDOUT (FORMAT csv, FORCE_QUOTE (k))",
		"(SELECT '€') TO STDOUT (ENCODING 'latin1')",
	} {
		require.Equal(t, p.plain.dump(t, "COPY "+sql), p.sherd.dump(t, "COPY "+sql), sql)
	}
	p.same("SELECT sum(n) FROM t")
}

func TestPrivilegesAndRowSecurity(t *testing.T) {
	p := newPair(t, filled...)
	p.must("CREATE ROLE loader", "GRANT SELECT, INSERT (k) ON t TO loader",
		"CREATE TABLE u (id int GENERATED ALWAYS AS IDENTITY, n int)", distribute("u", "id"), "GRANT SELECT, INSERT ON u TO loader")
	schema := strings.Trim(p.sherd.run(t, "SELECT current_schema()").Output, `[]"`)
	require.Empty(t, p.sherd.run(t, "GRANT USAGE ON SCHEMA "+schema+" TO loader").Message)
	p.must("SET ROLE loader")
	p.loads("COPY t (k) FROM STDIN", lines(9, "10%d"))
	p.loads("COPY u (n) FROM STDIN", lines(9, "%d"))
	p.same("SELECT * FROM u ORDER BY id")
	require.Equal(t, "42501", p.load("COPY t FROM STDIN", "").Code)
	p.must("RESET ROLE", "ALTER TABLE t ENABLE ROW LEVEL SECURITY", "CREATE POLICY few ON t USING (k < 9)", "SET ROLE loader")
	require.NotEmpty(t, p.load("COPY t (k) FROM STDIN", "0\n").Code)
	p.dumpsUnordered("COPY t TO STDOUT", false)
}
