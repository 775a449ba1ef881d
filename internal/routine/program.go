package routine

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/plan"
	"sherd/internal/plpgsql"
)

// program is a parsed routine for one choice of argument and result types, and what its runs have found out.
type program struct {
	*plan.Call
	body *plpgsql.Body
	// args holds the index in Function.Args of each of the body's arguments.
	args []int

	// What follows holds while names mean what they do in scope.
	scope  *catalog.Scope
	types  []*kind   // by slot
	linked []*linked // by the index of the SQL
}

func (in *Interpreter) newProgram(call *plan.Call) (*program, error) {
	fn := *call.Function
	fn.Config = slices.Concat([]string{plpgsql.ConflictSetting + "=" + in.host.Setting(plpgsql.ConflictSetting)}, fn.Config)
	body, args, err := plpgsql.ParseFunction(&fn)
	return &program{Call: call, body: body, args: args}, err
}

// maxPrograms bounds what a session keeps. Each change to the catalog leaves its programs behind.
const maxPrograms = 64

func (in *Interpreter) program(call *plan.Call) (*program, error) {
	if p := in.programs[call.Function]; p != nil && p.Equal(call) {
		return p, nil
	}
	if in.programs == nil || len(in.programs) >= maxPrograms {
		in.programs = map[*catalog.Function]*program{}
	}
	p, err := in.newProgram(call)
	if err == nil {
		in.programs[call.Function] = p
	}
	return p, err
}

// schema returns the catalog as the frame's next statement will see it.
func (f *frame) schema() (catalog.Schema, error) {
	view, err := f.runner.View()
	if err == nil && view.Scope != f.scope {
		f.scope, f.types, f.linked = view.Scope, make([]*kind, len(f.body.Vars)), make([]*linked, len(f.body.SQL))
	}
	return view.Schema, err
}
