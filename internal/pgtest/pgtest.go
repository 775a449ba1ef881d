// Package pgtest gives tests real PostgreSQL servers, tuned to start quickly
// rather than to survive a power cut. A package that uses it needs
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
//
// SHERD_PG_BIN chooses the installation under test.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/postgres"
)

var errNoMain = errors.New("TestMain must call pgtest.Main")

var (
	root     string // holds every data folder; set by Main
	password = rand.Text()
	serial   atomic.Int64

	// The server behind Postgres.
	plain     *server
	plainOnce = sync.OnceValue(func() (err error) {
		plain, err = start()
		return err
	})

	programs = sync.OnceValues(func() (postgres.Programs, error) { return postgres.Find("", 0) })
	template = sync.OnceValues(func() (string, error) {
		if root == "" {
			return "", errNoMain
		}
		p, err := programs()
		if err != nil {
			return "", err
		}
		dir := filepath.Join(root, "template")
		return dir, p.Init(context.Background(), dir, postgres.InitOptions{Password: password, NoSync: true})
	})
)

// Main runs a package's tests, stops the servers that they started, and exits.
func Main(m *testing.M) { os.Exit(Run(m.Run)) }

// Run is Main for a TestMain that has more to do: it calls tests, cleans up, and
// returns the exit code.
func Run(tests func() int) int {
	var err error
	if root, err = os.MkdirTemp("", "sherd-test-"); err == nil {
		defer func() { _ = os.RemoveAll(root) }()
		// Under root, the servers' account then needs no privilege to get in.
		err = os.Chmod(root, 0o711)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "pgtest:", err)
		return 1
	}
	defer func() {
		if plain != nil {
			plain.Abort()
		}
	}()
	return tests()
}

// Postgres returns the superuser's URL of a fresh database. Its server is shared
// by the package's tests, and so are roles and other server-wide objects.
func Postgres(t testing.TB) string {
	t.Helper()
	require.NoError(t, plainOnce())
	name := fmt.Sprintf("test_%d", serial.Add(1))
	Exec(t, plain.url(), "CREATE DATABASE "+name+" TEMPLATE template0 STRATEGY file_copy")
	return postgres.URL(plain.port, password, name)
}

// Server returns the superuser's URL of a server that is the test's own and is
// fit to be a node. All servers have the same superuser, password and SCRAM
// verifier, and the same system identifier.
func Server(t testing.TB) string {
	t.Helper()
	s, err := start()
	require.NoError(t, err)
	t.Cleanup(func() {
		s.Abort()
		require.NoError(t, os.RemoveAll(s.dir))
	})
	return s.url()
}

// Programs returns the installation under test, for running psql or pgbench.
func Programs(t testing.TB) postgres.Programs {
	t.Helper()
	p, err := programs()
	require.NoError(t, err)
	return p
}

// Template returns a new data folder for postgres.Clone, which is shared and
// must not be started, and its superuser's password.
func Template(t testing.TB) (dir, superuserPassword string) {
	t.Helper()
	dir, err := template()
	require.NoError(t, err)
	return dir, password
}

// Folder returns the path for a new folder, which is removed when Main ends.
// Unlike t.TempDir, it can outlive the test.
func Folder(t testing.TB) string {
	t.Helper()
	require.NotEmpty(t, root, errNoMain)
	return filepath.Join(root, fmt.Sprintf("folder-%d", serial.Add(1)))
}

// Settings returns the settings of test servers.
func Settings() postgres.Settings {
	return postgres.Settings{
		"fsync":                     "off",
		"full_page_writes":          "off",
		"jit":                       "off",
		"max_connections":           "300",
		"max_prepared_transactions": "300",
		"shared_buffers":            "32MB",
	}
}

type server struct {
	*postgres.Server
	dir  string
	port int
}

func start() (*server, error) {
	original, err := template()
	if err != nil {
		return nil, err
	}
	p, err := programs()
	if err != nil {
		return nil, err
	}
	s := &server{dir: filepath.Join(root, fmt.Sprintf("server-%d", serial.Add(1)))}
	if err := postgres.Clone(original, s.dir); err != nil {
		return nil, err
	}
	for {
		if s.port, err = postgres.FreePort(); err != nil {
			return nil, err
		}
		s.Server, err = p.Start(context.Background(), postgres.Config{
			Dir: s.dir, Port: s.port, Settings: Settings(), LogFile: s.dir + ".log",
		})
		if err == nil {
			return s, nil
		}
		// Another package's tests may have picked the same port.
		if !errors.Is(err, postgres.ErrPortTaken) {
			return nil, err
		}
	}
}

func (s *server) url() string { return postgres.URL(s.port, password, postgres.Superuser) }
