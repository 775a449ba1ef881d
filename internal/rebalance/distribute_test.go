package rebalance_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/banktest"
	"sherd/internal/clustertest"
)

func TestBankIsDistributedWhileOpen(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 2, 0)
	second := startCoordinator(t, c, c.HomeURL)
	b := newRig(t, c).openBankAfter("CREATE TABLE peer (id int); SELECT create_distributed_table('peer', 'id', shard_count => 8)", 5000, 1, c.URL, second.url)
	b.AwaitProgress(20)
	// The first lock can deadlock with a transfer, as any on two tables can.
	await(t, "the tables are distributed", func() bool {
		return try(b.conn, fmt.Sprintf(banktest.Distribute, "create_distributed_table_concurrently")) == nil
	})
	require.Equal(t, "1", b.value("SELECT count(DISTINCT colocation_id) FROM citus_tables WHERE citus_table_type = 'distributed'"))
	require.Equal(t, "t", b.value("SELECT sum(rows_moved) >= 5000 FROM sherd.moves"))
	b.AwaitProgress(20)
	// The guards are still those that the tables began with.
	b.run(moveKey("peer", 1))
	b.AwaitProgress(20)
	b.check(append(c.WorkerURLs, c.HomeURL)...)
	for _, err := range b.Errors() {
		require.Regexp(t, "(REPEATABLE READ|BEGIN.*was distributed while).*40001|40P01", err.Error())
	}
}

func TestDistributeConcurrently(t *testing.T) {
	r := shared(t)
	const colocated = "SELECT count(DISTINCT colocationid) = 1 FROM pg_dist_partition WHERE logicalrelid IN ('a'::regclass, '%s')"
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.run(fmt.Sprintf("CREATE TABLE %s (k int UNIQUE); INSERT INTO %[1]s SELECT generate_series(1, 200)", name))
	}
	r.run("SELECT create_distributed_table_concurrently('a', 'k', colocate_with => 'none', shard_count => 3)")
	require.Equal(t, "0", value(t, r.connect(r.HomeURL), "SELECT count(*) FROM a"))

	t.Run("writers go on", func(t *testing.T) {
		mover := r.connect(r.URL)
		run(t, mover, "SET sherd.move_rate = '1kB'")
		done := later(mover, "SELECT create_distributed_table_concurrently('b', 'k', colocate_with => 'a')")
		await(t, "rows have moved", func() bool { return value(t, r.connect(r.HomeURL), "SELECT count(*) < 200 FROM b") == "t" })
		r.run("INSERT INTO b SELECT generate_series(201, 220)", "UPDATE b SET k = -k WHERE k % 10 = 0")
		require.Equal(t, "f", r.value(colocated, "b"))
		require.NoError(t, <-done)
		require.Equal(t, "t", r.value(colocated, "b"))
		require.Equal(t, "220 180", r.value("SELECT count(*) || ' ' || count(a.k) FROM b LEFT JOIN a USING (k)"))
	})
	t.Run("the guards follow later moves", func(t *testing.T) {
		was := r.connect(r.WorkerURLs[r.nodeOf("b", 1)-1])
		run(t, was, "DELETE FROM b WHERE k = 1", "INSERT INTO b VALUES (1)")
		r.run(moveKey("a", 1), "DELETE FROM b WHERE k = 1")
		requireCode(t, "0A000", try(was, "INSERT INTO b VALUES (1)"))
		r.run("INSERT INTO b VALUES (1)")
	})
	t.Run("in a block the table is locked", func(t *testing.T) {
		r.run("BEGIN", "SELECT create_distributed_table_concurrently('c', 'k', colocate_with => 'a')", "COMMIT")
		require.Equal(t, "t", r.value(colocated, "c"))
		require.Equal(t, "200", r.value("SELECT count(*) FROM a JOIN c USING (k)"))
	})
	t.Run("so it is if it refers to a distributed table", func(t *testing.T) {
		r.run("CREATE TABLE parent (k int PRIMARY KEY); INSERT INTO parent TABLE d; ALTER TABLE d ADD FOREIGN KEY (k) REFERENCES parent")
		for _, name := range []string{"parent", "d"} {
			r.run("SELECT create_distributed_table_concurrently('" + name + "', 'k', colocate_with => 'a')")
		}
		require.Equal(t, "t", r.value(colocated, "d"))
		requireCode(t, "23503", try(r.conn, "DELETE FROM parent WHERE k = 7"))
	})
	t.Run("a NULL key leaves the table local", func(t *testing.T) {
		r.run("INSERT INTO e VALUES (NULL)")
		require.Contains(t, requireCode(t, "0A000", try(r.conn, "SELECT create_distributed_table_concurrently('e', 'k')")), "null values")
		require.Equal(t, "201", value(t, r.connect(r.HomeURL), "SELECT count(*) FROM e"))
	})
	r.run("DROP TABLE a, b, c, d, parent")
	require.Equal(t, "0", value(t, r.connect(r.WorkerURLs[0]), `SELECT count(*) FROM pg_proc WHERE proname LIKE 'owned\_%' AND prosrc LIKE '%sherd.owned%'`))
	r.requireTidy(r.WorkerURLs...)
}
