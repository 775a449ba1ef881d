package stats

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// maxStatements bounds the Statements. Beyond it, the half that has taken least time is dropped.
const maxStatements = 5000

// Statements counts statements by database, role, shape and tier.
type Statements struct {
	mu  sync.Mutex
	all map[statementKey]*Statement
}

type statementKey struct {
	database string
	role     uint32
	id       int64
	tier     int
}

// Statement is the counts of one.
type Statement struct {
	statementKey
	query, hint                      string
	calls, errors, rows, total, most atomic.Int64
	dropped                          atomic.Bool
}

// Counted reports whether st is still among the Statements, so that whoever has kept it need not Find it again.
func (st *Statement) Counted() bool { return st != nil && !st.dropped.Load() }

// Find returns the counts of a shape. describe gives the text and the hint of a new one.
func (s *Statements) Find(database string, role uint32, shape []byte, tier int, describe func() (query, hint string)) *Statement {
	id := fnv.New64a()
	_, _ = id.Write(shape) // it cannot fail
	key := statementKey{database, role, int64(id.Sum64()), tier}
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.all[key]; st != nil {
		return st
	}
	if s.all == nil {
		s.all = map[statementKey]*Statement{}
	} else if len(s.all) >= maxStatements {
		s.drop(slices.SortedFunc(maps.Values(s.all), func(a, b *Statement) int { return cmp.Compare(a.total.Load(), b.total.Load()) })[:maxStatements/2])
	}
	query, hint := describe()
	s.all[key] = &Statement{statementKey: key, query: strings.ToValidUTF8(query, "?"), hint: hint}
	return s.all[key]
}

func (s *Statements) drop(list []*Statement) {
	for _, st := range list {
		st.dropped.Store(true)
		delete(s.all, st.statementKey)
	}
}

// Reset forgets all.
func (s *Statements) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drop(slices.Collect(maps.Values(s.all)))
}

func (st *Statement) count(took time.Duration, rows int64, failed bool) {
	st.calls.Add(1)
	st.total.Add(int64(took))
	if failed {
		st.errors.Add(1)
	} else if rows > 0 {
		st.rows.Add(rows)
	}
	for most := st.most.Load(); int64(took) > most && !st.most.CompareAndSwap(most, int64(took)); {
		most = st.most.Load()
	}
}

// StatementRow is a Statement as the views get it. Its times are milliseconds.
type StatementRow struct {
	Database string  `json:"datname"`
	Role     uint32  `json:"userid"`
	ID       int64   `json:"queryid,omitempty"`
	Query    string  `json:"query"`
	Tier     string  `json:"tier"`
	Hint     string  `json:"hint,omitempty"`
	Calls    int64   `json:"calls"`
	Errors   int64   `json:"errors"`
	Rows     int64   `json:"rows"`
	Total    float64 `json:"total"`
	Most     float64 `json:"most"`
}

// List returns those that have been run.
func (s *Statements) List() (rows []StatementRow) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.all {
		if calls := st.calls.Load(); calls > 0 {
			rows = append(rows, StatementRow{st.database, st.role, st.id, st.query, Tiers[st.tier], st.hint,
				calls, st.errors.Load(), st.rows.Load(), float64(st.total.Load()) / 1e6, float64(st.most.Load()) / 1e6})
		}
	}
	return rows
}
