package postgres_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sherd/internal/postgres"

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
		err := postgres.Remove(t.Context(), dir)
		_, missing := os.Stat(dir)
		require.Equal(t, []bool{taken, taken}, []bool{err == nil, missing != nil}, files)
	}
}
