package admin_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// connect returns connections to one new schema: through the coordinator, and to each node by its port.
func connect(t *testing.T) (conn *pgx.Conn, home *pgx.Conn, workers map[string]*pgx.Conn) {
	c := clustertest.Shared(t, 2)
	schema := c.NewSchema(t)
	workers = map[string]*pgx.Conn{}
	for _, url := range c.WorkerURLs {
		worker := pgtest.Connect(t, clustertest.InSchema(url, schema))
		workers[value(t, worker, "SHOW port")] = worker
	}
	return pgtest.Connect(t, clustertest.InSchema(c.URL, schema)), pgtest.Connect(t, clustertest.InSchema(c.HomeURL, schema)), workers
}

func TestShardsAreAsCitusMakesThem(t *testing.T) {
	conn := pgtest.Connect(t, clustertest.New(t, 2, 0).URL)
	run(t, conn, `CREATE TABLE a (k int); CREATE TABLE b (k int); CREATE TABLE r (k int);
		SELECT create_distributed_table('a', 'k'), create_distributed_table('b', 'k', shard_count => 3), create_reference_table('r')`)
	for query, want := range map[string]string{
		"SELECT array_agg(get_shard_id_for_distribution_column('a', k) - 102008) FROM unnest('{0,1,2,3,-1}'::int[]) k":                         "{13,1,24,15,18}",
		"SELECT get_shard_id_for_distribution_column('a', '2') || ' ' || get_shard_id_for_distribution_column('r')":                            "102032 102043",
		"SELECT string_agg(shardminvalue || ':' || shardmaxvalue, ' ') FROM pg_dist_shard WHERE logicalrelid = 'b'::regclass":                  "-2147483648:-715827884 -715827883:715827881 715827882:2147483647",
		"SELECT string_agg(concat_ws(':', table_name, citus_table_type, distribution_column, shard_count), ' ') FROM citus_tables":             "a:distributed:k:32 b:distributed:k:3 r:reference:<none>:1",
		"SELECT array_agg(column_to_column_name(logicalrelid, partkey) ORDER BY logicalrelid) FROM pg_dist_partition":                          "{k,k,NULL}",
		"SELECT array_agg(nodeport = (SELECT min(node_port) FROM citus_get_active_worker_nodes())) FROM citus_shards WHERE shard_name ~ '^b_'": "{t,f,t}",
		"SELECT count(*) FROM pg_dist_placement JOIN pg_dist_node USING (groupid) JOIN pg_dist_shard USING (shardid)":                          "38",
		"SELECT array_agg(role) FROM citus_nodes": "{coordinator,worker,worker}",
	} {
		require.Equal(t, want, value(t, conn, query), query)
	}
}

func TestColocation(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, `CREATE TABLE a (k int); CREATE TABLE b (k int); CREATE TABLE c (k int); CREATE TABLE d (k int);
		CREATE TABLE e (k bigint); CREATE TABLE f (k int); CREATE TABLE g (k int);
		SELECT create_distributed_table('c', 'k', colocate_with => 'none'), create_distributed_table('a', 'k'), create_distributed_table('b', 'k'),
		       create_distributed_table('d', 'k', colocate_with => 'c'), create_distributed_table('e', 'k'), create_distributed_table('f', 'k', shard_count => 5);
		SET citus.shard_count = 5;
		SELECT create_distributed_table('g', 'k')`)
	require.Equal(t, "ab cd e fg", value(t, conn, `SELECT string_agg(names, ' ' ORDER BY names) FROM (
		SELECT string_agg(table_name::text, '' ORDER BY table_name) FROM citus_tables WHERE pg_table_is_visible(table_name) GROUP BY colocation_id) g (names)`))
}

func TestRowsGoWhereTheViewsSay(t *testing.T) {
	conn, home, workers := connect(t)
	run(t, conn, "CREATE TYPE mood AS ENUM ('0', '1', '2', '3', '4', '5', '6', '7'); CREATE DOMAIN code AS mood; CREATE DOMAIN id AS bigint")
	for i, key := range []string{
		"i::int2", "(i * -5e9)::id", "i::text::varchar(3)", "i::char(3)", "md5(i::text)::uuid", "date '2024-01-01' + i", "i / 8.0", "i::text::bytea",
		"to_timestamp(i)", "i > 3", "i * interval '1 day'", "i::text::mood", "i::text::code", "to_jsonb(i)",
	} {
		table := fmt.Sprint("t", i)
		run(t, conn, fmt.Sprintf("CREATE TABLE %[1]s AS SELECT %s AS k FROM generate_series(0, 7) i; SELECT create_distributed_table('%[1]s', 'k')", table, key))
		require.Equal(t, "0", value(t, home, "SELECT count(*) FROM "+table))
		require.Equal(t, "8", value(t, conn, "SELECT count(*) FROM "+table))
		for port, worker := range workers {
			elsewhere := fmt.Sprintf(`SELECT count(*) FROM unnest($$%s$$::text[]) k JOIN pg_dist_shard_placement
				ON shardid = get_shard_id_for_distribution_column('%s', k) WHERE nodeport <> %s`,
				value(t, worker, "SELECT ARRAY(SELECT k FROM "+table+")"), table, port)
			require.Equal(t, "0", value(t, conn, elsewhere), key)
		}
	}
}

