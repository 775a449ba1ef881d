package txn

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestComponentsAreMutualReach(t *testing.T) {
	const size = 7
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var waits []wait
		var reaches [size][size]bool
		for range random.IntN(2 * size) {
			from, to := random.Uint32N(size), random.Uint32N(size)
			waits, reaches[from][to] = append(waits, wait{from: backend{PID: from}, to: backend{PID: to}}), true
		}
		for via := range size {
			for from := range size {
				for to := range size {
					reaches[from][to] = reaches[from][to] || reaches[from][via] && reaches[via][to]
				}
			}
		}
		component := components(waits, func(b backend) backend { return b })
		for a, inA := range component {
			for b, inB := range component {
				require.Equal(t, a == b || reaches[a.PID][b.PID] && reaches[b.PID][a.PID], inA == inB, "seed %d", seed)
			}
		}
	}
}

func TestWritersOutwaitAnUnlistedSchemaChange(t *testing.T) {
	writer := func(pid uint32) *waiter { return &waiter{Backends: []backend{{1, pid}, {2, pid}}} }
	waits := []wait{
		{from: backend{1, 9}, to: backend{1, 1}, changing: true}, {from: backend{1, 2}, to: backend{1, 9}},
		{from: backend{2, 9}, to: backend{2, 2}, changing: true}, {from: backend{2, 1}, to: backend{2, 9}},
	}
	require.Empty(t, findDeadlocks(waits, []*waiter{writer(1), writer(2)}))
	change := writer(9)
	change.Yields = true
	require.Same(t, change, findDeadlocks(waits, []*waiter{writer(1), writer(2), change})[0].victim)
}
