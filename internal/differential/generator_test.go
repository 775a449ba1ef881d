package differential

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"
)

// A generator makes one statement. Its choices form a tree in which each branch has
// its own random stream. In a pruned branch every choice is the first and simplest,
// and the other branches keep theirs, which is how a statement is shrunk.
type generator struct {
	*branch
	pruned    map[uint64]bool
	branches  []uint64
	constants []constant
	aliases   int
}

type branch struct {
	id, children uint64
	random       *rand.Rand
	plain        bool
}

// A constant stands in the text as ‹its index›, until the statement is rendered.
type constant struct {
	kind kind
	seed uint64
}

// A statement is a template, and what is needed to check it.
type statement struct {
	template  string
	constants []constant
	ordered   bool
	writes    []*table
	branches  []uint64
}

func generate(seed uint64, pruned map[uint64]bool) statement {
	g := &generator{branch: &branch{id: seed, random: rand.New(rand.NewPCG(seed, 0))}, pruned: pruned}
	var s statement
	depth := pick(g, 0, 1, 1, 1, 2, 2, 3)
	if g.chance(25) {
		s.template, s.writes = g.write(scope{depth: min(depth, 2)})
	} else {
		q := g.query(scope{depth: depth}, nil, root)
		s.template, s.ordered = q.sql, q.ordered
	}
	s.constants, s.branches = g.constants, g.branches
	return s
}

// enter starts a branch, and returns the function that ends it.
func (g *generator) enter() func() {
	parent := g.branch
	parent.children++
	id := rand.NewPCG(parent.id, parent.children).Uint64()
	g.branch = &branch{id: id, random: rand.New(rand.NewPCG(id, 0)), plain: parent.plain || g.pruned[id]}
	if !g.plain {
		g.branches = append(g.branches, id)
	}
	return func() { g.branch = parent }
}

func (g *generator) below(n int) int {
	if g.plain {
		return 0
	}
	return g.random.IntN(n)
}

func (g *generator) chance(percent int) bool { return g.below(100) >= 100-percent }

func pick[T any](g *generator, options ...T) T { return options[g.below(len(options))] }

// maybe makes an optional clause.
func (g *generator) maybe(percent int, clause func() string) string {
	defer g.enter()()
	if !g.chance(percent) {
		return ""
	}
	return clause()
}

// some makes a list of one to most items.
func (g *generator) some(most int, item func() string) []string {
	items := []string{item()}
	for range most - 1 {
		if more := g.maybe(50, item); more != "" {
			items = append(items, more)
		}
	}
	return items
}

func (g *generator) alias(prefix string) string {
	g.aliases++
	return prefix + strconv.Itoa(g.aliases)
}

func (g *generator) kind() kind {
	return pick(g, integer, integer, integer, integer, integer, integer, text, text, text, decimal, uuid, boolean, date)
}

// constant makes a literal whose type, if it is quoted, must follow from its context.
func (g *generator) constant(k kind) string {
	g.constants = append(g.constants, constant{k, g.random.Uint64()})
	return fmt.Sprintf("‹%d›", len(g.constants)-1)
}

func (g *generator) typedConstant(k kind) string {
	if k == integer || k == decimal || k == boolean {
		return g.constant(k)
	}
	return g.constant(k) + "::" + typeNames[k]
}

// A request is a statement as it is sent.
type request struct {
	sql    string
	params []string
	oids   []uint32
	mode   mode
}

type mode int

const (
	simple mode = iota
	extended
	parameters // for the constants, with binary results
	prepared   // the same, as a named statement with text results
)

var (
	marker = regexp.MustCompile(`‹\d+›`)
	// A parameter has the type that its literal would have had.
	parameterOIDs = map[kind]uint32{integer: pgtype.Int4OID, decimal: pgtype.NumericOID, boolean: pgtype.BoolOID}
)

// render fills in the constants. Each variant has other values in the same shape.
func (s statement) render(m mode, variant uint64) request {
	r := request{mode: m}
	var markers []string
	r.sql = marker.ReplaceAllStringFunc(s.template, func(found string) string {
		i, _ := strconv.Atoi(found[len("‹") : len(found)-len("›")])
		c := s.constants[i]
		value := randomValue(rand.New(rand.NewPCG(c.seed, variant)), c.kind)
		if m < parameters {
			return literal(c.kind, value)
		}
		if !slices.Contains(markers, found) {
			markers, r.params, r.oids = append(markers, found), append(r.params, value), append(r.oids, parameterOIDs[c.kind])
		}
		return fmt.Sprintf("$%d", slices.Index(markers, found)+1)
	})
	return r
}

func (r request) String() string {
	s := r.sql + "; -- " + []string{"simple", "extended", "binary results", "prepared"}[r.mode]
	if r.params != nil {
		s += fmt.Sprintf(" %q", r.params)
	}
	return s
}
