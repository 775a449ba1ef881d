package ddl_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

const watched = `CREATE TABLE log (n serial, what text)
CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (what) SELECT concat_ws(' ', command_tag, object_identity) FROM pg_event_trigger_ddl_commands(); NOTIFY schema; END $$
CREATE FUNCTION guard() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '% %', TG_EVENT, TG_TAG; IF EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_name = 'kept') THEN RAISE 'kept'; END IF; END $$
CREATE EVENT TRIGGER note ON ddl_command_end EXECUTE FUNCTION note()
CREATE EVENT TRIGGER guard ON sql_drop EXECUTE FUNCTION guard()
COMMENT ON EVENT TRIGGER note IS 'logs'
CREATE TABLE kept (k int PRIMARY KEY, v int)
CREATE TABLE rates (k int)
SELECT create_distributed_table('kept', 'k'), create_reference_table('rates') -- cluster
INSERT INTO kept SELECT i, i FROM generate_series(1, 20) i
SELECT citus_add_node(SPARE) -- cluster
SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count') -- cluster
ALTER TABLE kept ADD n serial, ADD at timestamptz DEFAULT now()
ALTER TABLE kept ALTER k TYPE bigint
CREATE INDEX CONCURRENTLY ON kept (v)
CREATE TABLE copied AS SELECT * FROM kept
SELECT k, 'a' AS b INTO selected FROM kept
CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM kept WITH NO DATA
REFRESH MATERIALIZED VIEW total
GRANT SELECT ON kept TO PUBLIC
TRUNCATE rates
DROP TABLE kept CASCADE
DROP TABLE rates
SELECT count(*) FROM kept
SELECT what FROM log ORDER BY n
CREATE OR REPLACE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM kept; END $$ -- refused
CREATE FUNCTION share() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN GRANT SELECT ON copied TO PUBLIC; END $$
CREATE EVENT TRIGGER share ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION share() -- refused
SELECT create_distributed_table('log', 'n') -- cluster
CREATE TABLE late () -- refused
ALTER EVENT TRIGGER note DISABLE
CREATE TABLE late ()
DROP EVENT TRIGGER note, guard
DROP TABLE kept CASCADE`

func TestEventTriggersFireOnce(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 1, 1)
	spare, err := url.Parse(c.SpareURLs[0])
	require.NoError(t, err)
	script := strings.Replace(watched, "SPARE", fmt.Sprintf("'%s', %s", spare.Hostname(), spare.Port()), 1)
	runScript(t, script, session(t, c.URL), session(t, pgtest.Postgres(t)))
}
