package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"
)

// patience is how long a test waits for what must happen.
const patience = time.Minute

// peer is a logged-in connection that sends raw messages, and gives each reply as a line.
type peer struct {
	*pgconn.HijackedConn
	t    testing.TB
	side *side
}

func (s *side) connect(t testing.TB) *peer {
	t.Helper()
	config, err := pgconn.ParseConfig(s.url)
	require.NoError(t, err)
	config.TLSConfig, config.Fallbacks = nil, nil
	conn, err := pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	hijacked, err := conn.Hijack()
	require.NoError(t, err)
	t.Cleanup(func() { _ = hijacked.Conn.Close() })
	require.NoError(t, hijacked.Conn.SetDeadline(time.Now().Add(patience)))
	return &peer{hijacked, t, s}
}

func (p *peer) encode(s script) (b []byte) {
	for _, m := range s {
		var err error
		b, err = m.Encode(b)
		require.NoError(p.t, err)
	}
	for standIn, oid := range p.side.oids {
		b = bytes.ReplaceAll(b, []byte(int4(standIn)), []byte(int4(oid)))
	}
	return b
}

func (p *peer) send(parts ...script) {
	p.t.Helper()
	_, err := p.Conn.Write(p.encode(seq(parts...)))
	require.NoError(p.t, err)
}

// until returns the replies up to the first that starts with prefix, or else to the connection's end.
func (p *peer) until(prefix string) (lines []string) {
	p.t.Helper()
	for {
		m, err := p.Frontend.Receive()
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			return lines
		}
		require.NoError(p.t, err, "after %q", lines[max(0, len(lines)-10):])
		if lines = append(lines, p.line(m)); strings.HasPrefix(lines[len(lines)-1], prefix) {
			return lines
		}
	}
}

func (p *peer) rest() []string { return p.until("\x00") }

// ask runs a query, and returns its rows and errors.
func (p *peer) ask(text string) string {
	p.t.Helper()
	p.send(query(text))
	return p.answer()
}

func (p *peer) answer() string {
	p.t.Helper()
	var kept []string
	for _, line := range p.until("Ready") {
		if row, ok := strings.CutPrefix(line, "Row "); ok {
			kept = append(kept, strings.Trim(row, `["]`))
		} else if failure, ok := strings.CutPrefix(line, "Error "); ok {
			kept = append(kept, strings.Fields(failure)[1])
		}
	}
	return strings.Join(kept, ",")
}

func (p *peer) line(m pgproto3.BackendMessage) string {
	switch m := m.(type) {
	case *pgproto3.DataRow:
		values := make([]string, len(m.Values))
		for i, value := range m.Values {
			if values[i] = p.withStandIns(string(value)); value == nil {
				values[i] = null
			}
		}
		return fmt.Sprintf("Row %q", values)
	case *pgproto3.RowDescription:
		line := "Columns"
		for _, f := range m.Fields {
			line += fmt.Sprintf(" (%s table:%t/%d type:%x/%d/%d format:%d)", f.Name, f.TableOID != 0, f.TableAttributeNumber,
				p.withStandIns(int4(f.DataTypeOID)), f.DataTypeSize, f.TypeModifier, f.Format)
		}
		return line
	case *pgproto3.ParameterDescription:
		return fmt.Sprintf("Parameters %x", p.withStandIns(int4(m.ParameterOIDs...)))
	case *pgproto3.CommandComplete:
		return "Complete " + string(m.CommandTag)
	case *pgproto3.ErrorResponse:
		return "Error " + report(m)
	case *pgproto3.NoticeResponse:
		return "Notice " + report((*pgproto3.ErrorResponse)(m))
	case *pgproto3.ReadyForQuery:
		return "Ready " + string(m.TxStatus)
	case *pgproto3.ParameterStatus:
		return "Status " + m.Name + "=" + m.Value
	case *pgproto3.NotificationResponse:
		return "Notification " + m.Channel + " " + m.Payload
	case *pgproto3.FunctionCallResponse:
		return fmt.Sprintf("Value %q", m.Result)
	case *pgproto3.CopyData:
		return fmt.Sprintf("CopyData %q", m.Data)
	}
	return strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3.")
}

