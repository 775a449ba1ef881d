// Package banktest is the workload of the tests that disturb a cluster. It runs transfers and
// readings of every kind, and keeps a ledger of what its clients were told.
package banktest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

const (
	opening  = 100 // each account's first balance
	patience = 40 * time.Second
)

// Distribute places the bank's tables, with the name of the function to use left open.
const Distribute = "SELECT %s('accounts', 'id', shard_count => 8), %[1]s('entries', 'account', shard_count => 8)"

const tables = `
		CREATE TABLE branches (id int PRIMARY KEY, visits bigint NOT NULL);
		CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, branch int NOT NULL REFERENCES branches, filler char(100) DEFAULT '');
		CREATE TABLE entries (account int REFERENCES accounts, transfer bigint, amount bigint);
		SELECT create_reference_table('branches'); %s;
		INSERT INTO branches SELECT i, 0 FROM generate_series(0, 4) i;
		INSERT INTO accounts SELECT i, %d, i %% 5 FROM generate_series(1, %d) i;
		CREATE FUNCTION book(who int, what bigint, change bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
			UPDATE accounts SET balance = balance + change WHERE id = who; INSERT INTO entries VALUES (who, what, change); END $$`

// Config describes a bank.
type Config struct {
	Schema   string // "" for public
	Accounts int    // more than 500
	Seed     uint64
	// Place runs before the tables are filled. It is create_distributed_table if empty.
	Place string
}

// Bank is a running workload.
type Bank struct {
	Config
	t       *testing.T
	stop    context.CancelFunc
	clients sync.WaitGroup

	commits, reads atomic.Int64

	mu      sync.Mutex
	ledger  []error // by transfer
	wrong   []error
	errors  []error
	slowest time.Duration
}

var errUnfinished = errors.New("the transfer did not get to its commit")

// Open creates the tables and starts the clients, which share the coordinators and connect again after an error.
func Open(t *testing.T, cfg Config, coordinators ...string) *Bank {
	ctx, stop := context.WithCancel(context.Background())
	b := &Bank{Config: cfg, t: t, stop: stop}
	pgtest.Exec(t, b.in(coordinators[0]), fmt.Sprintf(tables, cmp.Or(cfg.Place, fmt.Sprintf(Distribute, "create_distributed_table")), opening, cfg.Accounts))
	for i := range 6 {
		address, work := b.in(coordinators[i%len(coordinators)]), b.transfer
		if i < 2 {
			work = b.audit
		}
		random := rand.New(rand.NewPCG(cfg.Seed, uint64(i)))
		b.clients.Go(func() {
			for ctx.Err() == nil {
				conn, err := pgx.Connect(context.Background(), address)
				for err == nil && ctx.Err() == nil {
					err = work(conn, random)
				}
				if conn != nil {
					_ = conn.Close(context.Background())
				}
				b.locked(func() { b.errors = append(b.errors, err) })
				time.Sleep(20 * time.Millisecond) // so that a client that fails does not spin
			}
		})
	}
	t.Cleanup(b.Close)
	return b
}

func (b *Bank) in(url string) string { return clustertest.InSchema(url, cmp.Or(b.Schema, "public")) }

// Close stops the clients.
func (b *Bank) Close() {
	b.stop()
	b.clients.Wait()
}

// Errors returns those that the clients have had.
func (b *Bank) Errors() (all []error) {
	b.locked(func() { all = slices.DeleteFunc(slices.Clone(b.errors), func(err error) bool { return err == nil }) })
	return all
}

// Wrong returns the wrong answers that they have had.
func (b *Bank) Wrong() (err error) {
	b.locked(func() { err = errors.Join(b.wrong...) })
	return err
}

// Slowest returns the longest that a statement which writes has taken.
func (b *Bank) Slowest() (longest time.Duration) {
	b.locked(func() { longest = b.slowest })
	return longest
}

