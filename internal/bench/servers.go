package bench

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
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
func startSherd(ctx context.Context, program string, programs postgres.Programs, parent string) (*server, error) {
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

// startPostgres runs the plain server in a folder under parent.
func startPostgres(ctx context.Context, programs postgres.Programs, parent string) (*server, error) {
	slog.Info("starting plain PostgreSQL", "version", programs.Version)
	port, err := postgres.FreePort()
	if err != nil {
		return nil, err
	}
	dir, password := filepath.Join(parent, "postgres"), rand.Text()
	if err := programs.Init(ctx, dir, postgres.InitOptions{Password: password}); err != nil {
		return nil, err
	}
	s, err := programs.Start(ctx, postgres.Config{Dir: dir, Port: port, Settings: plainSettings(), LogFile: dir + ".log"})
	if err != nil {
		return nil, err
	}
	return &server{url: postgres.URL(port, password, postgres.Superuser), pid: s.PID(), stop: s.Abort}, nil
}

func plainSettings() postgres.Settings {
	return postgres.Settings{"jit": "off", "shared_buffers": "4GB", "work_mem": "64MB", "max_wal_size": "8GB"}
}
