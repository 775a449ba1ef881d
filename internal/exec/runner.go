// Package exec runs statements on the nodes.
//
// A statement is read (statement.go), found in the plan cache or planned
// (compile.go, env.go), and run (run.go). Running a task means computing its
// inputs (input.go), choosing its nodes (target.go), filling in its SQL
// (render.go), and relaying the nodes' rows undecoded (relay.go).
package exec

import (
	"strconv"

	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/plan"
	"sherd/internal/spool"
	"sherd/internal/sql"
	"sherd/internal/stats"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// Runner runs one session's statements. Only the session's goroutine uses it.
type Runner struct {
	*cluster.Client
	// Recoded says that the client's encoding is not the server's, so that the bytes
	// of text beyond ASCII are not those that the nodes hash.
	Recoded bool
	// Charset is the client's encoding.
	Charset charset.Charset
	// Substitute is asked about each statement before it is planned. It may edit the tree if it returns one.
	Substitute func(tree *pg.Node) (*Substitute, error)
	// Call runs a routine. Its arguments and the rows of its result are text.
	Call func(call *plan.Call, args [][]byte, emit func(row [][]byte) error) error
	// Fire runs a trigger's function.
	Fire func(Fired) error
	// Source is the node that the row which a Sink is being given has come from.
	Source *catalog.Node
	// RoleOID is that of the login, and Use what the last statement that was run has used.
	RoleOID uint32
	Use     stats.Use
	// OnSettings is told of parameters that code has set in the home node's back end.
	OnSettings func(home *catalog.Node, changes []catalog.SettingChange) error

	reports *spool.Rows // the notices of the running statement's diverted triggers, if it has any
	// callers has the snapshots of the statement that has called the running routine, if that must use them.
	callers     *txn.Stages
	crossing    crossing
	clock       clock
	sequences   sequences
	options     plan.Options
	optionsFrom *node.Settings

	// Reused from statement to statement, so that the hot path does not allocate.
	shape   sql.Shape
	key     []byte
	current run
	runs    uint64
	render  renderer

	// writes counts the plans that have been chosen to write.
	writes uint64
}

// NewRunner returns the Runner of a session.
func NewRunner(client *cluster.Client) *Runner {
	return &Runner{Client: client, sequences: sequences{user: lastSequenceUser.Add(1)}}
}

// Args are what a statement is run with.
type Args struct {
	Params        [][]byte // nil is NULL
	ParamFormats  wire.Formats
	ResultFormats wire.Formats
	// Describe asks for Sink.Describe before the first row.
	Describe bool
	// Portal, if it is set, leaves the rows of a plain read on the nodes, in portals
	// of this name. The first Cursor.Fetch must follow at once, for MaxRows rows.
	Portal  string
	MaxRows int
	// Prefix makes the statement part of another, as in DECLARE c CURSOR FOR. The
	// whole then runs on the home node.
	Prefix string
	// StagedPrefix, if it is set, takes its place where the home node gets rows from elsewhere.
	StagedPrefix string
}

// Sink takes a statement's result.
type Sink interface {
	// Describe gets the body of a RowDescription, in text format.
	Describe(body []byte)
	// Row gets the body of a DataRow, which is valid only during the call.
	Row(body []byte) error
}

// A Described sink has been told of the columns before the run.
type Described interface {
	// Redescribe comes before the rows if the statement has been planned again, and may have other columns.
	Redescribe(*Description) error
}

// Rows is a Sink that needs no description.
type Rows func(body []byte) error

// Describe does nothing.
func (Rows) Describe([]byte) {}

// Row calls f.
func (f Rows) Row(body []byte) error { return f(body) }

// Discard is a Sink that drops rows.
var Discard = Rows(func([]byte) error { return nil })

// Result is the outcome of a statement.
type Result struct {
	// Verb and Count make up the command tag. Count is -1 if the tag has none.
	Verb  string
	Count int64
	// Cursor is set if the rows were left in portals.
	Cursor *Cursor
	// WroteAhead says that routines have written for the later rows of a query, which PostgreSQL
	// would not have called unless those rows were read.
	WroteAhead bool
}

// AppendTag appends the command tag.
func (r Result) AppendTag(dst []byte) []byte {
	if dst = append(dst, r.Verb...); r.Count < 0 {
		return dst
	}
	return strconv.AppendInt(append(dst, ' '), r.Count, 10)
}

// Query runs a SELECT or a write that the coordinator has made up, in the session's transaction.
func (r *Runner) Query(text string, args Args, sink Sink) (Result, error) {
	var s Statement
	if err := r.Read(&s, text, nil); err != nil {
		return Result{}, err
	}
	return r.Run(&s, &args, sink)
}

// consult runs use on a node that the transaction already holds, or else on the one that describes view.
func (r *Runner) consult(view cluster.View, use func(*node.Conn) error) error {
	if first := r.Txn.First(); first != nil && (first.ID != catalog.HomeID || view.StandIn == nil) {
		return r.Txn.Consult(first, use)
	}
	return view.Ask(use)
}
