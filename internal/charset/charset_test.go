package charset

import (
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// Each table must read a sample as PostgreSQL does, and write it back the same.
func TestTablesAgreeWithPostgres(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Postgres(t))
	for name := range tables {
		spelled := 0
		for _, r := range "éßþłőğāŵșдїαשعก€ạ表日中한" {
			var theirs []byte
			if conn.QueryRow(t.Context(), "SELECT convert_to($1, $2)", string(r), string(name)).Scan(&theirs) != nil {
				continue
			}
			decoded, err := name.Decode(string(theirs))
			require.NoError(t, err, "%s %c", name, r)
			if name != "BIG5" || unicode.Is(unicode.Han, r) { // vendors disagree on the rest
				require.Equal(t, string(r), decoded, name)
			}
			require.Equal(t, string(theirs), name.Show(decoded), "%s %c", name, r)
			spelled++
		}
		require.Positive(t, spelled, name)
	}
}

func TestEverySpellingOfSJIS(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Postgres(t))
	const text = "\xfb\xfc\xfa\xb1\x87\x90"
	decoded, err := For("SJIS").Decode(text)
	require.NoError(t, err)
	require.Equal(t, "髙﨑≒", decoded)
	var theirs string
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT convert_from($1, 'SJIS')", []byte(For("SJIS").Show(decoded))).Scan(&theirs))
	require.Equal(t, decoded, theirs)
}

func TestShowReplacesWhatIsMissing(t *testing.T) {
	require.Equal(t, "\xe9?a", For("LATIN1").Show("é日a"))
}
