// Package scram is SCRAM-SHA-256 (RFC 5802, RFC 7677) with pass-through.
//
// A login reveals the client's key to the server. The coordinator keeps that key
// and logs in to nodes with it, so it never needs the password. General SCRAM
// libraries take only passwords and hide the key, which is why this one exists.
package scram

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/xdg-go/stringprep"
)

// Mechanism is the SASL name.
const Mechanism = "SCRAM-SHA-256"

const (
	defaultIterations = 4096
	saltSize          = 16
)

var b64 = base64.StdEncoding

// Keys prove a password to every server that stores the same Verifier.
type Keys struct {
	client, server []byte
}

// Verifier is what a server stores of a password.
type Verifier struct {
	iterations     int
	salt           []byte
	stored, server []byte
}

// NewVerifier hashes a password with a fresh salt.
func NewVerifier(password string) (Verifier, Keys, error) {
	salt := make([]byte, saltSize)
	_, _ = rand.Read(salt) // documented never to fail
	keys, err := derive(password, salt, defaultIterations)
	if err != nil {
		return Verifier{}, Keys{}, err
	}
	return Verifier{iterations: defaultIterations, salt: salt, stored: digest(keys.client), server: keys.server}, keys, nil
}

// Decoy returns a verifier that no password matches, and that looks the same
// each time for the same secret and role. It hides which roles exist.
func Decoy(secret []byte, role string) Verifier {
	return Verifier{iterations: defaultIterations, salt: sign(secret, role)[:saltSize]}
}

// ParseVerifier reads the form that pg_authid stores.
func ParseVerifier(text string) (Verifier, bool) {
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '$' || r == ':' })
	if len(parts) != 5 || parts[0] != Mechanism {
		return Verifier{}, false
	}
	iterations, err := strconv.Atoi(parts[1])
	if err != nil {
		return Verifier{}, false
	}
	var decoded [3][]byte
	for i, part := range parts[2:] {
		if decoded[i], err = b64.DecodeString(part); err != nil {
			return Verifier{}, false
		}
	}
	return Verifier{iterations: iterations, salt: decoded[0], stored: decoded[1], server: decoded[2]}, true
}

// String returns the form that pg_authid stores and that CREATE ROLE accepts.
func (v Verifier) String() string {
	return fmt.Sprintf("%s$%d:%s$%s:%s", Mechanism, v.iterations,
		b64.EncodeToString(v.salt), b64.EncodeToString(v.stored), b64.EncodeToString(v.server))
}

func derive(password string, salt []byte, iterations int) (Keys, error) {
	// As in PostgreSQL, a password that cannot be prepared is used as it is. The
	// standard both drops U+200B and makes it a space; PostgreSQL does the latter.
	if prepared, err := stringprep.SASLprep.Prepare(strings.ReplaceAll(password, "\u200b", " ")); err == nil && prepared != "" {
		password = prepared
	}
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		return Keys{}, fmt.Errorf("hash password: %w", err)
	}
	return Keys{client: sign(salted, "Client Key"), server: sign(salted, "Server Key")}, nil
}

func sign(key []byte, message string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func digest(b []byte) []byte {
	sum := sha256.Sum256(b)
	return sum[:]
}
