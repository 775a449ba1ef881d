// Package server speaks the PostgreSQL protocol to clients: it accepts
// connections (server.go), negotiates TLS and logs them in (startup.go, tls.go, auth.go),
// and then passes each message to a session (protocol.go).
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"sherd/internal/cluster"
	"sherd/internal/columnar"
	"sherd/internal/rebalance"
	"sherd/internal/session"
	"sherd/internal/wire"
)

// Config configures a coordinator.
type Config struct {
	// HomeURL is the home node's, with the service role.
	HomeURL string
	// TLS is offered to clients if it is set.
	TLS *tls.Config
	// AllowPlaintext lets clients on other machines do without it.
	AllowPlaintext bool
	// Archive gets the restore points, if it is set.
	Archive cluster.Archive
	Logger  *slog.Logger
	Operation
}

// Operation is how a coordinator is watched and stopped.
type Operation struct {
	// Slow is from when a statement is logged, or 0.
	Slow time.Duration
	// MaxClients is how many it serves at once. With 0, that is as many as its memory and its limit on open files allow.
	MaxClients int
	// Drain is how long open transactions may take once it is told to stop, unless Hurry has a signal.
	Drain     time.Duration
	Hurry     chan os.Signal
	Observers []Observer
}

// Observer runs beside a coordinator, which listens at an address, until ctx ends. closing ends when that takes no more clients.
type Observer func(ctx, closing context.Context, c *cluster.Cluster, at net.Addr)

// Server is a coordinator.
type Server struct {
	cluster *cluster.Cluster
	log     *slog.Logger

	tls            *tls.Config
	binding        []byte // ties SCRAM to the certificate; nil if it cannot be
	allowPlaintext bool
	// decoySecret keeps the made-up salts of unknown roles from being predicted. Every
	// coordinator has the same, since a salt that varied would give them away too.
	decoySecret []byte

	seats seats
	hubs  session.Hubs
	// closing ends when no more clients are taken.
	closing   context.Context
	operation Operation
}

// New connects to the home node, installs the catalog if it is missing, and
// recovers in-doubt transactions.
func New(ctx context.Context, config Config) (*Server, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &Server{log: cmp.Or(config.Logger, slog.Default()), allowPlaintext: config.AllowPlaintext, operation: config.Operation}
	s.seats.limit = cmp.Or(config.MaxClients, roomForClients())
	err := s.useTLS(config.TLS)
	if err == nil {
		s.cluster, err = cluster.Open(config.HomeURL, s.log, rebalance.Work, columnar.Compact)
	}
	if err != nil {
		return nil, err
	}
	first, err := s.cluster.Database(s.cluster.Pools.Service().Database)
	if err != nil {
		s.cluster.Close()
		return nil, err
	}
	s.decoySecret, s.cluster.Archive, s.cluster.Stats.Slow = []byte("decoy "+first.Secret), config.Archive, config.Slow
	return s, nil
}

// Serve serves clients until ctx ends. Then it ends the sessions that are in no transaction, and waits for the
// others as long as Drain says. At last it lets commits finish, rolls back everything else, and closes the node connections.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.cluster.Close()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	s.closing = ctx
	var clients, others sync.WaitGroup
	defer func() {
		stop()
		others.Go(func() {
			clients.Wait()
			end()
		})
		select {
		case <-life.Done():
		case <-s.operation.Hurry:
		case <-time.After(s.operation.Drain):
		}
		end()
		others.Wait()
	}()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if archive := s.cluster.Archive; archive != nil {
		others.Go(func() { archive.Tend(ctx, s.cluster) })
	}
	for _, observe := range s.operation.Observers {
		others.Go(func() { observe(life, ctx, s.cluster, listener.Addr()) })
	}
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil && !s.seats.enter():
			turnAway(socket)
		case err == nil:
			clients.Go(func() {
				defer s.seats.sockets.Add(-1)
				s.serve(life, wire.Direct(socket))
			})
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // out of file descriptors, most likely, until some client leaves
			s.log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}
