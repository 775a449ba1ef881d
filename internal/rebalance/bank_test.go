package rebalance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

const opening = 100

// bank runs transfers and readings of every kind, and keeps a ledger of what clients were told.
type bank struct {
	*rig
	accounts int
	stop     context.CancelFunc
	clients  sync.WaitGroup

	commits, reads atomic.Int64

	mu      sync.Mutex
	ledger  []error // by transfer
	wrong   []string
	errors  []error
	slowest time.Duration // of the statements that write
}

var errUnfinished = errors.New("the transfer did not get to its commit")

// distributeBank has the name of the function to use left open.
const distributeBank = "SELECT %s('accounts', 'id', shard_count => 8), %[1]s('entries', 'account', shard_count => 8)"

func (r *rig) openBank(accounts int, seed uint64, coordinators ...string) *bank {
	return r.openBankAfter(fmt.Sprintf(distributeBank, "create_distributed_table"), accounts, seed, coordinators...)
}

// openBankAfter runs place before the tables are filled.
func (r *rig) openBankAfter(place string, accounts int, seed uint64, coordinators ...string) *bank {
	r.run(fmt.Sprintf(`
		CREATE TABLE branches (id int PRIMARY KEY, visits bigint NOT NULL);
		CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL, branch int NOT NULL REFERENCES branches, filler char(100) DEFAULT '');
		CREATE TABLE entries (account int REFERENCES accounts, transfer bigint, amount bigint);
		SELECT create_reference_table('branches'); %s;
		INSERT INTO branches SELECT i, 0 FROM generate_series(0, 4) i;
		INSERT INTO accounts SELECT i, %d, i %% 5 FROM generate_series(1, %d) i;
		CREATE FUNCTION book(who int, what bigint, change bigint) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
			UPDATE accounts SET balance = balance + change WHERE id = who; INSERT INTO entries VALUES (who, what, change); END $$`, place, opening, accounts))
	ctx, stop := context.WithCancel(context.Background())
	b := &bank{rig: r, accounts: accounts, stop: stop}
	for i := range 6 {
		address, work := clustertest.InSchema(coordinators[i%len(coordinators)], r.schema), b.transfer
		if i < 2 {
			work = b.audit
		}
		random := rand.New(rand.NewPCG(seed, uint64(i)))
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
	r.t.Cleanup(b.close)
	return b
}

func (b *bank) close() {
	b.stop()
	b.clients.Wait()
}

func (b *bank) locked(use func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	use()
}

func (b *bank) expect(what string, got, want any) {
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.locked(func() { b.wrong = append(b.wrong, fmt.Sprintf("%s: %v, not %v", what, got, want)) })
	}
}

func (b *bank) timed(write func() error) error {
	start := time.Now()
	defer b.locked(func() { b.slowest = max(b.slowest, time.Since(start)) })
	return write()
}

// write runs a statement that must have this tag.
func (b *bank) write(conn *pgx.Conn, tag, format string, args ...any) error {
	return b.timed(func() error {
		results, err := query(conn, fmt.Sprintf(format, args...))
		if err == nil {
			b.expect(format, results[0].CommandTag, tag)
		}
		return err
	})
}

