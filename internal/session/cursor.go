package session

import (
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

// The cursors of SQL live on the home node. They share their names with portals.

// Options of DECLARE.
const (
	binaryCursor = 0x01
	heldCursor   = 0x20
)

func (s *Session) declare(stmt *exec.Statement, declare *pg.DeclareCursorStmt, args *exec.Args) (exec.Result, error) {
	s.binaryCursors = s.binaryCursors || declare.Options&binaryCursor != 0
	if s.portals[declare.Portalname] != nil {
		return exec.Result{}, duplicateCursor(declare.Portalname)
	}
	if declare.Options&heldCursor != 0 {
		if err := s.runner.Txn.Pin(s.home()); err != nil {
			return exec.Result{}, err
		}
		s.heldCursors = true
	} else if s.alone {
		return exec.Result{}, outsideBlock("DECLARE CURSOR")
	}
	start := after(stmt.Text, "for", 2)
	query, err := s.inner(stmt, start)
	if err != nil {
		return exec.Result{}, err
	}
	result, err := s.openCursor(stmt.Text[:start]+" ", query, args)
	return result, shifted(err, stmt.Text[:start])
}

func (s *Session) openCursor(prefix string, query *exec.Statement, args *exec.Args) (exec.Result, error) {
	s.runner.Txn.Begin()
	return s.runner.Run(query, &exec.Args{Params: args.Params, ParamFormats: args.ParamFormats, Prefix: prefix}, exec.Discard)
}

// freezePortals comes before next runs. A read sees the data as of its Bind, and outlives
// later savepoints, so one that has not started becomes a cursor, which runs no further.
func (s *Session) freezePortals(next *exec.Statement) error {
	if len(s.portals) == 0 || exits(next) || s.state == idle && next.Utility != nil {
		return nil
	}
	for name, p := range s.portals {
		if p.started || p.failed || !onlyReads(&p.statement.Statement) {
			continue
		}
		if name == "" {
			name = p.nodeName()
		}
		s.beginImplicit()
		if _, err := s.openCursor("DECLARE "+sql.QuoteIdent(name)+" NO SCROLL CURSOR FOR ", &p.statement.Statement, &p.args); err != nil {
			return err
		}
		p.started, p.cursor = true, name
	}
	return nil
}

// onlyReads reports whether a statement is a query that neither writes nor locks rows.
func onlyReads(stmt *exec.Statement) bool {
	if stmt.Utility != nil || stmt.Empty {
		return false
	}
	parts, err := sql.Parse(stmt.Text)
	reads := err == nil
	if reads {
		sql.Walk(parts[0].Tree, func(n *pg.Node) bool {
			switch n.Node.(type) {
			case *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt, *pg.Node_LockingClause:
				reads = false
			}
			return reads
		})
	}
	return reads
}

var cursorStatement = node.Prepared("SELECT is_binary FROM pg_catalog.pg_cursors WHERE name OPERATOR(pg_catalog.=) $1")

// cursorFormats returns the format of a cursor's columns, or nil if there is no such cursor.
func (s *Session) cursorFormats(name string) (formats wire.Formats, err error) {
	if name == "" || s.state == failed || !s.heldCursors && !s.runner.Txn.Holds(catalog.HomeID) {
		return nil, nil
	}
	err = s.consultHome(func(c *node.Conn) error {
		result, err := c.Run(cursorStatement.With(name))
		formats = map[string]wire.Formats{"f": {wire.Text}, "t": {wire.Binary}}[result.Value()]
		return err
	})
	return formats, err
}

// cursorPortal returns a portal that stands for a cursor during one message, or nil.
func (s *Session) cursorPortal(name string) (*portal, error) {
	formats, err := s.cursorFormats(name)
	if formats == nil {
		return nil, err
	}
	description, err := s.describeAtHome("FETCH FROM "+sql.QuoteIdent(name), nil)
	if err != nil {
		return nil, err
	}
	return &portal{statement: &prepared{description: description}, args: exec.Args{ResultFormats: formats}, started: true, cursor: name, out: s.out}, nil
}

func (s *Session) fetchCursor(p *portal) error {
	count := "ALL"
	if p.limit > 0 {
		count = strconv.Itoa(p.limit)
	}
	fetch := &exec.Statement{Text: "FETCH " + count + " FROM " + sql.QuoteIdent(p.cursor)}
	_, err := s.runner.AtHome(fetch, catalog.Effects{}, &exec.Args{ResultFormats: p.args.ResultFormats}, p)
	return err
}

func (s *Session) closeCursor(name string) error {
	return s.consultHome(func(c *node.Conn) error {
		_, err := c.Query("CLOSE " + sql.QuoteIdent(name))
		return err
	})
}

func (s *Session) fetchSQL(stmt *exec.Statement, fetch *pg.FetchStmt, args *exec.Args, sink exec.Sink) (result exec.Result, err error) {
	if p := s.portals[fetch.Portalname]; p != nil && p.cursor == "" {
		return result, pgerr.Unsupported("portal %q cannot be read with FETCH or MOVE", fetch.Portalname).WithHint("Send Execute, or make it with DECLARE.")
	}
	if s.binaryCursors && args.Describe { // in the simple protocol, the cursor chooses the format
		if args.ResultFormats, err = s.cursorFormats(fetch.Portalname); err != nil {
			return result, err
		}
	}
	return s.runner.AtHome(stmt, catalog.Effects{}, args, sink)
}

// closeSQL runs CLOSE. An empty name stands for all.
func (s *Session) closeSQL(stmt *exec.Statement, name string) (exec.Result, error) {
	if name != "" && s.portals[name] != nil {
		return tag("CLOSE CURSOR"), s.closePortal(name)
	}
	if name == "" {
		for name := range s.portals {
			s.dropPortal(name)
		}
	}
	return s.runner.AtHome(stmt, catalog.Effects{}, &exec.Args{}, exec.Discard)
}
