package sql

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// checkShortcuts compares what saves a parse with what Parse finds.
func checkShortcuts(t *testing.T, text string) {
	statements, want := Parse(text)
	spans, err := Split(text)
	if require.Equal(t, want, err, "%q", text); err != nil {
		return
	}
	require.Len(t, spans, len(statements), "%q", text)
	for i, s := range statements {
		part, err := Parse(text[spans[i].Start:spans[i].End])
		require.NoError(t, err, "%q", text)
		require.True(t, Equal(s.Tree, part[0].Tree), "%q", text)
	}

	var folded Shape
	folded.Fold(text)
	var members []Literal
	for _, l := range folded.Literals {
		members = slices.AppendSeq(members, l.Members(text))
	}
	require.Equal(t, shapeOf(text).Literals, members, "%q", text)

	if rows := SplitRows(text); rows != nil && len(statements) == 1 {
		lists := statements[0].Tree.GetInsertStmt().GetSelectStmt().GetSelectStmt().GetValuesLists()
		require.Len(t, lists, rows.Len(), "%q", text)
		for i, list := range lists {
			for column, want := range list.GetList().Items {
				got, err := Parse("VALUES (" + rows.Cell(i, column) + ")")
				require.NoError(t, err, "%q", text)
				require.True(t, Equal(want, got[0].Tree.GetSelectStmt().ValuesLists[0].GetList().Items[0]), "%q", text)
			}
		}
	}
}

func FuzzShortcuts(f *testing.F) {
	for _, text := range append(corpus(f),
		"SELECT 1;; /* ; */ SELECT ';'; -- end",
		"SELECT 1; SELECT (2; SELECT 3)",
		"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT 2; END; SELECT 3",
		"CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2); SELECT 3",
		"SELECT a IN (1, 2, 3, 4, 5, 6, 7, 8, 9), b IN ('a', $$b$$, E'c', '', '', '', '', '') FROM t WHERE c IN (0, -1, 2, 3, 4, 5, 6, 7, 8, 9)",
		"INSERT INTO t (a, b[1]) VALUES (1, DEFAULT), (-2.5, DEFAULT), ('x'::text[], DEFAULT), (NULL, DEFAULT) ON CONFLICT DO NOTHING RETURNING a",
		"INSERT INTO t VALUES (1, f(2, 3)), (2, f(2, 3)), (true, f(2, 3)), (4 /* c */, f(2, 3)); SELECT 1",
		"INSERT INTO values VALUES (1), (2), (3), (4)", "INSERT INTO t VALUES (1), (2), (3), (4) UNION SELECT 5",
	) {
		f.Add(text)
	}
	f.Fuzz(checkShortcuts)
}

func TestShortcutsOnRandomText(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for range 3000 {
		checkShortcuts(t, "SELECT 1; SELECT "+randomText(r))
		checkShortcuts(t, "INSERT INTO t VALUES (1), (2), ("+randomText(r)+"), (4)")
	}
}
