package catalog

import (
	"fmt"
	"maps"
	"slices"
)

// Routine is what holds for every function, procedure or operator that a name can mean.
type Routine struct {
	Effects
	Builtin       bool // all of them are PostgreSQL's own
	Aggregate     bool // some are aggregates
	OnlyAggregate bool // all are
	ReturnsSet    bool // some return sets
}

// Routine resolves the name of a function, a procedure or a user's operator. It
// returns nil if there is none.
func (s Schema) Routine(schema, name string) (*Routine, error) {
	return s.routines.get(qualified{schema, name}, func() (*Routine, error) {
		schemas := "pg_catalog.current_schemas(true)"
		if schema != "" && schema != "pg_temp" {
			schemas = "ARRAY[" + utf8Literal(schema) + "]::pg_catalog.name[]"
		}
		found, err := s.describeNames(nil, []string{name}, schemas)
		if err != nil || len(found.Routines) == 0 {
			return nil, err
		}
		r := &Routine{Builtin: true, OnlyAggregate: true}
		a := newAnalysis(s)
		for _, overload := range found.Routines {
			r.Builtin = r.Builtin && overload.Builtin
			r.Aggregate = r.Aggregate || overload.Kind == "a"
			r.OnlyAggregate = r.OnlyAggregate && overload.Kind == "a"
			r.ReturnsSet = r.ReturnsSet || overload.Set
			r.Traits |= map[string]Trait{"s": Stable, "v": Volatile}[overload.Volatility]
			a.routine(overload)
		}
		effects, err := a.finish()
		effects.Traits &^= Stable | Volatile // the declaration is trusted
		r.Add(effects)
		return r, err
	})
}

// Code analyses SQL or PL/pgSQL source, such as a DO block or a default.
//
// The analysis reads tokens, not syntax, and takes each name to mean everything
// that it could mean in any schema. So it errs only towards refusing.
func (s Schema) Code(source string) (Effects, error) {
	return s.code.get(source, func() (Effects, error) {
		a := newAnalysis(s)
		a.source(source, "the code")
		return a.finish()
	})
}

type describedNames struct {
	Relations []describedRelation
	Routines  []describedRoutine
}

type describedRelation struct {
	Name, View          string
	Placement           Placement
	Own                 bool
	Policies, WriteCode []string
}

type describedRoutine struct {
	Name, Kind, Volatility, Language, Body string
	Builtin, Own, Extension, Set           bool
}

func utf8Literal(text string) string {
	return "pg_catalog.convert_from(pg_catalog.decode('" + hexText(text) + "', 'hex'), 'UTF8')"
}

func (s Schema) describeNames(relations, routines []string, schemasSQL string) (found describedNames, err error) {
	query := fmt.Sprintf("SELECT sherd.describe_names(%s::pg_catalog.name[], %s::pg_catalog.name[], %s)",
		utf8Literal(ArrayLiteral(relations)), utf8Literal(ArrayLiteral(routines)), schemasSQL)
	err = queryJSON(s.Home, &found, query)
	return found, err
}

// analysis follows names from body to body until it meets no new one.
type analysis struct {
	schema  Schema
	effects Effects
	seen    map[mention]bool
	// pending maps each mention still to be looked up to the code that holds it.
	pending map[mention]string
}

func newAnalysis(s Schema) *analysis {
	return &analysis{schema: s, seen: map[mention]bool{}, pending: map[mention]string{}}
}

func (a *analysis) source(text, owner string) {
	mentions, effects := scanSource(text)
	if effects.Refusal != "" {
		effects.Refusal = owner + " " + effects.Refusal
	}
	a.effects.Add(effects)
	for _, m := range mentions {
		if !a.seen[m] {
			a.seen[m], a.pending[m] = true, owner
		}
	}
}

func (a *analysis) finish() (Effects, error) {
	for len(a.pending) > 0 && a.effects.Refusal == "" {
		batch := a.pending
		a.pending = map[mention]string{}
		var relations, routines []string
		for m := range maps.Keys(batch) {
			if m.use == called {
				routines = append(routines, m.name)
			} else {
				relations = append(relations, m.name)
			}
		}
		found, err := a.schema.describeNames(relations, routines, "NULL")
		if err != nil {
			return Effects{}, err
		}
		for _, r := range found.Relations {
			for _, use := range []use{read, written} {
				if owner, ok := batch[mention{r.Name, use}]; ok {
					a.relation(r, use, owner)
				}
			}
		}
		for _, r := range found.Routines {
			a.effects.Traits |= map[string]Trait{"s": Stable, "v": Volatile}[r.Volatility]
			a.routine(r)
		}
	}
	return a.effects, nil
}

func (a *analysis) relation(r describedRelation, use use, owner string) {
	code := r.Policies
	if use == written {
		code = slices.Concat(code, r.WriteCode)
	}
	switch {
	case r.Placement == Distributed:
		a.effects.Add(Effects{Refusal: fmt.Sprintf("%s uses the distributed table %q", owner, r.Name)})
	case r.View != "" && use == written:
		code = append(code, "UPDATE "+r.View)
	case r.View != "":
		code = append(code, r.View)
	case r.Placement == Local:
		a.effects.Traits |= UsesHome
	case use == written:
		a.effects.Traits |= UsesHome | WritesReference
	}
	if use == written {
		a.effects.Traits |= UsesSequences
	}
	for _, text := range code {
		a.source(text, owner)
	}
}

func (a *analysis) routine(r describedRoutine) {
	owner := fmt.Sprintf("function %q", r.Name)
	switch {
	case r.Own && r.Name != "next_identity":
		a.effects.Traits |= UsesHome | Manages
	case r.Name == "currval" || r.Name == "lastval":
		a.effects.Traits |= UsesHome | UsesSequences
	case r.Builtin || r.Own || r.Extension || r.Kind != "a" && (r.Language == "c" || r.Language == "internal"):
		a.effects.Add(builtinEffects(r.Name))
	case r.Body != "":
		a.source(r.Body, owner)
	case r.Volatility != "i" && r.Language != "sql":
		a.effects.Add(Effects{Refusal: fmt.Sprintf("%s is written in %s, which Sherd cannot read", owner, r.Language)})
	}
}
