package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"math"
	"net"
	"runtime/debug"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/pgerr"
	"sherd/internal/session"
	"sherd/internal/wire"
)

const (
	// loginTimeout is how long a client has to log in.
	loginTimeout = time.Minute
	// farewellTimeout is how long a client has to take its last message.
	farewellTimeout = time.Second
	readBuffer      = 2 << 10
)

// client is one connection.
type client struct {
	server  *Server
	socket  net.Conn
	in      *wire.Reader
	out     *wire.Writer
	session *session.Session
	key     pgproto3.BackendKeyData
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	c := &client{server: s, socket: socket, out: wire.NewWriter(socket)}
	defer func() { _ = c.socket.Close() }()
	err := c.run(ctx)
	if ctx.Err() != nil {
		err = pgerr.New(pgerrcode.AdminShutdown, "terminating connection due to administrator command")
	}
	if e, ok := errors.AsType[*pgerr.Error](err); ok {
		s.log.Debug("ending a connection", "client", socket.RemoteAddr(), "error", e)
		_ = socket.SetDeadline(time.Now().Add(farewellTimeout))
		c.out.Send((*pgproto3.ErrorResponse)(e.WithSeverity("FATAL")))
		_ = c.out.Flush()
	}
}

// run returns when the connection is to end. A *pgerr.Error is for the client to see.
func (c *client) run(ctx context.Context) (err error) {
	socket := c.socket
	_ = socket.SetDeadline(time.Now().Add(loginTimeout))
	defer context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		_ = socket.SetWriteDeadline(time.Now().Add(farewellTimeout))
	})()
	// A fault in one session must not take the others with it.
	defer func() {
		if fault := recover(); fault != nil {
			c.server.log.Error("internal error", "panic", fault, "stack", string(debug.Stack()))
			err = pgerr.New(pgerrcode.InternalError, "internal error in the coordinator: %v", fault)
		}
	}()
	parameters, err := c.negotiate()
	if parameters == nil {
		return err
	}
	leave, err := c.logIn(parameters)
	if err != nil {
		return err
	}
	defer leave()
	defer c.session.Close()
	defer context.AfterFunc(ctx, c.session.Interrupt)()
	defer c.server.register(c)()
	if _ = socket.SetDeadline(time.Time{}); ctx.Err() != nil {
		return nil
	}
	c.out.Send(&c.key)
	return c.converse()
}

func (c *client) hangUp() { _ = c.socket.SetReadDeadline(time.Now()) }

// register gives a client the key that cancels its statements.
func (s *Server) register(c *client) (unregister func()) {
	secret := make([]byte, 4)
	_, _ = rand.Read(secret) // documented never to fail
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.lastPID = s.lastPID%math.MaxInt32 + 1; s.clients[s.lastPID] != nil; {
		s.lastPID = s.lastPID%math.MaxInt32 + 1
	}
	c.key = pgproto3.BackendKeyData{ProcessID: s.lastPID, SecretKey: secret}
	s.clients[c.key.ProcessID] = c
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.clients, c.key.ProcessID)
	}
}

// cancel passes on a request for a session that is not here.
func (s *Server) cancel(pid uint32, secret []byte) {
	if !s.cancelOwn(pid, func(own []byte) bool { return subtle.ConstantTimeCompare(secret, own) == 1 }) {
		s.cluster.RelayCancel(pid, secret)
	}
}

func (s *Server) cancelOwn(pid uint32, matches func(secret []byte) bool) bool {
	s.mu.Lock()
	c := s.clients[pid]
	s.mu.Unlock()
	if c == nil || !matches(c.key.SecretKey) {
		return false
	}
	c.session.Cancel()
	return true
}
