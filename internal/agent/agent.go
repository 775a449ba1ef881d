// Package agent supervises one PostgreSQL server as a member of a group: a primary and its standbys.
//
// The group's record in etcd (store.go) names the primary, and the one standby that the primary waits
// for at each commit. Two rules keep every acknowledged commit:
//
//   - A standby is named only after the primary has begun to wait for it, and it has caught up.
//     The primary stops waiting only after the name is struck off (lead.go).
//   - Only those two may take the leader's lease. A standby that does becomes the primary in the same
//     etcd transaction, so the old one can no longer strike it off, and can never again acknowledge a commit.
//
// The lease itself only tells when to act. Every other member follows the leader (follow.go).
package agent

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sherd/internal/postgres"
)

// DefaultLease is how long a primary's agent may be silent before a standby takes over.
const DefaultLease = 2 * time.Second

const (
	tick         = 100 * time.Millisecond
	setbackPause = 3 * time.Second
)

// Config describes one member.
type Config struct {
	Etcd *clientv3.Client
	// Group is the same for a primary and its standbys, and differs from that of any other on the same etcd.
	Group string

	Programs postgres.Programs
	Server   postgres.Config
	// Host is the name by which other members reach the server.
	Host string
	// Password is the superuser's. Options are further ones of libpq, for connections to other members.
	Password, Options string
	// Create, if it is set, makes the data folder of a group that has never had one.
	Create func(ctx context.Context) error
	// Ship, if it is set, starts the archiving of the server's log. That is stopped while the folder is repaired.
	Ship func() (stop func())

	Lease  time.Duration // 0 for DefaultLease
	Logger *slog.Logger
}

// groupSettings are what replication needs, and what makes its failures show quickly.
var groupSettings = postgres.Settings{
	"wal_log_hints": "on", "full_page_writes": "on", "hot_standby": "on", "hot_standby_feedback": "on",
	"wal_receiver_status_interval": "1s", "wal_retrieve_retry_interval": "200ms", "wal_sender_timeout": "20s", "wal_receiver_timeout": "20s",
	// A query on a standby holds up its replay, and so a promotion, for no longer than this.
	"max_standby_streaming_delay": "2s",
}

// defaultSettings yield to the caller's.
var defaultSettings = postgres.Settings{"wal_keep_size": "1GB"}

type agent struct {
	Config
	store  store
	folder folder

	server *postgres.Server // nil while it is down
	probe  probe
	// role holds the settings that make the server a primary or a standby.
	role postgres.Settings

	term         *term // nil unless it is the leader
	follower     follower
	stopShipping func()
	// shyUntil is until when it leaves the lease to another.
	shyUntil time.Time
}

// waiting is an error that every start and failover brings for a moment.
type waiting struct{ error }

// setback is an error of something that is too costly to try again at once, as a start or a copy is.
type setback struct{ error }

// Run supervises the server until ctx ends, and then stops it.
func Run(ctx context.Context, cfg Config) error {
	cfg.Lease, cfg.Logger = cmp.Or(cfg.Lease, DefaultLease), cmp.Or(cfg.Logger, slog.Default())
	a := &agent{Config: cfg, store: newStore(cfg.Etcd, cfg.Group)}
	a.probe.address, a.probe.password = cfg.Server, cfg.Password
	var err error
	if a.folder, err = openFolder(cfg.Server.Dir); err != nil {
		return err
	}
	a.ship()
	// When all start together, the primary stays the primary.
	if postgres.IsStandby(cfg.Server.Dir) {
		a.shyUntil = time.Now().Add(2 * a.Lease)
	}
	for told, fine := "", time.Now(); ctx.Err() == nil; {
		err := a.step(ctx)
		switch _, usual := errors.AsType[waiting](err); {
		case err == nil:
			told, fine = "", time.Now()
		case err.Error() != told && ctx.Err() == nil && (!usual || time.Since(fine) > 2*a.Lease):
			told = err.Error()
			a.Logger.Warn("the agent will try again", "error", err)
		}
		pause := tick
		if _, costly := errors.AsType[setback](err); costly {
			pause = setbackPause
		}
		select {
		case <-ctx.Done():
		case <-a.died():
		case <-time.After(pause):
		}
	}
	err = a.stop()
	a.resign()
	a.stopShipping()
	return errors.Join(err, a.folder.close())
}

