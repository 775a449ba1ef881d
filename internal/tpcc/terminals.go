package tpcc

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"
)

// Style is a way to run the transactions.
type Style int

// The styles.
const (
	Statements Style = iota + 1 // the client sends each statement
	Functions                   // the client makes one call
)

type transaction interface {
	send(*script)
	call() (sql string, args []any)
}

// errUnknownItem ends the new orders that the specification wants rolled back.
var errUnknownItem = errors.New("item number is not valid")

// Counts are numbers of finished transactions.
type Counts struct {
	All       int
	NewOrders int // as the specification counts them, with those that were rolled back
	Work
}

// Terminals are clients that stay connected, so that a run does not pay for warming their sessions.
type Terminals struct {
	style     Style
	terminals []terminal
}

type terminal struct {
	*user
	conn *pgx.Conn
}

// Connect opens n terminals, spread evenly over the warehouses. Their input is the same every time.
func Connect(ctx context.Context, url string, size Size, style Style, n int) (*Terminals, error) {
	ts := &Terminals{style: style}
	for i := range n {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			ts.Close()
			return nil, err
		}
		ts.terminals = append(ts.terminals, terminal{newUser(size, i), conn})
	}
	return ts, nil
}

// Close disconnects the terminals.
func (ts *Terminals) Close() {
	for _, t := range ts.terminals {
		_ = t.conn.Close(context.Background()) // no work is left to lose
	}
}

// Run has each terminal start transactions for as long as more, given how many it has finished,
// returns true. Any error ends the run: no transaction can deadlock or fail to serialize.
func (ts *Terminals) Run(ctx context.Context, more func(finished int) bool) (Counts, error) {
	var total Counts
	var mutex sync.Mutex
	running, ctx := errgroup.WithContext(ctx)
	for _, t := range ts.terminals {
		running.Go(func() error {
			for finished := 0; more(finished); finished++ {
				next := t.next()
				err := t.run(ctx, next, ts.style)
				if o, ok := next.(newOrder); ok && o.lines[len(o.lines)-1].item > t.Items && errors.Is(err, errUnknownItem) {
					next, err = nil, nil
				}
				if err != nil {
					return fmt.Errorf("%T: %w", next, err)
				}
				mutex.Lock()
				total.add(next)
				mutex.Unlock()
			}
			return nil
		})
	}
	err := running.Wait()
	return total, err
}

// add takes nil for a new order that was rolled back.
func (c *Counts) add(t transaction) {
	c.All++
	switch t.(type) {
	case nil:
		c.NewOrders++
	case newOrder:
		c.NewOrders++
		c.Orders++
	case payment:
		c.Payments++
	}
}

func (t terminal) run(ctx context.Context, next transaction, style Style) error {
	if style == Statements {
		return pgx.BeginFunc(ctx, t.conn, func(tx pgx.Tx) error {
			s := script{ctx: ctx, tx: tx}
			next.send(&s)
			return s.err
		})
	}
	sql, args := next.call()
	err := t.conn.QueryRow(ctx, sql, args...).Scan(nil)
	if raised, ok := errors.AsType[*pgconn.PgError](err); ok && raised.Message == errUnknownItem.Error() {
		return errUnknownItem
	}
	return err
}
