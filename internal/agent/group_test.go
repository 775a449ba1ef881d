package agent_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"sherd/internal/agent"
	"sherd/internal/pgtest"
	"sherd/internal/postgres"
	"sherd/internal/remote"
)

// member is one server and its agent, with no cluster around them.
type member struct {
	agent.Config
	t    *testing.T
	url  string
	stop func()

	mu  sync.Mutex
	log strings.Builder
}

// lone returns the primary of a new group.
func lone(t *testing.T) *member {
	t.Parallel()
	etcd, stop, err := agent.Embed(t.Context(), filepath.Join(t.TempDir(), "etcd"))
	require.NoError(t, err)
	t.Cleanup(stop)
	template, password := pgtest.Template(t)
	m := (&member{t: t, Config: agent.Config{Etcd: etcd, Group: "g", Programs: pgtest.Programs(t), Host: postgres.Host, Password: password}}).another()
	require.NoError(t, postgres.Clone(template, m.Server.Dir))
	m.start()
	m.await("SELECT true")
	return m
}

// pair returns a primary, and a standby that can take over from it.
func pair(t *testing.T) (primary, standby *member) {
	primary = lone(t)
	standby = primary.another()
	standby.start()
	primary.awaitSafe(true)
	return primary, standby
}

// another returns a member of the same group that has no folder yet.
func (m *member) another() *member {
	port, err := postgres.FreePort()
	require.NoError(m.t, err)
	dir, other := pgtest.Folder(m.t), &member{Config: m.Config, t: m.t, url: postgres.URL(port, m.Password, postgres.Superuser)}
	other.Server = postgres.Config{Dir: dir, Port: port, Settings: pgtest.Settings(), LogFile: dir + ".log"}
	other.Logger = slog.New(slog.NewTextHandler(other, nil))
	return other
}

func (m *member) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = agent.Run(ctx, m.Config) })
	m.stop = func() {
		cancel()
		running.Wait()
	}
	m.t.Cleanup(m.stop)
}

func (m *member) Write(line []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(line)
}

func (m *member) logged(text string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Count(m.log.String(), text)
}

func (m *member) eventually(condition func() bool) {
	m.t.Helper()
	require.Eventually(m.t, condition, 40*time.Second, 20*time.Millisecond)
}

func (m *member) awaitSafe(safe bool) {
	m.t.Helper()
	m.eventually(func() bool {
		status, err := agent.ReadStatus(m.t.Context(), m.Etcd, m.Group)
		return err == nil && status == agent.Status{Leader: m.Server.Port, Safe: safe}
	})
}

// await returns once the server answers a query with true.
func (m *member) await(query string) {
	m.t.Helper()
	m.eventually(func() (yes bool) {
		conn, err := pgx.Connect(m.t.Context(), m.url)
		if err != nil {
			return false
		}
		defer remote.Close(conn)
		return conn.QueryRow(m.t.Context(), query).Scan(&yes) == nil && yes
	})
}

const isPrimary = "SELECT NOT pg_is_in_recovery()"

func TestCommitsGoOnWithoutASilentStandby(t *testing.T) {
	primary, standby := pair(t)
	receiver, err := strconv.Atoi(pgtest.Value(t, standby.url, "SELECT pid::text FROM pg_stat_wal_receiver"))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(receiver, syscall.SIGSTOP))
	resume := func() { _ = syscall.Kill(receiver, syscall.SIGCONT) }
	defer resume()
	pgtest.Exec(t, primary.url, "CREATE TABLE t ()")
	pgtest.Exec(t, primary.url, "SELECT pg_sleep(0.5)")
	require.Empty(t, pgtest.Value(t, primary.url, "SHOW synchronous_standby_names"))
	resume()
	primary.awaitSafe(true)
}

func TestStandbyThatCommitsDoNotWaitForIsStruckOff(t *testing.T) {
	primary, _ := pair(t)
	pgtest.Exec(t, primary.url, "ALTER SYSTEM SET synchronous_standby_names = ''", "SELECT pg_reload_conf()")
	primary.awaitSafe(false)
	pgtest.Exec(t, primary.url, "ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()")
	primary.awaitSafe(true)
}

func TestStandbyTakesOverFromAHungDisk(t *testing.T) {
	primary, standby := pair(t)
	// To open a pipe waits for its other end.
	control, pipe := filepath.Join(primary.Server.Dir, "global", "pg_control"), primary.Server.Dir+".pipe"
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	require.NoError(t, os.Link(pipe, control+".new"))
	require.NoError(t, os.Rename(control+".new", control))
	defer func() {
		require.NoError(t, os.Remove(control))
		end, err := os.OpenFile(pipe, os.O_RDWR, 0)
		require.NoError(t, err)
		require.NoError(t, end.Close())
	}()
	standby.await(isPrimary)
}

func TestLostRecordCostsNoCommit(t *testing.T) {
	old, last := pair(t)
	old.stop()
	last.await(isPrimary)
	pgtest.Exec(t, last.url, "CREATE TABLE kept ()")
	last.stop()
	forget := func() {
		_, err := old.Etcd.Delete(t.Context(), "/sherd/g/", clientv3.WithPrefix())
		require.NoError(t, err)
	}
	forget()
	old.start()
	old.await(isPrimary)
	last.start()
	last.eventually(func() bool { return last.logged("newer timeline") > 0 })

	old.stop()
	forget()
	last.await("SELECT to_regclass('kept') IS NOT NULL")
	old.start()
	last.awaitSafe(true)
}

func TestCopyOfThePrimarysMachineBecomesAStandby(t *testing.T) {
	primary := lone(t)
	primary.stop()
	twin := primary.another()
	require.NoError(t, postgres.Clone(primary.Server.Dir, twin.Server.Dir))
	require.NoError(t, os.Link(primary.Server.Dir+".member", twin.Server.Dir+".member"))
	primary.start()
	primary.await(isPrimary)
	pgtest.Exec(t, primary.url, "CREATE TABLE kept ()")
	twin.start()
	primary.awaitSafe(true)
	twin.await("SELECT to_regclass('kept') IS NOT NULL")
}

func TestStandbyThatCannotStartIsCopiedOnce(t *testing.T) {
	standby := lone(t).another()
	standby.Server.Settings = standby.Server.Settings.With(postgres.Settings{"max_connections": "10"})
	standby.start()
	standby.eventually(func() bool { return standby.logged("insufficient parameter settings") > 1 })
	require.Equal(t, 1, standby.logged("copying the primary"))
}
