// Package routine runs the SQL and PL/pgSQL routines that no one node can. It follows
// their control flow, and has the session plan and run each of their statements.
//
// A routine is parsed once (program.go). Each piece of its SQL is linked when it is first
// reached, which turns variables into parameters (link.go). PostgreSQL evaluates every
// expression and cast, except the simplest, whose round trips would cost most (simple.go).
package routine

import (
	"strings"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// Host is the session that routines run in.
type Host interface {
	// Enter opens the transaction, and reports whether the client's statement has it to itself.
	Enter() (alone bool)
	// Run runs a statement of any kind.
	Run(stmt *exec.Statement, args *exec.Args, sink exec.Sink) (exec.Result, error)
	// End ends the transaction and starts the next.
	End(commit, chain bool) error
	// With calls use with settings in force.
	With(settings map[string]string, use func() error) error
	// AsOwner calls use with the rights of a routine's owner.
	AsOwner(f *catalog.Function, use func() error) error
	// Setting returns a setting's value, or "" if the session has not chosen one.
	Setting(name string) string
	// Notify sends the client a notice.
	Notify(notice *pgerr.Error)
}

// Interpreter runs one session's routines.
type Interpreter struct {
	host   Host
	runner *exec.Runner

	programs map[*catalog.Function]*program
	// top is the innermost running routine.
	top   *frame
	depth int
	// atomic counts what forbids ending the transaction: a block of the client's, calls of functions, and EXCEPTION blocks.
	atomic  int
	clock   statementClock
	cursors int
	splits  []split
	// unreached is the error that PostgreSQL would meet if it read a running FOR to its end, as it does before the transaction ends.
	unreached error
	// fetched holds query.fetched of the open cursors, by their names.
	fetched map[string]*shape
}

// New returns the Interpreter of a session.
func New(host Host, runner *exec.Runner) *Interpreter {
	return &Interpreter{host: host, runner: runner, fetched: map[string]*shape{}}
}

// maxDepth bounds how deep routines call each other.
const maxDepth = 400

// Do runs a DO block.
func (in *Interpreter) Do(body string) error {
	f := &catalog.Function{Signature: "inline_code_block", Kind: "p", Volatility: "v", Language: "plpgsql", Body: body, Executable: true}
	p, err := in.newProgram(&plan.Call{Function: f})
	if err != nil {
		return err
	}
	// Unlike a routine, it has not been checked by PostgreSQL yet.
	if _, err := in.consultHome("DO " + sql.QuoteLiteral(p.body.Inert)); err != nil {
		e := *pgerr.From(err)
		e.Position = 0
		return &e
	}
	return in.invoke(p, nil, func(f *frame) error { return f.call(nil, func([][]byte) error { return nil }) })
}

// consultHome runs a statement there, without bringing the node into the transaction.
func (in *Interpreter) consultHome(text string) (result node.Result, err error) {
	view, err := in.runner.View()
	if err != nil {
		return result, err
	}
	err = in.runner.Txn.Consult(view.Map.Home(), func(c *node.Conn) (err error) {
		result, err = c.Query(text)
		return err
	})
	return result, err
}

// Call runs a routine. args holds a value for each of its arguments, and emit gets the
// rows of its result. All values are text.
func (in *Interpreter) Call(call *plan.Call, args [][]byte, emit func(row [][]byte) error) error {
	fn := call.Function
	if !fn.Executable {
		kind := map[bool]string{false: "function", true: "procedure"}[fn.IsProcedure()]
		return pgerr.New(pgerrcode.InsufficientPrivilege, "permission denied for %s %s", kind, fn.Name)
	}
	for i, a := range fn.Args {
		if fn.Strict && a.IsInput() && args[i] == nil {
			return nil
		}
	}
	p, err := in.program(call)
	if err != nil {
		return err
	}
	var passed objects
	for i, t := range call.Args {
		passed.note(t.Base, args[i])
	}
	return in.invoke(p, passed, func(f *frame) error { return f.call(args, emit) })
}

// invoke gives use a frame of p, with the rights and the settings that p asks for.
func (in *Interpreter) invoke(p *program, passed objects, use func(*frame) error) error {
	if in.depth >= maxDepth {
		return pgerr.New(pgerrcode.StatementTooComplex, "stack depth limit exceeded").WithDetail("Routines that span nodes can nest %d deep.", maxDepth)
	}
	f, fn := &frame{Interpreter: in, program: p, caller: in.top, passed: passed}, p.Function
	atomic, alone := in.atomic, in.host.Enter()
	if !alone && in.depth == 0 || !fn.IsProcedure() || fn.Definer != "" || len(fn.Config) > 0 {
		in.atomic++
	}
	if in.depth == 0 {
		in.clock = statementClock{entered: time.Now(), first: alone}
	}
	in.top, in.depth = f, in.depth+1
	defer func() { in.top, in.depth, in.atomic, in.splits = f.caller, in.depth-1, atomic, nil }()
	f.prefetches = in.atomic > 0
	if err := f.identify(passed); err != nil {
		return err
	}
	run := func() error {
		if len(fn.Config) == 0 {
			return use(f)
		}
		return in.host.With(settingsOf(fn), func() error { return use(f) })
	}
	if fn.Definer == "" {
		return run()
	}
	return in.host.AsOwner(fn, run)
}

func settingsOf(fn *catalog.Function) map[string]string {
	settings := map[string]string{}
	for _, clause := range fn.Config {
		name, value, _ := strings.Cut(clause, "=")
		settings[strings.ToLower(name)] = value
	}
	return settings
}
