package txn_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// awaitStandIn returns once every coordinator has what it needs to do without the home node. It
// reads that right after a version, so before it checks the version's lease for the first time.
func (r *rig) awaitStandIn(t testing.TB, coordinators int) {
	t.Helper()
	home := pgtest.Connect(t, r.HomeURL)
	await(t, "the leases are checked", func() bool {
		return value(t, home, "SELECT count(*) FROM pg_stat_activity JOIN pg_locks USING (pid) WHERE objid = 1 AND locktype = 'advisory' AND query = 'SELECT' "+
			"AND state_change < now() - interval '300 ms'") == coordinators
	})
}

func TestWithoutTheHomeNode(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The nodes' OIDs differ, since only the home node has had this table.
	pgtest.Exec(t, r.URL, "CREATE TEMP TABLE unseen (n int)", `
		CREATE TYPE mood AS ENUM ('calm', 'cross');
		CREATE DOMAIN small AS int CHECK (VALUE < 100);
		CREATE TABLE moods (id small PRIMARY KEY, mood mood, past mood[]) PARTITION BY RANGE (id);
		CREATE TABLE low_moods PARTITION OF moods DEFAULT;
		CREATE VIEW cross_moods AS SELECT * FROM moods WHERE mood = 'cross';
		CREATE FUNCTION counted() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM moods';
		CREATE TABLE notes (n int, id int GENERATED ALWAYS AS IDENTITY);
		CREATE TABLE tickets (id serial PRIMARY KEY);
		GRANT ALL ON ALL TABLES IN SCHEMA public TO teller;
		SELECT create_distributed_table('moods', 'id'), create_distributed_table('tickets', 'id');
		INSERT INTO moods SELECT i, 'cross', '{calm}' FROM generate_series(1, 9) i`)
	var moodOID, moodsOID uint32
	require.NoError(t, r.connect(t).QueryRow(t.Context(), "SELECT 'mood'::regtype::oid, 'mood[]'::regtype::oid").Scan(&moodOID, &moodsOID))
	require.NotEqual(t, fmt.Sprint(moodOID), pgtest.Value(t, r.SpareURLs[0], "SELECT 'mood'::regtype::oid"))
	second, secondsHome := r.another(t)
	a, b := r.ids[0][0], r.ids[1][0]
	conn, far := r.connect(t), pgtest.Connect(t, asTeller(t, second))

	// goesOn uses statements that no coordinator has seen.
	goesOn := func(t *testing.T, url string, conn *pgx.Conn) {
		t.Helper()
		name := strings.ToLower(t.Name()[len(t.Name())-4:])
		require.Equal(t, total, value(t, conn, "SELECT sum(balance) AS %s FROM accounts", name))
		for _, c := range []*pgx.Conn{conn, pgtest.Connect(t, asTeller(t, url))} {
			run(t, c, "SET work_mem = '3MB'", "SELECT 1", r.transfer(0, 1), "UPDATE accounts SET branch = branch")
			for _, reading := range readings() {
				if reading.name != "cursor" {
					found, err := reading.read(c)
					require.Equal(t, answer{total: total}, answer{found, err}, reading.name)
				}
			}
			require.Equal(t, 5, value(t, c, "SELECT count(*) FROM branches"))
			require.Equal(t, 9, value(t, c, "SELECT count(*) FROM cross_moods a JOIN low_moods b ON a.id = 10 - b.id AND a.mood = b.mood"))
			requireCode(t, pgerrcode.UndefinedColumn, try(c, "SELECT nothing FROM accounts"))

			described, err := c.PgConn().Prepare(t.Context(), "", "SELECT past FROM moods WHERE mood = $1 AND id = 1", []uint32{moodOID})
			require.NoError(t, err)
			require.Equal(t, []uint32{moodOID, moodsOID}, []uint32{described.ParamOIDs[0], described.Fields[0].DataTypeOID})
			result := c.PgConn().ExecPrepared(t.Context(), "", [][]byte{[]byte("cross")}, nil, []int16{1}).Read()
			require.NoError(t, result.Err)
			require.Equal(t, fmt.Sprintf("%08x", moodOID), fmt.Sprintf("%x", result.Rows[0][0][8:12]), "the array's element type")

			run(t, c, "BEGIN")
			_, err = c.PgConn().CopyFrom(t.Context(), strings.NewReader("20\tcalm\t{}\n21\tcalm\t{}\n22\tcalm\t{}\n"), "COPY moods FROM STDIN")
			require.NoError(t, err)
			require.Equal(t, 12, value(t, c, "SELECT count(*) FROM moods"))
			run(t, c, "ROLLBACK")
		}
	}
	needsHome := func(t *testing.T, conn *pgx.Conn, home string, statements ...string) {
		t.Helper()
		for _, sql := range statements {
			require.Contains(t, requireCode(t, pgerrcode.ConnectionFailure, try(conn, sql)), home, sql)
		}
	}
	rejoins := func(t *testing.T, conn *pgx.Conn) {
		t.Helper()
		await(t, "the home node is used again", func() bool { return try(conn, "INSERT INTO notes VALUES (1)") == nil })
		run(t, conn, "UPDATE branches SET visits = visits + 1", "CREATE TABLE t ()", "DROP TABLE t")
	}

	t.Run("dead", func(t *testing.T) {
		frozen := r.connect(t)
		run(t, frozen, "BEGIN ISOLATION LEVEL REPEATABLE READ", add(r.ids[0][1], -1))
		_, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader("1\n"), "COPY notes (n) FROM STDIN")
		require.NoError(t, err, "it draws a value, which no later statement must need the home node for")
		r.awaitStandIn(t, 2)
		r.KillNode(t, r.HomeURL)
		run(t, frozen, add(r.ids[1][1], 1), "COMMIT")
		goesOn(t, r.URL, conn)
		needsHome(t, conn, parse(t, r.HomeURL).Host,
			"TABLE notes", "UPDATE branches SET visits = 0", "INSERT INTO tickets DEFAULT VALUES", "CREATE TABLE t ()", "TABLE citus_tables", "SELECT citus_version()", "SELECT counted()")
		require.Equal(t, []int{1}, ring(t, []*pgx.Conn{conn, far}, []int{a, b}))
		require.NoError(t, r.halfCommit(t, 1)("COMMIT"))
		r.awaitSettled(t)
		require.Equal(t, 2, r.entries(t, 1))

		r.proxies[0].Refuse(true)
		await(t, "two workers are enough", func() bool { return try(conn, "SELECT branch, 'new' FROM accounts WHERE id = "+fmt.Sprint(b)) == nil })
		r.proxies[1].Refuse(true)
		await(t, "one is not", func() bool { return try(conn, add(r.ids[2][0], 0)) != nil })
		r.proxies[0].Refuse(false)
		r.proxies[1].Refuse(false)
		r.StartNode(t, r.HomeURL)
		rejoins(t, conn)
	})
	t.Run("silent", func(t *testing.T) {
		r.awaitStandIn(t, 2)
		secondsHome.Freeze(true)
		goesOn(t, second, far)
		needsHome(t, far, secondsHome.Address().String(), "TABLE notes")
		secondsHome.Freeze(false)
		rejoins(t, far)
	})
	t.Run("a change ends the workers' leases before it returns", func(t *testing.T) {
		r.awaitStandIn(t, 2)
		secondsHome.Refuse(true)
		read := fmt.Sprint("SELECT balance FROM accounts WHERE id = ", a)
		run(t, far, read)
		run(t, conn, "CREATE TABLE later ()")
		needsHome(t, far, secondsHome.Address().String(), read)
		secondsHome.Refuse(false)
		rejoins(t, far)
	})
}

