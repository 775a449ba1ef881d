package txn_test

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/faultproxy"
	"sherd/internal/pgtest"
)

// A reading finds the bank's total.
type reading struct {
	name string
	read func(*pgx.Conn) (int, error)
	// writes says that it locks rows, so no transfer can overtake it.
	writes bool
}

func bySQL(name, sql string) reading {
	return reading{name: name, read: func(conn *pgx.Conn) (int, error) { return sum(conn, sql) }}
}

const (
	scatter = "SELECT sum(balance) FROM accounts"
	// halves reads in two stages. offKey does too, and its second takes the rows of the first.
	halves = "SELECT (SELECT sum(balance) FROM accounts WHERE id % 2 = 0) + (SELECT sum(balance) FROM accounts WHERE id % 2 = 1)"
	offKey = "SELECT sum(a.balance * 2 - b.balance) FROM accounts a JOIN accounts b ON a.id % 60 + 1 = b.id JOIN branches ON branches.id = a.branch"
)

func inBlock(sql string) string { return "BEGIN; " + sql + "; COMMIT" }

func readings() []reading {
	var byAccount strings.Builder
	for id := 1; id <= accounts; id++ {
		fmt.Fprintf(&byAccount, "SELECT balance FROM accounts WHERE id = %d; ", id)
	}
	return []reading{
		bySQL("rows", "SELECT balance FROM accounts"),
		bySQL("aggregate", scatter),
		bySQL("aggregate in a block", inBlock(scatter)),
		bySQL("volatile", "SELECT balance FROM accounts WHERE random() < 2"),
		bySQL("two stages", halves),
		bySQL("two stages in a block", inBlock(halves)),
		bySQL("join", offKey),
		bySQL("join in a block", inBlock(offKey)),
		bySQL("repeatable read", "BEGIN ISOLATION LEVEL REPEATABLE READ; "+byAccount.String()+"COMMIT"),
		bySQL("cursor", inBlock("DECLARE c CURSOR FOR SELECT balance FROM accounts; FETCH 10 FROM c; FETCH ALL FROM c")),
		{name: "portal", read: byPortal},
		{name: "copy", read: byCopy("COPY accounts (balance) TO STDOUT")},
		{name: "copy in a block", read: func(conn *pgx.Conn) (int, error) {
			if err := try(conn, "BEGIN"); err != nil {
				return 0, err
			}
			defer func() { _ = try(conn, "ROLLBACK") }()
			return byCopy("COPY accounts (balance) TO STDOUT")(conn)
		}},
		{name: "copy of a query", read: byCopy("COPY (SELECT balance FROM accounts) TO STDOUT")},
		{name: "rollup", writes: true, read: bySQL("", "BEGIN; INSERT INTO entries SELECT id, -1, sum(balance) FROM accounts GROUP BY id RETURNING amount; ROLLBACK").read},
		{name: "insert from select", writes: true, read: bySQL("", "BEGIN; INSERT INTO entries SELECT id, -1, balance FROM accounts RETURNING amount; ROLLBACK").read},
	}
}

func byCopy(sql string) func(*pgx.Conn) (int, error) {
	return func(conn *pgx.Conn) (n int, err error) {
		var out bytes.Buffer
		_, err = conn.PgConn().CopyTo(context.Background(), &out, sql)
		for _, line := range strings.Fields(out.String()) {
			balance, _ := strconv.Atoi(line)
			n += balance
		}
		return n, err
	}
}

func byPortal(conn *pgx.Conn) (int, error) { return inTwoFetches(conn, "SELECT balance FROM accounts") }

func inTwoFetches(conn *pgx.Conn, sql string) (n int, err error) {
	f := conn.PgConn().Frontend()
	for _, m := range []pgproto3.FrontendMessage{
		&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{MaxRows: 7}, &pgproto3.Execute{}, &pgproto3.Sync{},
	} {
		f.Send(m)
	}
	if err := f.Flush(); err != nil {
		return 0, err
	}
	for {
		m, lost := conn.PgConn().ReceiveMessage(context.Background())
		switch m := m.(type) {
		case nil:
			return 0, lost
		case *pgproto3.DataRow:
			balance, _ := strconv.Atoi(string(m.Values[0]))
			n += balance
		case *pgproto3.ErrorResponse:
			err = fmt.Errorf("%s: %s", m.Code, m.Message)
		case *pgproto3.ReadyForQuery:
			return n, err
		}
	}
}

