package session

import (
	"cmp"
	"strconv"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// The cursors of SQL live on the home node. They share their names with portals.

// cursor is what the session knows of one beyond what the home node does.
type cursor struct {
	source string
	// tables are those whose rows its hidden columns identify.
	tables []uint32
	// settings are those that a FETCH may change.
	settings []catalog.SettingChange
}

// Options of DECLARE.
const (
	binaryCursor  = 0x01
	scrollOptions = 0x02 | 0x04 // SCROLL and NO SCROLL
	heldCursor    = 0x20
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
	c := cursor{source: cmp.Or(s.source, stmt.Text), settings: catalog.SettingsOf(query.Text).Settings}
	var result exec.Result
	how := exec.Args{Prefix: stmt.Text[:start] + " "}
	if len(declare.Query.GetSelectStmt().GetLockingClause()) > 0 {
		result, c.tables, err = s.declareLocking(stmt, declare, args)
	} else if declare.Options&scrollOptions == 0 {
		// PostgreSQL lets such a cursor go back if its plan can. A table's scan can, but that of an input cannot.
		at := after(stmt.Text, "cursor", 2) - len("cursor")
		how.StagedPrefix = how.Prefix[:at] + "SCROLL " + how.Prefix[at:]
	}
	if c.tables == nil && err == nil {
		result, err = s.openCursor(how, query, args)
		err = pgerr.Shift(err, stmt.Text[:start], "")
	}
	if err == nil {
		s.noteCursor(declare.Portalname, c, declare.Options&heldCursor != 0)
	}
	return result, err
}

// declareLocking declares a cursor that identifies its rows. It returns no tables if it has not.
func (s *Session) declareLocking(stmt *exec.Statement, declare *pg.DeclareCursorStmt, args *exec.Args) (result exec.Result, tables []uint32, err error) {
	described, err := s.describeAtHome(stmt.Text, stmt.Declared)
	if err != nil {
		return result, nil, err
	}
	text, tables, err := s.withIdentities(declare.Query)
	if tables == nil {
		return result, nil, err
	}
	var query exec.Statement
	if err := s.runner.Read(&query, text, described.ParamTypes); err != nil {
		return result, nil, err
	}
	// It scrolls so that its current row can be read again.
	format := map[bool]string{true: " BINARY"}[declare.Options&binaryCursor != 0]
	result, err = s.openCursor(exec.Args{Prefix: "DECLARE " + sql.QuoteIdent(declare.Portalname) + format + " SCROLL CURSOR FOR "}, &query, args)
	if pgerr.Is(err, pgerrcode.FeatureNotSupported) && pgerr.From(err).Routine == "" { // the planner's, so nothing has run
		return result, nil, nil
	}
	return result, tables, err
}

func (s *Session) noteCursor(name string, c cursor, held bool) {
	if s.cursors == nil {
		s.cursors = map[string]cursor{}
	}
	s.cursors[name] = c
	forget := func() { delete(s.cursors, name) }
	hook := txn.Hook{Undone: forget}
	if held {
		s.runner.Txn.MayFail(s.home()) // the commit runs the rest of its query
	} else {
		hook.Done = forget
	}
	s.runner.Txn.AddHook(hook)
}

// describeCursor describes a FETCH from the named cursor.
func (s *Session) describeCursor(name, fetch string, declared []uint32) (*exec.Description, error) {
	if err := s.recheck(name); err != nil {
		return nil, err
	}
	d, err := s.describeAtHome(fetch, declared)
	if err != nil || d.Row == nil || s.hidden(name) == 0 {
		return d, err
	}
	d.Row.Fields = d.Row.Fields[:len(d.Row.Fields)-s.hidden(name)]
	return exec.NewDescription(node.Description{ParamTypes: d.ParamTypes, Row: d.Row})
}

// openCursor runs a query behind the prefix of how, with the parameters of args.
func (s *Session) openCursor(how exec.Args, query *exec.Statement, args *exec.Args) (exec.Result, error) {
	s.runner.Txn.Begin()
	how.Params, how.ParamFormats = args.Params, args.ParamFormats
	result, err := s.runner.Run(query, &how, exec.Discard)
	if err == nil && result.WroteAhead {
		err = pgerr.Unsupported("a cursor cannot call a routine that writes across nodes for each of its rows").
			WithHint("Fetch the rows, and then call the routine for each.")
	}
	return result, err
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
		if _, err := s.openCursor(exec.Args{Prefix: "DECLARE " + sql.QuoteIdent(name) + " NO SCROLL CURSOR FOR "}, &p.statement.Statement, &p.args); err != nil {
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
			case *pg.Node_InsertStmt, *pg.Node_UpdateStmt, *pg.Node_DeleteStmt, *pg.Node_MergeStmt, *pg.Node_CallStmt, *pg.Node_LockingClause:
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
	description, err := s.describeCursor(name, "FETCH FROM "+sql.QuoteIdent(name), nil)
	if err != nil {
		return nil, err
	}
	return &portal{statement: &prepared{description: description}, args: exec.Args{ResultFormats: formats}, started: true, cursor: name, session: s}, nil
}

func (s *Session) fetchCursor(p *portal) error {
	count := "ALL"
	if p.limit > 0 {
		count = strconv.Itoa(p.limit)
	}
	fetch := &exec.Statement{Text: "FETCH " + count + " FROM " + sql.QuoteIdent(p.cursor)}
	_, err := s.runner.AtHome(fetch, catalog.Effects{Settings: s.cursors[p.cursor].settings}, &exec.Args{ResultFormats: s.withHidden(p.cursor, p.args.ResultFormats)}, trim(p, s.hidden(p.cursor)))
	return err
}

func (s *Session) closeCursor(name string) error {
	delete(s.cursors, name)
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
	if err := s.recheck(fetch.Portalname); err != nil {
		return result, err
	}
	hidden := s.hidden(fetch.Portalname)
	if hidden > 0 && (fetch.Direction == pg.FetchDirection_FETCH_BACKWARD) != (fetch.HowMany < 0) && fetch.Direction != pg.FetchDirection_FETCH_ABSOLUTE {
		return result, pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "cursor can only scan forward").
			WithHint("Declare it with SCROLL option to enable backward scan.")
	}
	all := *args
	all.ResultFormats = s.withHidden(fetch.Portalname, args.ResultFormats)
	return s.runner.AtHome(stmt, catalog.Effects{Settings: s.cursors[fetch.Portalname].settings}, &all, trim(sink, hidden))
}

// closeSQL runs CLOSE. An empty name stands for all.
func (s *Session) closeSQL(stmt *exec.Statement, name string) (exec.Result, error) {
	if name != "" && s.portals[name] != nil {
		return tag("CLOSE CURSOR"), s.closePortal(name)
	}
	if delete(s.cursors, name); name == "" {
		clear(s.cursors)
		for name := range s.portals {
			s.dropPortal(name)
		}
	}
	return s.runner.AtHome(stmt, catalog.Effects{}, &exec.Args{}, exec.Discard)
}
