package txn_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
	"sherd/internal/txn"
)

// halfCommit does what a coordinator does up to round 2, with worker 0 as the decider, which is left open.
func (r *rig) halfCommit(t *testing.T, transfer int) (finish func(verb string) error) {
	t.Helper()
	decider := pgtest.Connect(t, r.SpareURLs[0])
	id, name := txn.NewGID(pgtest.Value(t, r.SpareURLs[0], "SELECT cluster FROM sherd.identity"), 1, decider.PgConn().PID(), 2)
	run(t, decider, "BEGIN", entry(r.ids[0][0], transfer), fmt.Sprintf("INSERT INTO sherd.decisions VALUES ('%x')", id))
	run(t, r.workers[1], "BEGIN", entry(r.ids[1][0], transfer), "LOCK sherd.gate IN ROW EXCLUSIVE MODE", "PREPARE TRANSACTION '"+name+"'")
	return func(verb string) error { return try(decider, verb) }
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	r := newRig(t)

	t.Run("at start-up, of both outcomes", func(t *testing.T) {
		r.StopCoordinator(t)
		require.NoError(t, r.halfCommit(t, 1)("COMMIT"))
		require.NoError(t, r.halfCommit(t, 2)("ROLLBACK"))
		run(t, r.workers[1], "BEGIN", "PREPARE TRANSACTION 'not ours'")
		r.KillNode(t, r.SpareURLs[1])
		r.StartNode(t, r.SpareURLs[1])
		r.workers[1] = pgtest.Connect(r.t, r.SpareURLs[1])
		r.StartCoordinator(t)
		require.Equal(t, 2, r.entries(t, 1))
		require.Zero(t, r.entries(t, 2))
		run(t, r.workers[1], "ROLLBACK PREPARED 'not ours'")
		require.Zero(t, r.everywhere(t, "SELECT count(*) FROM pg_prepared_xacts"))
	})
	t.Run("of a coordinator that stalls before it decides", func(t *testing.T) {
		finish := r.halfCommit(t, 3)
		r.awaitSettled(t)
		require.Error(t, finish("COMMIT"))
		require.Zero(t, r.entries(t, 3))
	})
	t.Run("while another node is down", func(t *testing.T) {
		r.proxies[2].Refuse(true)
		defer r.proxies[2].Refuse(false)
		require.NoError(t, r.halfCommit(t, 4)("COMMIT"))
		r.awaitSettled(t)
		require.Equal(t, 2, r.entries(t, 4))
	})
	t.Run("keeps a decision until its last node is back", func(t *testing.T) {
		r.proxies[1].Refuse(true)
		require.NoError(t, r.halfCommit(t, 5)("COMMIT"))
		// Two rounds of collection have read the decisions.
		for range 2 {
			held, release := hold(t, r.proxies[0], saying("FROM sherd.decisions LIMIT"))
			<-held
			release()
		}
		r.proxies[1].Refuse(false)
		r.awaitSettled(t)
		require.Equal(t, 2, r.entries(t, 5))
	})
	t.Run("a lost reply to the deciding COMMIT is no failure", func(t *testing.T) {
		conn := r.connect(t)
		run(t, conn, "BEGIN", entry(r.ids[1][0], 6), entry(r.ids[0][0], 6))
		r.proxies[0].SetRule(cutReply("COMMIT"))
		defer r.proxies[0].SetRule(nil)
		run(t, conn, "COMMIT")
		require.Equal(t, 2, r.entries(t, 6))
	})
	t.Run("every coordinator's clients see a commit on a node that missed it", func(t *testing.T) {
		second, _ := r.another(t)
		conn, far, open := r.connect(t), pgtest.Connect(t, second), pgtest.Connect(t, second)
		read := fmt.Sprint("SELECT count(*) FROM entries WHERE transfer = 9 AND account = ", r.ids[1][0])
		run(t, open, "BEGIN", read)
		run(t, conn, "BEGIN", entry(r.ids[1][0], 9), entry(r.ids[0][0], 9))
		r.proxies[1].SetRule(func(m faultproxy.Message) faultproxy.Action {
			if saying("COMMIT PREPARED")(m) {
				return faultproxy.CutBefore
			}
			return faultproxy.Pass
		})
		run(t, conn, "COMMIT")
		require.Equal(t, 1, r.entries(t, 9))
		for _, reader := range []*pgx.Conn{conn, far, open} {
			requireCode(t, pgerrcode.ConnectionFailure, try(reader, read))
		}
		r.proxies[1].SetRule(nil)
		await(t, "the node answers", func() bool {
			n, err := sum(far, read)
			require.True(t, err != nil || n == 1)
			return err == nil
		})
		await(t, "the debt is struck off", func() bool { return pgtest.Value(t, r.HomeURL, "SELECT count(*) FROM sherd.debts") == "0" })
	})
	t.Run("a lost reply on one node is reported as unknown", func(t *testing.T) {
		conn := r.connect(t)
		defer r.proxies[0].SetRule(nil)
		r.proxies[0].SetRule(cutReply("INSERT"))
		requireCode(t, pgerrcode.TransactionResolutionUnknown, try(conn, entry(r.ids[0][0], 7)))
		r.proxies[0].SetRule(cutReply("COMMIT"))
		requireCode(t, pgerrcode.TransactionResolutionUnknown, try(conn, "BEGIN;"+entry(r.ids[0][0], 8)+"; COMMIT"))
	})
}

