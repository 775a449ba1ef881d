package main

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/pgtest"
)

var (
	idleClients = flag.Int("idle", 1000, "how many idle clients TestConnections opens")
	busyClients = flag.Int("busy", 300, "how many busy ones it adds")
	busyTime    = flag.Duration("busy-time", 2*time.Second, "how long those work")
	sslMode     = flag.String("sslmode", "disable", "how all of them connect")
)

const accounts = 100_000

// visit has a client leave what a pool's connection has: a setting and some prepared statements.
func visit(ctx context.Context, conn *pgx.Conn) error {
	id := 1 + rand.IntN(accounts)
	var batch pgx.Batch
	batch.Queue("SET app.visitor = 'someone'")
	batch.Queue("SELECT balance FROM accounts WHERE id = $1", id)
	batch.Queue("SELECT count(*) FROM accounts WHERE id IN ($1, $2)", id, id+1)
	return conn.SendBatch(ctx, &batch).Close()
}

// work is a read, or one time in five a transfer between two keys.
func work(ctx context.Context, conn *pgx.Conn) error {
	id := 1 + rand.IntN(accounts-1)
	if rand.IntN(5) > 0 {
		return conn.QueryRow(ctx, "SELECT balance FROM accounts WHERE id = $1", id).Scan(new(int))
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		for i := 0; i < 2 && err == nil; i++ {
			_, err = tx.Exec(ctx, "UPDATE accounts SET balance = balance + $1 WHERE id = $2", 2*i-1, id+i)
		}
		return err
	})
}

func connectAll(t *testing.T, url string, count int) []*pgx.Conn {
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	conns := make([]*pgx.Conn, count)
	t.Cleanup(func() {
		for _, conn := range slices.DeleteFunc(conns, func(c *pgx.Conn) bool { return c == nil }) {
			_ = conn.Close(context.Background())
		}
	})
	var group errgroup.Group
	group.SetLimit(8)
	for i := range conns {
		group.Go(func() (err error) {
			if conns[i], err = pgx.ConnectConfig(t.Context(), config); err != nil {
				return err
			}
			return visit(t.Context(), conns[i])
		})
	}
	require.NoError(t, group.Wait())
	return conns
}

func TestConnections(t *testing.T) {
	up, url := ready(t, t.TempDir())
	pgtest.Exec(t, url, "CREATE TABLE accounts (id int PRIMARY KEY, balance int)", "SELECT create_distributed_table('accounts', 'id')",
		"INSERT INTO accounts SELECT i, 0 FROM generate_series(1, "+strconv.Itoa(accounts)+") i")
	process, err := procfs.NewProc(up.cmd.Process.Pid)
	require.NoError(t, err)
	resident := func() int {
		stat, err := process.Stat()
		require.NoError(t, err)
		return stat.ResidentMemory()
	}
	clientURL := strings.Replace(url, "sslmode=disable", "sslmode="+*sslMode, 1)
	connectAll(t, clientURL, 50) // what the first clients cost is paid once
	before := resident()
	idle := connectAll(t, clientURL, *idleClients)
	each := (resident() - before) / len(idle)

	busy := connectAll(t, clientURL, *busyClients)
	times := make([][]time.Duration, len(busy))
	var group errgroup.Group
	end := time.Now().Add(*busyTime)
	for i, conn := range busy {
		group.Go(func() error {
			for start := time.Now(); start.Before(end) || times[i] == nil; start = time.Now() {
				if err := work(t.Context(), conn); err != nil {
					return err
				}
				times[i] = append(times[i], time.Since(start))
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
	// A pool closes no connection so soon, unless it has more than half of the node's.
	backends := pgtest.Value(t, url, `SELECT max(result::int) || ' of ' || current_setting('max_connections')
		FROM run_command_on_workers('SELECT count(*) FROM pg_stat_activity WHERE client_port > 0')`)

	all := slices.Sorted(slices.Values(slices.Concat(times...)))
	fmt.Printf("%d idle clients: %.1f kB each\n", len(idle), float64(each)/1000)
	fmt.Printf("%d busy clients: %.0f transactions a second, median %s, slowest %s, %s connections of a worker, %d MB resident\n",
		len(busy), float64(len(all))/busyTime.Seconds(), all[len(all)/2].Round(time.Millisecond), all[len(all)-1].Round(time.Millisecond), backends, resident()/1e6)
	require.Less(t, each, 50_000)
	require.Equal(t, "0", pgtest.Value(t, url, "SELECT sum(balance) FROM accounts"))
	for _, conn := range idle {
		require.NoError(t, visit(t.Context(), conn))
	}
}