func report(e *pgproto3.ErrorResponse) string {
	if slices.Contains([]string{"08P01", "22P03", "25001"}, e.Code) { // the words depend on the path taken
		return e.Severity + " " + e.Code
	}
	return fmt.Sprintf("%s %s %s at %d", e.Severity, e.Code, e.Message, e.Position)
}

func (p *peer) withStandIns(data string) string {
	for standIn, oid := range p.side.oids {
		data = strings.ReplaceAll(data, int4(oid), int4(standIn))
	}
	return data
}

// cancel sends a cancel request, and returns once the server has dealt with it.
func (p *peer) cancel(secret []byte) {
	p.t.Helper()
	socket := p.side.dial(p.t)
	request, err := (&pgproto3.CancelRequest{ProcessID: p.PID, SecretKey: secret}).Encode(nil)
	require.NoError(p.t, err)
	_, err = socket.Write(request)
	require.NoError(p.t, err)
	reply, err := io.ReadAll(socket)
	require.NoError(p.t, err)
	require.Empty(p.t, reply)
}

func (s *side) dial(t testing.TB) net.Conn {
	t.Helper()
	config, err := pgconn.ParseConfig(s.url)
	require.NoError(t, err)
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	socket, err := net.Dial(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	require.NoError(t, socket.SetDeadline(time.Now().Add(patience)))
	return socket
}

var (
	resetScript = query("DELETE FROM pad; DELETE FROM jot; INSERT INTO pad SELECT i, 0 FROM generate_series(1, 8) i")
	// finalScript shows what a script has left behind.
	finalScript = seq(syncUp, query("ROLLBACK", "RESET ROLE; SELECT * FROM public.pad ORDER BY k; SELECT * FROM public.jot ORDER BY k"), script{&pgproto3.Terminate{}})
)

// transcript plays a script on a new connection, and returns every reply.
func (s *side) transcript(t testing.TB, messages script) []string {
	t.Helper()
	p := s.connect(t)
	p.send(resetScript)
	require.Empty(t, p.answer())
	b := p.encode(seq(messages, finalScript))
	go func() { _, _ = p.Conn.Write(b) }() // the server may rightly close the connection first
	return normalized(p.rest())
}

// normalized takes out the differences that the protocol allows. PostgreSQL plans at Bind
// and Sherd at Execute, so an error can come before or after the replies to Bind and
// Describe, and so can a notice. Changed parameters are reported in any order.
func normalized(lines []string) (kept []string) {
	statuses := map[string]bool{}
	for _, line := range lines {
		if strings.HasPrefix(line, "Status") {
			statuses[line] = true
			continue
		}
		if strings.HasPrefix(line, "Columns") {
			at := len(kept)
			for at > 0 && strings.HasPrefix(kept[at-1], "Notice") {
				at--
			}
			kept = slices.Insert(kept, at, line)
			continue
		}
		for _, early := range []string{"Columns", "NoData", "Parameters", "BindComplete"} {
			if n := len(kept) - 1; n >= 0 && strings.HasPrefix(line, "Error") && strings.HasPrefix(kept[n], early) {
				kept = kept[:n]
			}
		}
		kept = append(append(kept, slices.Sorted(maps.Keys(statuses))...), line)
		clear(statuses)
	}
	return kept
}

// same fails unless the coordinator answers a script as PostgreSQL does.
func same(t *testing.T, parts ...script) {
	t.Helper()
	sherd, plain := sides(t)
	messages := seq(parts...)
	want, got := strings.Join(plain.transcript(t, messages), "\n"), strings.Join(sherd.transcript(t, messages), "\n")
	require.NotEmpty(t, want)
	if want != got {
		var sent strings.Builder
		for _, m := range messages[:min(len(messages), 200)] {
			fmt.Fprintf(&sent, "\n%.200s", fmt.Sprintf("%T%+v", m, m))
		}
		require.Equal(t, want, got, sent.String())
	}
}

func sameForAll(t *testing.T, scripts map[string]script) {
	for _, name := range slices.Sorted(maps.Keys(scripts)) {
		t.Run(name, func(t *testing.T) { same(t, scripts[name]) })
	}
}
