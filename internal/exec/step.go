package exec

import "sherd/internal/catalog"

// Draws reports whether the step takes sequence values, which it does before any step of its batch has run.
func (s *Step) Draws() bool { return len(s.run.plan.Main.Draws) > 0 }

// Undoable reports whether a rollback would leave no sign that the step has run, such as a notice or a gap in a sequence.
func (s *Step) Undoable() bool {
	return !s.Draws() && !s.run.plan.Has(catalog.Volatile|catalog.UsesHome|catalog.UsesSequences) && (!s.run.plan.Writes || !setsOffCode(*s))
}
