package importer

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestChunksCoverEachRowOnce(t *testing.T) {
	url := pgtest.Postgres(t)
	pgtest.Exec(t, url, "CREATE TABLE t AS SELECT generate_series(1, 5000) AS id")
	// The table has 23 pages, and may have grown or shrunk since it was measured.
	for _, pages := range []int64{0, 1, 7, 23, 100} {
		chunks := (&table{Pages: pages, Bytes: 5 * chunkBytes}).chunks()
		require.Len(t, chunks, int(min(max(pages, 1), 5)))
		union := "SELECT id FROM t WHERE false"
		for _, c := range chunks {
			union += " UNION ALL SELECT id FROM t WHERE " + c.condition
		}
		require.Equal(t, "5000 5000", pgtest.Value(t, url, "SELECT count(*) || ' ' || count(DISTINCT id) FROM ("+union+") u"))
	}
}
