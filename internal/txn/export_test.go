package txn

// NewGID returns a decision's id, and the name of a prepared transaction that waits for it.
func NewGID(secret string, decider int32, backend uint32, participant int32) (id [16]byte, name string) {
	g := newNames(secret).gid(decider, backend, participant, newDecision())
	return g.decision, g.name
}
