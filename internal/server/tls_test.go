package server_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/local"
	"sherd/internal/pgtest"
	"sherd/internal/server"
)

// afar makes the clients of a listener on loopback seem to be on another machine.
type afar struct{ net.Listener }

type distant struct{ net.Conn }

func (l afar) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return distant{conn}, err
}

func (distant) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

// coordinator starts another coordinator, whose clients seem to be on another machine.
func coordinator(t *testing.T, config server.Config) (s *side, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	c, err := server.New(ctx, config)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error)
	go func() { served <- c.Serve(ctx, afar{listener}) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-served)
	})
	t.Cleanup(stop)
	return (&side{url: config.HomeURL}).with(t, func(u *url.URL) { u.Host, u.RawQuery = listener.Addr().String(), "sslmode=disable" }), stop
}

func (s *side) options(t testing.TB, query string) *side {
	return s.with(t, func(u *url.URL) { u.RawQuery = query })
}

// certificate returns a self-signed one for 127.0.0.1 and localhost, and its files.
func certificate(t *testing.T) (config *tls.Config, certFile string, keyPEM []byte) {
	config, err := local.TemporaryTLS()
	require.NoError(t, err)
	certFile = filepath.Join(t.TempDir(), "root.crt")
	require.NoError(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: config.Certificates[0].Certificate[0]}), 0o600))
	key, err := x509.MarshalPKCS8PrivateKey(config.Certificates[0].PrivateKey)
	require.NoError(t, err)
	return config, certFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestTLSToClients(t *testing.T) {
	sides(t)
	config, root, _ := certificate(t)
	plaintext, _ := coordinator(t, server.Config{HomeURL: cluster(t).HomeURL, TLS: config})
	require.Equal(t, "28000", plaintext.refusal(t))

	verified := "sslmode=verify-full&sslrootcert=" + url.QueryEscape(root)
	for _, query := range []string{"sslmode=prefer", verified, verified + "&sslnegotiation=direct"} {
		require.Equal(t, "12", pgtest.Value(t, plaintext.options(t, query).url, "SELECT count(*) FROM items"), query)
	}
	psql := exec.CommandContext(t.Context(), pgtest.Programs(t).Path("psql"), "-XAtc", "SELECT count(*) FROM items",
		plaintext.options(t, verified+"&channel_binding=require").url)
	output, err := psql.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, "12\n", string(output))

	// Clear text that was sent behind the request must not pass for part of the session.
	socket := plaintext.dial(t)
	_, err = io.WriteString(socket, int4(8, 80877103, 23, 3<<16)+"user\x00postgres\x00\x00")
	require.NoError(t, err)
	reply, _ := io.ReadAll(socket)
	require.NotContains(t, string(reply), "SCRAM")
}

func TestShutdown(t *testing.T) {
	sides(t)
	second, stop := coordinator(t, server.Config{HomeURL: cluster(t).HomeURL, AllowPlaintext: true})
	idle, busy := second.connect(t), second.connect(t)
	busy.send(query("SELECT pg_sleep(shout(600)) FROM items WHERE k = 1"))
	busy.until("Notice")
	stop()
	require.Equal(t, "57P01", idle.answer())
	require.Equal(t, "57P01", busy.answer())
}

// useCertificate has a node offer TLS from now on.
func useCertificate(t *testing.T, node, certFile string, key []byte) {
	cert, err := os.ReadFile(certFile)
	require.NoError(t, err)
	for name, text := range map[string][]byte{"server.crt": cert, "server.key": key} {
		pgtest.Exec(t, node, "COPY (SELECT string_to_table('"+string(text)+"', chr(10))) TO PROGRAM 'umask 077; cat >"+name+"'")
	}
	pgtest.Exec(t, node, "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")
	require.Eventually(t, func() bool { return pgtest.Value(t, node, "SHOW ssl") == "on" }, patience, patience/1000)
}

func TestTLSToNodes(t *testing.T) {
	c := clustertest.New(t, 1, 3)
	_, root, key := certificate(t)
	_, otherRoot, otherKey := certificate(t)
	good, impostor, bare := c.SpareURLs[0], c.SpareURLs[1], c.SpareURLs[2]
	for _, node := range []string{c.HomeURL, c.WorkerURLs[0], good} {
		useCertificate(t, node, root, key)
	}
	useCertificate(t, impostor, otherRoot, otherKey)
	c.StopCoordinator(t)
	home := func(root string) string {
		return (&side{url: c.HomeURL}).options(t, "sslmode=verify-full&sslrootcert="+url.QueryEscape(root)).url
	}
	_, err := server.New(t.Context(), server.Config{HomeURL: home(otherRoot)})
	require.ErrorContains(t, err, "certificate")

	s, _ := coordinator(t, server.Config{HomeURL: home(root), AllowPlaintext: true})
	pgtest.Exec(t, s.url, "CREATE TABLE t AS SELECT 1 AS k", "SELECT create_distributed_table('t', 'k')")
	add := func(node string) error {
		u, _ := url.Parse(node)
		_, err := pgtest.Connect(t, s.url).Exec(t.Context(), "SELECT citus_add_node('127.0.0.1', "+u.Port()+")")
		return err
	}
	require.ErrorContains(t, add(impostor), "certificate")
	require.ErrorContains(t, add(bare), "does not offer TLS")
	require.NoError(t, add(good))
	require.Equal(t, "1", s.connect(t).ask("TABLE t"))
	require.Equal(t, "t,t,t", s.connect(t).ask("SELECT result FROM run_command_on_all_nodes('SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()')"))
}
