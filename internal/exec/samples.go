package exec

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/sql"
)

// Planning takes tens of microseconds for each value in a statement. So two kinds of long statement, which
// seldom have one shape twice, are planned from a short sample: a list after IN, and the rows of an INSERT.

func (s *Statement) hasRuns() bool {
	return slices.ContainsFunc(s.literals, func(l sql.Literal) bool { return l.Run })
}

// withoutRuns returns the statement to plan in the place of s.
func (s *Statement) withoutRuns() *Statement {
	short := &Statement{Declared: s.Declared, view: s.view}
	short.Text, short.literals = sql.WithoutRuns(s.Text, s.literals)
	return short
}

// unfold gives s the shape that has each of its literals.
func (s *Statement) unfold() {
	var shape sql.Shape
	shape.Scan(s.Text)
	s.take(&shape)
}

// compileSample returns the sample of an INSERT of many rows, and its variant. Those are nil for any other
// statement, and if planning the statement itself can give an error its place.
func (r *Runner) compileSample(s *Statement, options plan.Options) (*Statement, *variant, error) {
	rows := s.splitRows()
	if rows == nil {
		return nil, nil, nil
	}
	sample := &Statement{}
	if r.Read(sample, rows.Sample(), nil) != nil || sample.hasRuns() {
		return nil, nil, nil
	}
	sample.view, options.Sample = s.view, true
	v, err := r.compile(sample, &Args{Params: make([][]byte, 2*len(rows.Varying))}, options)
	if err != nil && r.survives(err) {
		return nil, nil, nil
	}
	return sample, v, pgerr.KeepPosition(err, sample.Text, s.Text)
}

// survives reports whether the transaction can go on after an error in planning.
func (r *Runner) survives(err error) bool {
	e := pgerr.From(err)
	if _, instead := errors.AsType[substituted](err); instead || e.Routine == "" && e.Code == pgerrcode.FeatureNotSupported {
		return true
	}
	return (strings.HasPrefix(e.Code, "42") || strings.HasPrefix(e.Code, "22")) && r.Txn.First() == nil
}

// planFor returns the plan for s, and the variant that it comes from.
func (r *Runner) planFor(s *Statement, args *Args, options plan.Options) (*variant, *plan.Plan, error) {
	sample, v, err := r.compileSample(s, options)
	if v != nil {
		if p := v.plan.Repeat(s.rows, sample.literal); p != nil {
			return v, p, nil
		}
	}
	if err == nil {
		v, err = r.compile(s, args, options)
	}
	if err != nil {
		return nil, nil, err
	}
	return v, v.plan, nil
}

func (s *Statement) splitRows() *sql.Rows {
	if !s.split {
		if s.split = true; len(s.Declared) == 0 && len(s.literals) > 1 {
			s.rows = sql.SplitRows(s.Text)
		}
	}
	return s.rows
}

func (x *run) isRun(v plan.Value) bool {
	return v.Source == plan.Literal && x.stmt.literals[v.Index].Run
}

// eachMember reports whether v is a run, and then calls use with each of its values, in a buffer that it reuses.
func (x *run) eachMember(v plan.Value, use func(value []byte)) bool {
	if !x.isRun(v) {
		return false
	}
	value := make([]byte, 0, 64)
	for member := range x.stmt.literals[v.Index].Members(x.stmt.Text) {
		value = x.appendEncoded(value[:0], member.Value(x.stmt.Text))
		use(value)
	}
	return true
}

// firstFault returns the error of a bad constant in rows that no one node has read all of, or else err. PostgreSQL finds those before it writes.
func (x *run) firstFault(err error) error {
	code := pgerr.From(err).Code
	if x.plan == nil || len(x.plan.Main.Rows) < 2 || x.stmt.view.StandIn != nil || x.Txn.Holds(catalog.HomeID) || x.Txn.TiedToHome() || !slices.Contains([]string{"22", "23", "42"}, code[:2]) {
		return err
	}
	fault := x.Txn.Borrow(x.home(), func(c *node.Conn) error {
		_, err := c.Describe(x.stmt.Text, x.stmt.Declared)
		return err
	})
	if fault != nil && pgerr.From(fault).Position > 0 {
		return fault
	}
	return err
}
