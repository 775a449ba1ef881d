package sql

import (
	"slices"
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"sherd/internal/pgerr"
)

func TestParseSpans(t *testing.T) {
	text := "SELECT 'é';; /* c */ SELECT 2 ;SELECT 3"
	statements, err := Parse(text)
	require.NoError(t, err)
	var spans []string
	for _, s := range statements {
		spans = append(spans, text[s.Start:s.End])
	}
	require.Equal(t, []string{"SELECT 'é'", " /* c */ SELECT 2 ", "SELECT 3"}, spans)

	statements, err = Parse(" ; -- nothing")
	require.NoError(t, err)
	require.Empty(t, statements)
}

func TestParseErrors(t *testing.T) {
	for _, c := range []struct {
		text, code, message string
		position            int32
	}{
		{"SELECT 'é' FROM FROM", "42601", `syntax error at or near "FROM"`, 17},
		{"SELECT (", "42601", "syntax error at end of input", 9},
		{"SELECT 'not implemented", "42601", `unterminated quoted string at or near "'not implemented"`, 8},
		{"SELECT 'é', $1and true", "42601", `trailing junk after parameter at or near "$1and"`, 13},
		{"SELECT 1::float(0)", "22023", "precision for type float must be at least 1 bit", 17},
		{"SELECT f() OVER (ROWS UNBOUNDED FOLLOWING)", "42P20", "frame start cannot be UNBOUNDED FOLLOWING", 23},
		{"SELECT UNIQUE (SELECT 1)", "0A000", "UNIQUE predicate is not yet implemented", 8},
		{"CREATE ROLE none", "42939", `role name "none" is reserved`, 13},
		{`SELECT E'\u12'`, "22025", "invalid Unicode escape", 10},
		{`SELECT U&'\12'`, "42601", "invalid Unicode escape", 11},
		{`SELECT E'\xff'`, "22021", `invalid byte sequence for encoding "UTF8": 0xff`, 0},
		{"SELECT '\xc3('", "22021", `invalid byte sequence for encoding "UTF8": 0xc3 0x28`, 0},
		{"SELECT 1\x00; SELECT 2", "22021", `invalid byte sequence for encoding "UTF8": 0x00`, 0},
	} {
		_, err := Parse(c.text)
		want := pgerr.New(c.code, "%s", c.message)
		want.Position = c.position
		require.Equal(t, want, err, c.text)
	}
}

// FuzzParse checks Parse's trees against the library's protobuf output.
func FuzzParse(f *testing.F) {
	for _, text := range append(corpus(f), lexerSeeds...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, err := Parse(text)
		if err != nil {
			require.NotEqual(t, "XX000", pgerr.From(err).Code, "%v", err)
			return
		}
		if slices.ContainsFunc(statements, func(s Statement) bool { return hasStandIns(s.Tree) }) {
			return
		}
		want, err := pg.Parse(text)
		require.NoError(t, err)
		require.Len(t, statements, len(want.Stmts))
		for i, s := range statements {
			require.True(t, proto.Equal(want.Stmts[i].Stmt, s.Tree))
			require.True(t, Equal(s.Tree, mustParse(t, text[s.Start:s.End])))
		}
	})
}

// nest is head, then n times open, then core, then n times close.
type nest struct{ head, open, core, close string }

func (s nest) text(n int) string {
	return s.head + strings.Repeat(s.open, n) + s.core + strings.Repeat(s.close, n)
}

