package sql

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
)

func shapeOf(text string) (s Shape) {
	s.Scan(text)
	return s
}

func TestShapeLiterals(t *testing.T) {
	for _, c := range []struct {
		text  string
		kind  LiteralKind
		value string
	}{
		{"-5", Int4, "5"},
		{"2147483647", Int4, "2147483647"},
		{"000000000000000000001", Int4, "000000000000000000001"},
		{"2147483649", Int8, "2147483649"},
		{"9223372036854775807", Int8, "9223372036854775807"},
		{"9223372036854775809", Numeric, "9223372036854775809"},
		{"1.", Numeric, "1."},
		{"1e3", Numeric, "1e3"},
		{"'it''s'", Text, "it's"},
		{`E'é\n\u0041'`, Text, "é\nA"},
		{"$a$'$a$", Text, "'"},
		{"'snow known'", Text, "snow known"},
	} {
		s := shapeOf(c.text)
		require.Len(t, s.Literals, 1, c.text)
		require.Equal(t, c.kind, s.Literals[0].Kind, c.text)
		require.Equal(t, c.value, s.Literals[0].Value(c.text))
	}
	for _, text := range []string{
		"2147483648", "02147483648", "9223372036854775808", "0x1E", "0b1", "1_0", "1a", "U&'a'", "B'1'", "X'f'", "N'a'", "'a'\n'b'", "'a",
		`E'\xc3\xa9'`, `E'\u00e9'`, `E'\0'`, `E'\u12'`, "'\xff'", "'\x00'", "'now'", "' NOW '", "$$now$$", `E'\tn\157w'`, "FLOAT ( 10 )",
	} {
		s := shapeOf(text)
		require.Empty(t, s.Literals, text)
		require.Equal(t, text+" ", string(s.Key))
	}
}

func TestShapeKeys(t *testing.T) {
	require.Equal(t, shapeOf("SELECT a=1,'x'").Key, shapeOf("/* id */ SELECT/**/a = 22, $$y$$ -- z").Key)
	for _, pair := range [][2]string{{"a/**/b", "ab"}, {"</**/=", "<="}, {"1", "1.0"}, {"1", "$1"}, {"'a' 'b'", "'a'\n'b'"}, {"a", "a --\xff"}} {
		require.NotEqual(t, shapeOf(pair[0]).Key, shapeOf(pair[1]).Key)
	}
	for kind, marker := range markers {
		require.Equal(t, []Literal{{Kind: LiteralKind(kind), End: len(marker)}}, shapeOf(marker).Literals)
	}
	for text, several := range map[string]bool{"a": false, "a; -- b": false, "';' b": false, "a;b": true, "a;;": true, ";a": true} {
		require.Equal(t, several, shapeOf(text).Several, text)
	}
}

// checkShape uses a key as a second text with that key.
func checkShape(t *testing.T, text string) {
	s := shapeOf(text)
	if !validText(text) {
		require.False(t, validText(string(s.Key)), "%q", text)
		return
	}
	twin := string(s.Key)
	a, errA := Parse(text)
	b, errB := Parse(twin)
	// Outside queries, the grammar looks at the values of some constants.
	if errA != nil || errB != nil || slices.ContainsFunc(a, func(s Statement) bool { return s.Tree.GetSelectStmt() == nil }) {
		return
	}
	require.Equal(t, twin, string(shapeOf(twin).Key), "%q", text)
	require.Len(t, shapeOf(twin).Literals, len(s.Literals), "%q", text)
	require.Len(t, b, len(a))
	for i := range a {
		require.True(t, Equal(blankConstants(a[i].Tree), blankConstants(b[i].Tree)), "%q", text)
	}
}

// blankConstants keeps only the type of each constant.
func blankConstants(tree *pg.Node) *pg.Node {
	Walk(tree, func(n *pg.Node) bool {
		if s := n.GetAConst().GetSval(); s != nil {
			s.Sval = ""
		} else if i := n.GetAConst().GetIval(); i != nil {
			i.Ival = 0
		} else if f := n.GetAConst().GetFval(); f != nil {
			f.Fval = floatType(f.Fval)
		} else if i := n.GetInteger(); i != nil {
			i.Ival = 0
		} else if f := n.GetSqlvalueFunction(); f != nil {
			f.Typmod = 0
		}
		return true
	})
	return tree
}

// floatType follows PostgreSQL's make_const.
func floatType(number string) string {
	if _, err := strconv.ParseInt(number, 10, 32); err == nil {
		return "int4"
	}
	if _, err := strconv.ParseInt(number, 10, 64); err == nil {
		return "int8"
	}
	return "numeric"
}

func FuzzShape(f *testing.F) {
	for _, text := range append(corpus(f), "SELECT -2147483648, -2147483649, -9223372036854775808, 1::float(30)") {
		f.Add(text)
	}
	f.Fuzz(checkShape)
}

func TestShapeOnRandomText(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for range 30_000 {
		checkShape(t, "SELECT "+randomText(r))
	}
}

func TestScanDoesNotAllocate(t *testing.T) {
	const text = `SELECT /* c */ 'a', E'b\n', $$c$$, 1.5, 12345678901, f(1)`
	s := shapeOf(text)
	require.Zero(t, testing.AllocsPerRun(10, func() {
		s.Scan(text)
		s.Literals[0].Value(text)
	}))
}

func BenchmarkScan(b *testing.B) {
	var s Shape
	b.ReportAllocs()
	for b.Loop() {
		s.Scan(pointQuery)
	}
}
