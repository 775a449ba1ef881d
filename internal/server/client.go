package server

import (
	"context"
	"crypto/rand"
	"errors"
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
	server *Server
	// socket is raw, or TLS over it.
	socket, raw net.Conn
	in          *wire.Reader
	out         *wire.Writer
	session     *session.Session
}

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	c := &client{server: s, socket: socket, raw: socket, out: wire.NewWriter(socket)}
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
	loggedIn := context.AfterFunc(c.server.closing, c.hangUp)
	defer loggedIn()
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
	loggedIn()
	defer leave()
	defer c.session.Close()
	defer context.AfterFunc(ctx, c.session.Interrupt)()
	defer context.AfterFunc(c.server.closing, c.session.Drain)()
	if _ = socket.SetDeadline(time.Time{}); ctx.Err() != nil {
		return nil
	}
	defer c.register()()
	return c.converse()
}

func (c *client) hangUp() { _ = c.raw.SetReadDeadline(time.Now()) }

// register gives the client the key that cancels its statements.
func (c *client) register() (unregister func()) {
	entry, all := c.session.Entry(), c.server.cluster
	if from, ok := c.socket.RemoteAddr().(*net.TCPAddr); ok {
		entry.Address, entry.Port = from.IP.String(), from.Port
	}
	entry.Secret = make([]byte, 4)
	_, _ = rand.Read(entry.Secret) // documented never to fail
	all.Stats.Sessions.Add(entry, all.Number())
	c.out.Send(&pgproto3.BackendKeyData{ProcessID: entry.PID, SecretKey: entry.Secret})
	return func() { all.Stats.Sessions.Remove(entry) }
}
