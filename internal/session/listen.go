package session

import (
	"cmp"
	"maps"
	"sync"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/txn"
)

// maxBacklog bounds the bytes of the notifications that wait for one client.
const maxBacklog = 16 << 20

// listener is the part of a session that has run LISTEN. A notification is never
// dropped in silence: a session that may have missed one is ended.
type listener struct {
	hub *hub
	// wanted is as of the open transaction, and tuned as the hub knows it. Neither is edited in place.
	wanted, tuned channels
	listens       int // counts the LISTEN statements
	// notified says that the session has run NOTIFY or pg_notify, and should hear it before it is ready again.
	notified bool

	// turn is the right to write to the client. The session gives it up only between transactions.
	turn    sync.Mutex
	resting bool // the session has given it up
	closed  bool // guarded by turn
	news    chan struct{}

	mu      sync.Mutex
	backlog []node.Notification
	size    int
	lost    *pgerr.Error
}

func (s *Session) listen(channel string) error {
	if s.listener == nil {
		l := &listener{news: make(chan struct{}, 1)}
		var err error
		if l.hub, err = s.hubs.join(s.runner.DB, l); err != nil {
			return err
		}
		l.turn.Lock()
		s.listener = l
		go s.deliverAtRest(l)
	}
	s.retune(func(c channels) {
		if s.listener.listens++; c[channel] == 0 {
			c[channel] = s.listener.listens
		}
	})
	return nil
}

// unlisten takes an empty name for every channel.
func (s *Session) unlisten(channel string) {
	if s.listener != nil {
		s.retune(func(c channels) {
			maps.DeleteFunc(c, func(name string, _ int) bool { return channel == "" || name == channel })
		})
	}
}

// retune edits the channels as part of the transaction.
func (s *Session) retune(edit func(channels)) {
	l := s.listener
	before := l.wanted
	l.wanted = channels{}
	maps.Copy(l.wanted, before)
	edit(l.wanted)
	s.runner.Txn.AddHook(txn.Hook{Committing: func() error { return l.tune(false) }, Undone: func() { l.wanted = before }})
}

func (l *listener) tune(always bool) error {
	if !always && maps.Equal(l.tuned, l.wanted) {
		return nil
	}
	if err := l.hub.tune(l, l.tuned, l.wanted); err != nil {
		l.lose(err)
		return l.failure()
	}
	l.tuned = l.wanted
	return nil
}

func (l *listener) push(n node.Notification) {
	l.mu.Lock()
	defer l.mu.Unlock()
	const overhead = 32
	if l.size += overhead + len(n.Channel) + len(n.Payload); l.size > maxBacklog {
		l.lost = pgerr.New(pgerrcode.ProgramLimitExceeded, "too many notifications are waiting for this session").WithSeverity("FATAL").
			WithHint("Keep its transactions short, and keep reading from the connection.")
	}
	if l.lost == nil {
		l.backlog = append(l.backlog, n)
	}
	l.signal()
}

func (l *listener) lose(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lost = cmp.Or(l.lost, pgerr.New(pgerrcode.ConnectionFailure, "lost the connection that brings notifications").
		WithSeverity("FATAL").WithDetail("%s", pgerr.From(cause).Message))
	l.signal()
}

func (l *listener) signal() {
	select {
	case l.news <- struct{}{}:
	default:
	}
}

func (l *listener) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lost == nil {
		return nil
	}
	return l.lost
}

// deliver writes the backlog. The caller has the turn.
func (s *Session) deliver(l *listener) error {
	l.mu.Lock()
	backlog := l.backlog
	l.backlog, l.size = nil, 0
	l.mu.Unlock()
	for _, n := range backlog {
		s.out.Send(&pgproto3.NotificationResponse{Channel: s.runner.Charset.Show(n.Channel), Payload: s.runner.Charset.Show(n.Payload)})
	}
	return l.failure()
}

func (s *Session) deliverAtRest(l *listener) {
	for done := false; !done; {
		<-l.news
		l.turn.Lock()
		if done = l.closed; !done {
			if err := s.deliver(l); err != nil {
				s.out.Send((*pgproto3.ErrorResponse)(pgerr.From(err)))
				done = true
			}
			_ = s.Flush() // the failure sticks
		}
		l.turn.Unlock()
	}
}

// catchUp delivers what has come during a transaction that has now ended.
func (s *Session) catchUp() error {
	l := s.listener
	err := l.tune(l.notified) // a commit that failed may have tuned it
	l.notified = false
	return cmp.Or(s.deliver(l), err)
}

// takeTurn ends the session's rest. It fails if a notification may have been missed.
func (s *Session) takeTurn() error {
	l := s.listener
	if l == nil || !l.resting {
		return nil
	}
	l.turn.Lock()
	l.resting = false
	return l.failure()
}

func (s *Session) closeListener() {
	l := s.listener
	if l == nil {
		return
	}
	_ = s.takeTurn() // the session is ending anyway
	l.closed, s.listener = true, nil
	l.turn.Unlock()
	l.signal()
	if last := s.hubs.leave(l.hub, l); !last && len(l.tuned) > 0 {
		_ = l.hub.tune(l, l.tuned, nil) // at worst, the hub fills a backlog that nobody reads
	}
}
