package server

import (
	"strconv"
	"sync"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// seats holds this coordinator's clients to the CONNECTION LIMIT of roles and databases.
type seats struct {
	mu    sync.Mutex
	taken map[seat]int
}

type seat struct{ kind, name string }

func connectionLimit(text []byte) int {
	limit, err := strconv.Atoi(string(text))
	if err != nil { // NULL
		return -1
	}
	return limit
}

// take counts a client until vacate is called.
func (s *seats) take(role, database string, a account) (vacate func(), err error) {
	wanted, limits := []seat{{"role", role}, {"database", database}}, []int{a.roleLimit, a.databaseLimit}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, w := range wanted {
		if limits[i] >= 0 && s.taken[w] >= limits[i] {
			return nil, pgerr.New(pgerrcode.TooManyConnections, "too many connections for %s %q", w.kind, w.name)
		}
	}
	s.count(wanted, 1)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.count(wanted, -1)
	}, nil
}

func (s *seats) count(wanted []seat, change int) {
	if s.taken == nil {
		s.taken = map[seat]int{}
	}
	for _, w := range wanted {
		if s.taken[w] += change; s.taken[w] == 0 {
			delete(s.taken, w)
		}
	}
}
