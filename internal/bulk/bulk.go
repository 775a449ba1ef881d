// Package bulk runs COPY.
//
// COPY FROM into a local or reference table runs on the home node as written
// (from.go). For a distributed table, a node first checks the statement
// (probe.go). Then the stream is cut into rows (load.go), which get the defaults
// that a worker cannot compute (defaults.go), are hashed (keys.go), and go to all
// of their nodes at once (feed.go). Errors get the client's line (lines.go, fault.go).
// What workers cannot each do for their own rows runs on the home node, whose rows then move.
//
// COPY TO relays the nodes' bytes for a table (to.go), and encodes the rows of a
// query (query.go).
package bulk

import (
	"cmp"
	"errors"
	"strconv"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/txn"
)

// Client is the client's end of a COPY.
type Client interface {
	// Send writes a message, and blocks while the client is behind.
	Send(kind byte, body []byte) error
	// Flush writes out what Send has buffered.
	Flush() error
	// Receive returns the next CopyData, which is valid until the next call. It
	// returns io.EOF for CopyDone, and PostgreSQL's error for CopyFail.
	Receive() ([]byte, error)
}

// command is one run of a COPY statement.
type command struct {
	*exec.Runner
	text   string
	stmt   *pg.CopyStmt
	client Client

	base  *cluster.Version // no newer than view
	view  cluster.View
	table *catalog.Relation // nil for a query, and for a name that the home node will reject
	// answered says that the client has had something, so there is no second try.
	answered bool
	lastTry  bool
	fired    exec.Preceded // in this try, or in one that has not been undone

	// throughHome says that the home node takes a distributed table's rows, as strays. homebound is what its triggers do there.
	throughHome bool
	homebound   catalog.Effects

	shard string // of an append-distributed table, if the client names one
	// staging, if it is set, takes the rows in place of the table, on stagingNodes.
	staging      placement.Staging
	stagingNodes []*catalog.Node
}

// errOutdated says that no row has been loaded yet, and that the table may no longer be as described.
var errOutdated = errors.New("the catalog has changed")

// Run runs a COPY and returns the number of rows. The caller commits or rolls back.
func Run(r *exec.Runner, text string, stmt *pg.CopyStmt, client Client) (int64, error) {
	const maxRetries = 5
	alone := !r.Txn.Open()
	var fired exec.Preceded
	for retries := 0; ; retries++ {
		c := &command{Runner: r, text: text, stmt: stmt, client: client, fired: fired, lastTry: retries >= maxRetries}
		rows, err := c.run()
		if fired = c.fired; errors.Is(err, errOutdated) {
			continue
		}
		if (txn.IsShifted(err) || catalog.IsReplaced(err) && !stmt.IsFrom) && !c.answered && !c.lastTry && stmt.Query == nil && fired == nil && r.Txn.Discard() == nil {
			continue
		}
		if err == nil || !alone || c.answered || c.lastTry || !c.outdated() || r.Txn.Canceled() != nil {
			return rows, err
		}
		r.Txn.Rollback()
		fired = nil
	}
}

func (c *command) run() (rows int64, err error) {
	if c.base, err = c.DB.Current(); err != nil {
		return 0, err
	}
	err = c.resolve(c.AnyView())
	if c.view.StandIn != nil && c.stmt.Relation != nil && !c.distributed() {
		err = c.resolve(c.View())
	}
	if err = cmp.Or(err, c.takeShardOption()); err != nil {
		return 0, err
	}
	switch {
	case c.onServer() && (c.stmt.Query != nil || !c.stmt.IsFrom && !c.allAtHome() || c.table != nil && (c.table.Appended() || c.table.Columnar != nil)):
		return 0, errOnServer()
	case c.stmt.Query != nil:
		return c.queryTo()
	case c.stmt.IsFrom:
		return c.from()
	case c.table != nil && (c.table.Appended() || c.table.Columnar != nil && !c.table.Partitioned):
		return c.tableAsQueryTo()
	}
	return c.tableTo()
}

func errOnServer() error {
	return pgerr.Unsupported("this COPY cannot use a file or a program on the server").WithHint(`Use psql's \copy, or COPY with STDIN or STDOUT.`)
}

// resolve finds the table in a view of the catalog.
func (c *command) resolve(view cluster.View, err error) error {
	if c.view = view; err == nil && c.stmt.Relation != nil {
		c.table, err = view.Relation(c.stmt.Relation.Schemaname, c.stmt.Relation.Relname)
	}
	return err
}

// onServer reports whether the data is in a file or a program, and not with the client.
func (c *command) onServer() bool {
	if c.stmt.Filename != "" || c.stmt.IsProgram {
		return true
	}
	return c.find("from", "to").namesFile(c.text)
}

// runOnServer runs such a COPY as it is written, on the home node.
func (c *command) runOnServer(effects catalog.Effects) (rows int64, err error) {
	err = c.UseHome(effects, func(conn *node.Conn) error {
		c.answered = true // a program must not run twice
		result, err := conn.Run(c.asWritten())
		if rows = countOf(result.Tag); err != nil {
			return err
		}
		return c.checkPlacement()
	})
	return rows, err
}

func (c *command) distributed() bool {
	return c.table != nil && c.table.Placement == catalog.Distributed
}

// nodes returns the nodes that, between them, hold each of the table's rows once, or that take those of this COPY.
func (c *command) nodes() []*catalog.Node {
	if c.stagingNodes != nil {
		return c.stagingNodes
	}
	if c.distributed() && !c.throughHome {
		return c.table.Group.Nodes
	}
	return c.view.Map.Nodes[:1]
}

func (c *command) allAtHome() bool { return len(c.nodes()) == 1 && c.nodes()[0].ID == catalog.HomeID }

// outdated reports whether the catalog may have changed since the table was described.
// The Runner's own answer would not do: it starts afresh with each statement run on the way.
func (c *command) outdated() bool { return !c.DB.IsCurrent(c.base) }

// checkPlacement fails if the table was distributed or replaced while the statement waited for its lock.
func (c *command) checkPlacement() error {
	if c.distributed() && (c.stmt.IsFrom || !c.Txn.KnowsMap()) {
		if err := placement.CheckShift(c.Client, catalog.Reach{Group: c.table.Group, Anywhere: !c.stmt.IsFrom}); err != nil {
			return err
		}
	}
	if c.table == nil || !c.outdated() || c.Changed() {
		return nil
	}
	if err := c.checkName(); err != nil {
		return err
	}
	current, err := c.DB.Current()
	if err == nil && current.Map.Moved(c.table) {
		return current.Map.Stale(c.table)
	}
	return err
}

// checkName fails if the table's name has come to mean one that is laid out otherwise.
func (c *command) checkName() error {
	if !c.outdated() || c.Changed() {
		return nil
	}
	return c.CheckNames(c.base.Map, false, c.table)
}

// answer puts the client in COPY mode with a CopyInResponse or a CopyOutResponse.
func (c *command) answer(kind byte, response []byte) error {
	c.answered = true
	if err := c.client.Send(kind, response); err != nil || kind == 'H' {
		return err
	}
	return c.client.Flush()
}

// asWritten returns the client's own statement.
func (c *command) asWritten() *node.Statement { return &node.Statement{SQL: c.text} }

// countOf returns the number in a command tag.
func countOf(tag string) int64 {
	count, _ := strconv.ParseInt(strings.TrimPrefix(strings.TrimSuffix(tag, "\x00"), "COPY "), 10, 64)
	return count
}
