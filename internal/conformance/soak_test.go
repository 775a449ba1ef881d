//go:build soak

package conformance

import (
	"testing"

	"sherd/internal/pgtest"
)

func TestTutorialSoak(t *testing.T) { runTutorial(t, 10_000_000) }

func TestPostGISSoak(t *testing.T) {
	cluster, plain := extended(t, "postgis")
	for _, url := range []string{cluster, plain} {
		pgtest.Exec(t, url, "CREATE EXTENSION postgis; CREATE TABLE t AS SELECT i AS k, ST_Point(i % 13 / 3.0, i % 7, 4326) AS place FROM generate_series(1, 1000) i")
	}
	pgtest.Exec(t, cluster, "SELECT create_distributed_table('t', 'k')")
	for query, partial := range map[string]string{
		"SELECT k % 2, ST_XMax(ST_Extent(place)), ST_Extent(place) FILTER (WHERE k = 1) FROM t GROUP BY 1 ORDER BY 1":  "st_extent",
		"SELECT ST_AsEWKT(ST_Normalize(ST_Union(place))), ST_NPoints(ST_MemUnion(place)) FROM t":                       "st_union",
		"SELECT count(*) FROM t WHERE ST_DWithin(ST_Transform(place, 3857), 'SRID=3857;POINT(0 0)'::geometry, 200000)": "st_transform",
	} {
		requireSplit(t, cluster, plain, query, partial)
	}
}
