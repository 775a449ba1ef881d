package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Config describes one server.
type Config struct {
	Dir      string // data folder
	Host     string // the addresses to listen on; empty for loopback
	Port     int
	Settings Settings
	LogFile  string // the server's output is appended here
}

// OwnHost returns an address at which this machine reaches the server.
func (c Config) OwnHost() string {
	switch host, _, _ := strings.Cut(c.Host, ","); host {
	case "", "*", "0.0.0.0":
		return Host
	case "::":
		return "::1"
	default:
		return host
	}
}

// Server is a running postmaster, a child of this process. On Linux it shuts
// down when this process dies. Its methods are safe for concurrent use.
type Server struct {
	dir     string
	process *os.Process
	done    chan struct{}
	err     error // set before done is closed
}

// Start runs a server and waits until it accepts connections. It first ends
// whatever is left of an earlier Start on the same folder, so the caller must
// be the folder's only user. ctx bounds the wait, not the server's life.
func (p Programs) Start(ctx context.Context, cfg Config) (*Server, error) {
	var err error
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return nil, err
	}
	s, err := p.launch(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("start PostgreSQL in %s: %w", cfg.Dir, err)
	}
	for {
		if pid, status := readPIDFile(cfg.Dir); pid == s.PID() && status == "ready" {
			return s, nil
		}
		select {
		case <-ctx.Done():
			s.Abort()
			return nil, ctx.Err()
		case <-s.done:
			if host := cfg.OwnHost(); portTaken(host, cfg.Port) {
				return nil, fmt.Errorf("start PostgreSQL on %s: %w", net.JoinHostPort(host, strconv.Itoa(cfg.Port)), ErrPortTaken)
			}
			return nil, fmt.Errorf("PostgreSQL did not start; %s ends with:\n%s", cfg.LogFile, tail(cfg.LogFile))
		case <-time.After(pollInterval):
		}
	}
}

func (p Programs) launch(ctx context.Context, cfg Config) (*Server, error) {
	lock, err := claim(ctx, cfg.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()
	if err := cfg.Settings.write(cfg.Dir); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(cfg.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	cmd, err := p.command(context.WithoutCancel(ctx), cfg.Dir, "postgres")
	if err != nil {
		return nil, err
	}
	defer cmd.close()
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{lock}
	data, err := cmd.reach(cfg.Dir)
	if err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, "-D", data, "-p", strconv.Itoa(cfg.Port), "-c", "listen_addresses="+cmp.Or(cfg.Host, Host), "-c", "unix_socket_directories=")
	if data != cfg.Dir { // so that a process list still tells the servers apart
		cmd.Args = append(cmd.Args, "-c", "sherd.folder="+cfg.Dir)
	}
	exited, err := spawn(cmd.Cmd)
	if err != nil {
		return nil, err
	}
	s := &Server{dir: cfg.Dir, process: cmd.Process, done: make(chan struct{})}
	go func() {
		s.err = <-exited
		close(s.done)
	}()
	if err := recordPID(lock, s.PID()); err != nil {
		s.Abort()
		return nil, err
	}
	return s, nil
}

// PID returns the postmaster's process ID.
func (s *Server) PID() int { return s.process.Pid }

// Done is closed once the postmaster has exited.
func (s *Server) Done() <-chan struct{} { return s.done }

// Wait waits for the postmaster to exit, and returns nil if it did so cleanly.
func (s *Server) Wait() error {
	<-s.done
	return s.err
}

// Reload gives the server other settings, which it takes a moment to read.
func (s *Server) Reload(settings Settings) error {
	if err := settings.write(s.dir); err != nil {
		return err
	}
	return s.process.Signal(syscall.SIGHUP)
}

// Stop ends all sessions, writes a checkpoint and waits for the server to exit.
func (s *Server) Stop() error { return s.signal(syscall.SIGINT) }

// Abort ends all of the server's processes at once, without a checkpoint. The
// next start recovers as after a crash.
func (s *Server) Abort() { _ = s.signal(syscall.SIGQUIT) }

// Kill is Abort for a server that may not answer signals.
func (s *Server) Kill() {
	const patience = 500 * time.Millisecond
	defer time.AfterFunc(patience, func() {
		_ = s.process.Kill()
		if lock, err := os.Open(filepath.Join(s.dir, lockFile)); err == nil {
			killHolders(lock)
			_ = lock.Close()
		}
	}).Stop()
	s.Abort()
}

func (s *Server) signal(sig os.Signal) error {
	if err := s.process.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return s.Wait()
}

// tail returns the last lines of a log file.
func tail(path string) string {
	const maxBytes, maxLines = 4096, 10
	f, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = f.Close() }()
	_, _ = f.Seek(-maxBytes, io.SeekEnd) // A shorter file is read from its start.
	text, _ := io.ReadAll(f)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}
