package local

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"sherd/internal/postgres"
)

// LoadTLS returns a server's TLS configuration from a pair of PEM files.
func LoadTLS(certPath, keyPath string) (*tls.Config, error) {
	cert, err := tls.LoadX509KeyPair(certPath, keyPath)
	if err != nil {
		return nil, fmt.Errorf("load the TLS certificate %s and key %s: %w", certPath, keyPath, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}}, nil
}

// selfSignedTLS loads the folder's certificate, making it first if need be. It
// stays the same across starts, so clients can pin it with sslrootcert.
func selfSignedTLS(f *folder) (*tls.Config, error) {
	config, err := LoadTLS(f.path(certFile), f.path(keyFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	if err := writeCertificate(f); err != nil {
		return nil, err
	}
	return LoadTLS(f.path(certFile), f.path(keyFile))
}

// TemporaryTLS returns a configuration with a new self-signed certificate.
func TemporaryTLS() (*tls.Config, error) {
	certPEM, keyPEM, err := newCertificate()
	if err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	return &tls.Config{Certificates: []tls.Certificate{cert}}, err
}

func writeCertificate(f *folder) error {
	cert, key, err := newCertificate()
	if err == nil {
		err = f.write(keyFile, key)
	}
	if err != nil {
		return err
	}
	return f.write(certFile, cert)
}

func newCertificate() (certPEM, keyPEM []byte, err error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(postgres.Host)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(10, 0, 0),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), err
}
