package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// In a tree, a hole is a parameter with a number from firstMarker on, and an input
// is a table in inputSchema.
const (
	firstMarker = 1 << 16
	inputSchema = "sherd input"
)

// rowStart, as the first cell of a row of VALUES, marks where the row can be cut out.
const rowStart HoleKind = 255

// argumentsHole is $1 in the Query of a QueryHole.
const argumentsHole HoleKind = 254

// marker returns the node that stands for h. Equal holes get equal nodes.
func (p *planner) marker(h Hole) *pg.Node {
	number, ok := p.markerOf[h]
	if !ok {
		number = firstMarker + len(p.markers)
		p.markerOf[h], p.markers = number, append(p.markers, h)
	}
	return pg.MakeParamRefNode(int32(number), -1)
}

// emit turns a tree into a template. It also returns the span of each marked row.
func (p *planner) emit(stmt *pg.Node) (*Template, []Row, error) {
	text, err := sql.Deparse(p.withHoles(stmt, true))
	if err != nil {
		// The grammar wants a constant somewhere.
		p.literals.fixAll()
		if text, err = sql.Deparse(p.withHoles(stmt, false)); err != nil {
			return nil, nil, err
		}
	}
	t, rows := p.cut(text)
	return t, rows, nil
}

func (p *planner) template(stmt *pg.Node) (*Template, error) {
	t, _, err := p.emit(stmt)
	return t, err
}

// generate is template, with a failure left to the planner. It then returns nil.
func (p *planner) generate(stmt *pg.Node) *Template {
	t, err := p.template(stmt)
	p.fail(err)
	return t
}

// withHoles returns a copy of stmt with markers for literals and session values.
func (p *planner) withHoles(stmt *pg.Node, literals bool) *pg.Node {
	p.literals.generated = true
	stmt = sql.Clone(stmt)
	copyAssignedRows(stmt, true) // each copy of a volatile subquery has become an input of its own
	sql.Walk(stmt, func(n *pg.Node) bool {
		if target := n.GetResTarget(); target != nil && target.Name == "" && (UsesTime(target.Val) || uncast(target.Val).GetParamRef() != nil) {
			target.Name = bind.OutputName(target.Val)
		}
		if e := n.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_IN && literals {
			p.leaveRuns(e.Rexpr.GetList().GetItems())
		}
		if p.options.FixNow {
			wrapTimeCall(n.GetRangeFunction())
		}
		p.emitLookup(n.GetSelectStmt())
		p.redirect(n.GetInsertStmt())
		if replacement := p.sessionValue(n); replacement != nil {
			n.Node = replacement.Node
		} else if at, ok := p.literals.at(n); ok && literals && at.movable {
			n.Node = p.marker(Hole{Kind: LiteralHole, Index: at.index}).Node
			if at.negated {
				n.Node = expr("- $1", &pg.Node{Node: n.Node}).Node
			}
			return false
		}
		return true
	})
	return stmt
}

// wrapTimeCall lets a marker stand for a call of now() or the like in FROM, where a bare parameter cannot.
func wrapTimeCall(item *pg.RangeFunction) {
	if len(item.GetFunctions()) != 1 {
		return
	}
	if call := &item.Functions[0].GetList().Items[0]; isTime(*call) {
		item.Alias = cmp.Or(item.Alias, &pg.Alias{Aliasname: bind.OutputName(*call)})
		*call = expr("coalesce($1)", *call)
	}
}

// leaveRuns puts markers in the place of the runs in a list.
func (p *planner) leaveRuns(list []*pg.Node) {
	defer p.literals.asList()()
	for _, n := range list {
		if at, _ := p.literals.at(n); at.run && at.movable {
			n.Node = p.marker(Hole{Kind: LiteralHole, Index: at.index}).Node
		}
	}
}

