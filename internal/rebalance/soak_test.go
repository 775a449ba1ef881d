//go:build soak

package rebalance_test

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func number(t *testing.T, variable string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(variable), strconv.Itoa(otherwise)))
	require.NoError(t, err)
	return n
}

func TestCalmMovesSoak(t *testing.T) {
	b := calmBank(t, 500_000, number(t, "SHERD_SOAK_ROUNDS", 5))
	require.Less(t, b.Slowest(), time.Second)
}

func TestFaultyMovesSoak(t *testing.T) {
	seed := number(t, "SHERD_SOAK_SEED", int(time.Now().Unix()))
	t.Log("seed", seed)
	faultyBank(t, 100_000, number(t, "SHERD_SOAK_ROUNDS", 5), uint64(seed))
}

// faultyBank goes from two workers to four and back that many times, and kills a node or a coordinator again and again while jobs run.
func faultyBank(t *testing.T, accounts, rounds int, seed uint64) {
	c := clustertest.New(t, 2, 2)
	r := newRig(t, c)
	coordinators := []*coordinator{startCoordinator(t, c, c.HomeURL), startCoordinator(t, c, c.HomeURL)}
	b := r.openBank(accounts, seed, coordinators[0].url, coordinators[1].url)
	c.StopCoordinator(t)
	nodes, random, faults := slices.Concat(c.WorkerURLs, c.SpareURLs, []string{c.HomeURL}), rand.New(rand.NewPCG(seed, 0)), 0
	do := func(sql string) {
		await(t, sql, func() bool {
			_ = r.conn.Close(t.Context())
			r.conn = r.connect(coordinators[0].url)
			return try(r.conn, sql) == nil
		})
	}
	for range rounds {
		b.growAndShrink(do, func() {
			for ; pgtest.Value(t, c.HomeURL, "SELECT count(*) FROM sherd.jobs WHERE finished_at IS NULL") != "0"; faults++ {
				b.AwaitProgress(2)
				time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond) // it chooses the step to hit
				if i := random.IntN(len(nodes) + 2*len(coordinators)); i < len(nodes) {
					c.KillNode(t, nodes[i])
					c.StartNode(t, nodes[i])
				} else {
					coordinators[i%2].kill()
					coordinators[i%2].start()
				}
			}
			b.AwaitProgress(2)
		})
	}
	b.check(nodes[:4]...)
	t.Logf("%d faults", faults)
}
