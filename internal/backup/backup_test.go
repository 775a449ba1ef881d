package backup_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/archive"
	"sherd/internal/backup"
	"sherd/internal/banktest"
	"sherd/internal/cluster"
	"sherd/internal/clustertest"
	"sherd/internal/local"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// rig is a cluster that has an archive.
type rig struct {
	*clustertest.Cluster
	t       *testing.T
	archive *archive.Archive
}

func newRig(t *testing.T, url string, workers, standbys int) rig {
	cfg := clustertest.Config(t, workers)
	cfg.Archive, cfg.Standbys = url, &standbys
	a, err := archive.Open(url)
	require.NoError(t, err)
	return rig{clustertest.Start(t, cfg), t, a}
}

func (r rig) take() *cluster.Point {
	c, err := cluster.Open(r.HomeURL, slog.New(slog.DiscardHandler))
	require.NoError(r.t, err)
	defer c.Close()
	p, err := backup.Take(r.t.Context(), c, r.archive, new(backup.Progress))
	require.NoError(r.t, err)
	return p
}

func (r rig) mark(name string) {
	pgtest.Exec(r.t, r.URL, "SELECT citus_create_restore_point('"+name+"')")
}

func (r rig) tryRestore(choice backup.Choice) (local.Config, error) {
	cfg := clustertest.Config(r.t, 0)
	cfg.Dir, cfg.Workers, cfg.Template = filepath.Join(cfg.Dir, "restored"), nil, nil
	point, err := backup.Find(r.t.Context(), r.archive, choice)
	if err == nil {
		err = local.Restore(r.t.Context(), cfg, point, new(backup.Progress))
	}
	return cfg, err
}

func (r rig) restore(choice backup.Choice) *clustertest.Cluster {
	cfg, err := r.tryRestore(choice)
	require.NoError(r.t, err)
	cfg.Archive = r.archive.URL
	return clustertest.Start(r.t, cfg)
}

// restoreUnderLoad restores a point that is taken among transfers while shards move, with disturb between the backup and it.
func (r rig) restoreUnderLoad(disturb func(*banktest.Bank)) {
	t := r.t
	b := banktest.Open(t, banktest.Config{Accounts: 6000}, r.URL)
	r.take()
	disturb(b)
	pgtest.Exec(t, r.URL, "SET sherd.move_rate = '150kB'", "SELECT citus_set_node_property(nodename, nodeport, 'shouldhaveshards', false) FROM pg_dist_node WHERE nodeid = 1",
		"SELECT citus_rebalance_start('by_shard_count')")
	require.Eventually(t, func() bool {
		return pgtest.Value(t, r.HomeURL, "SELECT count(*) FROM sherd.moves WHERE rows_moved > 0") != "0"
	}, time.Minute, 10*time.Millisecond)
	check := b.Around(func() { r.mark("in the midst") })
	b.AwaitProgress(10)
	b.Close()
	require.NoError(t, b.Wrong())

	restored := r.restore(backup.Choice{Name: "in the midst"})
	require.Equal(t, "600000", pgtest.Value(t, restored.URL, "SELECT sum(balance)::int8 FROM accounts"))
	pgtest.Exec(t, restored.URL, "SELECT citus_rebalance_wait()")
	check(restored.URL, restored.WorkerURLs...)
	require.Equal(t, "0", pgtest.Value(t, restored.WorkerURLs[0], "SELECT count(*) FROM accounts"), "the job has gone on")
}

func TestRestoreAmongTransfersAndMoves(t *testing.T) {
	t.Parallel()
	newRig(t, t.TempDir(), 2, 0).restoreUnderLoad(func(b *banktest.Bank) { b.AwaitProgress(10) })
}