func (a *agent) ship() {
	if a.stopShipping = func() {}; a.Ship != nil {
		a.stopShipping = a.Ship()
	}
}

func (a *agent) step(ctx context.Context) error {
	select {
	case <-a.died():
		a.Logger.Warn("the server has died", "exit", a.server.Wait(), "log", a.Server.LogFile)
		a.giveWay()
	default:
	}
	view, err := a.store.read(ctx)
	switch {
	case a.term != nil:
		return a.lead(ctx, view, err)
	case err != nil:
		return err
	case view.leader != nil && *view.leader != a.asLeader(): // with the same id if this machine is a copy of the leader's
		return a.follow(ctx, view)
	case view.leader != nil: // the lease of this member's last run
		return nil
	}
	return a.stand(ctx, view)
}

func (a *agent) asLeader() leader { return leader{a.folder.ID, a.Host, a.Server.Port} }

// stand takes the lease if this member has every acknowledged commit.
func (a *agent) stand(ctx context.Context, view view) error {
	system, err := postgres.SystemID(a.Server.Dir)
	if err != nil {
		return err
	}
	if view.revision == 0 {
		return a.found(ctx, view, system)
	}
	fit := system == view.System && a.folder.ID != ""
	if fit && a.server == nil && postgres.IsStandby(a.Server.Dir) {
		if err := a.startStandby(ctx, leader{}, a.folder.ID); err != nil {
			return setback{err}
		}
	}
	switch {
	case !fit || a.folder.ID != view.Primary && a.folder.ID != view.Sync:
		return waiting{errors.New("the group has no leader, and this server may lack acknowledged commits")}
	case time.Now().Before(a.shyUntil):
		return nil
	case a.folder.ID == view.Sync:
		return a.take(ctx, view, record{Primary: a.folder.ID, System: system})
	}
	return a.take(ctx, view, view.record)
}

// found starts a group that etcd knows nothing of.
func (a *agent) found(ctx context.Context, view view, system uint64) (err error) {
	switch {
	case system == 0 && a.Create == nil:
		return waiting{errors.New("the group has no primary yet")}
	case postgres.IsStandby(a.Server.Dir) || a.folder.Deposed:
		return errors.New("etcd has no record of the group, and this server is not its last primary")
	case system == 0:
		if err = a.Create(ctx); err == nil {
			system, err = postgres.SystemID(a.Server.Dir)
		}
	}
	if err == nil {
		err = a.folder.save(member{ID: newID()})
	}
	if err != nil {
		return setback{err}
	}
	return a.take(ctx, view, record{Primary: a.folder.ID, System: system})
}

func (a *agent) settings() postgres.Settings {
	return defaultSettings.With(a.Server.Settings).With(groupSettings).With(a.role)
}

func (a *agent) start(ctx context.Context, role postgres.Settings) (err error) {
	a.role = role
	cfg := a.Server
	cfg.Settings = a.settings()
	a.server, err = a.Programs.Start(ctx, cfg)
	return err
}

func (a *agent) reload(role postgres.Settings) error {
	a.role = role
	return a.server.Reload(a.settings())
}

// died is ready once the server has exited.
func (a *agent) died() <-chan struct{} {
	if a.server == nil {
		return nil
	}
	return a.server.Done()
}

// stop shuts the server down cleanly.
func (a *agent) stop() error {
	a.probe.close()
	server := a.server
	if a.server = nil; server == nil {
		return nil
	}
	return server.Stop()
}

// kill ends the server at once.
func (a *agent) kill() {
	if a.server != nil {
		a.server.Kill()
	}
	a.probe.close()
	a.server = nil
}
