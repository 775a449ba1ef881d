package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMovesAreCheckedAndReported(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, Run(t.Context(), Config{
		Seconds: 1, Rounds: 1, Scale: 1, Only: "accounts", Moves: Moves{Rows: 2000, Tenant: 100},
		SherdURL: clustertest.New(t, 2, 0).URL, PostgresURL: pgtest.Postgres(t),
	}, &out))
	require.Regexp(t, `^Sherd moved a quarter of 2,000 rows of bench_accounts in .*\nSherd moved a tenant of 100 rows in .*\n$`, out.String())
}
