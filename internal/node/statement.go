package node

import (
	"io"
	"sync/atomic"

	"sherd/internal/wire"
)

// ID names a statement's text and parameter types. A statement with an ID is
// prepared once on each connection; the zero ID is parsed every time.
type ID uint64

var lastID atomic.Uint64

// NewID returns an ID that no other statement has.
func NewID() ID { return ID(lastID.Add(1)) }

// Stream is a parameter value that is too large to hold in memory.
type Stream interface {
	io.WriterTo
	Size() int
}

// Statement is one statement to run. The connection keeps none of its slices.
// SQL is UTF-8. Values are in the connection's client encoding, except as With says.
type Statement struct {
	ID            ID
	SQL           string
	ParamTypes    []uint32
	Params        [][]byte       // nil is NULL
	Streams       map[int]Stream // values that replace Params, by index
	ParamFormats  wire.Formats
	ResultFormats wire.Formats
	Portal        string
	MaxRows       int  // 0 for all
	Describe      bool // ask for a RowDescription
	Mute          bool // drop the batch's notices
	Loud          bool // keep the notices of the batch's queued statements

	own   bool // it is from With
	texts int  // how many parameters With gave
}

// Prepared returns a statement with an ID, for a package-level variable.
func Prepared(sql string, paramTypes ...uint32) Statement {
	return Statement{ID: NewID(), SQL: sql, ParamTypes: paramTypes}
}

// With returns s with the given text parameters. They are UTF-8, and so is what Run returns.
func (s Statement) With(args ...string) *Statement {
	s.Params, s.own, s.texts = make([][]byte, len(args)), true, len(args)
	for i, arg := range args {
		s.Params[i] = append([]byte{}, arg...)
	}
	return &s
}

// Queue adds a statement whose replies are dropped, its error excepted. It must
// come before the batch's first Send.
func (c *Conn) Queue(s *Statement) {
	loaded := c.loaded
	c.Send(s)
	c.quiet, c.loaded = c.quiet+1, loaded
}

// CanQueue reports whether it is not too late for Queue.
func (c *Conn) CanQueue() bool { return !c.loaded && !c.Busy() }

// Send adds a statement to the batch.
func (c *Conn) Send(s *Statement) {
	c.Bind(s)
	c.Execute(s.Portal, s.MaxRows)
}

// Bind adds to the batch the opening of a statement's portal, for Execute.
func (c *Conn) Bind(s *Statement) {
	s = c.encoded(s)
	name := c.parse(s)
	size := len(s.Portal) + len(name) + 8 + 2*len(s.ParamFormats) + 2*len(s.ResultFormats) + 4*len(s.Params)
	for _, value := range s.Params {
		size += len(value)
	}
	for _, stream := range s.Streams {
		size += stream.Size()
	}
	c.out.Header('B', size)
	c.out.String(s.Portal)
	c.out.String(name)
	c.formats(s.ParamFormats)
	c.out.Int16(len(s.Params))
	for i, value := range s.Params {
		c.value(value, s.Streams[i])
	}
	c.formats(s.ResultFormats)
	if s.Describe {
		c.named('D', 'P', s.Portal)
	}
	c.muted, c.loud, c.loaded = c.muted || s.Mute, c.loud || s.Loud, true
}

// Execute adds to the batch a run of an open portal, for up to maxRows rows.
func (c *Conn) Execute(portal string, maxRows int) {
	c.loaded = true
	c.out.Begin('E')
	c.out.String(portal)
	c.out.Int32(maxRows)
	c.out.End()
}

// ClosePortal adds the closing of a portal to the next batch.
func (c *Conn) ClosePortal(portal string) { c.named('C', 'P', portal) }

func (c *Conn) value(value []byte, stream Stream) {
	switch {
	case stream != nil:
		c.out.Int32(stream.Size())
		if _, err := stream.WriteTo(c.out); err != nil {
			c.Interrupt() // half a message cannot be taken back; Sync reports the loss
		}
	case value == nil:
		c.out.Int32(-1)
	default:
		c.out.Int32(len(value))
		_, _ = c.out.Write(value) // the failure sticks, and Sync reports it
	}
}

func (c *Conn) formats(codes wire.Formats) {
	c.out.Int16(len(codes))
	for _, code := range codes {
		c.out.Int16(int(code))
	}
}

func (c *Conn) named(kind, object byte, name string) {
	c.out.Begin(kind)
	c.out.Byte(object)
	c.out.String(name)
	c.out.End()
}

// parse sends Parse unless the statement is prepared, and returns its name.
func (c *Conn) parse(s *Statement) string {
	var name string
	key := preparedKey{id: s.ID}
	if current := c.settings.current; current != nil {
		key.reading = current.reading
	}
	if s.ID != 0 {
		if known, ok := c.prepared.use(key); ok {
			return known
		}
		if weight := 1 + len(s.SQL)/weightUnit; c.prepared.admits(weight) {
			for c.prepared.weight+weight > maxPrepared {
				c.named('C', 'S', c.prepared.evict())
			}
			name = c.prepared.add(key, weight)
		}
	}
	c.prepared.pending = append(c.prepared.pending, key)
	c.out.Begin('P')
	c.out.String(name)
	c.out.String(s.SQL)
	c.out.Int16(len(s.ParamTypes))
	for _, oid := range s.ParamTypes {
		c.out.Int32(int(oid))
	}
	c.out.End()
	return name
}
