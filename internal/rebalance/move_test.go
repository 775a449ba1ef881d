package rebalance_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestRowsOfEveryKindMove(t *testing.T) {
	r := shared(t)
	r.run(`CREATE TABLE kinds (id int PRIMARY KEY);
		CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN 2 * n;
		CREATE FUNCTION quadruple(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN twice(twice(n)); END';
		CREATE TABLE parent (k int PRIMARY KEY, kind int REFERENCES kinds, gone int, four int GENERATED ALWAYS AS (quadruple(k)) STORED,
			serial int GENERATED ALWAYS AS IDENTITY, f float8, j json, big text, at timestamptz, span interval);
		ALTER TABLE parent DROP gone;
		CREATE TABLE child (k int REFERENCES parent ON DELETE CASCADE, n int) PARTITION BY RANGE (n);
		CREATE TABLE low PARTITION OF child FOR VALUES FROM (0) TO (3);
		CREATE TABLE high (n int, k int); ALTER TABLE child ATTACH PARTITION high DEFAULT;
		CREATE UNLOGGED TABLE "odd ""name" ("the key" int, v bytea);
		SELECT create_reference_table('kinds'), create_distributed_table('parent', 'k', shard_count => 2, colocate_with => 'none'),
			create_distributed_table('child', 'k', colocate_with => 'parent'), create_distributed_table('"odd ""name"', 'the key', colocate_with => 'parent');
		INSERT INTO kinds VALUES (1);
		INSERT INTO parent (k, kind, f, j, big, at, span) SELECT i, 1, 1.0 / i, '{"a":  1, "a": 2}',
			CASE WHEN i < 5 THEN (SELECT string_agg(md5(g::text), E'\\\n\t') FROM generate_series(i, 40000) g) END, now(), '-1 day 3 s' FROM generate_series(1, 3000) i;
		INSERT INTO child SELECT k, n % 5 FROM parent, generate_series(1, 10) n;
		INSERT INTO "odd ""name" SELECT k, '\x005c0a' FROM parent;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
		CREATE TRIGGER plain BEFORE INSERT OR DELETE ON parent FOR EACH ROW EXECUTE FUNCTION refuse();
		CREATE TRIGGER always BEFORE INSERT OR DELETE ON low FOR EACH ROW EXECUTE FUNCTION refuse(); ALTER TABLE low ENABLE ALWAYS TRIGGER always;
		CREATE TRIGGER replica AFTER INSERT OR DELETE ON high FOR EACH ROW EXECUTE FUNCTION refuse(); ALTER TABLE high ENABLE REPLICA TRIGGER replica;
		CREATE POLICY nothing ON parent USING (false); ALTER TABLE parent ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	const contents = `SELECT concat_ws(' ', (SELECT md5(string_agg(p::text, '' ORDER BY k)) FROM parent p), (SELECT md5(string_agg(c::text, '' ORDER BY k, n)) FROM child c),
		(SELECT md5(string_agg(o::text, '' ORDER BY "the key")) FROM "odd ""name" o), (SELECT count(*) FROM low WHERE k = 1),
		(SELECT colocationid FROM pg_dist_partition WHERE logicalrelid = 'parent'::regclass))`
	const switches = "SELECT string_agg(tgenabled::text, '' ORDER BY tgname) FROM pg_trigger WHERE tgname IN ('plain', 'always', 'replica')"
	before, source := r.value(contents), r.nodeOf("parent", 1)
	for _, want := range []string{"0", ""} {
		r.run(moveKey("parent", 1))
		require.Equal(t, before, r.value(contents))
		if left := value(t, r.connect(r.WorkerURLs[source-1]), "SELECT count(*) FROM child"); want != "" {
			require.Equal(t, want, left)
		}
		for _, worker := range r.WorkerURLs {
			require.Equal(t, "AOR", pgtest.Value(t, worker, switches))
		}
	}
	require.Equal(t, source, r.nodeOf("parent", 1))
	require.Equal(t, "t", r.value("SELECT (details -> 'rows_moved')::int > 12000 FROM citus_job_status((SELECT max(job_id) FROM citus_job_list()))"))
	r.requireTidy(r.WorkerURLs...)
}

func TestKeysOfEveryKindMove(t *testing.T) {
	r := shared(t)
	r.run("CREATE TYPE mood AS ENUM ('a', 'b', 'c', 'd'); CREATE DOMAIN code AS text")
	for i, key := range [][2]string{
		{"mood", "chr(97 + i % 4)"}, {"code", "i"}, {"uuid", "md5(i::text)"}, {"date", "date '2020-01-01' + i"}, {"numeric", "i / 7.0"},
	} {
		table := fmt.Sprint("t", i)
		r.run(fmt.Sprintf(`CREATE TABLE %s (k %s); SELECT create_distributed_table('%[1]s', 'k', shard_count => 2, colocate_with => 'none');
			INSERT INTO %[1]s SELECT (%[3]s)::%[2]s FROM generate_series(1, 100) i`, table, key[0], key[1]))
		literal := r.value("SELECT quote_literal(k) FROM %s LIMIT 1", table)
		count := fmt.Sprintf("SELECT (SELECT count(*) FROM %s WHERE k = %s) || ' ' || count(*) FROM %[1]s", table, literal)
		before, source := r.value("%s", count), r.nodeOf(table, literal)
		r.run(moveKey(table, literal))
		require.Equal(t, before, r.value("%s", count))
		require.Equal(t, "100", value(t, r.connect(r.WorkerURLs[2-source]), "SELECT count(*) FROM "+table))
	}
}

// accounts makes a table with two shards and a thousand rows.
func (r *rig) accounts() {
	r.run(`CREATE TABLE a (k int PRIMARY KEY, v int); SELECT create_distributed_table('a', 'k', shard_count => 2, colocate_with => 'none');
		INSERT INTO a SELECT i, 0 FROM generate_series(1, 1000) i`)
}

// keyBeside returns a key from first on, in the shard of key 1, whose lane is at one end of that shard.
func (r *rig) keyBeside(first int, order string) string {
	return r.value("SELECT i FROM generate_series(%d, %[1]d + 999) i WHERE (hashint4(i) < 0) = (hashint4(1) < 0) ORDER BY hashint4(i) %s LIMIT 1", first, order)
}

func TestMoveWaitsForWriters(t *testing.T) {
	r := shared(t)
	r.accounts()
	early, late, last := r.connect(r.URL), r.connect(r.URL), r.keyBeside(1, "DESC")
	run(t, early, "BEGIN", "INSERT INTO a VALUES ("+r.keyBeside(2000, "ASC")+", 1)")
	moved := later(r.connect(r.URL), moveKey("a", 1))
	r.awaitMessage("began before the job")
	run(t, late, "BEGIN", "UPDATE a SET v = v + 1 WHERE k = "+last)
	run(t, early, "UPDATE a SET v = v + 1 WHERE k = 1", "COMMIT")

	// All but the last lane has gone, and everything works meanwhile.
	await(t, "most of the shard has moved", func() bool {
		return r.value("SELECT max(share) > 0.98 FROM sherd.moves WHERE state = 'running'") == "t"
	})
	r.awaitMessage("writes the shard")
	r.run("UPDATE a SET k = -k WHERE k BETWEEN 100 AND 200 AND k <> "+last, "INSERT INTO a SELECT i, 0 FROM generate_series(5001, 6000) i")
	r.run("CREATE TABLE b AS SELECT i AS k FROM generate_series(1, 1000) i", "SELECT create_distributed_table('b', 'k', colocate_with => 'a')", "ALTER TABLE b ADD note text")
	require.Contains(t, requireCode(t, pgerrcode.ObjectInUse, try(r.conn, moveKey("a", 1))), "already moving")
	run(t, late, "UPDATE a SET v = v + 1 WHERE k = "+last, "INSERT INTO a VALUES ("+r.keyBeside(3000, "ASC")+", 1)", "COMMIT")
	require.NoError(t, <-moved)
	require.Equal(t, "2002 5 1000", value(t, r.connect(r.WorkerURLs[r.nodeOf("a", 1)-1]), "SELECT concat_ws(' ', count(*), sum(v), (SELECT count(*) FROM b)) FROM a"))
	r.requireTidy(r.WorkerURLs...)
}

// A client that goes straight to the source acts as a coordinator that knows nothing of the move.
func TestGuardHoldsWritersWhoKnowNothing(t *testing.T) {
	r := shared(t)
	r.accounts()
	early, stale := r.connect(r.URL), r.connect(r.WorkerURLs[r.nodeOf("a", 1)-1])
	run(t, early, "BEGIN", "UPDATE a SET v = 1 WHERE k = 1")
	moved := later(r.connect(r.URL), moveKey("a", 1))
	r.awaitMessage("began before the job")
	key := r.keyBeside(2000, "DESC")
	run(t, stale, "PREPARE put (int) AS INSERT INTO a VALUES ($1, 1)", "BEGIN", "EXECUTE put ("+key+")")
	run(t, early, "COMMIT")
	await(t, "the first lanes have moved", func() bool { return r.value("SELECT max(share) > 0.1 FROM sherd.moves WHERE state = 'running'") == "t" })
	run(t, stale, "SAVEPOINT s")
	requireCode(t, pgerrcode.FeatureNotSupported, try(stale, "EXECUTE put ("+r.keyBeside(3000, "ASC")+")"))
	run(t, stale, "ROLLBACK TO s", "COMMIT")
	require.NoError(t, <-moved)
	require.Equal(t, "1", r.value("SELECT v FROM a WHERE k = %s", key))
	require.Equal(t, "0", value(t, stale, "SELECT count(*) FROM a"))
}

func TestOpenTransactionsFollowTheRows(t *testing.T) {
	r := shared(t)
	r.accounts()
	other := r.value("SELECT min(k) FROM a WHERE (hashint4(k) < 0) <> (hashint4(1) < 0)")
	frozen, fresh, serial := r.connect(r.URL), r.connect(r.URL), r.connect(r.URL)
	run(t, frozen, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
	run(t, serial, "BEGIN ISOLATION LEVEL SERIALIZABLE", "SELECT v FROM a WHERE k = "+other)
	unseated := r.connect(r.URL)
	run(t, unseated, "BEGIN ISOLATION LEVEL SERIALIZABLE", "SELECT 1")
	run(t, fresh, "PREPARE put (int) AS INSERT INTO a VALUES ($1, 1)", "BEGIN", "DELETE FROM a WHERE k = "+other, "EXECUTE put ("+other+")")
	r.run(moveKey("a", 1), "UPDATE a SET v = 5 WHERE k = 1")

	require.Equal(t, "0", value(t, frozen, "SELECT v FROM a WHERE k = 1"))
	require.Equal(t, "0", value(t, r.connect(r.URL), "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '"+value(t, frozen, "SELECT pg_export_snapshot()")+"';"+
		"SELECT v FROM a WHERE k = 1"))
	require.Equal(t, "1000", value(t, frozen, "SELECT count(*) FROM a x JOIN a y ON x.k = y.v + y.k"))
	requireCode(t, pgerrcode.SerializationFailure, try(frozen, "INSERT INTO a VALUES ("+r.keyBeside(2000, "ASC")+", 1)"))
	// Its snapshot of the target is older than the rows.
	require.Error(t, try(serial, "SELECT v FROM a WHERE k = 1"))
	requireCode(t, pgerrcode.SerializationFailure, try(unseated, "SELECT v FROM a WHERE k = 1"))
	require.Equal(t, "5", value(t, fresh, "SELECT v FROM a WHERE k = 1"))
	run(t, fresh, "EXECUTE put ("+r.keyBeside(2000, "ASC")+")", "COMMIT")
	require.Equal(t, "1001", r.value("SELECT count(*) FROM a"))
}

func TestReferenceWritesSeeMovingRows(t *testing.T) {
	r := shared(t)
	r.accounts()
	r.run("CREATE TABLE r (v int PRIMARY KEY); INSERT INTO r VALUES (0); SELECT create_reference_table('r'); ALTER TABLE a ADD FOREIGN KEY (v) REFERENCES r ON UPDATE CASCADE")
	writer := r.connect(r.URL)
	moved := later(r.connect(r.URL), moveKey("a", 1))
	for done := false; !done; {
		run(t, writer, "UPDATE r SET v = v + 1")
		require.Equal(t, "1000", r.value("SELECT count(*) FROM a JOIN r USING (v)"))
		select {
		case err := <-moved:
			require.NoError(t, err)
			done = true
		default:
		}
	}
}

// onArrival has a move run a statement of PL/pgSQL for each row r that it stores in the table a.
func (r *rig) onArrival(statement string) {
	r.run(`CREATE FUNCTION arrives(r a) RETURNS bool IMMUTABLE LANGUAGE plpgsql AS $$
		BEGIN IF current_setting('application_name') = 'sherd move' THEN `+statement+`; END IF; RETURN false; END $$`, "CREATE INDEX ON a (k) WHERE arrives(a)")
}

func TestRowsThatBreakChecksMove(t *testing.T) {
	r := shared(t)
	r.accounts()
	r.run("ALTER TABLE a ADD CHECK (v > 0) NOT VALID", moveKey("a", 1))
	require.Equal(t, "1000", r.value("SELECT count(*) FROM a"))
	requireCode(t, pgerrcode.CheckViolation, try(r.conn, "UPDATE a SET v = 0 WHERE k = 1"))
	r.requireTidy(r.WorkerURLs...)
}

func TestFailedMoveKeepsEveryRow(t *testing.T) {
	r := shared(t)
	r.accounts()
	r.run("INSERT INTO a SELECT i, 0 FROM generate_series(1001, 12000) i", "UPDATE a SET v = -1 WHERE k = "+r.keyBeside(1, "DESC"))
	r.onArrival("IF r.v < 0 THEN RAISE check_violation; END IF")
	require.Contains(t, requireCode(t, pgerrcode.CheckViolation, try(r.conn, moveKey("a", 1))), "has failed")
	require.Equal(t, "3", r.value("SELECT count(*) FROM pg_dist_shard WHERE logicalrelid = 'a'::regclass"))
	require.Equal(t, "12000", r.value("SELECT count(*) FROM generate_series(1, 12000) k JOIN a USING (k)"))
	r.run("INSERT INTO a SELECT i, 0 FROM generate_series(20001, 21000) i")
	r.requireTidy(r.WorkerURLs...)
}

func TestCancelledMoveLeavesTheShard(t *testing.T) {
	r := shared(t)
	r.accounts()
	early, mover, source := r.connect(r.URL), r.connect(r.URL), r.nodeOf("a", 1)
	run(t, early, "BEGIN", "UPDATE a SET v = 1 WHERE k = 1")
	moved := later(mover, moveKey("a", 1))
	r.awaitMessage("began before the job")
	require.NoError(t, mover.PgConn().CancelRequest(t.Context()))
	requireCode(t, pgerrcode.QueryCanceled, <-moved)
	r.run("SELECT citus_job_wait(max(job_id), 'cancelled') FROM citus_job_list()")
	run(t, early, "COMMIT")
	require.Equal(t, source, r.nodeOf("a", 1))
	r.requireTidy(r.WorkerURLs...)
}

func TestMoveInABlockRollsBack(t *testing.T) {
	r := shared(t)
	r.accounts()
	source := r.nodeOf("a", 1)
	r.run("BEGIN", moveKey("a", 1), "UPDATE a SET v = 1 WHERE k = 1")
	require.Equal(t, 3-source, r.nodeOf("a", 1))
	r.run("ROLLBACK")
	require.Equal(t, source, r.nodeOf("a", 1))
	r.run("BEGIN", moveKey("a", 1), "COMMIT")
	require.Equal(t, "1000", value(t, r.connect(r.WorkerURLs[2-source]), "SELECT count(*) FROM a"))
}

func TestSplitAndIsolate(t *testing.T) {
	r := shared(t)
	r.run(`CREATE TABLE a (k int PRIMARY KEY); CREATE TABLE b (k int REFERENCES a);
		SELECT create_distributed_table('a', 'k', shard_count => 3), create_distributed_table('b', 'k', shard_count => 3);
		INSERT INTO a SELECT generate_series(1, 1000); INSERT INTO b TABLE a`)
	first := r.value("SELECT shardid FROM pg_dist_shard WHERE logicalrelid = 'a'::regclass AND shardminvalue = '-2147483648'")
	split := func(points, nodes string) error {
		return try(r.conn, fmt.Sprintf("SELECT citus_split_shard_by_split_points(%s, '%s', '%s')", first, points, nodes))
	}
	for _, bad := range [][2]string{{"{0}", "{1,2}"}, {"{-900000000,-2000000000}", "{1,2,1}"}, {"{-2000000000}", "{1}"}, {"{-2000000000}", "{1,9}"}, {"{NULL}", "{1,2}"}} {
		requireCode(t, pgerrcode.InvalidParameterValue, split(bad[0], bad[1]))
	}
	require.NoError(t, split("{-2000000000,-1000000000}", "{1,2,0}"))
	require.Equal(t, "-2000000000:1 -1000000000:2 -715827884:0", r.value(`SELECT string_agg(shardmaxvalue || ':' || groupid, ' ' ORDER BY shardmaxvalue::int)
		FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = 'b'::regclass AND shardmaxvalue::int < 0`))

	requireCode(t, pgerrcode.FeatureNotSupported, try(r.conn, "SELECT isolate_tenant_to_new_shard('a', 7)"))
	own := r.value("SELECT isolate_tenant_to_new_shard('a', 7, 'CASCADE')")
	require.Equal(t, "t", r.value("SELECT shardminvalue = shardmaxvalue AND shardminvalue::int = hashint4(7) FROM pg_dist_shard WHERE shardid = %s", own))
	requireCode(t, pgerrcode.InvalidParameterValue, try(r.conn, "SELECT isolate_tenant_to_new_shard('a', '7', 'CASCADE')"))
	r.run(fmt.Sprintf("SELECT citus_move_shard_placement(%s, %d, %d)", own, r.nodeOf("a", 7), (r.nodeOf("a", 7)+1)%3))
	require.Equal(t, "1000 7", r.value("SELECT count(*) || ' ' || (SELECT k FROM b WHERE k = 7) FROM a JOIN b USING (k)"))
	// A new table still joins the group by default.
	r.run("CREATE TABLE c (k int REFERENCES a); SELECT create_distributed_table('c', 'k', shard_count => 3); INSERT INTO c TABLE a")
	r.run("DROP TABLE a, b, c")
}

// The writer's transaction holds the lane until the copy is made, so all that it does must be caught up with.
func TestLargeTenantIsCopiedAhead(t *testing.T) {
	r := shared(t)
	const tables = `CREATE TABLE keyed (k int, n int, v text, twice int GENERATED ALWAYS AS (2 * n) STORED, PRIMARY KEY (k, n)); CREATE TABLE bag (k int, j json);
		INSERT INTO keyed SELECT 1, i, 'a' FROM generate_series(1, 20000) i; INSERT INTO bag SELECT 1, to_json(i % 10) FROM generate_series(1, 100) i`
	const contents = "SELECT (SELECT md5(string_agg(t::text, '' ORDER BY n)) FROM keyed t) || (SELECT md5(string_agg(t::text, '' ORDER BY j::text)) FROM bag t)"
	writes := []string{
		"UPDATE keyed SET v = E'\"b,\\\\' WHERE k = 1 AND n % 100 = 0", "UPDATE keyed SET n = -n WHERE k = 1 AND n < 50", "DELETE FROM keyed WHERE k = 1 AND n > 19000",
		"INSERT INTO keyed VALUES (1, 20000, NULL)", "SELECT FROM keyed WHERE k = 1 AND n = 77 FOR UPDATE",
		"DELETE FROM bag WHERE k = 1 AND ctid = (SELECT min(ctid) FROM bag WHERE k = 1 AND j::text = '3')", "UPDATE bag SET j = NULL WHERE k = 1 AND j::text = '5'",
	}
	plain := newRig(t, r.Cluster)
	plain.run(tables)
	plain.run(writes...)
	// These are older than the rows, and have nothing to do with them.
	var bystanders []*pgx.Conn
	for _, url := range r.WorkerURLs {
		bystanders = append(bystanders, r.connect(url))
		run(t, bystanders[len(bystanders)-1], "BEGIN", "SELECT pg_current_xact_id()")
	}
	r.run(tables, "SELECT create_distributed_table('keyed', 'k', colocate_with => 'none'), create_distributed_table('bag', 'k', colocate_with => 'keyed')",
		"SELECT isolate_tenant_to_new_shard('keyed', 1, 'CASCADE')")
	run(t, bystanders[1], "SELECT pg_sleep_until(now() + interval '3 s')")
	early, writer, target := r.connect(r.URL), r.connect(r.URL), r.WorkerURLs[2-r.nodeOf("keyed", 1)]
	run(t, early, "BEGIN", "DELETE FROM bag WHERE k = 1 AND false")
	moved := later(r.connect(r.URL), moveKey("keyed", 1))
	r.awaitMessage("began before the job")
	run(t, writer, "BEGIN", writes[0])
	run(t, early, "COMMIT")
	r.awaitMessage("writes the shard")
	require.Equal(t, "t", value(t, r.connect(target), "SELECT pg_relation_size('keyed') > 0 AND NOT EXISTS (SELECT FROM keyed)"))
	run(t, writer, append(writes[1:], "COMMIT")...)
	require.NoError(t, <-moved)
	require.Equal(t, plain.value(contents), value(t, r.connect(target), contents))
	require.Equal(t, plain.value(contents), r.value(contents))
	r.requireTidy(r.WorkerURLs...)
}

func TestSchemaMove(t *testing.T) {
	r := shared(t)
	r.run("CREATE TABLE p (n int PRIMARY KEY); CREATE TABLE c (n int REFERENCES p); INSERT INTO p SELECT generate_series(1, 5000); INSERT INTO c VALUES (1), (NULL)",
		"SELECT citus_schema_distribute(current_schema::text::regnamespace)")
	target := r.WorkerURLs[2-r.nodeOf("p", 0)]
	move := fmt.Sprintf("SELECT citus_schema_move('%s', %s)", r.schema, at(t, target))
	r.run(move, "INSERT INTO c VALUES (2)")
	require.Equal(t, "5001", value(t, r.connect(target), "SELECT count(*) FROM c FULL JOIN p USING (n)"))
	require.Contains(t, requireCode(t, pgerrcode.InvalidParameterValue, try(r.conn, move)), "already")
	r.requireTidy(r.WorkerURLs...)
}

func TestWhoMayMove(t *testing.T) {
	r := shared(t)
	r.accounts()
	role := r.schema + "_guest"
	r.run(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'guest'; GRANT ALL ON SCHEMA %s TO %[1]s; GRANT ALL ON a TO %[1]s", role, r.schema))
	address := parse(t, r.URL)
	address.User = url.UserPassword(role, "guest")
	guest, shard := r.connect(address.String()), r.value("SELECT get_shard_id_for_distribution_column('a', 1)")
	for _, call := range []string{
		strings.TrimPrefix(moveKey("a", 1), "SELECT "), "isolate_tenant_to_new_shard('a', 1)", "citus_split_shard_by_split_points(" + shard + ", '{-5}', '{1,2}')",
		"citus_rebalance_start()", "citus_rebalance_stop()", "citus_job_cancel(1)", "citus_set_default_rebalance_strategy('by_shard_count')",
		"citus_add_rebalance_strategy('x', 'citus_shard_cost_1', 'citus_node_capacity_1', 'citus_shard_allowed_on_node_true', 0)",
	} {
		requireCode(t, pgerrcode.InsufficientPrivilege, try(guest, "SELECT "+call))
	}
	// An owner's move runs as the owner, so the table's code gains no rights.
	run(t, guest, `CREATE TABLE mine (k int CHECK (current_user = '`+role+`')); SELECT create_distributed_table('mine', 'k', colocate_with => 'none'); INSERT INTO mine VALUES (1)`)
	source := r.nodeOf("mine", 1)
	run(t, guest, moveKey("mine", 1))
	require.Equal(t, "1", value(t, r.connect(r.WorkerURLs[2-source]), "SELECT k FROM mine"))
}
