//go:build clients

package clients

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/sql"
)

var round = flag.Duration("round", 0, "time each workload against plain PostgreSQL, in rounds of about this length")

// loop is an application in its speed mode.
type loop struct {
	t        *testing.T
	requests io.Writer
	replies  *bufio.Scanner
}

func (a app) loop(t *testing.T, database *url.URL) loop {
	pgtest.Exec(t, database.String(), "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL)",
		"SELECT create_distributed_table('accounts', 'id')", "INSERT INTO accounts SELECT i, 0 FROM generate_series(1, 1000) i")
	cmd := a.program(t, database, "speed")
	cmd.Stderr, cmd.Cancel = os.Stderr, nil
	requests, err := cmd.StdinPipe()
	require.NoError(t, err)
	replies, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = requests.Close()
		require.NoError(t, cmd.Wait())
	})
	return loop{t, requests, bufio.NewScanner(replies)}
}

// repeat returns the time of one run.
func (l loop) repeat(workload string, count int) time.Duration {
	start := time.Now()
	_, err := fmt.Fprintln(l.requests, workload, count)
	require.NoError(l.t, err)
	require.True(l.t, l.replies.Scan(), "the program has ended")
	return time.Since(start) / time.Duration(count)
}

// On the hot path, a statement is not parsed, and the home node hears nothing of it.
func TestHotPath(t *testing.T) {
	home := clustertest.Shared(t, 2).HomeURL
	lastAtHome := func() string {
		return pgtest.Value(t, home, "SELECT coalesce(max(state_change), 'epoch')::text FROM pg_stat_activity WHERE usename = '"+owner+"'")
	}
	for _, a := range apps {
		t.Run(a.name, func(t *testing.T) {
			sherdURL, plainURL := databases(t, "speed_"+a.name)
			sherd, plain := a.loop(t, sherdURL), a.loop(t, plainURL)
			for _, workload := range append([]string{"read", "write", "transaction"}, a.batches...) {
				count := 200
				if slices.Contains(a.batches, workload) {
					count = 20
				}
				sherd.repeat(workload, count)
				parsed, heard := sql.Parses(), lastAtHome()
				sherd.repeat(workload, count)
				require.Equal(t, parsed, sql.Parses(), workload)
				require.LessOrEqual(t, lastAtHome(), heard, workload)
				if *round > 0 {
					compare(a.name, workload, sherd, plain)
				}
			}
		})
	}
}

// compare has the two take turns, and prints the round with the median ratio.
func compare(name, workload string, sherd, plain loop) {
	type result struct{ sherd, plain time.Duration }
	ratio := func(r result) float64 { return float64(r.plain) / float64(r.sherd) }
	plain.repeat(workload, 20)
	count := max(1, int(*round/sherd.repeat(workload, 20)))
	results := make([]result, 5)
	for i := range results {
		results[i] = result{sherd.repeat(workload, count), plain.repeat(workload, count)}
	}
	slices.SortFunc(results, func(a, b result) int { return int(1000 * (ratio(a) - ratio(b))) })
	median := results[len(results)/2]
	fmt.Printf("%-13s %-14s PostgreSQL %5d µs   Sherd %5d µs   ratio %.2f\n", name, workload, median.plain.Microseconds(), median.sherd.Microseconds(), ratio(median))
}
