package routine

import (
	"cmp"
	"slices"

	"sherd/internal/exec"
	"sherd/internal/plpgsql"
)

// together runs the statements at the head of list in one round trip, if there are several that
// can be. It returns how many it has run.
func (f *frame) together(list []plpgsql.Stmt) (int, error) {
	var (
		steps   []exec.Step
		results replies
		stored  = []*plpgsql.Var{f.body.Found}
	)
	isStatic := func(i int) bool {
		s, ok := list[min(i, len(list)-1)].(*plpgsql.Execute)
		return ok && i < len(list) && s.Static != nil && s.Kind != "CALL"
	}
	for i := 0; isStatic(i) && isStatic(1); i++ {
		// Linking a statement before its turn might fail, or see a record of another shape.
		s := list[i].(*plpgsql.Execute)
		_, err := f.schema()
		l := f.linked[s.Static.Index]
		if err != nil || l == nil || l.stmt.Utility != nil || len(l.assumes) > 0 && (i > 0 && len(stored) > 1 || !f.holds(l.assumes)) ||
			i > 0 && slices.ContainsFunc(l.params, func(p param) bool { return slices.Contains(stored, p.Var) }) || f.checkAllowed(l.tree) != nil {
			break
		}
		params, err := f.paramsOf(l)
		if err != nil {
			break
		}
		args, r := f.start(l.query, params, false)
		var step exec.Step
		if ok, _ := f.runner.Route(&step, &l.stmt, args); !ok || i > 0 && step.Node() != steps[0].Node() {
			break
		}
		steps, results.rows = append(steps, step), append(results.rows, r)
		for _, target := range s.Into {
			stored = append(stored, target.Var)
		}
	}
	if len(steps) < 2 {
		return 0, nil
	}
	failure := f.runner.RunSteps(steps, &results)
	for i, r := range results.rows[:results.done] {
		f.at = list[i].At()
		if err := f.executed(list[i].(*plpgsql.Execute), r); err != nil {
			return i, f.located(cmp.Or(failure, err))
		}
	}
	f.at = list[min(results.done, len(steps)-1)].At()
	return len(steps), f.located(failure)
}

// replies takes the results of statements that travel together.
type replies struct {
	rows []*rows
	done int
}

func (r *replies) Sink(i int) exec.Sink { return r.rows[i] }

func (r *replies) Done(i int, result exec.Result) { r.rows[i].Result, r.done = result, i+1 }
