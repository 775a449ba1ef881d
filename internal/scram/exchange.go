package scram

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// The ways in which an exchange fails.
var (
	ErrMalformed = errors.New("malformed SCRAM message")
	ErrProof     = errors.New("wrong password")
)

// Server is the server's side of one exchange.
type Server struct {
	// Binding is the hash of the server's certificate, if the client can tie its proof to that.
	Binding []byte

	verifier Verifier
	// bound is what the client must claim to be tied to.
	bound, nonce, told string
}

// NewServer starts an exchange that checks against v.
func NewServer(v Verifier) *Server { return &Server{verifier: v} }

const boundMechanism = Mechanism + "-PLUS"

// Mechanisms returns those to offer.
func (s *Server) Mechanisms() []string {
	if s.Binding == nil {
		return []string{Mechanism}
	}
	return []string{boundMechanism, Mechanism}
}

// Challenge answers the client's first message.
func (s *Server) Challenge(mechanism, first string) (string, error) {
	flag, bare, _ := strings.Cut(first, ",,")
	switch s.bound = flag + ",,"; {
	case !strings.HasPrefix(bare, "n="):
		return "", ErrMalformed
	case mechanism == boundMechanism && flag == "p=tls-server-end-point" && s.Binding != nil:
		s.bound += string(s.Binding)
	// A client says y if it saw no offer of binding. If there was one, somebody has removed it.
	case mechanism == Mechanism && (flag == "n" || flag == "y" && s.Binding == nil):
	default:
		return "", ErrMalformed
	}
	nonce, ok := attribute(bare, "r=")
	if !ok {
		return "", ErrMalformed
	}
	s.nonce = nonce + rand.Text()
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", s.nonce, b64.EncodeToString(s.verifier.salt), s.verifier.iterations)
	s.told = bare + "," + challenge
	return challenge, nil
}

// Verify checks the client's final message, and returns the server's final
// message and the keys that the proof revealed.
func (s *Server) Verify(final string) (string, Keys, error) {
	signed, encoded, _ := strings.Cut(final, ",p=")
	binding, _ := attribute(signed, "c=")
	nonce, _ := attribute(signed, "r=")
	key, err := b64.DecodeString(encoded)
	if err != nil || len(key) != sha256.Size || nonce != s.nonce || binding != b64.EncodeToString([]byte(s.bound)) {
		return "", Keys{}, ErrMalformed
	}
	transcript := s.told + "," + signed
	subtle.XORBytes(key, key, sign(s.verifier.stored, transcript))
	if !hmac.Equal(digest(key), s.verifier.stored) {
		return "", Keys{}, ErrProof
	}
	return "v=" + b64.EncodeToString(sign(s.verifier.server, transcript)), Keys{client: key, server: s.verifier.server}, nil
}

// Client is the client's side of one exchange.
type Client struct {
	password      string
	keys          Keys
	nonce, expect string
}

// NewClient starts an exchange that proves keys, or the password if keys is zero.
func NewClient(password string, keys Keys) *Client {
	return &Client{password: password, keys: keys, nonce: rand.Text()}
}

// First returns the opening message.
func (c *Client) First() string { return "n,,n=,r=" + c.nonce }

// Prove answers the server's challenge.
func (c *Client) Prove(challenge string) (string, error) {
	nonce, _ := attribute(challenge, "r=")
	encodedSalt, _ := attribute(challenge, "s=")
	count, _ := attribute(challenge, "i=")
	salt, saltErr := b64.DecodeString(encodedSalt)
	iterations, err := strconv.Atoi(count)
	if err != nil || saltErr != nil || !strings.HasPrefix(nonce, c.nonce) {
		return "", ErrMalformed
	}
	if c.keys.client == nil {
		if c.keys, err = derive(c.password, salt, iterations); err != nil {
			return "", err
		}
	}
	signed := "c=biws,r=" + nonce
	transcript := "n=,r=" + c.nonce + "," + challenge + "," + signed
	proof := sign(digest(c.keys.client), transcript)
	subtle.XORBytes(proof, proof, c.keys.client)
	c.expect = "v=" + b64.EncodeToString(sign(c.keys.server, transcript))
	return signed + ",p=" + b64.EncodeToString(proof), nil
}

// Confirm checks that the server knew the verifier.
func (c *Client) Confirm(final string) error {
	if c.expect == "" || !hmac.Equal([]byte(final), []byte(c.expect)) {
		return errors.New("the server's SCRAM signature is wrong")
	}
	return nil
}

func attribute(message, prefix string) (string, bool) {
	for field := range strings.SplitSeq(message, ",") {
		if value, ok := strings.CutPrefix(field, prefix); ok {
			return value, true
		}
	}
	return "", false
}
