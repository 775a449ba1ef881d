package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/charset"
	"sherd/internal/pgerr"
	"sherd/internal/scram"
	"sherd/internal/wire"
)

const (
	connectTimeout = 5 * time.Second
	readBuffer     = 16 << 10
)

// Address is where a node listens.
type Address struct {
	Host string
	Port int
}

func (a Address) String() string { return net.JoinHostPort(a.Host, strconv.Itoa(a.Port)) }

func (a Address) compare(b Address) int { return cmp.Or(cmp.Compare(a.Host, b.Host), a.Port-b.Port) }

// Login is the database and role of a connection.
type Login struct {
	Database, Role string
	// RoleOID is a client's role on the home node. It keeps a session whose role has been dropped or
	// renamed from the keys and connections of the next role of that name.
	RoleOID uint32
}

// keepAlive finds a single connection that the network has lost, from both ends.
// The node then frees the locks of a coordinator that is cut off.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 2 * time.Second, Count: 5}

// connect opens a connection that the pool watches.
func (p *Pool) connect(login Login) (*Conn, error) {
	generation := p.pools.generation.Load()
	term := context.Background()
	if p.mu.Lock(); p.group != nil {
		term = p.group.term
	}
	address := p.Address()
	p.mu.Unlock()
	c, err := p.dial(term, address, login)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.reported["in_hot_standby"] == "on" && !p.standby || term.Err() != nil {
		c.Interrupt()
		return nil, pgerr.New(pgerrcode.CannotConnectNow, "the server is not a primary")
	}
	c.generation, p.conns[c], p.heard = generation, struct{}{}, time.Now()
	return c, nil
}

// dial gives up if ctx ends.
func (p *Pool) dial(ctx context.Context, address Address, login Login) (*Conn, error) {
	c, err := p.dialWith(ctx, address, login, p.pools.exchange(login))
	// Remembered keys fit one salt, and a server that is not yet a node has its own.
	if pgerr.Is(err, pgerrcode.InvalidPassword) && login.Role == p.pools.service.Role {
		return p.dialWith(ctx, address, login, scram.NewClient(p.pools.password, scram.Keys{}))
	}
	return c, err
}

func (p *Pool) dialWith(ctx context.Context, address Address, login Login, exchange *scram.Client) (*Conn, error) {
	socket, tcp, err := p.openSocket(ctx, address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	c := &Conn{
		pool: p, server: address, login: login, socket: socket, tcp: tcp,
		in: wire.NewReader(socket, readBuffer, nil), out: wire.NewWriter(socket),
		reported: map[string]string{},
		settings: settingsState{current: NoSettings, settled: NoSettings},
	}
	if err := errors.Join(c.logIn(exchange), tcp.SetDeadline(time.Time{})); err != nil {
		c.Interrupt()
		return nil, err
	}
	return c, nil
}

// dialError names the node. It keeps the node's SQLSTATE, but is never FATAL: the
// client's session can go on.
func (p *Pool) dialError(cause error) error {
	if e, ok := errors.AsType[*pgerr.Error](cause); ok {
		return pgerr.New(e.Code, "could not connect to node %s: %s", p.Address(), e.Message)
	}
	return pgerr.New(pgerrcode.ConnectionFailure, "could not connect to node %s: %s", p.Address(), cause)
}

// openSocket connects with the service URL's sslmode. The socket has a deadline.
func (p *Pool) openSocket(ctx context.Context, address Address) (net.Conn, *net.TCPConn, error) {
	conn, err := (&net.Dialer{Timeout: connectTimeout, KeepAliveConfig: keepAlive}).DialContext(ctx, "tcp", address.String())
	if err != nil {
		return nil, nil, err
	}
	tcp := conn.(*net.TCPConn)
	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	socket, err := p.secure(tcp, address.Host)
	if err != nil {
		_ = tcp.Close()
		return nil, nil, err
	}
	return socket, tcp, nil
}

func (p *Pool) secure(tcp *net.TCPConn, host string) (net.Conn, error) {
	if err := tcp.SetDeadline(time.Now().Add(connectTimeout)); err != nil || p.pools.tls == nil {
		return wire.Direct(tcp), err
	}
	out := wire.NewWriter(tcp)
	out.Send(&pgproto3.SSLRequest{})
	if err := out.Flush(); err != nil {
		return nil, err
	}
	var answer [1]byte
	if _, err := io.ReadFull(tcp, answer[:]); err != nil {
		return nil, err
	}
	switch {
	case answer[0] == 'S':
		config := p.pools.tls.Clone()
		config.ServerName = host
		return tls.Client(wire.Direct(tcp), config), nil
	case p.pools.tlsOptional:
		return wire.Direct(tcp), nil
	}
	return nil, errors.New("the server does not offer TLS")
}

func (c *Conn) logIn(exchange *scram.Client) error {
	c.out.Send(&pgproto3.StartupMessage{
		ProtocolVersion: pgproto3.ProtocolVersion30,
		Parameters: map[string]string{
			"user": c.login.Role, "database": c.login.Database,
			"tcp_keepalives_idle": keepAlive.Idle.String(), "tcp_keepalives_interval": keepAlive.Interval.String(),
			"tcp_keepalives_count": strconv.Itoa(keepAlive.Count),
		},
	})
	for {
		if err := c.out.Flush(); err != nil {
			return err
		}
		kind, body, err := c.in.Next()
		if err != nil {
			return err
		}
		switch kind {
		case 'R':
			err = c.authenticate(exchange, body)
		case 'K':
			err = c.key.Decode(body)
		case 'S':
			c.report(body)
		case 'E':
			return decodeError(body)
		case 'Z':
			c.status, c.firstCharset = Idle, charset.For(c.reported["client_encoding"])
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (c *Conn) authenticate(exchange *scram.Client, body []byte) error {
	f := wire.NewFields(body)
	switch method := f.Int32(); method {
	case pgproto3.AuthTypeOk:
		return nil
	case pgproto3.AuthTypeSASL:
		c.out.Send(&pgproto3.SASLInitialResponse{AuthMechanism: scram.Mechanism, Data: []byte(exchange.First())})
		return nil
	case pgproto3.AuthTypeSASLContinue:
		proof, err := exchange.Prove(string(body[4:]))
		c.out.Send(&pgproto3.SASLResponse{Data: []byte(proof)})
		return err
	case pgproto3.AuthTypeSASLFinal:
		return exchange.Confirm(string(body[4:]))
	default:
		return fmt.Errorf("it asks for authentication method %d; set scram-sha-256 in its pg_hba.conf", method)
	}
}

// Cancel asks the node to cancel the running statement, and returns once it has
// been told. A late cancel must not reach another session's statement, so the
// connection is never pooled again.
func (c *Conn) Cancel() {
	if c.Spend(); c.Broken() {
		return
	}
	socket, tcp, err := c.pool.openSocket(context.Background(), c.server)
	if err != nil {
		c.Interrupt()
		return
	}
	defer func() { _ = tcp.Close() }()
	out := wire.NewWriter(socket)
	out.Send(&pgproto3.CancelRequest{ProcessID: c.key.ProcessID, SecretKey: c.key.SecretKey})
	if out.Flush() != nil {
		c.Interrupt()
		return
	}
	_, _ = io.Copy(io.Discard, socket)
}

// Abort is Cancel with another error for the statement than 57014.
func (c *Conn) Abort(cause *pgerr.Error) {
	c.cause.Store(cause)
	c.Cancel()
}

func (c *Conn) close() {
	if !c.Broken() && !c.Busy() {
		c.out.Message('X', nil)
		_ = c.out.Flush()
	}
	c.Interrupt()
}