func TestInDoubt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	b, c := r.ids[1][0], r.ids[2][0]
	conn, other := r.connect(t), r.connect(t)
	r.proxies[0].Refuse(true)
	require.NoError(t, r.halfCommit(t, 1)("COMMIT"))
	pair := fmt.Sprintf("SELECT count(*) FROM entries WHERE account IN (%d, %d)", b, c)
	waiting := later(conn, pair)

	run(t, other, r.transfer(1, 2), "BEGIN ISOLATION LEVEL REPEATABLE READ", add(c, 0))
	requireCode(t, pgerrcode.SerializationFailure, try(other, add(b, 0)))
	require.Contains(t, requireCode(t, pgerrcode.LockNotAvailable, <-waiting), r.proxies[1].Address().String())

	r.proxies[0].Refuse(false)
	require.Equal(t, 1, value(t, conn, "%s", pair))
}

func TestAddingANodeAgain(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 0, 1)
	p := faultproxy.Start(t, parse(t, c.SpareURLs[0]).Host)
	var cut atomic.Bool
	p.SetRule(func(m faultproxy.Message) faultproxy.Action {
		if cut.Load() || m.FromServer && saying("PREPARE TRANSACTION")(m) {
			cut.Store(true)
			return faultproxy.CutBefore
		}
		return faultproxy.Pass
	})
	conn, addNode := pgtest.Connect(t, c.URL), fmt.Sprintf("SELECT citus_add_node('%s', %d)", p.Address().IP, p.Address().Port)
	requireCode(t, pgerrcode.ConnectionFailure, try(conn, addNode))
	p.SetRule(nil)

	// The server is no node, so recovery does not know of it. What another cluster has left is not ours to end.
	const prepared = "SELECT count(*) FROM pg_prepared_xacts"
	require.Equal(t, "1", pgtest.Value(t, c.SpareURLs[0], prepared))
	_, foreign := txn.NewGID("another cluster", 0, 1, 1)
	pgtest.Exec(t, c.SpareURLs[0], "BEGIN; PREPARE TRANSACTION '"+foreign+"'")
	require.Contains(t, requireCode(t, pgerrcode.ObjectNotInPrerequisiteState, try(conn, addNode)), foreign)
	pgtest.Exec(t, c.SpareURLs[0], "ROLLBACK PREPARED '"+foreign+"'")
	run(t, conn, addNode)
	require.Equal(t, "0", pgtest.Value(t, c.SpareURLs[0], prepared))
}

func TestSequencesSurviveTheHomeNode(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 1, 0)
	open := pgtest.Connect(t, c.URL)
	const insert = "INSERT INTO t (n) VALUES (0)"
	run(t, open, "CREATE TABLE t (id serial PRIMARY KEY, n int)", "SELECT create_distributed_table('t', 'id')")
	run(t, open, "CREATE UNLOGGED TABLE u (id serial)", "SELECT create_distributed_table('u', 'id')", "INSERT INTO u DEFAULT VALUES")
	// The first draw logs the next values too, so the second transaction relies on its being flushed.
	run(t, open, "BEGIN ISOLATION LEVEL REPEATABLE READ", insert)
	pgtest.Exec(t, c.URL, insert)
	c.KillNode(t, c.HomeURL)
	c.StartNode(t, c.HomeURL)
	await(t, "the coordinator is back", func() bool { return answers(t, c.URL) })
	require.Greater(t, value(t, pgtest.Connect(t, c.HomeURL), "SELECT nextval('t_id_seq')"), 2)
	require.Greater(t, value(t, pgtest.Connect(t, c.HomeURL), "SELECT nextval('u_id_seq')"), 1)
}

func cutReply(tag string) faultproxy.Rule {
	return func(m faultproxy.Message) faultproxy.Action {
		if m.Role == teller && m.FromServer && m.Kind == 'C' && saying(tag)(m) {
			return faultproxy.CutBefore
		}
		return faultproxy.Pass
	}
}
