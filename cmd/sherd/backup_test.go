package main

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestSwitchoverBackupAndRestore(t *testing.T) {
	t.Parallel()
	dir, archive, restored := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "restored")
	expect := func(code int, output string, args ...string) {
		t.Helper()
		p := sherd(t, args...)
		require.Equal(t, code, p.wait(), p.output())
		require.Contains(t, p.output(), output)
	}
	up, url := ready(t, dir, "--workers", "0", "--standbys", "1", "--archive", archive)
	expect(0, "Backed up", "backup", "--dir", dir)
	pgtest.Exec(t, url, "CREATE TABLE c (n int) USING columnar", "INSERT INTO c SELECT i FROM generate_series(1, 100) i")
	expect(0, "The primary of node 0 is now", "switchover", "--dir", dir)
	pgtest.Exec(t, url, "CREATE TABLE t AS SELECT 7 AS n", "SELECT citus_create_restore_point('seven')", "DROP TABLE t")
	require.Zero(t, up.end(syscall.SIGTERM))

	expect(0, "restorable", "backup", "verify", "--archive", archive)
	expect(1, `no restore point named "eight"`, "restore", "--from", archive, "--point", "eight", "--dir", restored)
	expect(1, "is not an empty folder", "restore", "--from", archive, "--dir", dir)
	expect(0, `Restored the point "seven"`, "restore", "--from", archive, "--point", "seven", "--dir", restored)
	_, url = ready(t, restored)
	require.Equal(t, "7 5050 100", pgtest.Value(t, url, "SELECT concat_ws(' ', n, (SELECT sum(n) FROM c), (SELECT row_count FROM columnar.stripe)) FROM t"))
}
