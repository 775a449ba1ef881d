package rebalance_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/banktest"
	"sherd/internal/clustertest"
)

type bank struct {
	*rig
	*banktest.Bank
}

func (r *rig) openBank(accounts int, seed uint64, coordinators ...string) *bank {
	return r.openBankAfter("", accounts, seed, coordinators...)
}

// openBankAfter runs place before the tables are filled.
func (r *rig) openBankAfter(place string, accounts int, seed uint64, coordinators ...string) *bank {
	return &bank{r, banktest.Open(r.t, banktest.Config{Schema: r.schema, Accounts: accounts, Seed: seed, Place: place}, coordinators...)}
}

// check closes the bank, and compares the ledger with what the nodes hold.
func (b *bank) check(nodes ...string) {
	b.Close()
	b.requireTidy(nodes...)
	b.Check(b.conn.Config().ConnString(), nodes...)
}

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
		b.AwaitProgress(5)
	}
}

// calmBank goes from two workers to four and back that many times, and wants no client to get an error.
func calmBank(t *testing.T, accounts, rounds int) *bank {
	c := clustertest.New(t, 2, 2)
	second := startCoordinator(t, c, c.HomeURL)
	b := newRig(t, c).openBank(accounts, 1, c.URL, second.url)
	b.AwaitProgress(20)
	for round := range rounds {
		b.growAndShrink(func(sql string) { b.run(sql) }, func() {})
		for _, spare := range c.SpareURLs {
			if round == rounds-1 {
				b.run("SELECT citus_remove_node(" + at(t, spare) + ")")
			}
		}
	}
	b.AwaitProgress(20)
	b.check(c.WorkerURLs...)
	require.Empty(t, b.Errors())
	return b
}

func TestBankGrowsAndShrinks(t *testing.T) {
	t.Parallel()
	calmBank(t, 5000, 1)
}
