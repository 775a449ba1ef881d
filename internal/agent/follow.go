package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sherd/internal/postgres"
)

const (
	// stuckPatience is how long a standby may get nowhere with a primary that answers, before it is repaired.
	stuckPatience = 4 * time.Second
	// startPatience is how long a folder that has just been rewound may take to start, before it is copied instead.
	startPatience = 2 * time.Minute
)

// follower is what a standby's agent has seen of its progress.
type follower struct {
	leader leader
	// receiver is the process that streams, and replayed how far the log is.
	receiver int
	replayed string
	moved    time.Time
	// rewound and copied say that such a repair has not yet led to streaming.
	rewound, copied bool
}

// follow makes the server a standby of the leader.
func (a *agent) follow(ctx context.Context, view view) error {
	dir, l := a.Server.Dir, *view.leader
	system, err := postgres.SystemID(dir)
	switch {
	case err != nil:
		return err
	case system != 0 && system != view.System:
		return fmt.Errorf("%s holds another database than the group's: move it away", dir)
	case system == 0 || a.folder.ID == "" && postgres.IsStandby(dir):
		return a.repair(ctx, view, false)
	case !postgres.IsStandby(dir):
		return a.repair(ctx, view, a.folder.ID != "")
	case a.server == nil:
		err := a.startStandby(ctx, l, a.folder.ID)
		// If a fresh copy does not start, the settings are at fault, and another copy would not help.
		if err != nil && ctx.Err() == nil && !errors.Is(err, postgres.ErrPortTaken) && view.Sync != a.folder.ID && !a.follower.copied {
			return errors.Join(err, a.repair(ctx, view, false))
		} else if err != nil {
			return setback{err}
		}
	case a.follower.leader != l:
		a.follower = follower{leader: l, moved: time.Now()}
		return a.reload(a.standbyRole(l, a.folder.ID))
	}
	if stuck, err := a.isStuck(ctx); !stuck || view.Sync == a.folder.ID {
		return err
	}
	return a.repair(ctx, view, !a.follower.rewound)
}

// standbyRole has the server follow l, unless that is zero.
func (a *agent) standbyRole(l leader, id string) postgres.Settings {
	if l == (leader{}) {
		return nil
	}
	return postgres.Settings{"primary_conninfo": connInfo(l.Host, l.Port, a.Options) + " application_name=" + id + " passfile=" + postgres.PasswordFile}
}

func (a *agent) startStandby(ctx context.Context, l leader, id string) error {
	if err := postgres.MakeStandby(a.Server.Dir, a.Password); err != nil {
		return err
	}
	err := a.start(ctx, a.standbyRole(l, id))
	a.follower.leader, a.follower.moved = l, time.Now()
	return err
}

// isStuck reports whether the standby has long neither streamed nor replayed. It may have
// parted from the leader's timeline, or need log that the leader no longer has.
func (a *agent) isStuck(ctx context.Context) (bool, error) {
	f, before := &a.follower, a.follower
	err := a.probe.ask(ctx, probePatience, `SELECT coalesce((SELECT pid FROM pg_stat_wal_receiver WHERE status = 'streaming'), 0),
		coalesce(pg_last_wal_replay_lsn()::text, '')`, nil, &f.receiver, &f.replayed)
	if streams := f.receiver != 0 && f.receiver == before.receiver; err != nil || streams || f.replayed != before.replayed {
		f.moved, f.rewound, f.copied = time.Now(), f.rewound && !streams, f.copied && !streams
	}
	return time.Since(f.moved) > stuckPatience, err
}

// repair makes the folder a standby's again, by a rewind if that is worth a try, and else by a copy.
func (a *agent) repair(ctx context.Context, view view, rewind bool) error {
	l := *view.leader
	dir, source := a.Server.Dir, postgres.Source{ConnInfo: connInfo(l.Host, l.Port, a.Options), Password: a.Password}
	theirs, err := prepareSource(ctx, source, view.System)
	if err != nil {
		return err
	}
	own := postgres.Timeline(dir)
	if own > theirs { // etcd has lost the record, and an earlier primary has been first to make another
		return setback{fmt.Errorf("%s is on a newer timeline than the primary, and may have commits that it lacks: move away the folder that is not wanted", dir)}
	}
	if err := a.stop(); err != nil {
		a.Logger.Warn("the server has not stopped cleanly", "error", err)
	}
	a.stopShipping()
	defer a.ship()
	if err := a.folder.save(member{Deposed: true}); err != nil {
		return setback{err}
	}
	// pg_rewind sees no difference between two primaries of one timeline.
	if rewind && (own < theirs || postgres.IsStandby(dir)) {
		return a.rewind(ctx, l, source)
	}
	a.Logger.Info("copying the primary")
	if err := a.Programs.Copy(ctx, dir, source); err != nil {
		return setback{err}
	}
	a.follower = follower{copied: true}
	return a.folder.save(member{ID: newID()})
}

// rewind gives the folder an id only once it has started, since until then it needs the primary's log.
func (a *agent) rewind(ctx context.Context, l leader, source postgres.Source) error {
	a.Logger.Info("rewinding to the primary's timeline")
	if err := a.Programs.Rewind(ctx, a.Server.Dir, source); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	id := newID()
	a.follower = follower{rewound: true}
	if err := a.startStandby(ctx, l, id); err != nil {
		return err
	}
	return a.folder.save(member{ID: id})
}

// prepareSource makes sure that the source is the group's primary, and that its control file has its timeline, which it returns.
func prepareSource(ctx context.Context, source postgres.Source, system uint64) (timeline uint64, err error) {
	conn, err := connect(ctx, source.ConnInfo, source.Password)
	if err != nil {
		return 0, waiting{fmt.Errorf("reach the primary: %w", err)}
	}
	defer func() { _ = conn.Close(ctx) }()
	var standby, ours bool
	switch err := conn.QueryRow(ctx, "SELECT pg_is_in_recovery(), system_identifier = $1 FROM pg_control_system()", int64(system)).Scan(&standby, &ours); {
	case err != nil:
		return 0, err
	case !ours:
		return 0, waiting{errors.New("a server that is not the group's has the leader's address: check the leader's --host")}
	case standby:
		return 0, waiting{errors.New("the leader is not a primary yet")}
	}
	if _, err = conn.Exec(ctx, "CHECKPOINT"); err == nil {
		err = conn.QueryRow(ctx, "SELECT timeline_id FROM pg_control_checkpoint()").Scan(&timeline)
	}
	return timeline, err
}
