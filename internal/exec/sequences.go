package exec

import (
	"encoding/json"
	"strings"
	"sync/atomic"

	"sherd/internal/catalog"
	"sherd/internal/node"
)

// sequences is the session's currval and lastval. Sequences advance on the home
// node, but in whichever back end the session has at the time, so the state is read
// back after each use and passed to whatever asks for it.
type sequences struct {
	user    uint64
	conn    *node.Conn             // the back end that was used last
	Current map[string]json.Number `json:"current"`
	Last    json.Number            `json:"last,omitempty"`
	// clearing says that conn has yet to return any state since claim queued its clearing.
	clearing bool
	// fresh has those whose Current has yet to be secured.
	fresh []freshValue
}

// freshValue is a sequence, and what sherd.logged_ahead said of it after a draw.
type freshValue struct{ sequence, logged string }

var (
	lastSequenceUser atomic.Uint64
	discardStatement = node.Prepared("DISCARD SEQUENCES")
	stateStatement   = node.Prepared("SELECT * FROM sherd.sequence_state($1)")
	// Its last column says whether the transaction has written, as by logging values, and will commit synchronously.
	loggedStatement = node.Prepared(`SELECT sherd.logged_ahead($1), (SELECT seqcache FROM pg_catalog.pg_sequence WHERE seqrelid OPERATOR(pg_catalog.=) $1::pg_catalog.regclass),
		pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL AND pg_catalog.current_setting('synchronous_commit') OPERATOR(pg_catalog.=) ANY ('{on,remote_apply}')`)
)

// claim queues the clearing of any state in c's back end that is not this session's latest.
func (s *sequences) claim(c *node.Conn) {
	if c.SequenceUser != 0 && (c.SequenceUser != s.user || c != s.conn) {
		c.Queue(&discardStatement)
		s.clearing = true
	}
	c.SequenceUser, s.conn = s.user, c
}

// disown queues the clearing of the state that DDL has left in a worker's back end, where currval would find it.
func disown(c *node.Conn) {
	if c.SequenceUser != 0 {
		c.Queue(&discardStatement)
		c.SequenceUser = 0
	}
}

// record is note for a value that has yet to be secured.
func (s *sequences) record(name, value, logged []byte) {
	s.clearing = false
	if s.note(string(name), value); len(name) > 0 {
		s.fresh = append(s.fresh, freshValue{string(name), string(logged)})
	}
}

// note keeps a sequence's currval, or lastval if the name is empty.
func (s *sequences) note(name string, value []byte) {
	if name == "" {
		s.Last = json.Number(value)
		return
	}
	if s.Current == nil {
		s.Current = map[string]json.Number{}
	}
	s.Current[name] = json.Number(value)
}

// secureSequences must come between drawing values and any commit on a worker that may rest on them.
func (r *Runner) secureSequences() error {
	fresh := r.sequences.fresh
	if len(fresh) == 0 {
		return nil
	}
	r.sequences.fresh = fresh[:0]
	for _, f := range fresh {
		// A transaction that has changed the catalog commits on the home node, and a temporary sequence ends with it.
		if r.Changed() || strings.HasPrefix(f.sequence, "pg_temp") {
			continue
		}
		if err := r.SecureSequence(f.sequence, f.logged, false); err != nil {
			return err
		}
	}
	return nil
}

// recordSequence notes a row of harvestStatement, as the node has sent it.
func (r *Runner) recordSequence(state [][]byte) {
	r.sequences.record([]byte(r.Charset.Read(string(state[0]))), state[1], state[2])
}

func (s *sequences) known() []byte {
	known, _ := json.Marshal(s) // the numbers are the nodes' own
	return known
}

// DiscardSequences forgets the session's currval and lastval.
func (r *Runner) DiscardSequences() { r.sequences = sequences{user: r.sequences.user} }

// harvestStatement reads back the state of the named sequences, or if names is nil, of all in use.
func harvestStatement(names []string) *node.Statement {
	stmt := stateStatement.With(catalog.ArrayLiteral(names))
	if names == nil {
		stmt.Params[0] = nil
	}
	return stmt
}

func (x *run) sequenceNames() []string {
	var names []string
	for _, v := range x.plan.Sequences {
		if name, _ := x.value(v); name != nil {
			names = append(names, x.Charset.Read(string(name)))
		}
	}
	return names
}

// Aborted says that a statement has failed, and may have left a back end's sequence state uncleared.
func (r *Runner) Aborted() {
	if r.sequences.fresh = nil; r.sequences.clearing {
		r.sequences.conn = nil
	}
}
