package txn

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// Stages gives the queries of one statement the same snapshots inside a READ COMMITTED
// transaction, where each would take its own. See sherd.open_stage for how.
type Stages struct {
	// Map is the one under which the snapshots were taken.
	Map *catalog.Map

	name    string // of the portal that keeps each node's snapshot
	conns   []*node.Conn
	cursors []cursor
}

type cursor struct {
	conn *node.Conn
	name string
}

// endless makes rows only as they are fetched. The planner, which cannot see how many, finds nothing worth compiling.
const endless = "pg_catalog.generate_series(1, (SELECT 2147483647))"

var (
	keepStatement   = node.Prepared("SELECT sherd.open_stage() FROM (SELECT " + endless + ") s")
	keeperStatement = node.Prepared("SELECT $1::pg_catalog.text, $2::pg_catalog.bool, " + endless)
)

// Stages locks tables on nodes, and takes one snapshot across them. The transaction must be open.
func (t *Txn) Stages(nodes []*catalog.Node, tables []*catalog.Relation) (*Stages, error) {
	t.portals++
	s := &Stages{Map: t.Map, name: "sherd_snapshot_" + strconv.FormatUint(t.portals, 10)}
	if _, err := t.Everywhere(nodes, Read, holdTables(tables)); err != nil {
		return nil, err
	}
	parts := make([]*part, len(nodes))
	for i, n := range nodes {
		parts[i] = t.part(n.ID)
		s.conns = append(s.conns, parts[i].conn)
	}
	keep := keepStatement
	keep.Portal = s.name
	return s, t.Together(nodes, Patience, func() error {
		return t.each(parts, func(p *part) error {
			p.conn.Bind(&keep)
			return p.conn.Sync()
		}, drain)
	}, func() error {
		s.Close(false)
		return nil
	})
}

// Open queues the opening of a SELECT under the node's snapshot, and returns the FETCH that stands for it.
func (s *Stages) Open(c *node.Conn, query *node.Statement) (*node.Statement, error) {
	name := s.name + "_" + strconv.Itoa(len(s.cursors))
	if err := s.bind(c, query, "sherd_stage", "SELECT '"+name+"'"); err != nil {
		return nil, err
	}
	s.cursors = append(s.cursors, cursor{c, name})
	c.Queue(&node.Statement{SQL: "MOVE " + s.name})
	return &node.Statement{SQL: "FETCH ALL FROM " + name, ResultFormats: query.ResultFormats, Describe: query.Describe}, nil
}

// Offer adds to the batch what the functions in node/14_newcomers.sql need in the task
// that follows: the query for its rows, and whether another stage may have written.
func (s *Stages) Offer(c *node.Conn, matches *node.Statement, wrote bool) error {
	const matchesPortal, keeperPortal = "sherd_matches", "sherd_keeper"
	for _, portal := range []string{matchesPortal, keeperPortal} {
		c.ClosePortal(portal)
		s.cursors = append(s.cursors, cursor{c, portal})
	}
	if err := s.bind(c, matches, matchesPortal, "SELECT "+endless); err != nil {
		return err
	}
	keeper := keeperStatement.With(s.name, strconv.FormatBool(wrote))
	keeper.Portal = keeperPortal
	c.Bind(keeper)
	return nil
}

// bind opens a portal on head with three more columns: query as a format, its parameters as SQL, and its width.
func (s *Stages) bind(c *node.Conn, query *node.Statement, portal, head string) error {
	if !slices.Contains(s.conns, c) {
		return fmt.Errorf("node %s has no snapshot of the statement", c.Address())
	}
	types := query.ParamTypes
	if len(types) < len(query.Params) || slices.Contains(types, 0) {
		described, err := c.Describe(query.SQL, types)
		if err != nil {
			return err
		}
		types = described.ParamTypes
	}
	n := len(query.Params)
	constants, formats := make([]string, n), make(wire.Formats, n+1)
	for i := range constants {
		constants[i], formats[i] = fmt.Sprintf("sherd.constant($%d)", i+1), query.ParamFormats.At(i)
	}
	c.Bind(&node.Statement{
		SQL:        fmt.Sprintf("%s, $%d, ARRAY[%s]::pg_catalog.text[], %d", head, n+1, strings.Join(constants, ", "), len(query.ResultFormats)),
		ParamTypes: append(slices.Clone(types), pgtype.TextOID), ParamFormats: formats, Streams: query.Streams,
		Params: append(slices.Clone(query.Params), asFormat(query.SQL)), Portal: portal,
	})
	return nil
}

// asFormat turns a query into a string for format(), whose arguments replace the parameters.
func asFormat(query string) []byte {
	var format []byte
	done := 0
	for token := range sql.Tokens(query) {
		if token.Kind == sql.Param {
			format = fmt.Appendf(format, "%s%%%s$s", strings.ReplaceAll(query[done:token.Start], "%", "%%"), query[token.Start+1:token.End])
			done = token.End
		}
	}
	return append(format, strings.ReplaceAll(query[done:], "%", "%%")...)
}

// Lend lets a statement that runs in the middle of s's own have the same snapshots. done frees that one's cursors.
func (s *Stages) Lend() (done func()) {
	own := len(s.cursors)
	return func() {
		for _, c := range s.cursors[own:] {
			c.conn.ClosePortal(c.name)
		}
		s.cursors = s.cursors[:own]
	}
}

// Close frees the snapshots with each node's next batch, and the cursors too unless rows are left in them.
func (s *Stages) Close(rowsLeft bool) {
	for _, c := range s.conns {
		c.ClosePortal(s.name)
	}
	if !rowsLeft {
		s.CloseCursors()
	}
}

// CloseCursors frees the cursors that have been opened so far, with each node's next batch.
func (s *Stages) CloseCursors() {
	for _, c := range s.cursors {
		c.conn.ClosePortal(c.name)
	}
}
