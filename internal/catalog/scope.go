package catalog

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"

	"sherd/internal/citus"
	"sherd/internal/pgerr"
)

// Scope remembers what names mean for one role and search path. It is safe for
// concurrent use.
type Scope struct {
	Map *Map
	// StandIn is set if a worker gives the answers.
	StandIn *StandIn

	relations memo[qualified, *Relation]
	routines  memo[qualified, *Routine]
	types     memo[[2]int64, Type]
	code      memo[string, Effects]
	catches   memo[struct{}, bool]

	functions  memo[qualified, []*Function]
	structures memo[uint32, *Structure]
	triggers   memo[*Relation, []*Trigger]
	coercions  memo[[2]uint32, Coercion]
}

type qualified struct{ schema, name string }

// NewScope returns a Scope that knows no names yet.
func NewScope(m *Map, standIn *StandIn) *Scope { return &Scope{Map: m, StandIn: standIn} }

// Schema is a Scope with the means to fill it: a Querier that has the scope's
// role and search path.
type Schema struct {
	*Scope
	Home Querier
}

// Relation resolves a relation's name. It returns nil if there is none.
func (s Schema) Relation(schema, name string) (*Relation, error) {
	if citus.InPublic(schema, name) {
		schema = "pg_catalog"
	}
	return s.relations.get(qualified{schema, name}, func() (*Relation, error) {
		return s.loadRelation(schema, name)
	})
}

var findRelation = "sherd.find_relation(" + utf8Param(1) + ", " + utf8Param(2) + ")"

func (s Schema) loadRelation(schema, name string) (*Relation, error) {
	var stored *struct {
		Relation
		GroupID int32
		KeyName string
		Meaning Meaning
		Path    []string
	}
	query := "SELECT sherd.describe_relation(" + findRelation + ")"
	if err := queryJSON(s.Home, &stored, query, hexText(schema), hexText(name)); err != nil || stored == nil {
		return nil, err
	}
	r := &stored.Relation
	if schema != "" {
		stored.Path = []string{schema}
	}
	if s.StandIn == nil {
		r.foundBy, r.meaning = lookup{ArrayLiteral(stored.Path), name}, stored.Meaning
	}
	if err := s.StandIn.adoptRelation(r, s.Map); err != nil {
		return nil, err
	}
	if r.Placement == Distributed {
		r.Group, r.Key = s.Map.Groups[stored.GroupID], r.Column(stored.KeyName)
		if r.Group == nil {
			return nil, Stale(r.Name)
		}
		if r.Partitioned = r.Partitioned || r.Group.Appended; r.Group.Keyless {
			r.Key = slices.IndexFunc(r.Columns, func(c Column) bool { return !c.Generated })
		}
	}
	return r, s.loadTriggers(r)
}

// Stale returns the error of a statement that was planned before a table moved.
func Stale(table string) *pgerr.Error {
	return pgerr.New(pgerrcode.SerializationFailure, "table %q was distributed while the statement ran", table).
		WithHint("Run the transaction again.")
}

// Altered returns the error of a statement that was planned before a table's columns, rules of access or storage changed.
func Altered(table string) *pgerr.Error {
	return pgerr.New(pgerrcode.SerializationFailure, "table %q was altered while the statement ran", table).
		WithHint("Run the transaction again.")
}

// Stale returns the error of a statement that was planned for r, which has Moved.
func (m *Map) Stale(r *Relation) *pgerr.Error {
	if m.PlacesOtherwise(r) {
		return Stale(r.Name)
	}
	return Altered(r.Name)
}

// Type describes a type by its OID on the home node.
func (s Schema) Type(oid uint32, typmod int32) (Type, error) {
	return s.types.get([2]int64{int64(oid), int64(typmod)}, func() (t Type, err error) {
		if err := s.StandIn.OwnType(&oid); err != nil {
			return t, err
		}
		err = queryJSON(s.Home, &t, "SELECT sherd.describe_type($1, $2)", formatOID(oid), strconv.Itoa(int(typmod)))
		return t, cmp.Or(err, s.StandIn.adoptType(&t))
	})
}

// Names travel as hexadecimal, so that the session's client encoding does not touch them.
func hexText(text string) string { return hex.EncodeToString([]byte(text)) }

func utf8Param(n int) string {
	return "pg_catalog.convert_from(pg_catalog.decode($" + strconv.Itoa(n) + ", 'hex'), 'UTF8')"
}

// ArrayLiteral returns the text of an array that holds items.
func ArrayLiteral(items []string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = `"` + arrayEscaper.Replace(item) + `"`
	}
	return "{" + strings.Join(quoted, ",") + "}"
}

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// memo remembers successful loads. Two callers may load one key at once: each
// waits only on its own connection, which keeps lock waits visible to the nodes.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) get(key K, load func() (V, error)) (V, error) {
	if v, ok := m.values.Load(key); ok {
		return v.(V), nil
	}
	v, err := load()
	if err != nil {
		return v, err
	}
	first, _ := m.values.LoadOrStore(key, v)
	return first.(V), nil
}
