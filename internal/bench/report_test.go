package bench

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

func rounds(rates ...float64) outcome {
	var o outcome
	for _, rate := range rates {
		o.samples = append(o.samples, sample{rate: rate, cpu: 20 * time.Millisecond, units: 1000})
	}
	return o
}

func TestMedian(t *testing.T) {
	require.Equal(t, 5.0, median([]float64{5}))
	require.Equal(t, 2.0, median([]float64{9, 1, 2}))
	require.Equal(t, 2.5, median([]float64{3, 9, 1, 2}))
	require.True(t, math.IsNaN(median(nil)))
}

func TestRatioPairsRounds(t *testing.T) {
	// The ratio of the medians would be 0.45.
	require.Equal(t, 0.5, rounds(50, 90, 360).ratioTo(rounds(100, 200, 400)))
}

func TestReport(t *testing.T) {
	read := &workload{id: "read", title: "Read", script: "SELECT 1;", target: 0.7}
	load := &workload{id: "load", title: "Load", copy: true, target: 1.6}
	join := &workload{id: "join", title: "Join", query: "SELECT 1", target: 0.6}
	refused := &pgconn.PgError{Severity: "ERROR", Code: pgerrcode.FeatureNotSupported, Message: "not\nyet"}
	lateFailure := rounds(9)
	lateFailure.err = errors.New("gone")

	require.Equal(t, `| Workload | plain | Sherd | peer | Target | Result | Sherd / peer | Coordinator CPU |
| --- | --- | --- | --- | --- | --- | --- | --- |
| Read | 20,000 tps | 0.70 | 0.010 | 0.70 | met | 70.00 | 20.0 µs/statement |
| Load | 2,000 ms | 1.50 | **wrong answer** | 1.60 | missed | - | 20000 ns/row |
| Join | 250 ms | refused | 0.25 | 0.60 | missed | - | - |
| Join | failed | - | - | 0.60 | - | 2.00 | 20.0 µs/statement |

- load on peer: wrong answer: 1 rows, want 2
- join on Sherd: ERROR: not yet (SQLSTATE 0A000)
- join on plain: gone
`, report([]string{"plain", "Sherd", "peer"}, []result{
		{read, []outcome{rounds(20000), rounds(14000), rounds(200)}},
		{load, []outcome{rounds(0.5), rounds(0.75), {err: fmt.Errorf("%w: 1 rows, want 2", ErrWrongAnswer)}}},
		{join, []outcome{rounds(4), {err: refused}, rounds(1)}},
		{join, []outcome{lateFailure, rounds(2, 2), rounds(1, 1)}},
	}))
}
