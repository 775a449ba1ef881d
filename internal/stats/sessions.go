package stats

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// The process id that a client is told is its coordinator's number and then pidBits of its own.
// It is at least FirstPID, and so that of no process.
const (
	pidBits  = 20
	FirstPID = 8 << pidBits
	// Coordinators bounds their numbers.
	Coordinators = (1<<31 - FirstPID) >> pidBits
)

// The states of a session, as in pg_stat_activity.
const (
	Active        = "active"
	Idle          = "idle"
	InTransaction = "idle in transaction"
	Aborted       = "idle in transaction (aborted)"
)

// Sessions is a coordinator's clients.
type Sessions struct {
	mu    sync.Mutex
	byPID map[uint32]*Session
	last  uint32
}

// Control is what other goroutines may do with a session.
type Control interface {
	Cancel()
	Terminate()
	// Backends returns the ids of the nodes that it has connections to, each with the process id there.
	Backends() [][2]int64
}

// Identity is what never changes about a session.
type Identity struct {
	PID      uint32    `json:"pid"`
	Database string    `json:"datname"`
	Role     string    `json:"usename"`
	RoleOID  uint32    `json:"usesysid"`
	Address  string    `json:"client_addr,omitempty"`
	Port     int       `json:"client_port,omitempty"`
	Started  time.Time `json:"backend_start,omitzero"`
}

// Activity is what does.
type Activity struct {
	Application      string    `json:"application_name"`
	State            string    `json:"state,omitempty"`
	Query            string    `json:"query"`
	TransactionStart time.Time `json:"xact_start,omitzero"`
	QueryStart       time.Time `json:"query_start,omitzero"`
	StateChange      time.Time `json:"state_change,omitzero"`
}

// Session is one client.
type Session struct {
	Identity
	Control
	// Secret is the key of its cancel requests.
	Secret []byte

	mu       sync.Mutex
	activity Activity
}

// SessionRow is a Session as the views get it.
type SessionRow struct {
	Identity
	Activity
	Backends [][2]int64 `json:"backends,omitempty"`
}

// Add gives a session of the coordinator with this number its PID.
func (ss *Sessions) Add(s *Session, coordinator int32) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byPID == nil { // an earlier coordinator may have had the number
		ss.byPID, ss.last = map[uint32]*Session{}, rand.Uint32()
	}
	for s.PID == 0 || ss.byPID[s.PID] != nil {
		ss.last++
		s.PID = FirstPID + uint32(coordinator)<<pidBits + ss.last%(1<<pidBits)
	}
	ss.byPID[s.PID] = s
}

// Remove follows the end of a session.
func (ss *Sessions) Remove(s *Session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	delete(ss.byPID, s.PID)
}

// Find returns nil if there is no such session.
func (ss *Sessions) Find(pid uint32) *Session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.byPID[pid]
}

// All returns them in no order.
func (ss *Sessions) All() []*Session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.Collect(maps.Values(ss.byPID))
}

// List returns what they are doing.
func (ss *Sessions) List() (rows []SessionRow) {
	for _, s := range ss.All() {
		a := s.Activity()
		a.Query = strings.ToValidUTF8(a.Query, "?")
		rows = append(rows, SessionRow{s.Identity, a, s.Backends()})
	}
	return rows
}

// Activity returns what the session is doing.
func (s *Session) Activity() Activity {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activity
}

// Begin notes that a statement starts. first says that its transaction does too.
func (s *Session) Begin(query string, now time.Time, first bool) {
	if len(query) > MaxText {
		query = strings.Clone(query[:MaxText])
	}
	s.mu.Lock()
	a := &s.activity
	if a.State, a.Query, a.QueryStart, a.StateChange = Active, query, now, now; first || a.TransactionStart.IsZero() {
		a.TransactionStart = now
	}
	s.mu.Unlock()
}

// Rest notes that the session has waited for its client since then.
func (s *Session) Rest(state, application string, since time.Time) {
	s.mu.Lock()
	a := &s.activity
	if a.State, a.Application, a.StateChange = state, application, since; state == Idle {
		a.TransactionStart = time.Time{}
	}
	s.mu.Unlock()
}
