package routine_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestTriggersFireOnceOnANewNode(t *testing.T) {
	t.Parallel()
	cluster := clustertest.New(t, 1, 1)
	spare, err := url.Parse(cluster.SpareURLs[0])
	require.NoError(t, err)
	pgtest.Exec(t, cluster.URL, `CREATE TABLE t (k int); CREATE TABLE log (what text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (TG_LEVEL); RETURN NULL; END $$;
		CREATE TRIGGER a AFTER INSERT ON t EXECUTE FUNCTION note();
		CREATE TRIGGER b AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()`,
		"SELECT create_distributed_table('t', 'k')",
		"SELECT citus_add_node('"+spare.Hostname()+"', "+spare.Port()+")", "SELECT rebalance_table_shards()",
		"INSERT INTO t SELECT generate_series(1, 20)")
	require.NotEqual(t, "0", pgtest.Value(t, cluster.SpareURLs[0], "SELECT count(*) FROM t"))
	require.Equal(t, "20 1", pgtest.Value(t, cluster.URL, "SELECT count(*) FILTER (WHERE what = 'ROW') || ' ' || count(*) FILTER (WHERE what = 'STATEMENT') FROM log"))
}
