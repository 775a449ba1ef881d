// Package faultproxy is a TCP proxy for tests. It stands in front of a PostgreSQL
// server, and cuts, holds or refuses connections at chosen messages. It declines TLS.
package faultproxy

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/wire"
)

// Message is one message on its way. Body is valid only during the call of a Rule.
type Message struct {
	Role       string // that the connection logged in as
	FromServer bool
	Kind       byte
	Body       []byte
}

// Action is what becomes of a message.
type Action uint8

// The actions. A cut closes both sides of the connection.
const (
	Pass Action = iota
	CutBefore
	CutAfter
)

// A Rule is called for each message, from many goroutines. It holds a message by not returning.
type Rule func(Message) Action

// Proxy is a running proxy. Its methods are safe for concurrent use.
type Proxy struct {
	listener net.Listener
	target   string

	mu       sync.Mutex
	thawed   *sync.Cond
	rule     Rule
	frozen   bool
	refusing bool
	sockets  map[net.Conn]struct{}
}

// Start returns a proxy to the server at target, a host:port. It ends with the test.
func Start(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &Proxy{listener: listener, target: target, sockets: map[net.Conn]struct{}{}}
	p.thawed = sync.NewCond(&p.mu)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		p.Refuse(true)
		p.Freeze(false)
	})
	return p
}

// Address returns the proxy's own.
func (p *Proxy) Address() *net.TCPAddr { return p.listener.Addr().(*net.TCPAddr) }

// SetRule replaces the rule. Nil passes everything.
func (p *Proxy) SetRule(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

// Freeze holds all traffic, as a partition does, or lets it go on.
func (p *Proxy) Freeze(frozen bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.frozen = frozen
	p.thawed.Broadcast()
}

// Refuse cuts every connection and each new one, or accepts them again.
func (p *Proxy) Refuse(refusing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing = refusing; refusing {
		for socket := range p.sockets {
			_ = socket.Close()
		}
	}
}

// await returns the rule, once traffic can pass.
func (p *Proxy) await() Rule {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.frozen {
		p.thawed.Wait()
	}
	return p.rule
}

// track returns the function that closes socket.
func (p *Proxy) track(socket net.Conn) func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sockets[socket] = struct{}{}; p.refusing {
		_ = socket.Close()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.sockets, socket)
		_ = socket.Close()
	}
}

func (p *Proxy) serve(client net.Conn) {
	defer p.track(client)()
	p.await()
	packet, err := readStartup(client)
	if err != nil {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer p.track(server)()
	if _, err := server.Write(packet); err != nil {
		return
	}
	var startup pgproto3.StartupMessage
	_ = startup.Decode(packet[4:]) // a cancel request has no role
	ended := make(chan struct{}, 2)
	go p.forward(client, server, Message{Role: startup.Parameters["user"]}, ended)
	go p.forward(server, client, Message{Role: startup.Parameters["user"], FromServer: true}, ended)
	<-ended
}

func readStartup(client net.Conn) ([]byte, error) {
	for {
		var length [4]byte
		if _, err := io.ReadFull(client, length[:]); err != nil {
			return nil, err
		}
		packet := make([]byte, max(binary.BigEndian.Uint16(length[2:]), 4))
		copy(packet, length[:])
		if _, err := io.ReadFull(client, packet[4:]); err != nil {
			return nil, err
		}
		if (&pgproto3.SSLRequest{}).Decode(packet[4:]) != nil {
			return packet, nil
		}
		if _, err := client.Write([]byte{'N'}); err != nil {
			return nil, err
		}
	}
}

func (p *Proxy) forward(from, to net.Conn, m Message, ended chan<- struct{}) {
	defer func() { ended <- struct{}{} }()
	in, out := wire.NewReader(from, 16<<10, nil), wire.NewWriter(to)
	for action := Pass; action == Pass; {
		var err error
		m.Kind, m.Body, err = in.Next()
		rule := p.await()
		if err == nil && rule != nil {
			action = rule(m)
		}
		if err != nil || action == CutBefore {
			break
		}
		if out.Message(m.Kind, m.Body); (rule != nil || in.Peek() == 0) && out.Flush() != nil {
			break
		}
	}
	_ = out.Flush()
}