func TestMovingRowsChangesNothing(t *testing.T) {
	conn, home, _ := connect(t)
	run(t, conn, `
		CREATE TABLE "Pä rent" (x int, k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, f float8, s text, d date, g int GENERATED ALWAYS AS (k * 2) STORED);
		ALTER TABLE "Pä rent" DROP x;
		CREATE TABLE child (k int REFERENCES "Pä rent" ON DELETE CASCADE, day int) PARTITION BY RANGE (day);
		CREATE TABLE child1 PARTITION OF child FOR VALUES FROM (0) TO (5);
		CREATE TABLE child2 PARTITION OF child DEFAULT;
		INSERT INTO "Pä rent" (f, s, d) SELECT i / 7.0, E'漢\t\n\\.' || repeat('x', 200), date '2024-02-03' FROM generate_series(1, 2000) i;
		INSERT INTO child SELECT k, k % 10 FROM "Pä rent";
		CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
		CREATE TRIGGER fail BEFORE INSERT OR DELETE ON child FOR EACH ROW EXECUTE FUNCTION fail();
		ALTER TABLE child ENABLE ALWAYS TRIGGER fail`)
	digest := `SELECT md5(string_agg(concat(p.k, f, s, d, g, day), '' ORDER BY p.k)) FROM "Pä rent" p JOIN child USING (k)`
	want := value(t, conn, digest)
	run(t, conn, "SET extra_float_digits = -5; SET datestyle = 'SQL, DMY'")
	run(t, conn, `SELECT create_distributed_table('"Pä rent"', 'k')`)
	run(t, conn, "SET client_encoding = LATIN1")
	run(t, conn, "SELECT create_distributed_table('child', 'k')")
	run(t, conn, "RESET extra_float_digits; RESET datestyle; RESET client_encoding")
	require.Equal(t, want, value(t, conn, digest))
	require.Equal(t, "0", value(t, home, `SELECT count(*) FROM (SELECT k FROM child UNION ALL SELECT k FROM "Pä rent") u`))
	require.Equal(t, "fired", failure(t, conn, "DELETE FROM child WHERE k = 1").Message)
	require.Equal(t, "t", value(t, conn, `SELECT abs(sum(shard_size) - citus_total_relation_size('child1')) < 32 AND min(shard_size) > 0
		FROM citus_shards WHERE table_name = 'child1'::regclass`))

	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, `SELECT undistribute_table('"Pä rent"')`).Code)
	run(t, conn, `SELECT undistribute_table('"Pä rent"', cascade_via_foreign_keys => true)`)
	require.Equal(t, want, value(t, home, digest))
	require.Equal(t, want, value(t, conn, digest))
}

func TestDistributionIsTransactional(t *testing.T) {
	conn, home, _ := connect(t)
	run(t, conn, "CREATE TABLE t (k int); INSERT INTO t SELECT generate_series(1, 10)")
	run(t, conn, "BEGIN; SAVEPOINT s; SELECT create_reference_table('t'); ROLLBACK TO s; SELECT create_distributed_table('t', 'k'); INSERT INTO t VALUES (11)")
	require.Equal(t, "66", value(t, conn, "SELECT sum(k) FROM t"))
	run(t, conn, "ROLLBACK")
	require.Equal(t, "55", value(t, home, "SELECT sum(k) FROM t"))
	require.Equal(t, "55", value(t, conn, "SELECT sum(k) FROM t"))

	run(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; CREATE TABLE u AS TABLE t; SELECT create_distributed_table('u', 'k'); COMMIT")
	require.Equal(t, "55", value(t, conn, "SELECT sum(k) FROM u"))
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, home, "SELECT create_distributed_table('t', 'k')").Code)
	require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT create_distributed_table('t', 'k')").Code)
}

