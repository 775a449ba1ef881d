package plan

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// An INSERT of many rows of constants is never parsed. Its sample, which has two rows of parameters,
// is planned under Options.Sample and cached, and the first row of that plan is repeated for each.

// Repeat returns the plan for rows, or nil if they need one of their own. literal gives the text of the sample's literals.
func (p *Plan) Repeat(rows *sql.Rows, literal func(i int) string) *Plan {
	if !p.repeats() {
		return nil
	}
	plan, t := *p, *p.Main
	if plan.Main, t.Lifted = &t, nil; t.Rows == nil {
		return &plan
	}
	t.Draws = slices.Clone(t.Draws)
	for i := range t.Draws {
		t.Draws[i].Count *= rows.Len()
		t.Draws[i].Count /= 2
		t.Draws[i].Query = t.Draws[i].Many.counted(t.Draws[i].Count)
	}
	sample, first := t.Query, t.Rows[0]
	r := repeater{rows: rows, literal: literal, draws: p.Main.Draws}
	t.Query, t.Rows = &Template{AsWritten: sample.AsWritten}, make([]Row, rows.Len())
	t.Query.RowsFrom = r.add(sample.Pieces[:sample.RowsFrom], 0)
	for i := range t.Rows {
		key, ok := r.key(first.Key, i)
		if !ok {
			return nil
		}
		if i > 0 {
			r.pieces = append(r.pieces, Piece{Text: ","})
		}
		from := len(r.pieces)
		t.Rows[i] = Row{From: from, To: r.add(sample.Pieces[first.From:first.To], i), Key: key}
	}
	t.Query.RowsTo = len(r.pieces)
	r.add(sample.Pieces[sample.RowsTo:], 0)
	t.Query.Pieces = r.pieces
	return &plan
}

// repeats reports whether p needs its statement's values only in its query and in its keys.
func (p *Plan) repeats() bool {
	t := p.Main
	own := func(v Value) bool { return v.Source != Constant }
	return p.Stages == 1 && p.SetConfigs == nil && !slices.ContainsFunc(p.Sequences, own) && !p.Packing.Needed() &&
		t.Calls == nil && t.Matches == nil && t.Acked == nil && t.Missed == nil && !t.DrawsWrite &&
		!slices.ContainsFunc(t.Draws, func(d Draw) bool { return d.Many == nil || d.Count%2 != 0 }) &&
		(len(t.Rows) == 2 || t.Tier == Local && t.Query.AsWritten)
}

type repeater struct {
	rows    *sql.Rows
	literal func(int) string
	draws   []Draw // the sample's
	pieces  []Piece
	text    []byte
}

// add appends pieces of the sample, as they are for a row, and returns how many there now are.
func (r *repeater) add(pieces []Piece, row int) int {
	for _, piece := range pieces {
		r.text = append(r.text, piece.Text...)
		switch h := piece.Hole; h.Kind {
		case NoHole:
		case LiteralHole:
			r.text = append(r.text, r.literal(h.Index)...)
		case ParamHole:
			r.text = append(r.text, r.rows.Cell(row, r.rows.Varying[h.Index])...)
		case DrawnTextHole:
			h.Row += row * r.draws[h.Index].Count / 2
			fallthrough
		default:
			r.cut(h)
		}
	}
	r.cut(Hole{})
	return len(r.pieces)
}

func (r *repeater) cut(h Hole) {
	r.pieces, r.text = append(r.pieces, Piece{Text: string(r.text), Hole: h}), r.text[:0]
}

// key returns the key of a row, if it can be hashed as it is written.
func (r *repeater) key(sample Value, row int) (Value, bool) {
	switch sample.Source {
	case Drawn:
		sample.Row += row * r.draws[sample.Index].Count / 2
		return sample, true
	case Param:
		text, kind, cast, ok := sql.Constant(r.rows.Cell(row, r.rows.Varying[sample.Index]))
		key := Value{Source: Constant, Text: text, Type: sample.Type}
		return key, ok && readsAlike(sample.Type, kind, cast)
	default:
		return sample, sample.Source == Constant
	}
}

// readsAlike reports whether a constant is stored in a column of type t as its bare text would be.
func readsAlike(t catalog.Type, kind sql.LiteralKind, cast string) bool {
	if kind != sql.Text {
		return cast == "" && sameHash(t, int8Type)
	}
	return cast == "" || cast == "uuid" && t.Base == pgtype.UUIDOID
}

// counted returns a Draw's Many for a fixed count.
func (t *Template) counted(count int) *Template {
	before, _, _ := strings.Cut(t.SQL, manyRows)
	return &Template{Pieces: []Piece{{Text: before + series(count)}}}
}
