package plan

import (
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/sql"
)

// onPath returns env with names looked up as a routine's SET clauses say.
func onPath(env Env, config []string) Env {
	for _, clause := range config {
		if value, sets := strings.CutPrefix(clause, "search_path="); sets {
			return &pathEnv{env, append([]string{"pg_catalog"}, identifiers(value)...)}
		}
	}
	return env
}

// identifiers returns the names in a list of them, or the parts of a dotted one.
func identifiers(text string) (names []string) {
	for token := range sql.Tokens(text) {
		if token.Kind == sql.Word || token.Kind == sql.QuotedIdent {
			names = append(names, token.Name(text))
		}
	}
	return names
}

// Temporary is false, since there is no session.
func (catalogOnly) Temporary() bool { return false }

type pathEnv struct {
	Env
	path []string
}

// first returns what find gives for the first schema that has it.
func first[T any](e *pathEnv, schema string, find func(schema string) (T, bool, error)) (found T, err error) {
	path := e.path
	if schema != "" {
		path = []string{schema}
	}
	for ok := false; len(path) > 0 && !ok && err == nil; path = path[1:] {
		if path[0] == "$user" {
			return found, Refuse(catalog.Effects{Refusal: "the search path depends on the role"})
		}
		found, ok, err = find(path[0])
	}
	return found, err
}

func (e *pathEnv) Relation(schema, name string) (*catalog.Relation, error) {
	return first(e, schema, func(schema string) (*catalog.Relation, bool, error) {
		r, err := e.Env.Relation(schema, name)
		return r, r != nil, err
	})
}

func (e *pathEnv) Routine(schema, name string) (*catalog.Routine, error) {
	return first(e, schema, func(schema string) (*catalog.Routine, bool, error) {
		r, err := e.Env.Routine(schema, name)
		if r != nil && r.Readable { // its names may mean other things on this path
			r = &catalog.Routine{Effects: r.Effects, ReturnsSet: r.ReturnsSet, Spans: true}
		}
		return r, r != nil, err
	})
}

func (e *pathEnv) Functions(schema, name string) ([]*catalog.Function, error) {
	return first(e, schema, func(schema string) ([]*catalog.Function, bool, error) {
		found, err := e.Env.Functions(schema, name)
		return found, len(found) > 0, err
	})
}