// transfer moves money between two accounts, in one of several ways. It locks them in order.
func (b *bank) transfer(conn *pgx.Conn, random *rand.Rand) (err error) {
	var n int
	b.locked(func() { n, b.ledger = len(b.ledger), append(b.ledger, errUnfinished) })
	from := 1 + random.IntN(b.accounts-1)
	ids, amounts := [2]int{from, from + 1 + random.IntN(b.accounts-from)}, [2]int{-1 - n%20, 1 + n%20}
	step := func(tag, format string, args ...any) {
		if err == nil {
			err = b.write(conn, tag, format, args...)
		}
	}
	const add = "UPDATE accounts SET balance = balance + %d WHERE id = %d"
	step("UPDATE 1", add, 0, from)
	step("BEGIN", "BEGIN")
	for i, id := range ids {
		switch way := random.IntN(7); {
		case way == 0:
			step("SELECT 1", "SELECT book(%d, %d, %d)", id, n, amounts[i])
			continue
		case way == 1 && err == nil:
			var batch pgx.Batch
			batch.Queue("UPDATE accounts SET balance = balance + $1 WHERE id = $2", amounts[i], id)
			batch.Queue("INSERT INTO entries VALUES ($1, $2, $3)", id, n, amounts[i])
			err = b.timed(func() error { return conn.SendBatch(context.Background(), &batch).Close() })
			continue
		}
		step("UPDATE 1", add, amounts[i], id)
		switch way := random.IntN(16); {
		case way == 0 && err == nil:
			err = b.timed(func() error {
				_, err := conn.PgConn().CopyFrom(context.Background(), strings.NewReader(fmt.Sprintf("%d\t%d\t%d\n", id, n, amounts[i])), "COPY entries FROM STDIN")
				return err
			})
		case way == 1:
			step("INSERT 0 1", "INSERT INTO entries SELECT id, %d, %d FROM generate_series(%d, %[3]d) id", n, amounts[i], id)
		case way == 2: // the row changes its key
			step("INSERT 0 1", "INSERT INTO entries VALUES (%d, %d, 0)", from, n)
			step("UPDATE 1", "UPDATE entries SET account = %d, amount = %d WHERE account = %d AND transfer = %d AND amount = 0", id, amounts[i], from, n)
		default:
			step("INSERT 0 1", "INSERT INTO entries VALUES (%d, %d, %d)", id, n, amounts[i])
			step("SELECT 1", "SELECT FROM accounts WHERE id = %d", 1+random.IntN(b.accounts))
		}
	}
	if n%20 == 0 {
		step("UPDATE 1", "UPDATE branches SET visits = visits + 1 WHERE id = %d", random.IntN(5))
	}
	if err != nil {
		return err
	}
	step("COMMIT", "COMMIT")
	if b.locked(func() { b.ledger[n] = err }); err == nil {
		b.commits.Add(1)
	}
	return err
}

// audit reads totals. The first column of all that a reading returns adds up to what it is paired with.
func (b *bank) audit(conn *pgx.Conn, random *rand.Rand) error {
	total, few := b.accounts*opening, random.IntN(b.accounts-3)+1
	const joined = "SELECT count(*) + (SELECT coalesce(sum(amount), 0) FROM entries) FROM accounts x JOIN accounts y ON y.id = x.id + 1 WHERE x.id <= 500"
	readings := []struct {
		sql  string
		want int
	}{
		{"SELECT sum(balance) FROM accounts", total},
		{"SELECT count(*) FROM accounts", b.accounts},
		{"BEGIN; SELECT sum(balance) FROM accounts; COMMIT", total},
		{fmt.Sprintf("SELECT count(*) FROM accounts WHERE id = %d", few), 1},
		{fmt.Sprintf("BEGIN; SELECT count(*) FROM accounts WHERE id IN (%d, %d, %d); COMMIT", few, few+1, few+2), 3},
		{joined, 500},
		{"BEGIN; " + joined + "; COMMIT", 500},
		{fmt.Sprintf("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT sum(balance) FROM accounts WHERE id <> %d; SELECT 0 FROM pg_sleep(0.02);"+
			"SELECT balance FROM accounts WHERE id = %[1]d; COMMIT", few), total},
		{"BEGIN; DECLARE c CURSOR FOR SELECT sum(balance) FROM accounts; FETCH c; COMMIT", total},
		{"COPY accounts (balance) TO STDOUT", total},
	}
	reading, found := readings[random.IntN(len(readings))], 0
	var values [][]byte
	if strings.HasPrefix(reading.sql, "COPY") {
		var out bytes.Buffer
		if _, err := conn.PgConn().CopyTo(context.Background(), &out, reading.sql); err != nil {
			return fmt.Errorf("%s: %w", reading.sql, err)
		}
		values = bytes.Fields(out.Bytes())
	} else {
		results, err := query(conn, reading.sql)
		if err != nil {
			return fmt.Errorf("%s: %w", reading.sql, err)
		}
		for _, result := range results {
			for _, row := range result.Rows {
				values = append(values, row[0])
			}
		}
	}
	for _, value := range values {
		n, _ := strconv.Atoi(string(value))
		found += n
	}
	b.expect(reading.sql, found, reading.want)
	b.reads.Add(1)
	return nil
}

// awaitProgress returns after that many more commits and as many readings.
func (b *bank) awaitProgress(n int64) {
	commits, reads := b.commits.Load()+n, b.reads.Load()+n
	await(b.t, "the bank works", func() bool { return b.commits.Load() >= commits && b.reads.Load() >= reads })
}

