package plan

import (
	"slices"
	"strconv"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// Template is the SQL of a task, with holes for what differs between runs.
type Template struct {
	// AsWritten says to send the client's own text and parameters. Pieces may be
	// there too, for an INSERT that has to be split.
	AsWritten bool
	Pieces    []Piece
	// Pieces[RowsFrom:RowsTo] holds the rows of such an INSERT.
	RowsFrom, RowsTo int
	// If every hole is a parameter, the text never changes. It is then SQL, with Params.
	// It has an ID if nodes may prepare it.
	SQL    string
	Params []Hole
	ID     node.ID
	// Unsure marks the hashes of a routine's key. The body may never compute it, so a failure to is not the statement's.
	Unsure bool
}

// Piece is some text and the hole that follows it.
type Piece struct {
	Text string
	Hole Hole
}

// HoleKind says what fills a hole.
type HoleKind uint8

// The kinds of hole. Those from ParamHole on are sent as parameters.
const (
	NoHole        HoleKind = iota
	LiteralHole            // the text of the statement's literal number Index
	InputHole              // a subquery that reads Input; with an Index, from 1, the rows that have LookupValue in that column
	StagingHole            // the name of the table that the statement loads
	DrawnTextHole          // value number Row of draw number Index, quoted
	ParamHole              // the statement's parameter number Index
	LiftedHole             // the value of the statement's literal number Index
	ListHole               // the values of List, as an array
	DrawnHole              // value number Row of draw number Index
	NowHole                // when the transaction started
	StatementTimeHole
	PortalHole    // whether the statement leaves its rows in portals
	SequencesHole // the session's currval and lastval, for sherd.currval
	AnswersHole   // the results of the task's calls, for sherd.answer
	TicketHole    // the ticket for Loan
	TermsHole     // the ticket for Terms
	RequestHole   // what a scan asks of sherd.read_chunks
	QueryHole     // the text of Query, which has only literals for holes
)

// Hole is a place in a Template.
type Hole struct {
	Kind       HoleKind
	Index, Row int
	Negated    bool
	Type       uint32 // of a parameter; 0 leaves it to the node
	List       *List
	Input      *Input
	Loan       *Loan
	Terms      *columnar.Terms
	Table      *catalog.Relation
	Query      *Template
}

// Inputs returns the inputs that the template reads, each once.
func (t *Template) Inputs() []*Input {
	var inputs []*Input
	for _, piece := range t.Pieces {
		if in := piece.Hole.Input; in != nil && !slices.Contains(inputs, in) {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

// Wrap returns the template with text around it. The pieces keep their positions.
func (t *Template) Wrap(before, after string) *Template {
	pieces := append(slices.Clone(t.Pieces), Piece{Text: after})
	pieces[0].Text = before + pieces[0].Text
	wrapped := newTemplate(pieces)
	wrapped.RowsFrom, wrapped.RowsTo = t.RowsFrom, t.RowsTo
	return wrapped
}

func newTemplate(pieces []Piece) *Template {
	t := &Template{Pieces: pieces}
	if slices.ContainsFunc(pieces, func(p Piece) bool { return p.Hole.Kind > NoHole && p.Hole.Kind < ParamHole }) {
		return t
	}
	var text strings.Builder
	numbers := map[Hole]int{}
	for _, piece := range pieces {
		if text.WriteString(piece.Text); piece.Hole.Kind == NoHole {
			continue
		}
		if numbers[piece.Hole] == 0 {
			t.Params = append(t.Params, piece.Hole)
			numbers[piece.Hole] = len(t.Params)
		}
		text.WriteString("$" + strconv.Itoa(numbers[piece.Hole]))
	}
	if t.SQL = text.String(); !sql.ReadsClock(t.SQL) {
		t.ID = node.NewID()
	}
	return t
}