type answer struct {
	total int
	err   error
}

func (r reading) later(conn *pgx.Conn) chan answer {
	done := make(chan answer, 1)
	go func() {
		total, err := r.read(conn)
		done <- answer{total, err}
	}()
	return done
}

// halfDone returns once sql is committed on worker 0 and still prepared on worker 1.
func (r *rig) halfDone(t *testing.T, conn *pgx.Conn, sql string) (finish func()) {
	t.Helper()
	held, release := hold(t, r.proxies[1], saying("COMMIT PREPARED"))
	done := later(conn, sql)
	<-held
	return func() {
		release()
		require.NoError(t, <-done)
	}
}

// awaitGate returns once a reader waits at worker 1's gate, or has not had to.
func (r *rig) awaitGate(t *testing.T, done chan answer) {
	t.Helper()
	await(t, "the reader waits", func() bool {
		return len(done) > 0 || value(t, r.workers[1], "SELECT count(*) FROM pg_locks WHERE NOT granted") > 0
	})
}

func TestAtomicVisibility(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	second, _ := r.another(t)
	writer, reader := pgtest.Connect(t, second), r.connect(t)

	for _, reading := range readings() {
		t.Run(reading.name+" during a commit", func(t *testing.T) {
			finish := r.halfDone(t, writer, r.transfer(1, 0))
			done := reading.later(reader)
			r.awaitGate(t, done)
			finish()
			require.Equal(t, answer{total: total}, <-done)
		})
		// Transfers overtake the reader at each batch that it sends to one node.
		for batch := 1; !reading.writes && batch <= 4; batch++ {
			t.Run(fmt.Sprint(reading.name, " overtaken at batch ", batch), func(t *testing.T) {
				seen, starting := 0, true
				held, release := hold(t, r.proxies[1], func(m faultproxy.Message) bool {
					if m.Role != teller {
						return false
					}
					if starting {
						seen++
					}
					starting = m.Kind == 'S' || m.Kind == 'H'
					return seen == batch
				})
				done := reading.later(reader)
				select {
				case <-held:
					run(t, writer, r.transfer(0, 1), inBlock(add(r.ids[2][0], 3)+";"+add(r.otherParity(2), -3)))
				case got := <-done:
					done <- got
				}
				release()
				require.Equal(t, answer{total: total}, <-done)
			})
		}
	}

	// Each write should touch both of the rows that are being inserted.
	for i, sql := range []string{
		"UPDATE entries SET amount = 1 WHERE transfer = %d RETURNING 1",
		"BEGIN; DELETE FROM entries WHERE transfer = %d RETURNING 1; COMMIT",
		"EXPLAIN ANALYZE UPDATE entries SET amount = 3 WHERE transfer = %d; SELECT count(*) FROM entries WHERE amount = 3",
		"SELECT 1 FROM entries WHERE transfer = %d FOR UPDATE",
		"MERGE INTO entries USING accounts ON account = id AND transfer = %d WHEN MATCHED THEN UPDATE SET amount = 2; SELECT count(*) FROM entries WHERE amount = 2",
	} {
		t.Run(sql, func(t *testing.T) {
			finish := r.halfDone(t, writer, inBlock(entry(r.ids[1][0], i)+";"+entry(r.ids[0][0], i)))
			done := bySQL("", fmt.Sprintf(sql, i)).later(reader)
			r.awaitGate(t, done)
			finish()
			require.Equal(t, answer{total: 2}, <-done)
		})
	}
}

// otherParity returns an account of a worker that is odd if its first is even, and the other way round.
func (r *rig) otherParity(worker int) int {
	for _, id := range r.ids[worker] {
		if id%2 != r.ids[worker][0]%2 {
			return id
		}
	}
	panic("all of a worker's accounts have the same parity")
}

