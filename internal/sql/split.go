package sql

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// MaxStatements is how many statements one text may hold.
const MaxStatements = 1_000_000

// Span is the place of a statement in a text, with the comments and white space around it, and without its semicolon.
type Span struct{ Start, End int }

// wellFormed holds the digests of some shapes that have parsed.
var (
	wellFormed [4096]atomic.Uint64
	shapeSeed  = maphash.MakeSeed()
)

// Split returns the statements of a text, or the error that Parse would. It parses one statement of each shape, unless it knows the shape.
func Split(text string) ([]Span, error) {
	spans, plain, err := cut(text)
	if err != nil {
		return nil, err
	}
	var shape Shape
	for i := 0; plain && i < len(spans); i++ {
		part := text[spans[i].Start:spans[i].End]
		shape.Fold(part)
		digest := maphash.Bytes(shapeSeed, shape.Key)
		if slot := &wellFormed[digest%uint64(len(wellFormed))]; slot.Load() == digest {
			continue
		} else if statements, err := Parse(sampleOf(part, shape.Literals)); err == nil && len(statements) == 1 {
			// Outside queries, the grammar looks at the values of some constants.
			if len(shape.Literals) == 0 || isQuery(statements[0].Tree) {
				slot.Store(digest)
			}
		} else {
			plain = false
		}
	}
	if plain {
		return spans, nil
	}
	statements, err := Parse(text)
	spans = spans[:0]
	for _, s := range statements {
		spans = append(spans, Span{s.Start, s.End})
	}
	return spans, err
}

// sampleOf returns a statement that parses just if text does, and is short if it can be.
func sampleOf(text string, literals []Literal) string {
	if rows := SplitRows(text); rows != nil {
		return rows.Sample()
	}
	short, _ := WithoutRuns(text, literals)
	return short
}

// cut divides text at the semicolons outside brackets. plain is false if the grammar may do otherwise.
func cut(text string) (spans []Span, plain bool, err error) {
	start, depth, empty := 0, 0, true
	plain = validText(text)
	for t := range Tokens(text) {
		if text[t.Start:t.End] != ";" || depth > 0 {
			depth, empty, plain = depth+Nesting(text[t.Start:t.End]), false, plain && t.Kind != Invalid && !t.isWord(text, "atomic")
			continue
		}
		if !empty {
			spans = append(spans, Span{start, t.Start})
		}
		if start, empty = t.End, true; len(spans) > MaxStatements {
			break
		}
	}
	if !empty {
		spans = append(spans, Span{start, len(text)})
	}
	if len(spans) > MaxStatements {
		return nil, false, pgerr.New(pgerrcode.ProgramLimitExceeded, "a query string may hold at most %d statements", MaxStatements).WithHint("Send it in parts.")
	}
	return spans, plain, nil
}
