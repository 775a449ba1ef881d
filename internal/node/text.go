package node

import (
	"slices"

	"sherd/internal/charset"
)

// charset returns the client encoding that the back end has once the queued statements have run.
func (c *Conn) charset() charset.Charset {
	if c.settings.current == nil {
		return charset.For(c.reported["client_encoding"])
	}
	if name, ok := c.settings.current.Get("client_encoding"); ok {
		return charset.For(name)
	}
	return c.firstCharset
}

// encoded returns s in the back end's client encoding. If that cannot spell it, it
// returns a statement that fails the batch, and Receive gives the cause.
func (c *Conn) encoded(s *Statement) *Statement {
	to := c.charset()
	if to == "" {
		return s
	}
	encoded := *s
	var err error
	if encoded.SQL, err = to.Encode(s.SQL); s.own {
		encoded.Params = slices.Clone(s.Params)
		for i, value := range s.Params[:s.texts] {
			if err == nil && value != nil && !charset.IsASCII(value) {
				var text string
				text, err = to.Encode(string(value))
				encoded.Params[i] = []byte(text)
			}
		}
	}
	if err != nil {
		c.unspelled = err
		return &Statement{SQL: "?"}
	}
	return &encoded
}

// decode converts a result in text format to UTF-8.
func (r Result) decode(from charset.Charset) error {
	for _, row := range r.Rows {
		for i, value := range row {
			if !charset.IsASCII(value) {
				text, err := from.Decode(string(value))
				if err != nil {
					return err
				}
				row[i] = []byte(text)
			}
		}
	}
	return nil
}
