package admin_test

import (
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"
)

func TestNamesAndViewsOfCitus(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, `CREATE TABLE a (k int); CREATE TABLE b (k int); CREATE TABLE l (k int); CREATE TYPE mood AS ENUM ();
		SELECT create_distributed_table('a', 'k', 'hash'::citus.distribution_type), create_distributed_table('b', 'k');
		INSERT INTO a SELECT generate_series(1, 100); SET citus.enable_repartition_joins = true;
		CREATE FUNCTION size_of(t regclass) RETURNS text LANGUAGE plpgsql AS $$BEGIN RETURN (SELECT table_size FROM public.citus_tables WHERE table_name = t); END$$;
		CREATE FUNCTION workers() RETURNS bigint LANGUAGE sql AS $$SELECT count(*) FROM run_command_on_workers('SELECT 1') WHERE success$$;
		DO $$BEGIN ASSERT (SELECT every(success) FROM run_command_on_workers('SELECT 1')) AND citus_table_size('a') > 0; END$$;
		BEGIN; LOCK a IN SHARE MODE`)
	for query, want := range map[string]string{
		"SELECT distribution_column FROM public.citus_tables WHERE public.citus_tables.table_name = 'a'::regclass": "k",
		"SELECT count(*) FROM public.citus_schemas WHERE schema_name = current_schema()::regnamespace":             "0",
		"SELECT size_of('a') = pg_size_pretty(citus_total_relation_size('a'))":                                     "t",
		"SELECT workers()": "2",
		"SELECT count(DISTINCT nodeid) FROM citus_locks WHERE relation = 'a'::regclass AND relation_name = 'a' AND mode = 'ShareLock'":               "3",
		"SELECT array_agg(object_names[2] ORDER BY object_names[2]) FROM pg_dist_object WHERE object_names[1] = current_schema() AND type = 'table'": "{a,b}",
		"SELECT type FROM pg_dist_object WHERE (classid, objid) = ('pg_type'::regclass, 'mood'::regtype)":                                            "type",
		"SELECT count(*) FROM citus_remote_connection_stats() WHERE database_name = current_database() AND connection_count_to_node > 0":             "3",
		"SELECT concat(worker_hash(123), worker_hash('Microsoft'::text))":                                                                            "-20508436376743714",
		"SELECT concat(distributed_tables_colocated('a', 'b'), distributed_tables_colocated('a', 'l'))":                                              "tf",
		"SELECT concat(citus_nodeid_for_gpid(g), citus_pid_for_gpid(g)) FROM citus_calculate_gpid(2, 345) g":                                         "2345",
		"SELECT default_version FROM pg_available_extensions WHERE name = 'citus'":                                                                   "14.0-1",
		"SELECT DISTINCT current_setting('citus.shard_count') FROM a":                                                                                "32",
		"SELECT concat(setting, ' ', boot_val) FROM pg_settings WHERE name = 'citus.enable_repartition_joins'":                                       "on off",
		"SELECT current_setting('citus.unknown', true) IS NULL":                                                                                      "t",
	} {
		require.Equal(t, want, value(t, conn, query), query)
	}
	run(t, conn, "COMMIT")
	require.Equal(t, pgerrcode.UndefinedObject, failure(t, conn, "SHOW citus.unknown").Code)
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "CREATE TABLE public.citus_tables ()").Code)
}