// check closes the bank, and compares the ledger with what the nodes hold.
func (b *bank) check(nodes ...string) {
	t := b.t
	b.close()
	require.Empty(t, b.wrong)
	b.requireTidy(nodes...)
	left, accounts := make([]int, len(b.ledger)), 0
	for _, node := range nodes {
		conn := b.connect(node)
		var transfer int
		rows, _ := conn.Query(t.Context(), "SELECT transfer FROM entries")
		_, err := pgx.ForEachRow(rows, []any{&transfer}, func() error {
			left[transfer]++
			return nil
		})
		require.NoError(t, err)
		owned := b.value(`SELECT coalesce(range_agg(int8range(shardminvalue::int, shardmaxvalue::int, '[]')), '{}') FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
			WHERE logicalrelid = 'accounts'::regclass AND nodeport = %s`, b.portOf(node))
		require.Equal(t, "0", value(t, conn, fmt.Sprintf(`SELECT count(*) FROM accounts FULL JOIN (SELECT account AS id, sum(amount) FROM entries GROUP BY 1) e USING (id)
			WHERE balance IS DISTINCT FROM %d + coalesce(sum, 0) OR NOT hashint4(id)::int8 <@ '%s'::int8multirange`, opening, owned)))
		count, _ := strconv.Atoi(value(t, conn, "SELECT count(*) FROM accounts"))
		accounts += count
	}
	require.Equal(t, b.accounts, accounts)
	for transfer, told := range b.ledger {
		refusal, _ := errors.AsType[*pgconn.PgError](told)
		switch {
		case told == nil:
			require.Equal(t, 2, left[transfer], "transfer %d has committed", transfer)
		case errors.Is(told, errUnfinished) || refusal != nil && refusal.Code != "08007" && refusal.Severity != "FATAL":
			require.Zero(t, left[transfer], "transfer %d has failed: %v", transfer, told)
		default:
			require.Contains(t, []int{0, 2}, left[transfer], "transfer %d is half done", transfer)
		}
	}
	t.Logf("%d transfers, %d readings, %s rows moved; the slowest write took %v", b.commits.Load(), b.reads.Load(), b.value("SELECT sum(rows_moved) FROM sherd.moves"), b.slowest)
}

func (r *rig) portOf(node string) string { return parse(r.t, node).Port() }

// growAndShrink takes a cluster from two workers to four and back, and calls during after each job has started.
func (b *bank) growAndShrink(do func(sql string), during func()) {
	const counts = "SELECT array_agg(n) FROM (SELECT count(*) FROM citus_shards WHERE table_name = 'accounts'::regclass GROUP BY nodeport) s (n)"
	for _, step := range []struct{ before, want string }{
		{"SELECT citus_add_node(%s), citus_set_node_property(%[1]s, 'shouldhaveshards', true)", "{2,2,2,2}"},
		{"SELECT citus_set_node_property(%s, 'shouldhaveshards', false)", "{4,4}"},
	} {
		for _, spare := range b.SpareURLs {
			do(fmt.Sprintf(step.before, at(b.t, spare)))
		}
		do("SELECT citus_rebalance_start('by_shard_count')")
		during()
		do("SELECT citus_rebalance_wait()")
		require.Equal(b.t, "finished", b.value("SELECT state FROM citus_rebalance_status()"))
		require.Equal(b.t, step.want, b.value(counts))
		b.awaitProgress(5)
	}
}

// calmBank goes from two workers to four and back that many times, and wants no client to get an error.
func calmBank(t *testing.T, accounts, rounds int) *bank {
	c := clustertest.New(t, 2, 2)
	second := startCoordinator(t, c, c.HomeURL)
	b := newRig(t, c).openBank(accounts, 1, c.URL, second.url)
	b.awaitProgress(20)
	for round := range rounds {
		b.growAndShrink(func(sql string) { b.run(sql) }, func() {})
		for _, spare := range c.SpareURLs {
			if round == rounds-1 {
				b.run("SELECT citus_remove_node(" + at(t, spare) + ")")
			}
		}
	}
	b.awaitProgress(20)
	b.check(c.WorkerURLs...)
	require.NoError(t, errors.Join(b.errors...))
	return b
}

func TestBankGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	calmBank(t, 5000, 1)
}
