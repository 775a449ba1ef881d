package columnar_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestChunksThatAreFullByTheirOptionAreLeftAlone(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	conn := pgtest.Connect(t, url)
	run(t, conn, "CREATE TABLE t (k int PRIMARY KEY) USING columnar WITH (columnar.stripe_row_limit = 1000)", "INSERT INTO t SELECT * FROM generate_series(1, 10000)",
		"BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT count(*) FROM t")
	require.Equal(t, "10000", packed(t, url, "t"))
	pgtest.Exec(t, url, "VACUUM t")
	run(t, conn, "INSERT INTO t VALUES (0)", "COMMIT")
}

// A repeated value takes no room in a chunk, but does once the chunk is thawed.
func TestWideRowsFillChunks(t *testing.T) {
	t.Parallel()
	url, _ := newSchema(t)
	conn := pgtest.Connect(t, url)
	const sizes = "SELECT string_agg(row_count::text, ',' ORDER BY stripe_num) FROM columnar.stripe WHERE relation = 't'::regclass"
	run(t, conn, "CREATE TABLE t (s text) USING columnar")
	for range 7 {
		run(t, conn, "INSERT INTO t SELECT 'narrow' FROM generate_series(1, 1)")
	}
	run(t, conn, "INSERT INTO t SELECT repeat('x', 1 << 20) FROM generate_series(1, 140)", "VACUUM t")
	require.Equal(t, "25:1,1,1,1,1,1,1,128,12 \n", run(t, conn, sizes))
	run(t, conn, "INSERT INTO t SELECT 'narrow' FROM generate_series(1, 1)")
	require.Eventually(t, func() bool { return run(t, conn, "VACUUM t", sizes) == "25:128,12,8 \n" }, time.Minute, 100*time.Millisecond)
}
