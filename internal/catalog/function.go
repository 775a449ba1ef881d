package catalog

import (
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// Function is one function or procedure.
type Function struct {
	OID          uint32
	Schema, Name string
	// Signature is how an error's context names it.
	Signature      string
	Kind           string // as in pg_proc
	Volatility     string
	Language, Body string
	Args           []Argument
	Returns        Type
	Set, Strict    bool
	// Config holds its SET clauses, as name=value.
	Config []string
	// Definer is its owner, if it runs with the owner's rights. Assumable says that the session may become that role.
	Definer               string
	Assumable, Executable bool
}

// Argument is a parameter of a Function.
type Argument struct {
	Name    string
	Mode    string // as in pg_proc
	Type    Type
	Default string // as SQL
}

// IsInput reports whether the body gets a value for a.
func (a Argument) IsInput() bool { return a.Mode == "i" || a.Mode == "b" || a.Mode == "v" }

// IsOutput reports whether the body gives a value for a.
func (a Argument) IsOutput() bool { return a.Mode == "o" || a.Mode == "b" || a.Mode == "t" }

// IsProcedure reports whether f is run by CALL.
func (f *Function) IsProcedure() bool { return f.Kind == "p" }

// Readable reports whether f is a plain routine in a language that Sherd knows.
func (f *Function) Readable() bool {
	return (f.Kind == "f" || f.IsProcedure()) && (f.Language == "sql" || f.Language == "plpgsql")
}

// Match pairs a call's arguments, each of which has a name or "", with f's. It returns
// the index in Args of each, or nil if the call does not fit. If spread is set, a
// variadic argument takes all that remain.
func (f *Function) Match(names []string, spread bool) []int {
	var passed []int
	for i, a := range f.Args {
		if a.IsInput() || f.IsProcedure() {
			passed = append(passed, i)
		}
	}
	positions := make([]int, len(names))
	for i, name := range names {
		switch last := len(passed) - 1; {
		case name != "":
			positions[i] = slices.IndexFunc(f.Args, func(a Argument) bool { return a.Name == name && (a.IsInput() || f.IsProcedure()) })
			if positions[i] < 0 || slices.Contains(positions[:i], positions[i]) {
				return nil
			}
		case i <= last:
			positions[i] = passed[i]
		case spread && last >= 0 && f.Args[passed[last]].Mode == "v":
			positions[i] = passed[last]
		default:
			return nil
		}
	}
	if slices.ContainsFunc(passed, func(i int) bool { return !slices.Contains(positions, i) && f.Args[i].Default == "" }) {
		return nil
	}
	return positions
}

// Functions returns every function and procedure that a name can mean.
func (s Schema) Functions(schema, name string) ([]*Function, error) {
	return s.functions.get(qualified{schema, name}, func() (found []*Function, err error) {
		if s.StandIn != nil {
			return nil, pgerr.New(pgerrcode.ConnectionFailure, "%q cannot be called while the home node is unreachable", name)
		}
		query := "SELECT sherd.describe_functions(ARRAY(SELECT oid FROM pg_catalog.pg_proc WHERE proname = " + utf8Param(1) + "::pg_catalog.name AND "
		if schema == "" {
			err = queryJSON(s.Home, &found, query+"pg_catalog.pg_function_is_visible(oid)))", hexText(name))
			return found, err
		}
		err = queryJSON(s.Home, &found, query+"pronamespace = sherd.schema_named("+utf8Param(2)+")))", hexText(name), hexText(schema))
		return found, err
	})
}

// Structure is what a type is made of.
type Structure struct {
	// Fields is not nil for a composite type.
	Fields []Column
	// Element is set for an array, and Array for a type that has one.
	Element, Array uint32
}

// Structure describes a type that is not a domain.
func (s Schema) Structure(oid uint32) (*Structure, error) {
	return s.structures.get(oid, func() (found *Structure, err error) {
		err = queryJSON(s.Home, &found, "SELECT sherd.describe_structure($1)", formatOID(oid))
		return found, err
	})
}

// Coercion is the least that it takes to turn one type into another.
type Coercion uint8

// The kinds of coercion.
const (
	Implicit Coercion = iota
	Assignment
	Explicit // or there is no cast at all
)

// Coercion compares two types that are not domains.
func (s Schema) Coercion(from, to uint32) (Coercion, error) {
	if from == to {
		return Implicit, nil
	}
	return s.coercions.get([2]uint32{from, to}, func() (c Coercion, err error) {
		err = queryJSON(s.Home, &c, "SELECT sherd.coercion($1, $2)", formatOID(from), formatOID(to))
		return c, err
	})
}

func formatOID(oid uint32) string { return strconv.FormatUint(uint64(oid), 10) }
