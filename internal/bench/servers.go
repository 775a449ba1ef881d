package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sherd/internal/postgres"
)

const (
	workers      = 2
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
)

// A server is a child process that accepts connections. Its data is thrown away after stop.
type server struct {
	url  string
	pid  int
	stop func()
}

// startSherd runs `sherd up` in a folder under parent.
func startSherd(ctx context.Context, program string, programs postgres.Programs, parent string, workers int) (*server, error) {
	port, err := postgres.FreePort()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(parent, "sherd")
	// The cluster outlives an interrupt, until the benchmark has let go of it.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	cmd := exec.CommandContext(life, program, "up", "--dir", dir, "--port", strconv.Itoa(port),
		"--workers", strconv.Itoa(workers), "--pg-bin", programs.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		end()
		return nil, fmt.Errorf("start Sherd: %w", err)
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // ProcessState tells how it ended.
		close(exited)
	}()
	stop := func() {
		end()
		<-exited
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if url, _ := os.ReadFile(filepath.Join(dir, "url")); len(url) > 0 {
			return &server{url: strings.TrimSpace(string(url)), pid: cmd.Process.Pid, stop: stop}, nil
		}
		select {
		case <-exited:
			stop()
			return nil, fmt.Errorf("%s up ended before it was ready: %s", program, cmd.ProcessState)
		case <-ctx.Done():
			stop()
			return nil, fmt.Errorf("wait for %s up: %w", program, ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// startPostgres runs a plain server to match cluster, in a folder under parent.
func startPostgres(ctx context.Context, programs postgres.Programs, parent string, cluster *system) (*server, error) {
	settings, err := plainSettings(ctx, cluster)
	if err != nil {
		return nil, fmt.Errorf("read the settings of %s: %w", cluster.name, err)
	}
	slog.Info("starting plain PostgreSQL", "version", programs.Version, "settings", settings)
	port, err := postgres.FreePort()
	if err != nil {
		return nil, err
	}
	dir, password := filepath.Join(parent, "postgres"), rand.Text()
	if err := programs.Init(ctx, dir, postgres.InitOptions{Password: password}); err != nil {
		return nil, err
	}
	s, err := programs.Start(ctx, postgres.Config{Dir: dir, Port: port, Settings: settings, LogFile: dir + ".log"})
	if err != nil {
		return nil, err
	}
	return &server{url: postgres.URL(port, password, postgres.Superuser), pid: s.PID(), stop: s.Abort}, nil
}

// tuningQuery lists a node's tuning, with each memory size multiplied by a number of nodes.
const tuningQuery = `SELECT name, CASE
		WHEN name IN ('shared_buffers', 'effective_cache_size', 'work_mem', 'maintenance_work_mem',
			'wal_buffers', 'max_wal_size') THEN (setting::bigint * %d)::text
		ELSE setting END
	FROM pg_catalog.pg_settings
	WHERE source = 'configuration file'
		AND category ~ '^(Resource Usage|Query Tuning|Write-Ahead Log / (Settings|Checkpoints))'`

// plainSettings gives one server the tuning of the cluster's nodes, the memory of all of them
// together, and every core for a query. Asking the cluster keeps the two level as its tuning changes.
func plainSettings(ctx context.Context, cluster *system) (postgres.Settings, error) {
	rows, err := cluster.query(ctx, fmt.Sprintf(tuningQuery, 1+workers))
	if err != nil {
		return nil, err
	}
	settings := postgres.Settings{}
	for _, row := range rows {
		settings[row[0].text] = row[1].text
	}
	cores := runtime.NumCPU()
	settings["max_worker_processes"] = strconv.Itoa(cores + 8)
	settings["max_parallel_workers"] = strconv.Itoa(max(cores, 8))
	settings["max_parallel_workers_per_gather"] = strconv.Itoa(max(cores-1, 2))
	settings["jit"] = "off"
	settings["max_connections"] = "1100" // for the workload with 1,000 clients
	return settings, nil
}
