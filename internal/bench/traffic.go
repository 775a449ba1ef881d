package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// traffic is what an application sends, where that is more than a pgbench script can say.
type traffic struct {
	on       *fixture
	protocol protocol
	clients  int  // or the usual number, if zero
	tls      bool // between the client and the system
	connects bool // for each transaction
	// objects is how many it picks from, at scale 1. The systems get time to meet nearly all of them before they are timed.
	objects int
	// transaction sends one unit of work. Given the same random numbers, it gets the same answers on every system.
	transaction func(c *client)
}

type protocol int

const (
	simple   protocol = iota // values are written into the text
	unnamed                  // Parse, Bind and Execute each time, as most ORMs send
	prepared                 // parsed once on each connection
)

// A client is one connection of some traffic. After its first error it sends nothing.
type client struct {
	generator
	*traffic
	ctx      context.Context
	system   *system
	conn     *pgconn.PgConn
	prepared map[string]string // names, by text
	sent     int
	answers  *answer // collects the rows, or else the command tags, if it is not nil
	err      error
}

// lastID keeps the rows that clients insert apart.
var lastID atomic.Int64

// send runs a statement, whose placeholders are question marks. The values are numbers, and text without quotes.
func (c *client) send(statement string, values ...any) {
	if c.err != nil {
		return
	}
	c.sent++
	text, params := c.spell(statement, values)
	switch c.protocol {
	case simple:
		results := c.conn.Exec(c.ctx, text)
		for results.NextResult() {
			c.read(results.ResultReader())
		}
		c.err = results.Close()
	case unnamed:
		c.read(c.conn.ExecParams(c.ctx, text, params, nil, nil, nil))
	case prepared:
		if c.prepared[text] == "" {
			c.prepared[text] = fmt.Sprint("s", len(c.prepared))
			if _, c.err = c.conn.Prepare(c.ctx, c.prepared[text], text, nil); c.err != nil {
				return
			}
		}
		c.read(c.conn.ExecPrepared(c.ctx, c.prepared[text], params, nil, nil))
	}
}

func (c *client) spell(statement string, values []any) (string, [][]byte) {
	var text []byte
	var params [][]byte
	for i, v := range values {
		var before string
		before, statement, _ = strings.Cut(statement, "?")
		text = append(text, before...)
		if c.protocol != simple {
			text, params = strconv.AppendInt(append(text, '$'), int64(i+1), 10), append(params, fmt.Append(nil, v))
		} else if s, ok := v.(string); ok {
			text = append(append(append(text, '\''), s...), '\'')
		} else {
			text = fmt.Append(text, v)
		}
	}
	return string(text) + statement, params
}

func (c *client) read(r *pgconn.ResultReader) {
	if c.answers == nil {
		_, c.err = r.Close()
		return
	}
	result := r.Read()
	if c.err = result.Err; len(result.Rows) == 0 {
		result.Rows = [][][]byte{{[]byte(result.CommandTag.String())}}
	}
	*c.answers = append(*c.answers, answerOf(result)...)
}

// unchecked runs f, whose answers depend on the order of rows or on what ran before.
func (c *client) unchecked(f func()) {
	answers := c.answers
	c.answers = nil
	f()
	c.answers = answers
}

// place runs a statement that only distributed systems take.
func (c *client) place(statement string) {
	if c.system.distributed {
		c.unchecked(func() { c.send(statement) })
	}
}

func (c *client) copyOut(statement string) {
	if c.err != nil {
		return
	}
	c.sent++
	var tag pgconn.CommandTag
	if tag, c.err = c.conn.CopyTo(c.ctx, io.Discard, statement); c.answers != nil {
		*c.answers = append(*c.answers, []value{{text: tag.String()}})
	}
}

func (c *client) connect() error {
	address := *c.system.url
	if c.tls {
		address.RawQuery = strings.Replace(address.RawQuery, "sslmode=disable", "sslmode=require", 1)
	}
	c.conn, c.err = pgconn.Connect(c.ctx, address.String())
	c.prepared = map[string]string{}
	return c.err
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.Close(c.ctx) // the work is done
	}
}

func (c *client) once() error {
	if c.connects {
		if c.close(); c.connect() != nil {
			return c.err
		}
	}
	c.transaction(c)
	return c.err
}

// openClients loads the fixture, connects, and compares the answers to the first transactions with plain PostgreSQL's.
func (t *trial) openClients(ctx context.Context, s *system) error {
	if err := t.traffic.on.load(ctx, s, t.scale, t.keep); err != nil {
		return err
	}
	count := t.traffic.clients
	if count == 0 {
		count = clients
	}
	for i := range count {
		// A context that can end would cost the driver a goroutine for each statement.
		c := &client{generator: generator{rand.New(rand.NewPCG(3, uint64(i))), t.scale}, traffic: t.traffic, ctx: context.Background(), system: s}
		t.clients[s] = append(t.clients[s], c)
		if err := c.connect(); err != nil {
			return err
		}
	}
	var got answer
	first := t.clients[s][0]
	first.answers = &got
	for range min(count, 10) {
		if err := first.once(); err != nil {
			return err
		}
	}
	first.answers = nil
	err := t.compare(s, got)
	for left := 5 * t.scale.of(t.traffic.objects); left > 0 && err == nil; {
		var round sample
		round, err = t.runClients(ctx, s, time.Second)
		left -= max(int(round.rate), 1)
	}
	return err
}

// runClients is a round of traffic.
func (t *trial) runClients(ctx context.Context, s *system, length time.Duration) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, length+statementTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() {
		for _, c := range t.clients[s] {
			_ = c.conn.Conn().Close() // the client reports the loss
		}
	})()
	before, err := s.cpu()
	if err != nil {
		return sample{}, err
	}
	var group errgroup.Group
	var transactions, statements atomic.Int64
	began := time.Now()
	for _, c := range t.clients[s] {
		group.Go(func() error {
			for c.sent = 0; time.Since(began) < length && c.once() == nil; {
				transactions.Add(1)
			}
			statements.Add(int64(c.sent))
			return c.err
		})
	}
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	rate := float64(transactions.Load()) / time.Since(began).Seconds()
	after, err := s.cpu()
	return sample{rate: rate, cpu: after - before, units: int(statements.Load())}, err
}