func TestDeepInput(t *testing.T) {
	nests := []nest{
		{"SELECT ", "(", "1", ")"},
		{"SELECT ", "f(", "1", ")"},
		{"SELECT ", "f(a OR b AND ", "1", ")"},
		{"SELECT ", "f() OVER (ORDER BY ", "1", ")"},
		{"SELECT ", "json_objectagg(1: ", "1", ")"},
		{"SELECT ", "(SELECT ", "1", ")"},
		{"SELECT ", "a[", "1", "]"},
		{"SELECT ARRAY", "[", "1", "]"},
		{"SELECT ", "(", "a", ").b"},
		{"SELECT ", "(", "a", "+1+1+1+1+1+1+1+1, 2)"},
		{"SELECT ", "NOT ", "a", ""},
		{"SELECT ", "- ", "a", ""},
		{"SELECT ", "CASE WHEN a THEN ", "1", " END"},
		{"SELECT ", "CASE WHEN a THEN t.end + ", "1", " END"},
		{"SELECT ", "* FROM (SELECT ", "1", ") s"},
		{"", "WITH a AS (", "SELECT 1", ") SELECT 1"},
		{"SELECT GROUP BY ", "GROUPING SETS (", "a", ")"},
		{"SELECT FROM a ", "JOIN a ", "", "ON true "},
		{"", "CREATE FUNCTION f() BEGIN ATOMIC SELECT 1 end; ", "SELECT 1", "; END"},
	}
	for _, link := range []string{
		"+1", "+t.and", "||CASE WHEN a THEN 1 END", "::int", ` COLLATE "C"`, " IS NULL", " ISNULL", " IS NOT TRUE", " IN (1, 2)",
		" = ANY (a)", " AT TIME ZONE 'x'", " OPERATOR(s.+) 1", " BETWEEN 1 AND 2 ISNULL", " LIKE NOT a",
		" UNION SELECT 1, 2", " case UNION SELECT 1 end UNION SELECT 1", " INTERSECT SELECT 1",
	} {
		nests = append(nests, nest{"SELECT a", "", "", link})
	}
	nests = append(nests, nest{"SELECT FROM a", "", "", " JOIN a ON b AND c"}, nest{"SELECT FROM a", "", "", " CROSS JOIN a"})

	for _, s := range nests {
		t.Run(s.text(1), func(t *testing.T) {
			_, err := Parse(s.text(100_000))
			require.True(t, pgerr.Is(err, "54001"), "%v", err)

			// The deepest text that reaches the library must not overflow its stack.
			n := MaxDepth
			for checkTokens(s.text(n), MaxDepth) != nil {
				n -= n/20 + 1
			}
			require.Greater(t, n, 200)
			statements, err := Parse(s.text(n))
			if err == nil {
				_, err = Deparse(statements[0].Tree)
			}
			require.True(t, err == nil || pgerr.Is(err, "54001"), "%v", err)
		})
	}
}

func TestLongFlatInput(t *testing.T) {
	for _, text := range []string{
		"SELECT a IN (0" + strings.Repeat(", -1", 100_000) + ")",
		"INSERT INTO t VALUES (0)" + strings.Repeat(", (1)", 100_000),
		"SELECT WHERE a" + strings.Repeat(" AND a BETWEEN 1 AND 2", 10_000),
		"SELECT WHERE a" + strings.Repeat(" OR NOT a AND b IS NULL", 10_000),
		"SELECT CASE" + strings.Repeat(" WHEN a = 1 THEN -b", 5000) + " END",
		"SELECT 1" + strings.Repeat(" UNION ALL SELECT a + 1 FROM t WHERE a = 1", 1000),
		"SELECT a" + strings.Repeat(" || b::text", 1000),
		"SELECT " + strings.Repeat("(", 1000) + "a" + strings.Repeat(" OR b = 1)", 1000),
	} {
		mustDeparse(t, mustParse(t, text))
	}
	statements, err := Parse(strings.Repeat("SELECT 1 UNION SELECT CASE WHEN a THEN 1 END;", 5000))
	require.NoError(t, err)
	require.Len(t, statements, 5000)
}

func TestOversizedInput(t *testing.T) {
	for _, text := range []string{
		"SELECT 1" + strings.Repeat(",1", 4_000_000),
		// Each level doubles the tree.
		nest{"", "UPDATE t SET (a, b) = (WITH u AS (", "SELECT 1", ") SELECT 1, 2)"}.text(50),
	} {
		_, err := Parse(text)
		require.True(t, pgerr.Is(err, "54000"), "%v", err)
	}
}

func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		if _, err := Parse(pointQuery); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkLibraryParse is the baseline for BenchmarkParse.
func BenchmarkLibraryParse(b *testing.B) {
	for b.Loop() {
		if _, err := pg.Parse(pointQuery); err != nil {
			b.Fatal(err)
		}
	}
}
