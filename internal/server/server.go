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
}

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

	mu      sync.Mutex
	clients map[uint32]*client // those that are logged in, by the process id that they were told
	lastPID uint32
}

// New connects to the home node, installs the catalog if it is missing, and
// recovers in-doubt transactions.
func New(ctx context.Context, config Config) (*Server, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &Server{log: cmp.Or(config.Logger, slog.Default()), allowPlaintext: config.AllowPlaintext, clients: map[uint32]*client{}}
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
	s.decoySecret, s.cluster.Archive = []byte("decoy "+first.Secret), config.Archive
	return s, nil
}

// Serve serves clients until ctx ends. Then it lets commits finish, rolls back
// everything else, and closes the node connections.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.cluster.Close()
	s.cluster.OnCancel(s.cancelOwn)
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	if archive := s.cluster.Archive; archive != nil {
		clients.Go(func() { archive.Tend(ctx, s.cluster) })
	}
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			clients.Go(func() { s.serve(ctx, wire.Direct(socket)) })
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
