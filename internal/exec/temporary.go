package exec

// Temporary can shape a plan, since a session with temporary objects shares its plans with no other.
func (e *env) Temporary() bool { return e.run.Temporary() }
