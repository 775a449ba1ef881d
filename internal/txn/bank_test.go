package txn_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// bank runs transfers and readings on several coordinators, and keeps a ledger of what clients were told.
type bank struct {
	*rig
	stop    context.CancelFunc
	clients sync.WaitGroup

	commits, reads atomic.Int64

	mu     sync.Mutex
	ledger []outcome // by transfer
	torn   []string
}

func openBank(r *rig, seed uint64, coordinators []string) *bank {
	ctx, stop := context.WithCancel(context.Background())
	b := &bank{rig: r, stop: stop}
	for i := range 3 * len(coordinators) {
		url, work := asTeller(r.t, coordinators[i/3]), b.transferMoney
		if i%3 == 0 {
			work = b.audit
		}
		random := rand.New(rand.NewPCG(seed, uint64(i)))
		b.clients.Go(func() {
			for ctx.Err() == nil {
				if conn, err := pgx.Connect(ctx, url); err == nil {
					for ctx.Err() == nil && (work(conn, random) == nil || recovers(conn)) {
					}
					_ = conn.Close(context.Background())
				}
				time.Sleep(pause)
			}
		})
	}
	r.t.Cleanup(b.close)
	return b
}

// pause keeps a client that fails from spinning.
const pause = 20 * time.Millisecond

func recovers(conn *pgx.Conn) bool {
	time.Sleep(pause)
	return try(conn, "ROLLBACK") == nil
}

func (b *bank) close() {
	b.stop()
	b.clients.Wait()
}

// transferMoney moves money between two accounts. One transfer in ten also counts a visit, in a reference table.
func (b *bank) transferMoney(conn *pgx.Conn, random *rand.Rand) error {
	b.mu.Lock()
	transfer := len(b.ledger)
	b.ledger = append(b.ledger, failed)
	b.mu.Unlock()
	ids, amount, work := random.Perm(accounts), 1+random.IntN(20), "BEGIN"
	for i, change := range []int{-amount, amount} {
		work += fmt.Sprintf("; %s; INSERT INTO entries VALUES (%d, %d, %d)", add(ids[i]+1, change), ids[i]+1, transfer, change)
	}
	if transfer%10 == 0 {
		work += fmt.Sprint("; UPDATE branches SET visits = visits + 1 WHERE id = ", random.IntN(5))
	}
	if err := try(conn, work); err != nil {
		return err
	}
	err := try(conn, "COMMIT")
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ledger[transfer] = outcomeOf(err); err == nil {
		b.commits.Add(1)
	}
	return err
}

func (b *bank) audit(conn *pgx.Conn, random *rand.Rand) error {
	all := readings()
	reading := all[random.IntN(len(all))]
	if reading.writes {
		return nil
	}
	found, err := reading.read(conn)
	if err != nil {
		return err
	}
	if b.reads.Add(1); found != total {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.torn = append(b.torn, fmt.Sprint(reading.name, ": ", found))
	}
	return nil
}

// awaitProgress returns after that many more commits and as many readings.
func (b *bank) awaitProgress(n int64) {
	commits, reads := b.commits.Load()+n, b.reads.Load()+n
	await(b.t, "the bank works", func() bool { return b.commits.Load() >= commits && b.reads.Load() >= reads })
}

// check closes the bank, and compares the ledger with what the nodes hold.
func (b *bank) check() {
	t := b.t
	b.close()
	require.Empty(t, b.torn, "torn reads")
	for i, url := range b.SpareURLs {
		b.workers[i] = pgtest.Connect(t, url)
	}
	b.awaitSettled(t)

	left := make([]int, len(b.ledger))
	for _, conn := range b.workers {
		var transfer int
		rows, _ := conn.Query(t.Context(), "SELECT transfer FROM entries")
		_, err := pgx.ForEachRow(rows, []any{&transfer}, func() error {
			left[transfer]++
			return nil
		})
		require.NoError(t, err)
	}
	told, visits := map[outcome]int{}, 0
	for transfer, o := range b.ledger {
		require.True(t, o.allows(left[transfer], 2), "transfer %d is %s, and left %d entries", transfer, o, left[transfer])
		if told[o]++; transfer%10 == 0 && left[transfer] > 0 {
			visits++
		}
	}
	require.Zero(t, b.everywhere(t, fmt.Sprintf(
		"SELECT count(*) FROM accounts WHERE balance <> %d + (SELECT coalesce(sum(amount), 0) FROM entries WHERE account = id)", opening)))
	require.Equal(t, total, b.everywhere(t, scatter))

	const copied = "SELECT string_agg(b::text, ' ' ORDER BY id) FROM branches b"
	require.Equal(t, fmt.Sprint(visits), pgtest.Value(t, b.HomeURL, "SELECT sum(visits) FROM branches"))
	for _, url := range b.SpareURLs {
		require.Equal(t, pgtest.Value(t, b.HomeURL, copied), pgtest.Value(t, url, copied))
	}
	await(t, "decisions are collected", func() bool { return b.everywhere(t, "SELECT count(*) FROM sherd.decisions") == 0 })
	t.Logf("transfers: %v; readings: %d", told, b.reads.Load())
}

func answers(t testing.TB, url string) bool {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	return err == nil && conn.Close(ctx) == nil
}
