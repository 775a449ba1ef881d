package postgres_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/postgres"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// fakeInstallation returns a folder whose postgres only reports a version.
func fakeInstallation(t *testing.T, version string) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, name := range []string{"initdb", "postgres"} {
		script := "#!/bin/sh\necho 'postgres (PostgreSQL) " + version + "'\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(script), 0o755))
	}
	return dir
}

func TestFindOrder(t *testing.T) {
	flag, env := fakeInstallation(t, "18beta1"), fakeInstallation(t, "17.2 (Debian 17.2-1)")
	tooOld, linked, later := fakeInstallation(t, "14.9"), fakeInstallation(t, "16.0"), fakeInstallation(t, "15.1")
	links := t.TempDir()
	require.NoError(t, os.Symlink(filepath.Join(linked, "initdb"), filepath.Join(links, "initdb")))
	t.Setenv("PATH", tooOld+":"+links+":"+later)
	find := func(dir string, version int) postgres.Programs {
		p, err := postgres.Find(dir, version)
		require.NoError(t, err)
		return p
	}

	t.Setenv("SHERD_PG_BIN", env)
	require.Equal(t, postgres.Programs{Dir: flag, Version: 18}, find(flag, 0))
	require.Equal(t, postgres.Programs{Dir: env, Version: 17}, find("", 0))
	t.Setenv("SHERD_PG_BIN", "")
	require.Equal(t, postgres.Programs{Dir: linked, Version: 16}, find("", 0))
	require.Equal(t, postgres.Programs{Dir: later, Version: 15}, find("", 15))
}

func TestFindReportsAWrongChoice(t *testing.T) {
	for want, dir := range map[string]string{
		"does not hold PostgreSQL's server programs":   t.TempDir(),
		"PostgreSQL 14, and Sherd needs 15 to 18":      fakeInstallation(t, "14.9"),
		"PostgreSQL 19, and Sherd needs 15 to 18":      fakeInstallation(t, "19devel"),
		"PostgreSQL 17, and the data needs PostgreSQL": fakeInstallation(t, "17.0"),
		"reports no PostgreSQL version":                fakeInstallation(t, "unknown"),
	} {
		_, err := postgres.Find(dir, 16)
		require.ErrorContains(t, err, want)
	}
}

func TestLocale(t *testing.T) {
	t.Setenv("LC_ALL", "")
	t.Setenv("LC_COLLATE", "")
	for lang, want := range map[string]string{"": "C.UTF-8", "POSIX": "C.UTF-8", "xx_XX.UTF-8": "C.UTF-8", "C.utf8": "C.utf8"} {
		t.Setenv("LANG", lang)
		require.Equal(t, want, postgres.Locale(), "LANG=%s", lang)
	}
}