// AwaitProgress returns after that many more commits and as many readings, and tells how long those took.
func (b *Bank) AwaitProgress(n int64) time.Duration {
	b.t.Helper()
	start, commits, reads := time.Now(), b.commits.Load()+n, b.reads.Load()+n
	for b.commits.Load() < commits || b.reads.Load() < reads {
		if time.Sleep(10 * time.Millisecond); time.Since(start) > patience {
			require.FailNow(b.t, "the bank does not work", "%v", errors.Join(b.Errors()...))
		}
	}
	return time.Since(start)
}

// Check closes the bank, and compares the ledger with what the nodes hold.
func (b *Bank) Check(coordinator string, nodes ...string) {
	b.Close()
	require.NoError(b.t, b.Wrong())
	left := b.entries(coordinator, nodes)
	for transfer, told := range b.ledger {
		refusal, _ := errors.AsType[*pgconn.PgError](told)
		switch {
		case told == nil:
			require.Equal(b.t, 2, left[transfer], "transfer %d has committed", transfer)
		case errors.Is(told, errUnfinished) || refusal != nil && refusal.Code != "08007" && refusal.Severity != "FATAL":
			require.Zero(b.t, left[transfer], "transfer %d has failed: %v", transfer, told)
		}
	}
	b.t.Logf("%d transfers and %d readings; the slowest write took %v", b.commits.Load(), b.reads.Load(), b.slowest)
}

// Around calls mark, and returns a check that a copy of the cluster is as it was at one instant meanwhile.
func (b *Bank) Around(mark func()) (check func(coordinator string, nodes ...string)) {
	var before []error
	var begun int
	b.locked(func() { before = slices.Clone(b.ledger) })
	mark()
	b.locked(func() { begun = len(b.ledger) })
	return func(coordinator string, nodes ...string) {
		left := b.entries(coordinator, nodes)
		for transfer, told := range before {
			require.True(b.t, told != nil || left[transfer] == 2, "transfer %d had committed", transfer)
		}
		for transfer := range left {
			require.Less(b.t, transfer, begun, "the transfer came later")
		}
	}
}

// entries counts each transfer's, and checks that none is half done and that each account is right and on its node.
func (b *Bank) entries(coordinator string, nodes []string) map[int]int {
	t, left, accounts := b.t, map[int]int{}, 0
	for _, node := range nodes {
		node = b.in(node)
		for deadline := time.Now().Add(patience); pgtest.Value(t, node, "SELECT count(*) FROM pg_prepared_xacts") != "0"; time.Sleep(10 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "a transaction stays prepared")
		}
		var transfer int
		rows, _ := pgtest.Connect(t, node).Query(t.Context(), "SELECT transfer FROM entries")
		_, err := pgx.ForEachRow(rows, []any{&transfer}, func() error {
			left[transfer]++
			return nil
		})
		require.NoError(t, err)
		owned := pgtest.Value(t, b.in(coordinator), `SELECT coalesce(range_agg(int8range(shardminvalue::int, shardmaxvalue::int, '[]')), '{}')
			FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) WHERE logicalrelid = 'accounts'::regclass AND groupid = `+pgtest.Value(t, node, "SELECT node_id FROM sherd.identity"))
		require.Equal(t, "0", pgtest.Value(t, node, fmt.Sprintf(`SELECT count(*) FROM accounts FULL JOIN (SELECT account AS id, sum(amount) FROM entries GROUP BY 1) e USING (id)
			WHERE balance IS DISTINCT FROM %d + coalesce(sum, 0) OR NOT hashint4(id)::int8 <@ '%s'::int8multirange`, opening, owned)))
		count, _ := strconv.Atoi(pgtest.Value(t, node, "SELECT count(*) FROM accounts"))
		accounts += count
	}
	require.Equal(t, b.Accounts, accounts)
	for transfer, count := range left {
		require.Equal(t, 2, count, "transfer %d is half done", transfer)
	}
	return left
}
