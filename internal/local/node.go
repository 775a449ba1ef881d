package local

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"sherd/internal/postgres"
)

// The pause before restarting a node doubles for as long as it keeps failing.
const (
	minRestartPause = 50 * time.Millisecond
	maxRestartPause = 5 * time.Second
)

// Node is one PostgreSQL server of a cluster. From Start until Stop or Crash it
// is restarted whenever it dies. Those three must not be called concurrently.
type Node struct {
	Name string
	// Dir is its data folder.
	Dir string
	// Standbys are the node's other servers. If it has any, agents supervise them all, and Start and Crash do not apply.
	Standbys []*Node

	programs postgres.Programs
	config   postgres.Config
	password string
	logger   *slog.Logger

	// release ends the supervision and returns the latest server. It is nil while
	// the node is down.
	release func() *postgres.Server
	// These are nil unless it has an agent, or an archive.
	stopAgent    func() error
	ship         func() (stop func())
	stopShipping func()
}

// URL returns the superuser's URL of the node itself, past the coordinator.
func (n *Node) URL() string { return postgres.URL(n.config.Port, n.password, postgres.Superuser) }

// Address returns the node's host:port.
func (n *Node) Address() string { return postgres.Address(n.config.Port) }

// Start starts the node, unless it is up, and waits until it accepts connections.
func (n *Node) Start(ctx context.Context) error {
	if n.release != nil {
		return nil
	}
	s, err := n.programs.Start(ctx, n.config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	latest := make(chan *postgres.Server, 1)
	go func() { latest <- n.supervise(ctx, s) }()
	n.release = func() *postgres.Server {
		cancel()
		n.release = nil
		return <-latest
	}
	return nil
}

// supervise restarts s until ctx ends, and returns the last server it started.
func (n *Node) supervise(ctx context.Context, s *postgres.Server) *postgres.Server {
	for pause := minRestartPause; ; pause = min(2*pause, maxRestartPause) {
		since := time.Now()
		select {
		case <-ctx.Done():
			return s
		case <-s.Done():
		}
		if time.Since(since) > maxRestartPause {
			pause = minRestartPause
		}
		n.logger.Warn("node is down, restarting it", "exit", s.Wait(), "log", n.config.LogFile)
		select {
		case <-ctx.Done():
			return s
		case <-time.After(pause):
		}
		switch next, err := n.programs.Start(ctx, n.config); {
		case err == nil:
			s = next
			n.logger.Info("node is up again")
		case ctx.Err() == nil:
			n.logger.Error("node did not restart", "error", err)
		}
	}
}

// Stop shuts the node down cleanly.
func (n *Node) Stop() error {
	if n.stopAgent != nil {
		return n.stopAgent()
	}
	if n.release == nil {
		return nil
	}
	s := n.release()
	select {
	case <-s.Done():
		return nil // It had died, and recovers at its next start.
	default:
	}
	if err := s.Stop(); err != nil {
		return fmt.Errorf("stop node %s: %w", n.Name, err)
	}
	return nil
}

// Crash ends the node at once, with no checkpoint. It stays down until Start.
func (n *Node) Crash() {
	if n.release != nil {
		n.release().Abort()
	}
}
