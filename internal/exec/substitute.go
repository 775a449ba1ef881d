package exec

import (
	pg "github.com/pganalyze/pg_query_go/v6"
)

// Substitute is what runs in place of a statement that depends on state which only the session has.
// It holds for one execution, and takes the same parameters.
type Substitute struct {
	Text string
	// Verb is set if the statement is a write that changes no row. The rows of Text then
	// stand for those of a rule, which only the simple protocol shows.
	Verb string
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
