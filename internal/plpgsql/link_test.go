package plpgsql

import (
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// quoter links each variable to its name as a string. Every variable has the fields i and j, and every table the columns k and v.
type quoter struct{}

func (quoter) Relation(_, name string) (*catalog.Relation, error) {
	return &catalog.Relation{Name: name, Columns: []catalog.Column{{Name: "k"}, {Name: "v"}}}, nil
}

func (quoter) Routine(_, _ string) (*catalog.Routine, error) { return nil, nil }

func (quoter) Structure(uint32) (*catalog.Structure, error) { return nil, nil }

func (quoter) Functions(_, _ string) ([]*catalog.Function, error) { return nil, nil }

func (quoter) Code(string) (catalog.Effects, error) { return catalog.Effects{}, nil }

func (quoter) Fields(*Var) ([]string, bool) { return []string{"i", "j"}, true }

func (quoter) Value(r Ref) (*pg.Node, error) {
	return bind.Expression(sql.QuoteLiteral(r.Var.Name + r.Field))
}

func TestLinkExpandsRowsAndKeepsOutputNames(t *testing.T) {
	const merge = "MERGE INTO t USING s ON t.k = s.k WHEN "
	for text, want := range map[string]string{
		"INSERT INTO t VALUES (a.*) RETURNING x, a.*":  "INSERT INTO t VALUES ('ai', 'aj') RETURNING 'x' AS x, 'ai' AS i, 'aj' AS j",
		merge + "NOT MATCHED THEN INSERT VALUES (a.*)": merge + "NOT MATCHED THEN INSERT VALUES ('ai', 'aj')",
		merge + "MATCHED THEN DELETE RETURNING x, a.*": merge + "MATCHED THEN DELETE RETURNING 'x' AS x, 'ai' AS i, 'aj' AS j",
	} {
		t.Run(text, func(t *testing.T) {
			body, err := Parse("BEGIN "+text+"; END", header)
			require.NoError(t, err)
			linked, err := body.SQL[0].Link(quoter{})
			require.NoError(t, err)
			got, err := sql.Deparse(linked)
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	}
}