func TestBadCallsAreRefused(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, `CREATE TABLE t (k int, n int, a int[], j json, r int4range, c regclass, g int GENERATED ALWAYS AS (k) STORED);
		CREATE TABLE keyed (k int, id int PRIMARY KEY); CREATE TABLE done (k bigint); CREATE VIEW v AS TABLE t;
		CREATE TABLE p (k int) PARTITION BY LIST (k); CREATE TABLE p1 PARTITION OF p DEFAULT;
		INSERT INTO t (k, n) SELECT i, nullif(i, 9000) FROM generate_series(1, 10000) i;
		SELECT create_distributed_table('done', 'k')`)
	for args, code := range map[string]string{
		"'t', 'nope'": pgerrcode.UndefinedColumn, "'t', 'ctid'": pgerrcode.UndefinedColumn, "'nope', 'k'": pgerrcode.UndefinedTable,
		"'t', 'n'": pgerrcode.FeatureNotSupported, "'t', 'j'": pgerrcode.UndefinedFunction, "'v', 'k'": pgerrcode.WrongObjectType,
		"'done', 'k'":                pgerrcode.InvalidTableDefinition,
		"'t', 'k', shard_count => 0": pgerrcode.InvalidParameterValue, "'t', 'k', 'hash', 'done'": pgerrcode.InvalidParameterValue,
		"'t', 'k', 'hash', 'keyed'": pgerrcode.InvalidParameterValue, "'t', 'k', 'hash', 'done', 4": pgerrcode.InvalidParameterValue,
	} {
		require.Equal(t, code, failure(t, conn, "SELECT create_distributed_table("+args+")").Code, args)
	}
	for args := range strings.SplitSeq("'t', 'a'|'t', 'r'|'t', 'c'|'t', 'g'|'t', NULL|'t', 'k', 'range'|'keyed', 'k'|'p1', 'k'|'pg_class', 'oid'", "|") {
		require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, "SELECT create_distributed_table("+args+")").Code, args)
	}
	require.Equal(t, "10000", value(t, conn, "SELECT count(*) FROM t"))
}

func TestOnlyTheOwnerPlacesATable(t *testing.T) {
	conn, home, _ := connect(t)
	run(t, conn, "CREATE TABLE theirs (k int); CREATE ROLE tenant; GRANT ALL ON SCHEMA "+value(t, conn, "SELECT current_schema")+" TO tenant; SET ROLE tenant")
	run(t, conn, `CREATE TABLE mine (k int); INSERT INTO mine VALUES (1), (2), (3); CREATE TABLE shared AS TABLE mine;
		ALTER TABLE mine ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY odd ON mine USING (k % 2 = 1);
		SELECT create_distributed_table('mine', 'k'), create_reference_table('shared')`)
	require.Equal(t, "4", value(t, conn, "SELECT sum(k) FROM mine"))
	require.Equal(t, "2", value(t, conn, "SELECT count(table_size) FROM citus_tables WHERE table_owner = current_user"))
	for _, call := range []string{"create_distributed_table('theirs', 'k')", "create_reference_table('theirs')", "citus_add_node('127.0.0.1', " + value(t, home, "SHOW port") + ")"} {
		require.Equal(t, pgerrcode.InsufficientPrivilege, failure(t, conn, "SELECT "+call).Code, call)
	}
	run(t, conn, "RESET ROLE")
	require.Equal(t, "6", value(t, conn, "SELECT sum(k) FROM mine"))
	require.Equal(t, "0", value(t, home, "SELECT count(*) FROM mine"))
}

func TestClientsLoseNothingWhileATableMoves(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, "CREATE TABLE t (k int); INSERT INTO t SELECT generate_series(1, 100)")
	var done atomic.Bool
	var inserted, deleted atomic.Int64
	var clients errgroup.Group
	for i, work := range []func(*pgx.Conn, int) error{
		func(c *pgx.Conn, n int) error {
			tag, err := c.Exec(t.Context(), "INSERT INTO t VALUES ($1)", -n)
			inserted.Add(tag.RowsAffected())
			return err
		},
		func(c *pgx.Conn, n int) error {
			tag, err := c.Exec(t.Context(), "DELETE FROM t WHERE k = $1", -2*n)
			deleted.Add(tag.RowsAffected())
			return err
		},
		func(c *pgx.Conn, _ int) (err error) {
			var count int
			if err = c.QueryRow(t.Context(), "SELECT count(*) FROM t WHERE k > 0").Scan(&count); err == nil && count != 100 {
				err = fmt.Errorf("counted %d rows", count)
			}
			return err
		},
		func(c *pgx.Conn, n int) error {
			tag, err := c.Exec(t.Context(), "UPDATE t SET k = k WHERE k = $1", 1+n%100)
			if err == nil && tag.RowsAffected() != 1 {
				err = errors.New(tag.String())
			}
			return err
		},
	} {
		client := pgtest.Connect(t, conn.Config().ConnString())
		clients.Go(func() error {
			for n := 0; !done.Load(); n++ {
				err := work(client, n)
				if e, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || e.Code != pgerrcode.SerializationFailure) {
					return fmt.Errorf("client %d: %w", i, err)
				}
			}
			return nil
		})
	}
	_, err := conn.Exec(t.Context(), "SELECT create_distributed_table('t', 'k')")
	for _, call := range []string{
		"undistribute_table('t')", "create_reference_table('t')", "undistribute_table('t')", "create_distributed_table('t', NULL, colocate_with => 'none')",
		"alter_distributed_table('t', 'k', 5, 'none')", "alter_distributed_table('t', shard_count => 8, colocate_with => 'none')",
	} {
		if err == nil {
			_, err = conn.Exec(t.Context(), "SELECT "+call)
		}
	}
	done.Store(true)
	require.NoError(t, errors.Join(err, clients.Wait()))
	require.Equal(t, fmt.Sprint(100+inserted.Load()-deleted.Load()), value(t, conn, "SELECT count(*) FROM t"))
}

