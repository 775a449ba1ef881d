package exec_test

import (
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// another opens a second session on conn's schema.
func another(t *testing.T, conn *pgx.Conn, statements ...string) *pgx.Conn {
	other, err := pgx.ConnectConfig(t.Context(), conn.Config())
	require.NoError(t, err)
	t.Cleanup(func() { _ = other.PgConn().Conn().Close() })
	for _, statement := range statements {
		_, err := other.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	return other
}

func TestOnlyReturnedRowsAreLocked(t *testing.T) {
	first := connect(t, "BEGIN")
	second, third := another(t, first, "BEGIN"), another(t, first, "BEGIN")
	const next = "SELECT k FROM t ORDER BY k LIMIT 3 FOR UPDATE SKIP LOCKED"
	require.Equal(t, []int{1, 2, 3}, column[int](t, first, next))
	require.Equal(t, []int{4, 5, 6}, column[int](t, second, next))
	require.Equal(t, []int{7}, column[int](t, third, "SELECT k FROM t WHERE k > 6 ORDER BY k LIMIT 1 FOR UPDATE NOWAIT"))
	require.Equal(t, []int{8, 9, 10}, column[int](t, second, "SELECT k FROM t WHERE k > 6 ORDER BY k LIMIT 3 FOR UPDATE SKIP LOCKED"))
	// Every row of b passes its own conditions, and the join keeps one.
	require.Equal(t, []int{21}, column[int](t, first, "SELECT b.k FROM t a JOIN t b ON b.k = a.v + 20 WHERE a.k = 11 FOR UPDATE NOWAIT"))
	require.Equal(t, []int{7, 12, 13, 14, 15, 16, 17, 18, 19, 20, 22},
		column[int](t, third, "SELECT k FROM t WHERE k <= 22 ORDER BY k FOR UPDATE SKIP LOCKED"))
}

func TestQueueGivesEachRowOnce(t *testing.T) {
	for name, policy := range map[string]string{"skipping": "SKIP LOCKED", "waiting": ""} {
		t.Run(name, func(t *testing.T) {
			const workers, each = 4, 25
			conn := connect(t)
			var wg sync.WaitGroup
			for range workers {
				worker := another(t, conn)
				wg.Go(func() {
					for range each {
						tag, err := worker.Exec(t.Context(),
							"UPDATE t SET v = v - 100 WHERE k = (SELECT k FROM t WHERE v >= 0 ORDER BY k LIMIT 1 FOR UPDATE "+policy+")")
						if err != nil || tag.RowsAffected() != 1 {
							t.Errorf("%s, %v", tag, err)
						}
					}
				})
			}
			wg.Wait()
			require.Equal(t, []int{workers * each}, column[int](t, conn, "SELECT count(*) FROM t WHERE v BETWEEN -100 AND -1"))
		})
	}
}
