package exec

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/pgerr"
)

// Substitute is what runs in place of a statement that depends on state which only the session has.
// It holds for one execution, and takes the same parameters.
type Substitute struct {
	Text string
	// Verb is set if the statement is a write that changes no row. The rows of Text then
	// stand for those of a rule, which only the simple protocol shows.
	Verb string
	// Run, if it is set, does the work instead of Text. It gets the types of the parameters.
	Run func(types []uint32, args *Args, sink Sink) (Result, error)
}

// substituted ends the planning of a statement that has a Substitute.
type substituted struct{ *Substitute }

func (substituted) Error() string { return "the statement has a substitute" }

func (r *Runner) checkSubstitute(tree *pg.Node) error {
	if r.Substitute == nil {
		return nil
	}
	substitute, err := r.Substitute(tree)
	if substitute != nil && err == nil {
		return substituted{substitute}
	}
	return err
}

func (r *Runner) runInstead(substitute *Substitute, s *Statement, args *Args, sink Sink, explain *explainer) (Result, error) {
	if substitute.Run != nil {
		if explain != nil {
			return Result{}, pgerr.Unsupported("this statement cannot be explained").WithHint("The coordinator carries it out on every node.")
		}
		result, err := substitute.Run(s.description.ParamTypes, args, sink)
		return result, withoutPosition(err)
	}
	var instead Statement
	if err := r.Read(&instead, substitute.Text, s.description.ParamTypes); err != nil {
		return Result{}, err
	}
	if substitute.Verb != "" && !args.Describe {
		sink = Discard
	}
	result, err := r.execute(&instead, args, sink, explain)
	if substitute.Verb != "" {
		result = Result{Verb: substitute.Verb}
	}
	return result, withoutPosition(err)
}
