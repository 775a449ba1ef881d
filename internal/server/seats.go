package server

import (
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/pgerr"
	"sherd/internal/ram"
)

// seats holds this coordinator's clients to its own limit, and to the CONNECTION LIMIT of roles and databases.
type seats struct {
	limit int
	// sockets also counts those that have yet to log in, and cancel requests.
	sockets atomic.Int64

	mu    sync.Mutex
	taken map[seat]int
}

// seat is a role or a database. The zero one counts all clients.
type seat struct{ kind, name string }

// lobby is how many sockets there may be beyond the limit.
const lobby = 256

// roomForClients leaves a quarter of the files to the nodes and to spills, and most of the memory to statements.
func roomForClients() int {
	files := syscall.Rlimit{Cur: 1024}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) // the default stands
	return ram.Share(128<<10, max(int(min(files.Cur, 1<<20))/4*3-lobby, lobby))
}

// enter counts a socket, if there is room.
func (s *seats) enter() bool {
	room := s.sockets.Add(1) <= int64(s.limit+lobby)
	if !room {
		s.sockets.Add(-1)
	}
	return room
}

func tooManyClients() *pgerr.Error {
	return pgerr.New(pgerrcode.TooManyConnections, "sorry, too many clients already").WithHint("Raise --max-clients, or start another coordinator.")
}

// turnAway cannot block, since a new socket's buffer is empty.
func turnAway(socket net.Conn) {
	message, _ := (*pgproto3.ErrorResponse)(tooManyClients().WithSeverity("FATAL")).Encode(nil)
	_, _ = socket.Write(message)
	_ = socket.Close()
}

// take counts a client until vacate is called.
func (s *seats) take(role, database string, a account) (vacate func(), err error) {
	wanted, limits := []seat{{"role", role}, {"database", database}, {}}, []int{a.roleLimit, a.databaseLimit}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.taken[seat{}] >= s.limit {
		return nil, tooManyClients()
	}
	for i, limit := range limits {
		if w := wanted[i]; limit >= 0 && s.taken[w] >= limit {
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