// cut splits deparsed SQL at its markers.
func (p *planner) cut(text string) (*Template, []Row) {
	var (
		pieces []Piece
		rows   []Row
		tokens = slices.Collect(sql.Tokens(text))
		done   int // how much of the text the pieces hold
		depth  int
		inRow  = -1 // the depth outside the marked row that is open
		carry  string
	)
	add := func(end, resume int, h Hole) {
		pieces = append(pieces, Piece{Text: carry + text[done:end], Hole: h})
		done, carry = resume, ""
	}
	for i, t := range tokens {
		word := text[t.Start:t.End]
		switch {
		case word == "(":
			depth++
		case word == ")":
			if depth--; depth == inRow {
				add(t.End, t.End, Hole{})
				rows[len(rows)-1].To, inRow = len(pieces), -1
			}
		case t.Kind == sql.QuotedIdent && t.Name(text) == inputSchema && i+2 < len(tokens):
			name, suffix, _ := strings.Cut(tokens[i+2].Name(text), "_")
			column, _ := strconv.Atoi(suffix)
			add(t.Start, tokens[i+2].End, Hole{Kind: InputHole, Input: p.inputNamed(name), Index: column})
		case t.Kind == sql.QuotedIdent && t.Name(text) == loanSchema && i+2 < len(tokens):
			loan := p.loanNamed(tokens[i+2].Name(text))
			before, after := loan.around()
			add(t.Start, tokens[i+2].End, Hole{Kind: TicketHole, Loan: loan, Type: pgtype.TextOID})
			pieces[len(pieces)-1].Text += before
			carry = after
		case t.Kind == sql.QuotedIdent && t.Name(text) == stagingSchema && i+2 < len(tokens):
			add(t.Start, tokens[i+2].End, Hole{Kind: StagingHole, Table: p.plan.Packing.Staged})
		case t.Kind == sql.Param:
			number, _ := strconv.Atoi(word[1:])
			if h := p.hole(number); h.Kind == rowStart {
				add(tokens[i-1].Start, tokens[i+1].End, Hole{})
				rows, inRow, carry = append(rows, Row{From: len(pieces)}), depth-1, "("
			} else if h.Kind == argumentsHole {
				add(t.Start, t.End, Hole{})
				carry = "$1"
			} else {
				before, after := p.paramCast(&h)
				add(t.Start, t.End, h)
				pieces[len(pieces)-1].Text += before
				carry = after
			}
		}
	}
	add(len(text), len(text), Hole{})
	return newTemplate(pieces), rows
}

func (p *planner) hole(number int) Hole {
	if number >= firstMarker {
		return p.markers[number-firstMarker]
	}
	return Hole{Kind: ParamHole, Index: number - 1, Type: p.stmt.ParamTypes[number-1]}
}

// paramCast gives a parameter of a user's type by name, since OIDs differ between nodes.
func (p *planner) paramCast(h *Hole) (before, after string) {
	if catalog.Builtin(h.Type) || p.options.Sample {
		return "", ""
	}
	t, err := p.env.Type(h.Type, -1)
	p.fail(err)
	h.Type = 0
	return "(", "::" + t.SQL + ")"
}

// sessionValue returns what stands for a call whose value belongs to the session,
// not to the back end that happens to run it. It returns nil for any other node.
func (p *planner) sessionValue(n *pg.Node) *pg.Node {
	switch name := catalogCall(n); {
	case name == "currval" && len(n.GetFuncCall().Args) == 1:
		return expr("sherd.currval($1, $2)", n.GetFuncCall().Args[0], p.marker(Hole{Kind: SequencesHole, Type: pgtype.JSONBOID}))
	case name == "lastval" && len(n.GetFuncCall().Args) == 0:
		return expr("sherd.lastval($1)", p.marker(Hole{Kind: SequencesHole, Type: pgtype.JSONBOID}))
	case !p.options.FixNow || !isTime(n):
		return nil
	case name == "statement_timestamp":
		return p.marker(Hole{Kind: StatementTimeHole, Type: pgtype.TimestamptzOID})
	}
	now := p.marker(Hole{Kind: NowHole, Type: pgtype.TimestamptzOID})
	f := n.GetSqlvalueFunction()
	if f == nil {
		return now
	}
	typeName := sql.TimeTypes[bind.OutputName(n)]
	if strings.HasSuffix(f.Op.String(), "_N") {
		typeName += "(" + strconv.Itoa(int(f.Typmod)) + ")"
	}
	return expr("$1::pg_catalog."+typeName, now)
}
