package sql

import (
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
)

func TestQuote(t *testing.T) {
	require.Equal(t, `public.a_1`, QuoteName("public", "a_1"))
	require.Equal(t, `"select"`, QuoteName("", "select"))
	for _, s := range []string{"A", "1a", "a b", `a"b`, "é", "a$", `it's \`, "null", "a\n"} {
		target := mustParse(t, "SELECT "+QuoteLiteral(s)+" "+QuoteIdent(s)).GetSelectStmt().TargetList[0].GetResTarget()
		require.Equal(t, s, target.Name)
		require.Equal(t, s, target.Val.GetAConst().GetSval().Sval)
	}
}

func TestQuoteIdentKnowsEveryKeyword(t *testing.T) {
	found := 0
	for name, token := range pg.Token_value {
		word := strings.ToLower(strings.TrimSuffix(name, "_P"))
		scanned, err := pg.Scan(word)
		require.NoError(t, err)
		if scanned.Tokens[0].KeywordKind != pg.KeywordKind_NO_KEYWORD {
			require.Equal(t, `"`+word+`"`, QuoteIdent(word))
			found++
		} else {
			require.False(t, token >= int32(pg.Token_ABORT_P) && token <= int32(pg.Token_ZONE), name)
		}
	}
	require.Greater(t, found, 480)
}
