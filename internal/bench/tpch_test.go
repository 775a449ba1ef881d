package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestTPCHKeepsAndChecksItsTables(t *testing.T) {
	cfg := Config{Only: "q1|q6", Seconds: 1, Rounds: 1, Scale: 1, PostgresURL: pgtest.Postgres(t), SherdURL: clustertest.New(t, 1, 0).URL}
	run := func(o TPCH) (string, error) {
		var out strings.Builder
		o.Timeout, cfg.TPCH = time.Minute, &o
		err := Run(t.Context(), cfg, &out)
		return out.String(), err
	}
	out, err := run(TPCH{Scale: 0.001, Keep: true})
	require.NoError(t, err)
	require.Contains(t, out, "| 2 of 2 |")

	_, err = run(TPCH{Scale: 1, NoLoad: true})
	require.ErrorContains(t, err, "scale factor 1 are not loaded")

	pgtest.Exec(t, cfg.SherdURL, "DELETE FROM bench_tpch.lineitem WHERE l_shipdate < '1993-01-01'")
	out, err = run(TPCH{Scale: 0.001, NoLoad: true})
	require.ErrorIs(t, err, ErrWrongAnswer)
	require.Contains(t, out, "- q1 on Sherd: wrong answer")
	require.Contains(t, out, "| 1 of 2 |")

	_, err = run(TPCH{Scale: 0.001})
	require.NoError(t, err)
	require.Equal(t, "0", pgtest.Value(t, cfg.SherdURL, "SELECT count(*) FROM pg_namespace WHERE nspname = 'bench_tpch'"))
}

func TestColumnarQueriesAgree(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	require.NoError(t, Run(t.Context(), Config{Seconds: 1, Rounds: 1, Scale: 1, PostgresURL: pgtest.Postgres(t), SherdURL: clustertest.New(t, 2, 0).URL,
		TPCH: &TPCH{Scale: 0.004, Timeout: time.Minute, Columnar: true}}, &out))
	require.Contains(t, out.String(), "| 22 of 22 |")
}

func TestTPCHReport(t *testing.T) {
	took := func(seconds float64) outcome { return outcome{samples: []sample{{rate: 1 / seconds}}} }
	require.Equal(t, `| Query | PostgreSQL | Sherd | Ratio |
| --- | --- | --- | --- |
| q1 | 1,000 ms | 500 ms | 0.50 |
| q2 | 250 ms | 2,000 ms | 8.00 |
| q3 | 1,000 ms | timed out | - |
| Geometric mean |  | 2 of 3 | 2.00 |
| Worst |  | q2 | 8.00 |

- q3 on Sherd: timed out
`, tpchReport([]string{"PostgreSQL", "Sherd"}, []timing{
		{"q1", []outcome{took(1), took(0.5)}},
		{"q2", []outcome{took(0.25), took(2)}},
		{"q3", []outcome{took(1), {err: errTimeout}}},
	}))
}
