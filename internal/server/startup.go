package server

import (
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// What a start-up packet begins with, in place of a protocol version.
const (
	cancelRequest = 80877102
	sslRequest    = 80877103
	gssRequest    = 80877104
)

const (
	protocolMajor = 3
	// maxSmallMessage bounds a start-up packet, and any message that holds only names.
	maxSmallMessage = 10000
)

// negotiate reads packets up to the start-up message, and returns its parameters.
// They are nil if the connection is over, as after a cancel request.
func (c *client) negotiate() (map[string]string, error) {
	asked := map[int]bool{}
	for {
		packet, err := c.readPacket()
		if err != nil {
			return nil, err
		}
		f := wire.NewFields(packet)
		switch code := f.Int32(); {
		case code == cancelRequest:
			pid := f.Int32()
			c.server.cluster.Cancel(uint32(pid), f.Bytes(len(packet)-8))
			return nil, nil
		case (code == sslRequest || code == gssRequest) && !asked[code]:
			asked[code] = true
			if err := c.answerEncryption(code == sslRequest && c.server.tls != nil && !c.encrypted()); err != nil {
				return nil, err
			}
		case code>>16 != protocolMajor:
			return nil, pgerr.Unsupported("unsupported frontend protocol %d.%d: server supports 3.0 to 3.0", uint32(code)>>16, code&0xffff)
		default:
			return c.readParameters(&f, code&0xffff)
		}
	}
}

// readPacket takes no more than the packet from the socket, so that nothing sent
// before a TLS handshake can pass for part of the encrypted session.
func (c *client) readPacket() ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(c.socket, header[:]); err != nil {
		return nil, err
	}
	if header[0] == handshakeRecord && c.server.tls != nil && !c.encrypted() {
		if err := c.startTLS(header[:]); err != nil {
			return nil, err
		}
		return c.readPacket()
	}
	size := int64(binary.BigEndian.Uint32(header[:])) - 4
	if size < 4 || size > maxSmallMessage {
		return nil, pgerr.New(pgerrcode.ProtocolViolation, "invalid length of startup packet")
	}
	packet := make([]byte, size)
	_, err := io.ReadFull(c.socket, packet)
	return packet, err
}

func (c *client) answerEncryption(accept bool) error {
	c.out.Byte(map[bool]byte{true: 'S', false: 'N'}[accept])
	if err := c.out.Flush(); err != nil || !accept {
		return err
	}
	return c.startTLS(nil)
}

func (c *client) readParameters(f *wire.Fields, minor int) (map[string]string, error) {
	parameters := map[string]string{}
	var unknown []string
	for name := string(f.String()); name != ""; name = string(f.String()) {
		if value := string(f.String()); strings.HasPrefix(name, "_pq_.") {
			unknown = append(unknown, name)
		} else {
			parameters[strings.ToLower(name)] = value
		}
	}
	if f.Finish() != nil {
		return nil, pgerr.New(pgerrcode.ProtocolViolation, "invalid startup packet layout: expected terminator as last byte")
	}
	if minor > 0 || len(unknown) > 0 {
		c.out.Begin('v')
		c.out.Int32(protocolMajor << 16)
		c.out.Int32(len(unknown))
		for _, name := range unknown {
			c.out.String(name)
		}
		c.out.End()
	}
	return parameters, nil
}

// runtimeParameters returns the settings that a start-up message asks for.
func runtimeParameters(parameters map[string]string) (map[string]string, error) {
	settings := map[string]string{}
	words := splitOptions(parameters["options"])
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "-c" && i+1 < len(words) {
			i++
			word += words[i]
		}
		name, value, ok := strings.Cut(word[min(2, len(word)):], "=")
		if !ok || !strings.HasPrefix(word, "-c") && !strings.HasPrefix(word, "--") {
			return nil, pgerr.New(pgerrcode.SyntaxError, "invalid command-line argument for server process: %s", word).WithHint("Use -c name=value.")
		}
		settings[strings.ToLower(strings.ReplaceAll(name, "-", "_"))] = value
	}
	for name, value := range parameters {
		switch name {
		case "user", "database", "options":
		case "replication":
			if !slices.Contains([]string{"false", "off", "no", "0"}, value) {
				return nil, pgerr.Unsupported("replication connections are not supported").WithHint("Connect to a node.")
			}
		default:
			settings[name] = value
		}
	}
	return settings, nil
}

// splitOptions splits at white space that no backslash escapes.
func splitOptions(options string) []string {
	var words []string
	var word strings.Builder
	escaped := false
	for _, r := range options + " " {
		switch {
		case escaped || r != '\\' && !unicode.IsSpace(r):
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			escaped = true
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	return words
}
