package plan

import (
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bind"
	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// lift lets the nodes prepare a statement that the client sends as text, by making
// parameters of its literals. It does so only where no value could call for another
// plan: in a lookup by a unique key or a list of them, and in an INSERT of VALUES.
func (p *planner) lift(t *Task, tree *bind.Tree) {
	q := tree.Root
	if p.err != nil || q.Node != p.stmt.Tree || len(tree.Relations) != 1 || len(q.Sublinks)+len(q.CTEs) > 0 || len(p.inputs) > 0 {
		return
	}
	if sql.Contains(q.Node, func(n *pg.Node) bool { return catalogCall(n) == "current_query" }) {
		return
	}
	table := tree.Relations[0]
	var list *liftedList
	if t.Query.AsWritten {
		list = p.findList(tree, table)
	}
	values, ok := liftable(tree, table, list)
	if !ok || table.View != "" || table.Rules || table.Partitioned && q.Node.GetInsertStmt() == nil {
		return
	}
	holes := map[int]Hole{}
	for _, n := range values {
		if use, ok := p.literals.at(n); ok && p.literals.movable[use.index] {
			holes[use.index] = Hole{Kind: LiftedHole, Index: use.index, Negated: use.negated, Type: literalTypes[p.stmt.Literals[use.index].Kind]}
		}
	}
	for _, v := range list.values() {
		if v.Source == Literal {
			holes[v.Index] = Hole{}
		}
	}
	for i, literal := range p.stmt.Literals {
		if _, lifted := holes[i]; !lifted && literal.Run {
			t.LiftedFixed = nil
			return
		} else if !lifted {
			t.LiftedFixed = append(t.LiftedFixed, i)
		}
	}
	t.Point = list == nil && q.Node.GetSelectStmt() != nil && !q.Locks && !table.RowSecurity && table.Columnar == nil &&
		!sql.Contains(q.Node, func(n *pg.Node) bool { return n.GetFuncCall() != nil })
	t.Contact = p.contactOf(q, table, list)
	t.Starred = q.Target != nil && q.Target.Starred || len(q.From) == 1 && q.From[0].Starred
	if t.Query.AsWritten {
		t.Lifted = p.liftText(holes, list)
	} else {
		t.Lifted = p.liftPieces(t.Query.Pieces, holes)
	}
}

// maxLiftedCells bounds the rows that a node keeps a plan for.
const maxLiftedCells = 4096

var literalTypes = map[sql.LiteralKind]uint32{sql.Int4: pgtype.Int4OID, sql.Int8: pgtype.Int8OID, sql.Numeric: pgtype.NumericOID}

// liftable returns the values that can be parameters, and whether the statement qualifies.
func liftable(tree *bind.Tree, table *catalog.Relation, list *liftedList) ([]*pg.Node, bool) {
	q := tree.Root
	// An interval column's modifier decides how a literal is read, but not a parameter. So does a field's or an element's.
	parts := sql.Contains(q.Node, func(n *pg.Node) bool { return n.GetResTarget().GetIndirection() != nil })
	plain := func(column int) bool {
		return column >= 0 && !parts && table.Columns[column].Type.Base != pgtype.IntervalOID
	}
	var values []*pg.Node
	if q.Node.GetInsertStmt() != nil {
		in := newInsertion(q)
		if len(in.rows) == 0 || len(in.rows) > 1 && len(in.rows)*len(in.rows[0]) > maxLiftedCells {
			return nil, false
		}
		for _, row := range in.rows {
			for i, cell := range row {
				if plain(in.columns[i]) {
					values = append(values, cell)
				}
			}
		}
		return values, true
	}
	if len(q.From) != 1 || q.From[0].Kind != bind.Table || q.Node.GetMergeStmt() != nil {
		return nil, false
	}
	var equated []string
	if list != nil {
		equated = append(equated, list.column)
	}
	for _, condition := range conjuncts(q.Where) {
		a, b, ok := equality(condition)
		if ok && !tree.Var(a).Plain() {
			a, b = b, a
		}
		if v := tree.Var(a); ok && v.Plain() && !isCompound(uncast(b)) {
			equated, values = append(equated, table.Columns[v.Column].Name), append(values, b)
		}
	}
	for _, n := range q.Node.GetUpdateStmt().GetTargetList() {
		value := n.GetResTarget().Val
		if e := value.GetAExpr(); e.GetKind() == pg.A_Expr_Kind_AEXPR_OP && tree.Var(e.Lexpr).Plain() {
			value = e.Rexpr
		}
		if plain(table.Column(n.GetResTarget().Name)) {
			values = append(values, value)
		}
	}
	return values, slices.ContainsFunc(table.UniqueKeys, func(key []string) bool {
		return !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(equated, name) })
	})
}

// liftText cuts the client's own tokens, and so drops its comments.
func (p *planner) liftText(holes map[int]Hole, list *liftedList) *Template {
	var pieces []Piece
	text, next := "", 0
	inList, depth := false, 0
	for token := range sql.Tokens(p.stmt.Text) {
		word, h := p.stmt.Text[token.Start:token.End], Hole{}
		if next < len(p.stmt.Literals) && p.stmt.Literals[next].Start == token.Start {
			h = holes[next]
			next++
		} else if token.Kind == sql.Param {
			number, _ := strconv.Atoi(word[1:])
			h = p.hole(number)
		}
		switch {
		case list != nil && token.Start == list.location:
			pieces = append(pieces, Piece{Text: text + "= ANY (", Hole: Hole{Kind: ListHole, List: &list.List, Type: listTypes[list.Element]}})
			text, inList = ") ", true
			continue
		case inList:
			depth += sql.Nesting(word)
			inList = depth > 0
			continue
		case h.Kind == NoHole:
			text += word + " "
			continue
		}
		before, after := p.paramCast(&h)
		pieces, text = append(pieces, Piece{Text: withoutSign(text, h) + before, Hole: h}), after+" "
	}
	return newTemplate(append(pieces, Piece{Text: text}))
}

func (p *planner) liftPieces(pieces []Piece, holes map[int]Hole) *Template {
	pieces = slices.Clone(pieces)
	for i, piece := range pieces {
		if piece.Hole.Kind == DrawnTextHole {
			pieces[i].Hole.Kind = DrawnHole
		}
		if piece.Hole.Kind != LiteralHole {
			continue
		}
		h, lifted := holes[piece.Hole.Index]
		if pieces[i] = (Piece{Text: withoutSign(piece.Text, h), Hole: h}); !lifted {
			literal := p.stmt.Literals[piece.Hole.Index]
			pieces[i].Text += p.stmt.Text[literal.Start:literal.End]
		}
	}
	return newTemplate(pieces)
}

// withoutSign drops the minus before a hole whose value includes it.
func withoutSign(text string, h Hole) string {
	if !h.Negated {
		return text
	}
	return strings.TrimSuffix(strings.TrimRight(text, " "), "-") + " "
}
