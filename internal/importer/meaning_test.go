package importer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// testMeaning imports what the checksums do not cover: defaults, the order of columns, and what is computed anew.
func testMeaning(t *testing.T, source string) {
	pgtest.Exec(t, source, "ALTER SYSTEM SET TimeZone = 'Asia/Tokyo'", "ALTER ROLE CURRENT_USER SET search_path = app, public", "SELECT pg_reload_conf()")
	defer pgtest.Exec(t, source, "ALTER SYSTEM RESET TimeZone", "ALTER ROLE CURRENT_USER RESET search_path", "SELECT pg_reload_conf()")
	require.Eventually(t, func() bool { return pgtest.Value(t, source, "SHOW TimeZone") == "Asia/Tokyo" }, time.Minute, 10*time.Millisecond)
	pgtest.Exec(t, source, `CREATE SCHEMA app;
		CREATE FUNCTION day_of(at timestamptz) RETURNS date LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN at::date; END';
		CREATE FUNCTION is_on(at timestamptz, day date) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN day_of(at) = day; END';
		CREATE TABLE visits (id int PRIMARY KEY, at timestamptz, day date CHECK (is_on(at, day)));
		CREATE TABLE calls (id int PRIMARY KEY, at timestamptz); CREATE INDEX ON calls (day_of(at));
		INSERT INTO visits VALUES (1, '2020-01-02 03:00', '2020-01-02'); INSERT INTO calls SELECT id, at FROM visits;
		CREATE UNLOGGED TABLE hits AS SELECT 1 AS n;
		CREATE MATERIALIZED VIEW daily AS SELECT at::date AS day, at::text, (SELECT count(*) FROM hits) FROM calls;
		CREATE TABLE base (a int); CREATE TABLE heir (b int) INHERITS (base); ALTER TABLE base ADD c int;
		CREATE TABLE history (was heir); INSERT INTO history VALUES ((1, 2, 3))`)
	f := newFixture(t, source, newTarget(t))
	f.options.Distribution = "SELECT create_distributed_table('app.visits', 'id'), create_distributed_table('app.calls', 'id')"
	f.atCutOver = func() bool {
		pgtest.Exec(t, source, "INSERT INTO visits VALUES (2, '2020-01-03 03:00', '2020-01-03')")
		return true
	}
	require.NoError(t, f.run(t.Context()))
	f.requireEqual()
	require.Contains(t, f.output.String(), "TimeZone=Asia/Tokyo")
	for _, query := range []string{
		"SELECT max(at)::text FROM visits", "SELECT (was).b FROM history",
		"SELECT count(*) FROM calls WHERE day_of(at) = '2020-01-02'",
	} {
		require.Equal(t, pgtest.Value(t, source, query), pgtest.Value(t, f.target+"&enable_seqscan=off", query), query)
	}
}
