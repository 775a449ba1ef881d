package routine

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// A jump is the EXIT, CONTINUE or RETURN that a statement has ended with, or nil.
type jump = *plpgsql.Exit

var returning = &plpgsql.Exit{Label: "\x00"}

func (f *frame) statements(list []plpgsql.Stmt) (j jump, err error) {
	for i := 0; i < len(list) && j == nil && err == nil; i++ {
		j, err = f.statement(list[i])
	}
	if !f.runsAhead() {
		err = f.settle(err)
	}
	return j, err
}

// completely is statements, with none left waiting.
func (f *frame) completely(list []plpgsql.Stmt) (jump, error) {
	j, err := f.statements(list)
	return j, f.settle(err)
}

// overtakes reports whether s may start while earlier statements wait.
func (f *frame) overtakes(s plpgsql.Stmt) bool {
	switch s := s.(type) {
	case *plpgsql.Execute:
		return s.Static != nil
	case *plpgsql.Assign, *plpgsql.If, *plpgsql.Loop, *plpgsql.Exit:
		return f.runsAhead()
	}
	return false
}

func (f *frame) statement(s plpgsql.Stmt) (j jump, err error) {
	if !f.overtakes(s) {
		if err := f.settle(nil); err != nil {
			return nil, err
		}
	}
	f.at = s.At()
	switch s := s.(type) {
	case *plpgsql.Block:
		return f.block(s)
	case *plpgsql.If:
		return f.branch(s)
	case *plpgsql.Loop:
		return f.loop(s)
	case *plpgsql.Exit:
		var taken bool
		if taken, err = f.test(s.When); taken {
			j = s
		}
	case *plpgsql.Return:
		if err = f.give(s); f.returned {
			j = returning
		}
	case *plpgsql.Raise:
		return nil, f.raise(s)
	default:
		err = f.act(s)
	}
	return j, f.located(err)
}

// act runs the statements that go on to the next.
func (f *frame) act(s plpgsql.Stmt) error {
	switch s := s.(type) {
	case *plpgsql.Assign:
		return f.assign(s)
	case *plpgsql.Execute:
		return f.execute(s)
	case *plpgsql.Assert:
		return f.assert(s)
	case *plpgsql.Diagnostics:
		return f.diagnostics(s)
	case *plpgsql.Open:
		return f.open(s)
	case *plpgsql.Fetch:
		return f.fetch(s)
	case *plpgsql.Close:
		return f.closeCursor(s.Var)
	}
	return f.end(s.(*plpgsql.End))
}

func (f *frame) end(s *plpgsql.End) error {
	switch {
	case f.atomic > 0 && f.atomic == f.guards:
		return pgerr.New(pgerrcode.InvalidTransactionTermination, "cannot %s while a subtransaction is active", map[bool]string{true: "commit", false: "roll back"}[s.Commit])
	case f.atomic > 0:
		return pgerr.New(pgerrcode.InvalidTransactionTermination, "invalid transaction termination")
	case f.unreached != nil:
		return f.unreached
	}
	f.clock.ended = true
	return f.host.End(s.Commit, s.Chain)
}

// located adds the running statement to the context of an error that it has caused.
func (f *frame) located(err error) error {
	if err == nil {
		return nil
	}
	e := *pgerr.From(err)
	if e.Position = 0; e.Where != "" {
		e.Where += "\n"
	}
	e.Where += f.context()
	return &e
}

func (f *frame) block(b *plpgsql.Block) (j jump, err error) {
	f.at.Kind = "statement block local variable initialization"
	for _, v := range b.Vars {
		if err := f.declare(v); err != nil {
			return nil, f.located(err)
		}
	}
	if b.Handlers == nil {
		j, err = f.completely(b.Body)
	} else {
		j, err = f.guarded(b)
	}
	if j != nil && j.Label == b.Label && b.Label != "" {
		j = nil
	}
	return j, err
}

func (f *frame) branch(s *plpgsql.If) (jump, error) {
	if s.Subject != nil {
		subject, err := f.evaluate(s.Subject)
		if err != nil {
			return nil, f.located(err)
		}
		f.kinds[s.Temporary.Slot], f.values[s.Temporary.Slot] = anything, subject
	}
	for _, b := range s.Branches {
		if taken, err := f.test(b.Condition); err != nil {
			return nil, f.located(err)
		} else if taken {
			return f.statements(b.Body)
		}
	}
	if s.Exhaustive {
		return nil, f.located(pgerr.New(pgerrcode.CaseNotFound, "case not found").WithHint("CASE statement is missing ELSE part."))
	}
	return nil, nil
}
