package txn_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

func TestCoordinators(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	second, secondsHome := r.another(t)
	one, two := pgtest.Connect(t, r.URL), pgtest.Connect(t, second)

	t.Run("each sees the other's changes at once", func(t *testing.T) {
		for _, pair := range [][2]*pgx.Conn{{one, two}, {two, one}} {
			changer, user := pair[0], pair[1]
			run(t, changer, "CREATE TABLE t (id int)")
			run(t, user, "INSERT INTO t SELECT generate_series(1, 20)", "SELECT count(*) FROM t")
			run(t, changer, "SELECT create_distributed_table('t', 'id')")
			require.Equal(t, 20, value(t, user, "SELECT count(*) FROM t"))
			run(t, changer, "ALTER TABLE t ADD n int DEFAULT 2")
			require.Equal(t, 40, value(t, user, "SELECT sum(n) FROM t"))
			run(t, changer, "DROP TABLE t")
			requireCode(t, pgerrcode.UndefinedTable, try(user, "SELECT count(*) FROM t"))
		}
	})
	t.Run("a statement that waited behind a distribution finds the rows", func(t *testing.T) {
		home := pgtest.Connect(t, r.HomeURL)
		for _, sql := range []string{"SELECT count(*) FROM t", "UPDATE t SET n = 1 RETURNING 1", "INSERT INTO t VALUES (21, 20) RETURNING n"} {
			run(t, one, "CREATE TABLE t AS SELECT generate_series(1, 20) id, 0 n")
			run(t, two, inBlock(sql+"; ROLLBACK"))
			run(t, one, "BEGIN", "SELECT create_distributed_table('t', 'id')")
			done := bySQL("", sql).later(two)
			await(t, "it waits", func() bool {
				return len(done) > 0 || value(t, home, "SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
			})
			run(t, one, "COMMIT")
			require.Equal(t, answer{total: 20}, <-done, sql)
			require.Zero(t, value(t, home, "SELECT count(*) FROM t"))
			run(t, one, "DROP TABLE t")
		}
	})
	t.Run("sequence values are unique", func(t *testing.T) {
		run(t, one, "CREATE TABLE t (id bigserial, n int)", "SELECT create_distributed_table('t', 'id')")
		for range 10 {
			first, second := later(one, "INSERT INTO t (n) VALUES (1), (2)"), later(two, "INSERT INTO t (n) SELECT generate_series(1, 3)")
			require.NoError(t, <-first)
			require.NoError(t, <-second)
		}
		require.Equal(t, 50, value(t, two, "SELECT count(DISTINCT id) FROM t"))
		run(t, one, "DROP TABLE t")
	})
	t.Run("a cancel request finds its session", func(t *testing.T) {
		run(t, two, "BEGIN", add(r.ids[0][0], 0))
		done := later(one, add(r.ids[0][0], 0))
		r.awaitWaiters(t, 1)
		secret := one.PgConn().SecretKey()
		cancelAt(t, second, one.PgConn().PID(), binary.BigEndian.AppendUint32(nil, binary.BigEndian.Uint32(secret)+1))
		run(t, two, "ROLLBACK")
		require.NoError(t, <-done, "the secret was wrong")

		run(t, two, "BEGIN", add(r.ids[0][0], 0))
		done = later(one, add(r.ids[0][0], 0))
		r.awaitWaiters(t, 1)
		cancelAt(t, second, one.PgConn().PID(), secret)
		requireCode(t, pgerrcode.QueryCanceled, <-done)
		run(t, two, "ROLLBACK")
	})
	t.Run("roles' defaults and databases", func(t *testing.T) {
		const workMem = "SELECT current_setting('work_mem') FROM accounts WHERE id = 1"
		pgtest.Value(t, asTeller(t, second), workMem)
		run(t, one, "ALTER ROLE teller SET work_mem = '7MB'")
		await(t, "the default applies", func() bool { return pgtest.Value(t, asTeller(t, second), workMem) == "7MB" })

		shop := parse(t, second)
		shop.Path = "/shop"
		for _, drop := range []string{"DROP DATABASE shop", "DROP DATABASE shop (FORCE)"} {
			run(t, one, "CREATE DATABASE shop")
			pgtest.Exec(t, shop.String(), "CREATE TABLE t (id int)", "SELECT create_distributed_table('t', 'id')")
			run(t, one, drop)
		}
	})
	t.Run("one that is cut off does not use its old map", func(t *testing.T) {
		run(t, one, "CREATE TABLE t AS SELECT generate_series(1, 20) id")
		run(t, two, "SELECT count(*) FROM t", "SELECT balance FROM accounts WHERE id = 1")
		secondsHome.Freeze(true)
		run(t, one, "SELECT create_distributed_table('t', 'id')", "ALTER TABLE accounts RENAME balance TO kept", "ALTER TABLE accounts ADD balance int")
		requireCode(t, pgerrcode.ConnectionFailure, try(two, "SELECT balance FROM accounts WHERE id = 1"))
		secondsHome.Freeze(false)
		await(t, "it is back", func() bool { return try(two, "SELECT") == nil })
		require.Equal(t, 20, value(t, two, "SELECT count(*) FROM t"))
	})
	t.Run("one that stalls in a change does not stop the others", func(t *testing.T) {
		run(t, two, "BEGIN", "ALTER TABLE t ADD n int")
		held, release := hold(t, secondsHome, func(m faultproxy.Message) bool {
			return m.Kind == 'P' && saying("INTO sherd.decisions")(m) || m.Kind == 'B' && deciding(m)
		})
		done := later(two, "COMMIT")
		<-held
		await(t, "the others go on", func() bool { return try(one, "SELECT count(*) FROM accounts") == nil })
		release()
		require.Error(t, <-done)
		requireCode(t, pgerrcode.UndefinedColumn, try(one, "SELECT n FROM t"))
	})
	t.Run("those who have let go wait for the change to ask, unless it has stalled", func(t *testing.T) {
		leases := func() string {
			return pgtest.Value(t, r.HomeURL, "SELECT count(*) FROM pg_locks WHERE (classid, objid) = (1936221554, 1) AND granted AND database = "+
				"(SELECT oid FROM pg_database WHERE datname = current_database())")
		}
		stalled := pgtest.Connect(t, r.HomeURL)
		run(t, stalled, "SELECT pg_advisory_lock(1936221554, 6)", "NOTIFY sherd_catalog")
		await(t, "both have let go", func() bool { return leases() == "0" })
		await(t, "both are back", func() bool { return leases() == "2" })
		require.Error(t, try(stalled, "SELECT"))
	})
}

// deciding reports whether a Bind has one parameter, of 16 bytes in binary format: a decision's id.
func deciding(m faultproxy.Message) bool {
	return saying("\x00\x01\x00\x01\x00\x01\x00\x00\x00\x10")(m)
}

// cancelAt sends a cancel request to the coordinator at address.
func cancelAt(t *testing.T, address string, pid uint32, secret []byte) {
	t.Helper()
	socket, err := (&net.Dialer{}).DialContext(context.Background(), "tcp", parse(t, address).Host)
	require.NoError(t, err)
	request, err := (&pgproto3.CancelRequest{ProcessID: pid, SecretKey: secret}).Encode(nil)
	require.NoError(t, err)
	_, err = socket.Write(request)
	require.NoError(t, err)
	_, _ = io.Copy(io.Discard, socket)
	require.NoError(t, socket.Close())
}
