package server_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const repeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ;"

func TestExportedSnapshots(t *testing.T) {
	const state = "SELECT (SELECT sum(v) FROM pad) || '/' || (SELECT count(*) FROM jot)"
	onBoth(t, func(t *testing.T, s *side) {
		exporter, importer, writer := s.connect(t), s.connect(t), s.connect(t)
		importer.ask("SET work_mem = '1236kB'")
		for _, begin := range []string{repeatable, "BEGIN"} {
			writer.send(resetScript)
			writer.answer()
			before := writer.ask(state)
			exporter.ask(begin)
			set := "SET TRANSACTION SNAPSHOT '" + exporter.ask("SELECT pg_catalog.pg_export_snapshot()") + "'"
			writer.ask("UPDATE pad SET v = v + 1; INSERT INTO jot VALUES (1234)")
			require.NotEqual(t, before, writer.ask(state))

			importer.ask(repeatable + "LOCK items IN ACCESS SHARE MODE;" + set)
			require.Equal(t, before, importer.ask(state))
			require.Equal(t, "40001", importer.ask("UPDATE pad SET v = 0"))
			for script, code := range map[string]string{
				"BEGIN;" + set: "0A000", repeatable + "SELECT FROM pad WHERE k = -1;" + set: "25001", repeatable + "SAVEPOINT a;" + set: "25001",
				repeatable + "SET TRANSACTION SNAPSHOT 'it''s'": "22023", repeatable + "SET TRANSACTION SNAPSHOT '0:'''": "22023",
			} {
				importer.ask("ROLLBACK")
				require.Equal(t, code, importer.ask(script), script)
			}
			exporter.ask("COMMIT")
			importer.ask("ROLLBACK")
			require.Contains(t, []string{"22023", "42704"}, importer.ask(repeatable+set))
			importer.ask("ROLLBACK")
		}
	})
}

func TestAnImportedSnapshotMissesNoMovedRows(t *testing.T) {
	sherd, _ := sides(t)
	exporter, importer, other := sherd.connect(t), sherd.connect(t), sherd.connect(t)
	other.ask("CREATE TABLE movers AS SELECT generate_series(1, 9) AS k")
	name := exporter.ask(repeatable + "SELECT pg_export_snapshot()")
	other.ask("SELECT create_distributed_table('movers', 'k')")
	importer.ask(repeatable + "SET TRANSACTION SNAPSHOT '" + name + "'")
	require.Equal(t, "12", importer.ask("SELECT count(*) FROM items"))
	require.Equal(t, "40001", importer.ask("SELECT count(*) FROM movers"))
	require.Equal(t, "9", other.ask("SELECT count(*) FROM movers"))
	importer.ask("ROLLBACK")
	other.ask("DROP TABLE movers")
}

func TestTablesFromParameters(t *testing.T) {
	const show = "SELECT attname || ' ' || format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'made'::regclass AND attnum > 0 ORDER BY attnum;" +
		"SELECT m::text FROM made m ORDER BY 1; DROP TABLE made"
	sameForAll(t, map[string]script{
		"execute": query("PREPARE q (int, mood, text) AS SELECT k, $2, $3 AS note FROM items WHERE k < $1 ORDER BY $1", `CREATE TABLE made (id) AS EXECUTE q (1 + 2, 'sad', 'it''s \')`, show,
			"CREATE TEMP TABLE made AS EXECUTE q (3, NULL, NULL) WITH NO DATA", show, "CREATE TABLE made AS EXECUTE q (1)", "CREATE TABLE made AS EXECUTE nothing",
			"PREPARE w AS DELETE FROM pad RETURNING k", "CREATE TABLE made AS EXECUTE w"),
		"text": seq(run("CREATE TEMP TABLE made AS SELECT v, $2::float8 AS f, $3::mood[] FROM items WHERE k < $1", "3", "0.1", null), syncUp, query(show),
			run("SELECT k, $1 INTO made FROM items WHERE v = $1", "v2"), syncUp, query(show), run("CREATE MATERIALIZED VIEW made AS SELECT $1::int", "1"), syncUp),
		"binary": seq(parse("", "CREATE TABLE made AS SELECT k FROM items LIMIT $1::int - 2"), describeStatement(""), bindAs("", "", inBinary, nil, int4(2)), execute("", 0), syncUp, query(show)),
	})
}