func TestTypesMadeOfObjectNamesAreRefused(t *testing.T) {
	conn, _, _ := connect(t)
	run(t, conn, `CREATE DOMAIN named AS regclass; CREATE TYPE pair AS (n int, types regtype[]); CREATE TYPE span AS RANGE (subtype = regrole);
		CREATE TABLE placed (k int, language regconfig[]); SELECT create_distributed_table('placed', 'k')`)
	for _, kind := range []string{"regclass[]", "named", "named[]", "pair", "span", "span_multirange"} {
		for _, statement := range []string{
			"CREATE TABLE t (k int, c " + kind + "); SELECT create_distributed_table('t', 'k')",
			"CREATE TABLE t (k int, c " + kind + "); SELECT create_reference_table('t')",
			"ALTER TABLE placed ADD c " + kind,
		} {
			require.Contains(t, failure(t, conn, statement).Message, "whose values differ between nodes", statement)
		}
	}
	run(t, conn, `CREATE TYPE direct AS (n int); CREATE TYPE nested AS (n int); CREATE TYPE around AS (parts nested[]); CREATE TABLE model (n int);
		ALTER TABLE placed ADD a direct, ADD b around, ADD c model; ALTER TYPE direct ADD ATTRIBUTE name text; ALTER TYPE pair ADD ATTRIBUTE r regclass`)
	for _, statement := range []string{"ALTER TYPE direct ADD ATTRIBUTE r regclass", "ALTER TYPE nested ADD ATTRIBUTE r named", "ALTER TABLE model ADD r regtype"} {
		require.Contains(t, failure(t, conn, statement).Message, "whose values differ between nodes", statement)
	}
}

func TestDrainingNeedsANode(t *testing.T) {
	conn, _, _ := connect(t)
	for _, args := range []string{"NULL, 5432", "'db1', NULL"} {
		require.Equal(t, pgerrcode.NullValueNotAllowedDataException, failure(t, conn, "SELECT citus_drain_node("+args+")").Code, args)
	}
}

// appended returns a session with an append-distributed table, which has a shard for each of 1 and 9.
func appended(t *testing.T) *pgx.Conn {
	conn, _, _ := connect(t)
	run(t, conn, "CREATE TABLE log (day int); SELECT create_distributed_table('log', 'day', 'append')")
	for _, day := range []string{"1", "9"} {
		_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader(day), "COPY log FROM STDIN")
		require.NoError(t, err)
	}
	return conn
}

func TestOldShardsAreDroppedUnderForcedRowSecurity(t *testing.T) {
	conn := appended(t)
	run(t, conn, "CREATE ROLE keeper; CREATE ROLE visitor; GRANT ALL ON SCHEMA "+value(t, conn, "SELECT current_schema")+` TO keeper, visitor;
		ALTER TABLE log OWNER TO keeper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; SET ROLE visitor`)
	require.Equal(t, pgerrcode.InsufficientPrivilege, failure(t, conn, "SELECT sherd_drop_old_shards('log', 0)").Code)
	run(t, conn, "SET ROLE keeper")
	require.Equal(t, "1", value(t, conn, "SELECT sherd_drop_old_shards('log', 5)"))
	run(t, conn, "RESET ROLE")
	require.Equal(t, "9", value(t, conn, "SELECT sum(day) FROM log"))
}

func TestShardsDoNotShowAsTheTableOID(t *testing.T) {
	conn := appended(t)
	run(t, conn, "CREATE VIEW origins AS SELECT tableoid::regclass AS origin FROM log")
	for _, query := range []string{"SELECT tableoid::regclass FROM log", "TABLE origins", "DELETE FROM log l WHERE l.tableoid = 'log'::regclass"} {
		require.Equal(t, pgerrcode.FeatureNotSupported, failure(t, conn, query).Code, query)
	}
	require.Equal(t, "10", value(t, conn, "SELECT sum(day) FROM generate_series(0, 5, 5) g, LATERAL (SELECT day FROM log WHERE day > g ORDER BY day LIMIT 1) l"))
}