func TestSnapshots(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, b := r.ids[0][0], r.ids[1][0]
	conn, other := r.connect(t), r.connect(t)
	const balance = "SELECT balance FROM accounts WHERE id = %d"

	t.Run("REPEATABLE READ starts with its first query, on all nodes", func(t *testing.T) {
		run(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SET LOCAL work_mem = '5MB'", "SHOW work_mem", "LOCK accounts IN ACCESS SHARE MODE")
		run(t, other, add(b, 1))
		before := value(t, other, balance, b)
		run(t, conn, fmt.Sprintf(balance, a))
		run(t, other, add(b, -1))
		require.Equal(t, before, value(t, conn, balance, b))
		requireCode(t, pgerrcode.SerializationFailure, try(conn, add(b, 1)))
		run(t, conn, "ROLLBACK")
	})
	t.Run("or on one", func(t *testing.T) {
		run(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SET LOCAL sherd.snapshot_nodes = 'first'", add(a, 0))
		require.Equal(t, 1, r.everywhere(t, "SELECT count(*) FROM pg_stat_activity WHERE usename = 'teller' AND state <> 'idle'"))
		requireCode(t, pgerrcode.FeatureNotSupported, try(conn, add(b, 0)))
		run(t, conn, "ROLLBACK")
	})
	t.Run("a table that is distributed later is not seen empty", func(t *testing.T) {
		run(t, other, "CREATE TABLE late AS SELECT generate_series(1, 10) id")
		run(t, conn, "BEGIN ISOLATION LEVEL REPEATABLE READ", fmt.Sprintf(balance, a))
		run(t, other, "SELECT create_distributed_table('late', 'id')")
		requireCode(t, pgerrcode.SerializationFailure, try(conn, "SELECT count(*) FROM late"))
		run(t, conn, "ROLLBACK")
	})
	t.Run("stages wait for a TRUNCATE and see what follows it", func(t *testing.T) {
		const twice = "SELECT (SELECT count(*) FROM late) + (SELECT count(*) FROM late WHERE id > 0)"
		for _, sql := range []string{twice, inBlock(twice), "SELECT 2 FROM late"} {
			run(t, conn, sql)
			run(t, other, "BEGIN", "TRUNCATE late", "INSERT INTO late SELECT generate_series(1, 10)")
			done := bySQL("", sql).later(conn)
			r.awaitWaiters(t, 1)
			run(t, other, "COMMIT")
			require.Equal(t, answer{total: 20}, <-done, sql)
		}
	})
	t.Run("stages in a block see its writes, and take parameters", func(t *testing.T) {
		run(t, conn, "BEGIN", add(a, 5))
		var got int
		var text string
		require.NoError(t, conn.QueryRow(t.Context(), "SELECT ("+offKey+" WHERE a.id % 1 < $1 AND $2::bytea <> '' AND $3::int IS NULL), min($4 || '%s $1') FROM accounts",
			0.5+0.5, []byte{0, '\\'}, nil, `it's 100% \`).Scan(&got, &text))
		require.Equal(t, total+5, got)
		require.Equal(t, `it's 100% \%s $1`, text)
		run(t, conn, "ROLLBACK")
	})
	t.Run("one node's work does not wait for a commit", func(t *testing.T) {
		finish := r.halfDone(t, other, r.transfer(1, 0))
		run(t, conn, fmt.Sprintf(balance, b), add(r.ids[1][1], 0))
		finish()
	})
	t.Run("a write that waits for a row lets its holder commit", func(t *testing.T) {
		run(t, other, "BEGIN", add(a, 1), add(b, -1))
		done := later(conn, inBlock("UPDATE accounts SET branch = branch"))
		r.awaitWaiters(t, 2)
		run(t, other, "COMMIT")
		require.NoError(t, <-done)
	})
	t.Run("a write that outlasts the gate starts again, or in a block fails", func(t *testing.T) {
		const write = "UPDATE accounts SET branch = branch RETURNING 1"
		overtake := func(sql string) answer {
			bound := false
			held, release := hold(t, r.proxies[1], func(m faultproxy.Message) bool {
				bound = bound || m.Role == teller && m.Kind == 'H'
				return bound && m.Role == teller && m.Kind == 'E'
			})
			done := bySQL("", sql).later(conn)
			<-held
			run(t, other, inBlock(entry(a, len(sql))+";"+entry(b, len(sql))))
			release()
			return <-done
		}
		require.Equal(t, answer{total: accounts}, overtake(write))
		requireCode(t, pgerrcode.SerializationFailure, overtake(inBlock(write)).err)
		run(t, conn, "ROLLBACK")
	})
	t.Run("a reader whose gate was cut starts again", func(t *testing.T) {
		run(t, conn, scatter)
		held, release := hold(t, r.proxies[1], func(m faultproxy.Message) bool { return m.Role == teller })
		done := bySQL("", scatter).later(conn)
		<-held
		r.everywhere(t, "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = 'sherd.gate'::regclass")
		run(t, other, r.transfer(0, 1))
		release()
		require.Equal(t, answer{total: total}, <-done)
	})
}
