package server

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

const (
	// protocolName is what a client that starts TLS at once must ask for.
	protocolName = "postgresql"
	// handshakeRecord is its first byte, with which no start-up packet of a legal size begins.
	handshakeRecord = 0x16
)

// useTLS takes the configuration for clients, which has one certificate.
func (s *Server) useTLS(config *tls.Config) error {
	if config == nil {
		return nil
	}
	s.tls = config.Clone()
	s.tls.NextProtos = []string{protocolName}
	leaf, err := x509.ParseCertificate(config.Certificates[0].Certificate[0])
	if err != nil {
		return err
	}
	if hash, ok := bindingHashes[leaf.SignatureAlgorithm]; ok {
		sum := hash.New()
		sum.Write(leaf.Raw)
		s.binding = sum.Sum(nil)
	}
	return nil
}

// bindingHashes is from RFC 5929, which gives none for a signature such as Ed25519.
var bindingHashes = map[x509.SignatureAlgorithm]crypto.Hash{
	x509.SHA1WithRSA: crypto.SHA256, x509.ECDSAWithSHA1: crypto.SHA256,
	x509.SHA256WithRSA: crypto.SHA256, x509.SHA256WithRSAPSS: crypto.SHA256, x509.ECDSAWithSHA256: crypto.SHA256,
	x509.SHA384WithRSA: crypto.SHA384, x509.SHA384WithRSAPSS: crypto.SHA384, x509.ECDSAWithSHA384: crypto.SHA384,
	x509.SHA512WithRSA: crypto.SHA512, x509.SHA512WithRSAPSS: crypto.SHA512, x509.ECDSAWithSHA512: crypto.SHA512,
}

// resumed is a connection whose first bytes have been read.
type resumed struct {
	net.Conn
	all io.Reader
}

func (r resumed) Read(b []byte) (int, error) { return r.all.Read(b) }

// startTLS shakes hands. begun holds the first bytes of a client that has not asked first.
func (c *client) startTLS(begun []byte) error {
	socket := c.socket
	if begun != nil {
		socket = resumed{socket, io.MultiReader(bytes.NewReader(begun), socket)}
	}
	secured := tls.Server(socket, c.server.tls)
	c.socket, c.out = secured, wire.NewWriter(secured)
	err := secured.Handshake()
	if err == nil && begun != nil && secured.ConnectionState().NegotiatedProtocol != protocolName {
		return pgerr.New(pgerrcode.ProtocolViolation, "received direct SSL connection request without ALPN protocol negotiation extension")
	}
	return err
}

func (c *client) encrypted() bool {
	_, ok := c.socket.(*tls.Conn)
	return ok
}

// IsLoopback reports whether only this machine can be at an address.
func IsLoopback(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// checkEncryption comes before any word about roles.
func (c *client) checkEncryption() error {
	if c.encrypted() || c.server.allowPlaintext || IsLoopback(c.socket.RemoteAddr()) {
		return nil
	}
	return pgerr.New(pgerrcode.InvalidAuthorizationSpecification, "a client on another machine must use TLS").
		WithHint("Connect with sslmode=require or verify-full. On a network that you trust, start the coordinator with --allow-plaintext.")
}