func TestPointsAreChosenVerifiedAndPruned(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := newRig(t, dir, 1, 0)
	states := func(points []backup.Listed, err error) (restorable []bool) {
		require.NoError(t, err)
		for _, p := range points {
			restorable = append(restorable, p.Problem == nil)
		}
		return restorable
	}
	pgtest.Exec(t, r.URL, "CREATE TABLE t (id serial)", "SELECT create_distributed_table('t', 'id')", "INSERT INTO t DEFAULT VALUES")
	r.mark("early")
	_, err := r.tryRestore(backup.Choice{Name: "early"})
	require.ErrorIs(t, err, backup.ErrNoBase)
	r.take()
	pgtest.Exec(t, r.URL, "INSERT INTO t DEFAULT VALUES")
	second := r.take()
	pgtest.Exec(t, r.URL, "INSERT INTO t DEFAULT VALUES")
	r.mark("it''s/late")
	require.Equal(t, []bool{false, true, true, true}, states(backup.List(t.Context(), r.archive)))

	// A link that leads to itself fails as an outage does, and not as a loss.
	described, err := filepath.Glob(filepath.Join(dir, "bases", second.Marks[0].Stream, "*.json*"))
	require.NoError(t, err)
	aside := filepath.Join(t.TempDir(), "aside")
	require.NoError(t, errors.Join(os.Rename(described[0], aside), os.Symlink(described[0], described[0])))
	_, err = backup.Prune(t.Context(), r.archive, 2)
	require.ErrorIs(t, err, archive.ErrUnavailable)
	require.NoError(t, os.Rename(aside, described[0]))

	pruned, err := backup.Prune(t.Context(), r.archive, 1)
	require.NoError(t, err)
	require.Equal(t, 2, pruned)
	require.Equal(t, []bool{true, true}, states(backup.Verify(t.Context(), r.archive, new(backup.Progress))))
	restored := r.restore(backup.Choice{Time: second.Time.Add(time.Microsecond)})
	pgtest.Exec(t, restored.URL, "INSERT INTO t DEFAULT VALUES")
	require.Equal(t, "3", pgtest.Value(t, restored.URL, "SELECT count(DISTINCT id) FROM t"))
	require.Equal(t, "3", pgtest.Value(t, r.URL, "SELECT count(*) FROM t"), "the copy keeps to its own nodes")

	// The copy's timelines began with no archive, and it shares the original's.
	copied := rig{restored, t, r.archive}
	copied.take()
	pruned, err = backup.Prune(t.Context(), r.archive, 1)
	require.NoError(t, err)
	require.Zero(t, pruned)
	require.Equal(t, "3", pgtest.Value(t, copied.restore(backup.Choice{}).URL, "SELECT count(*) FROM t"))

	late, err := backup.Find(t.Context(), r.archive, backup.Choice{Name: "it's/late"})
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(dir, archive.LogKey(late.Marks[1].Stream, late.Marks[1].Segment)+"*"))
	require.NoError(t, err)
	content, err := os.ReadFile(files[0])
	require.NoError(t, err)
	content[len(content)/2] ^= 1
	for _, harm := range []func() error{
		func() error { return os.WriteFile(files[0], content, 0o600) },
		func() error { return os.Truncate(files[0], 0) },
		func() error { return os.Remove(files[0]) },
	} {
		require.NoError(t, harm())
		require.Equal(t, []bool{true, false, true}, states(backup.Verify(t.Context(), r.archive, new(backup.Progress))))
		cfg, err := r.tryRestore(backup.Choice{Name: late.Name})
		require.ErrorContains(t, err, late.Marks[1].Segment)
		left, err := filepath.Glob(filepath.Join(filepath.Dir(cfg.Dir), "*"))
		require.NoError(t, err)
		require.Empty(t, left)
	}
}

func TestPointsAreMarkedPeriodically(t *testing.T) {
	t.Parallel()
	cfg := clustertest.Config(t, 0)
	cfg.Archive, cfg.PointInterval = t.TempDir(), 500*time.Millisecond
	clustertest.Start(t, cfg)
	a, err := archive.Open(cfg.Archive)
	require.NoError(t, err)
	require.Eventually(t, func() bool {
		points, err := backup.List(t.Context(), a)
		return err == nil && len(points) >= 2
	}, time.Minute, 50*time.Millisecond)
}
