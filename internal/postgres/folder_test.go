package postgres

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRemoveTakesOnlyDataFolders(t *testing.T) {
	for files, taken := range map[string]bool{
		"PG_VERSION notes.txt": true, "base/5/1259 pg_wal/x postmaster.pid": true, "": true,
		"base/index.html": false, "base/5/1259 notes.txt": false, "sherd.lock photos/a": false,
	} {
		dir := t.TempDir()
		for file := range strings.FieldsSeq(files) {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, file), nil, 0o600))
		}
		err := remove(t.Context(), dir)
		_, missing := os.Stat(dir)
		require.Equal(t, []bool{taken, taken}, []bool{err == nil, missing != nil}, files)
	}
}

func TestReplaceKeepsALinkToAnotherDisk(t *testing.T) {
	disk, link := t.TempDir(), filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.Symlink(disk, link))
	require.NoError(t, replace(t.Context(), link, func(staging string) error { return os.MkdirAll(filepath.Join(staging, "base"), 0o700) }))
	require.DirExists(t, filepath.Join(disk, "base"))
	require.DirExists(t, filepath.Join(link, "base"))
}
