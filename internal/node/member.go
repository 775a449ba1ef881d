package node

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// A planned switch goes by the names of sessions on the primary. A superuser's with the name Draining asks the
// coordinators to let their transactions end. Each then renames its own session from Watching.
const (
	Watching = "sherd watch"
	Draining = "sherd drain"
	// Switching is what that session is called once it wants the server stopped.
	Switching = "sherd switchover"

	drainedName = "sherd drained"
)

const (
	calmInterval    = 400 * time.Millisecond
	troubleInterval = 40 * time.Millisecond
)

type role uint8

const (
	unheard role = iota
	lost
	standby
	primary
)

// report is what a server last said of itself.
type report struct {
	role     role
	system   string
	timeline int64
	draining bool
}

// member is one server of a group. A goroutine keeps its report, under the pool's mutex.
type member struct {
	report
	address Address
	reads   *Pool
	nudge   chan struct{}
	stop    context.CancelFunc
}

// enlist starts to watch a server. The caller holds the lock.
func (p *Pool) enlist(address Address) *member {
	ctx, stop := context.WithCancel(context.Background())
	m := &member{address: address, reads: newPool(p.pools, address), nudge: make(chan struct{}, 1), stop: stop}
	m.reads.standby = true
	go p.follow(ctx, m)
	return m
}

func (m *member) dismiss() {
	m.stop()
	go m.reads.trim(0)
}

func (m *member) wake() {
	select {
	case m.nudge <- struct{}{}:
	default:
	}
}

func (p *Pool) follow(ctx context.Context, m *member) {
	w := watcher{pool: p, address: m.address}
	defer w.hangUp()
	for drained := false; ; {
		said, heard := w.ask(ctx, drained)
		p.mu.Lock()
		if ctx.Err() != nil {
			p.mu.Unlock()
			return
		}
		if heard {
			m.report = said
		}
		p.elect()
		g, interval := p.group, calmInterval
		if drained = g.drained; g.draining || g.primary == nil && time.Since(g.lostAt) < switchPatience || len(p.stalled) > 0 && m != g.primary {
			interval = troubleInterval
		}
		p.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-p.pools.closing:
			return
		case <-time.After(interval):
		case <-m.nudge:
			time.Sleep(troubleInterval / 4)
		}
	}
}

// watcher keeps a connection to one server, outside the pool.
type watcher struct {
	pool    *Pool
	address Address
	conn    *Conn
	// wasDraining outlasts the request by one report: a server that stops may end that session first.
	wasDraining bool
}

var reportStatement = Prepared(`SELECT pg_catalog.pg_backend_pid(), (SELECT system_identifier FROM pg_catalog.pg_control_system()),
	CASE WHEN NOT pg_catalog.pg_is_in_recovery() THEN pg_catalog.substr(pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn()), 1, 8) END,
	EXISTS (SELECT FROM pg_catalog.pg_stat_get_activity(NULL) a JOIN pg_catalog.pg_roles r ON r.oid = a.usesysid
	        WHERE rolsuper AND application_name IN ('` + Draining + `', '` + Switching + `')),
	pg_catalog.set_config('application_name', $1, false)`)

// ask returns false if the server has answered, but only to turn the coordinator away.
func (w *watcher) ask(ctx context.Context, drained bool) (said report, heard bool) {
	name := Watching
	if drained {
		name = drainedName
	}
	// It must not keep a database from being dropped.
	if generation := w.pool.pools.generation.Load(); w.conn != nil && (w.conn.generation != generation || !w.conn.Quiet()) {
		w.hangUp()
	}
	if w.conn == nil {
		if err := w.dial(ctx); err != nil {
			return report{role: lost}, !isFull(err)
		}
	}
	_ = w.conn.tcp.SetDeadline(time.Now().Add(silenceLimit))
	result, err := w.conn.Run(reportStatement.With(name))
	// A pooler or a coordinator, which could lead back here, gives itself away by its process id.
	if err != nil || result.Value() != strconv.Itoa(int(w.conn.PID())) {
		w.hangUp()
		return report{role: lost}, true
	}
	row := result.Rows[0]
	asked := string(row[3]) == "t"
	said = report{role: standby, system: string(row[1]), draining: asked || w.wasDraining}
	if w.wasDraining = asked; row[2] != nil {
		said.role = primary
		said.timeline, _ = strconv.ParseInt(string(row[2]), 16, 64) // it is part of a file's name
	}
	return said, true
}

func (w *watcher) dial(ctx context.Context) (err error) {
	p := w.pool
	generation := p.pools.generation.Load()
	w.conn, err = p.dial(ctx, w.address, p.pools.service)
	if pgerr.Is(err, pgerrcode.InvalidCatalogName) { // a worker may have been added to another database alone
		w.conn, err = p.dial(ctx, w.address, Login{Database: p.anyDatabase(), Role: p.pools.service.Role})
	}
	if err == nil {
		w.conn.generation = generation
	}
	return err
}

func (p *Pool) anyDatabase() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	for database := range p.listed {
		if database != "" {
			return database
		}
	}
	return p.pools.service.Database
}

func (w *watcher) hangUp() {
	if w.conn != nil {
		w.conn.close()
	}
	w.conn, w.wasDraining = nil, false
}
