package session

import (
	"crypto/rand"
	"maps"
	"sync"
	"time"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/sql"
)

// Hubs lets all of a coordinator's listening sessions share one connection to the
// home node for each database. The zero value is ready for use.
type Hubs struct {
	mu   sync.Mutex
	hubs map[*cluster.Database]*hub
}

// hub passes a database's notifications to its listeners.
//
// A listener asks for something by a NOTIFY on the hub's own channel. The request
// so has an exact place among the notifications, which come in the order of commits.
type hub struct {
	db      *cluster.Database
	conn    *node.Conn
	channel string
	ended   chan struct{}
	// requests holds a *request for each NOTIFY that is on its way, by payload.
	requests sync.Map

	members map[*listener]bool // guarded by Hubs.mu
	// audiences, by channel, belongs to the hub's goroutine.
	audiences map[string]map[*listener]bool
}

// request changes a listener's channels.
type request struct {
	listener *listener
	from, to channels
	done     chan struct{}
}

// channels numbers each name, from 1, in the order of LISTEN.
type channels map[string]int

// hubHeartbeat is how long a hub waits before it checks that its connection lives.
const hubHeartbeat = 10 * time.Second

func (hs *Hubs) join(db *cluster.Database, l *listener) (*hub, error) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	if hs.hubs[db] == nil {
		conn, err := db.Cluster.Pools.Home().AcquireService(db.Name)
		if err != nil {
			return nil, err
		}
		conn.Pin()
		h := &hub{
			db: db, conn: conn, channel: "sherd_" + rand.Text(), ended: make(chan struct{}),
			members: map[*listener]bool{}, audiences: map[string]map[*listener]bool{},
		}
		if _, err := conn.Query("LISTEN " + sql.QuoteIdent(h.channel)); err != nil {
			conn.Release()
			return nil, err
		}
		if hs.hubs == nil {
			hs.hubs = map[*cluster.Database]*hub{}
		}
		hs.hubs[db] = h
		go func() { hs.end(h, h.run()) }()
	}
	hs.hubs[db].members[l] = true
	return hs.hubs[db], nil
}

// leave stops the hub if l was its last member.
func (hs *Hubs) leave(h *hub, l *listener) (last bool) {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	delete(h.members, l)
	if last = len(h.members) == 0; last {
		hs.forget(h)
		h.conn.Interrupt()
	}
	return last
}

func (hs *Hubs) forget(h *hub) {
	if hs.hubs[h.db] == h {
		delete(hs.hubs, h.db)
	}
}

func (hs *Hubs) end(h *hub, cause error) {
	h.conn.Release()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	hs.forget(h)
	for l := range h.members {
		l.lose(cause)
	}
	close(h.ended)
}

func (h *hub) run() error {
	for {
		arrived := h.conn.AwaitNotifications(hubHeartbeat)
		if len(arrived) == 0 {
			if _, err := h.conn.Query("SELECT"); err != nil {
				return err
			}
		}
		for _, n := range arrived {
			if n.Channel != h.channel {
				for l := range h.audiences[n.Channel] {
					l.push(n)
				}
			} else if r, ok := h.requests.Load(n.Payload); ok {
				if err := h.grant(r.(*request)); err != nil {
					return err
				}
			}
		}
	}
}

func (h *hub) grant(r *request) error {
	named := channels{}
	maps.Copy(named, r.from)
	maps.Copy(named, r.to)
	for channel := range named {
		var err error
		audience := h.audiences[channel]
		if audience == nil {
			audience = map[*listener]bool{}
			h.audiences[channel] = audience
			_, err = h.conn.Query("LISTEN " + sql.QuoteIdent(channel))
		}
		if audience[r.listener] = true; r.to[channel] == 0 {
			delete(audience, r.listener)
		}
		if len(audience) == 0 && err == nil {
			delete(h.audiences, channel)
			_, err = h.conn.Query("UNLISTEN " + sql.QuoteIdent(channel))
		}
		if err != nil {
			return err
		}
	}
	close(r.done)
	return nil
}

// tune changes a listener's channels. By its return, the listener has every
// notification that was committed before the call.
func (h *hub) tune(l *listener, from, to channels) error {
	token, r := rand.Text(), &request{listener: l, from: from, to: to, done: make(chan struct{})}
	h.requests.Store(token, r)
	defer h.requests.Delete(token)
	err := h.db.Cluster.Pools.Home().Service(h.db.Name, func(c *node.Conn) error {
		_, err := c.Query("SELECT pg_notify($1, $2)", h.channel, token)
		return err
	})
	if err != nil {
		return err
	}
	select {
	case <-r.done:
		return nil
	case <-h.ended:
		return l.failure()
	}
}
