package exec

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/citus"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// Statement is a client's text, and what is known of it so far. It can be run any
// number of times, and follows changes to the catalog.
type Statement struct {
	Text string
	// Declared holds the parameter types that the client gave.
	Declared []uint32
	// Parts is set if the text holds several statements. It cannot be run then.
	Parts []sql.Span
	// Empty says that it holds none.
	Empty bool
	// Utility is the tree of a statement that is not planned. It must not be changed.
	Utility *pg.Node
	// Named says that the client prepared it under a name, so the nodes may too.
	Named bool

	key      []byte // in the plan cache
	literals []sql.Literal
	tree     *pg.Node // if it has been parsed and not yet planned
	// rows is set if it is an INSERT that can be planned from a sample, once split is.
	rows  *sql.Rows
	split bool

	// What follows holds for view.
	view        cluster.View
	description *Description
	last        *variant
	id          node.ID
}

// controls caches the trees of short statements that control transactions or change settings. A tenant may have its own.
// They expire, since some applications never repeat a savepoint's name or a setting's value.
var controls = expirable.NewLRU[string, *pg.Node](1<<14, nil, 5*time.Minute)

// Read makes s the statement text, which is UTF-8, reusing its buffers. It needs no node.
// A query is not parsed yet, since the plan cache may know its shape.
func (r *Runner) Read(s *Statement, text string, declared []uint32) error {
	if r.shape.Fold(text); !r.shape.Several {
		if translated := citus.Translate(text); translated != text {
			text = translated
			r.shape.Fold(text)
		}
	}
	*s = Statement{Text: text, Declared: declared, key: s.key, literals: s.literals}
	if s.take(&r.shape); cap(r.shape.Key) > maxScratch {
		defer func() { r.shape = sql.Shape{} }()
	}
	if !r.shape.Several && isQuery(r.shape.Key) {
		return nil
	}
	if r.shape.Several {
		if parts, err := sql.Split(text); err != nil || len(parts) > 1 {
			s.Parts = parts
			return err
		}
	}
	const maxControl = 128
	if tree, ok := controls.Get(text); ok {
		s.Utility = tree
		return nil
	}
	err := s.parse()
	if (s.Utility.GetTransactionStmt() != nil || s.Utility.GetVariableSetStmt() != nil) && len(text) <= maxControl {
		controls.Add(text, s.Utility)
	}
	return err
}

func (s *Statement) take(shape *sql.Shape) {
	s.key, s.literals = append(s.key[:0], shape.Key...), append(s.literals[:0], shape.Literals...)
	for _, oid := range s.Declared {
		s.key = binary.BigEndian.AppendUint32(s.key, oid)
	}
	s.key = binary.BigEndian.AppendUint16(s.key, uint16(len(s.Declared)))
}

// maxScratch is the largest buffer that a session keeps between statements.
const maxScratch = 16 << 10

// isQuery reports whether a shape is surely that of a statement to plan.
func isQuery(key []byte) bool {
	first, rest, _ := bytes.Cut(key, []byte(" "))
	is := func(word string) bool { return bytes.EqualFold(first, []byte(word)) }
	if is("select") || is("with") || is("(") {
		intos := countWords(rest, "into")
		return intos == 0 || is("with") && intos == countWords(rest, "insert into")
	}
	return is("update") || is("insert") || is("delete") || is("merge") || is("values") || is("table") || is("call")
}

func countWords(key []byte, word string) (count int) {
	for i := 0; i+len(word) < len(key); i++ {
		if key[i]|0x20 == word[0] && key[i+len(word)] == ' ' && (i == 0 || key[i-1] == ' ') && bytes.EqualFold(key[i:i+len(word)], []byte(word)) {
			count++
		}
	}
	return count
}

func (s *Statement) parse() error {
	parts, err := sql.Parse(s.Text)
	switch {
	case err != nil:
		return err
	case len(parts) == 0:
		s.Empty = true
	case isPlanned(parts[0].Tree):
		s.tree = parts[0].Tree
	default:
		s.Utility = parts[0].Tree
	}
	return nil
}

// CheckSyntax parses a query that Read has left unparsed.
func (s *Statement) CheckSyntax() error {
	if s.tree != nil || s.Utility != nil || s.Empty {
		return nil
	}
	return s.parse()
}

func isPlanned(tree *pg.Node) bool {
	first := tree.GetSelectStmt()
	for first.GetLarg() != nil {
		first = first.Larg
	}
	return first != nil && first.IntoClause == nil ||
		tree.GetInsertStmt() != nil || tree.GetUpdateStmt() != nil || tree.GetDeleteStmt() != nil || tree.GetMergeStmt() != nil || tree.GetCallStmt() != nil
}

// Shrink gives up the buffers of a large statement.
func (s *Statement) Shrink() {
	if len(s.Text) > maxScratch || cap(s.key) > maxScratch {
		*s = Statement{}
	}
}

func (s *Statement) literal(i int) string { return s.Text[s.literals[i].Start:s.literals[i].End] }

// fixedLiteral is a literal that a plan depends on.
type fixedLiteral struct {
	index int
	text  string
}

func (s *Statement) fix(indexes []int) []fixedLiteral {
	fixed := make([]fixedLiteral, len(indexes))
	for i, index := range indexes {
		fixed[i] = fixedLiteral{index, strings.Clone(s.literal(index))}
	}
	return fixed
}

func (s *Statement) matches(fixed []fixedLiteral) bool {
	return !slices.ContainsFunc(fixed, func(f fixedLiteral) bool { return s.literal(f.index) != f.text })
}