// A restart of the home node frees the lease's lock, and a coordinator that is cut off does not hear of it.
func TestLeaseOutlivesTheHomeNode(t *testing.T) {
	t.Parallel()
	r := &rig{Cluster: clustertest.New(t, 1, 0), t: t}
	pgtest.Exec(t, r.URL, "CREATE TABLE t (id int)", "SELECT create_distributed_table('t', 'id')", "INSERT INTO t VALUES (1)")
	second, secondsHome := r.another(t)
	conn, far := pgtest.Connect(t, r.URL), pgtest.Connect(t, second)
	const count = "SELECT count(*) FROM t"
	require.Equal(t, 1, value(t, far, count))
	secondsHome.Freeze(true)
	r.KillNode(t, r.HomeURL)
	r.StartNode(t, r.HomeURL)
	await(t, "the table is local", func() bool { return try(conn, "SELECT undistribute_table('t')") == nil })
	requireCode(t, pgerrcode.ConnectionFailure, try(far, count))
}

// The transaction that has made a sequence log ahead is still open when the home node crashes.
func TestSequencesOutlastTheHomeNode(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pgtest.Exec(t, r.URL, "CREATE TABLE tickets (id serial PRIMARY KEY)", "SELECT create_distributed_table('tickets', 'id')")
	for _, use := range []func(*pgx.Conn) int{
		func(conn *pgx.Conn) int { return value(t, conn, "INSERT INTO tickets DEFAULT VALUES RETURNING id") },
		func(conn *pgx.Conn) int { return value(t, conn, "SELECT nextval('tickets_id_seq')") },
	} {
		conn, logger := pgtest.Connect(t, r.URL), pgtest.Connect(t, r.HomeURL)
		use(conn) // the checkpoint voids the values that this has logged ahead
		run(t, logger, "CHECKPOINT", "BEGIN", "SELECT nextval('tickets_id_seq')")
		used := use(conn)
		r.KillNode(t, r.HomeURL)
		r.StartNode(t, r.HomeURL)
		require.Greater(t, value(t, pgtest.Connect(t, r.HomeURL), "SELECT nextval('tickets_id_seq')"), used)
		await(t, "the home node is used again", func() bool { return try(conn, "SELECT count(*) FROM pg_class") == nil })
	}
}
