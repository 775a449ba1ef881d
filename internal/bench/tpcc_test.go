package bench

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestTPCCReportsAnInconsistentSystem(t *testing.T) {
	// Its warehouses round their takings.
	inexact := standIn(t, "IF $2 = 'w_id' THEN ALTER TABLE bench_tpcc.warehouse ALTER w_ytd TYPE numeric(12, -1); END IF")
	pgtest.Exec(t, inexact, `CREATE FUNCTION create_reference_table(regclass) RETURNS int RETURN 0;
		CREATE FUNCTION create_distributed_function(regprocedure, text, colocate_with text) RETURNS int RETURN 0`)
	cfg := Config{Only: "tpcc-functions", Seconds: 1, Rounds: 1, Scale: 0.002, Warehouses: 2, PostgresURL: pgtest.Postgres(t), SherdURL: inexact}
	var out strings.Builder
	require.ErrorIs(t, Run(t.Context(), cfg, &out), ErrWrongAnswer)
	require.Contains(t, out.String(), " new orders/min | **wrong answer** |")
	require.Contains(t, out.String(), "break condition 1, that")
	require.Equal(t, "0", pgtest.Value(t, inexact, "SELECT count(*) FROM pg_namespace WHERE nspname = 'bench_tpcc'"))

	cfg.Warehouses = 0
	require.ErrorContains(t, Run(t.Context(), cfg, &out), "--warehouses must be")
}
