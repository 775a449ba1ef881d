package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"sherd/internal/durable"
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
	// rewound says that a rewind has not yet led to streaming.
	rewound bool
	// Each try at a copy costs the primary a checkpoint, so one that has failed is not repeated at once.
	copyError  error
	copyFailed time.Time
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
		return a.repair(ctx, l, false)
	case !postgres.IsStandby(dir):
		return a.repair(ctx, l, a.folder.ID != "")
	case a.server == nil:
		a.follower.leader, a.follower.moved = l, time.Now()
		if err := a.startStandby(ctx, l, a.folder.ID); err != nil && ctx.Err() == nil && !errors.Is(err, postgres.ErrPortTaken) && view.Sync != a.folder.ID {
			return errors.Join(err, a.repair(ctx, l, false))
		} else if a.follower.moved = time.Now(); err != nil {
			return err
		}
	case a.follower.leader != l:
		a.follower = follower{leader: l, moved: time.Now()}
		return a.reload(a.standbyRole(l, a.folder.ID))
	}
	if stuck, err := a.isStuck(ctx); !stuck || view.Sync == a.folder.ID {
		return err
	}
	return a.repair(ctx, l, !a.follower.rewound)
}

func (a *agent) standbyRole(l leader, id string) postgres.Settings {
	return postgres.Settings{"primary_conninfo": connInfo(l.Host, l.Port, a.Options) + " application_name=" + id + " passfile=" + postgres.PasswordFile}
}

func (a *agent) startStandby(ctx context.Context, l leader, id string) error {
	if err := postgres.MakeStandby(a.Server.Dir, a.Password); err != nil {
		return err
	}
	return a.start(ctx, a.standbyRole(l, id))
}

// isStuck reports whether the standby has long neither streamed nor replayed. It may have
// parted from the leader's timeline, or need log that the leader no longer has.
func (a *agent) isStuck(ctx context.Context) (bool, error) {
	f, before := &a.follower, a.follower
	err := a.probe.ask(ctx, probePatience, `SELECT coalesce((SELECT pid FROM pg_stat_wal_receiver WHERE status = 'streaming'), 0),
		coalesce(pg_last_wal_replay_lsn()::text, '')`, nil, &f.receiver, &f.replayed)
	if streams := f.receiver != 0 && f.receiver == before.receiver; err != nil || streams || f.replayed != before.replayed {
		f.moved, f.rewound = time.Now(), f.rewound && !streams
	}
	return time.Since(f.moved) > stuckPatience, err
}

// repair makes the folder a standby's again, by a rewind if that is worth a try, and else by a copy.
func (a *agent) repair(ctx context.Context, l leader, rewind bool) error {
	if time.Since(a.follower.copyFailed) < stuckPatience {
		return a.follower.copyError
	}
	source := postgres.Source{ConnInfo: connInfo(l.Host, l.Port, a.Options), Password: a.Password}
	if err := a.prepareSource(ctx, source); err != nil {
		return err
	}
	if err := a.stop(); err != nil {
		a.Logger.Warn("the server has not stopped cleanly", "error", err)
	}
	a.stopShipping()
	defer a.ship()
	if err := a.folder.save(member{Deposed: true}); err != nil {
		return err
	}
	id, starting := newID(), ctx
	if rewind {
		a.Logger.Info("rewinding to the primary's timeline")
		var cancel context.CancelFunc
		starting, cancel = context.WithTimeout(ctx, startPatience)
		defer cancel()
		if err := a.Programs.Rewind(ctx, a.Server.Dir, source); err != nil {
			return err
		}
	} else if err := a.copyFrom(ctx, source); err != nil {
		a.follower.copyError, a.follower.copyFailed = err, time.Now()
		return err
	}
	if err := a.startStandby(starting, l, id); err != nil {
		return err
	}
	a.follower = follower{leader: l, moved: time.Now(), rewound: rewind}
	return a.folder.save(member{ID: id})
}

// prepareSource makes sure that the leader is a primary, whose control file has its timeline.
func (a *agent) prepareSource(ctx context.Context, source postgres.Source) error {
	conn, err := connect(ctx, source.ConnInfo, source.Password)
	if err != nil {
		return waiting{fmt.Errorf("reach the primary: %w", err)}
	}
	defer func() { _ = conn.Close(ctx) }()
	var standby bool
	if err := conn.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); err != nil {
		return err
	} else if standby {
		return waiting{errors.New("the leader is not a primary yet")}
	}
	_, err = conn.Exec(ctx, "CHECKPOINT")
	return err
}

// copyFrom keeps the old folder until the new one is whole.
func (a *agent) copyFrom(ctx context.Context, source postgres.Source) error {
	a.Logger.Info("copying the primary")
	dir := a.Server.Dir
	staging := dir + ".copy"
	defer func() { _ = os.RemoveAll(staging) }() // the next try does too
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := a.Programs.Copy(ctx, staging, source); err != nil {
		return err
	}
	if err := postgres.Remove(ctx, dir); err != nil {
		return err
	}
	return durable.Rename(staging, dir)
}
