package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"sherd/internal/node"
	"sherd/internal/postgres"
)

const (
	// standbyPatience is how long commits wait for a standby that has stopped answering.
	standbyPatience = 3 * time.Second
	// replyGap is the most that passes between two replies of a standby.
	replyGap = 1500 * time.Millisecond
	// fenceMargin is how long before its lease can run out a primary stops itself.
	fenceMargin = 500 * time.Millisecond
)

// term is one member's time as the leader.
type term struct {
	lease *lease
	// sync is the standby that the server waits for. The record names it or none.
	sync string
	// mark is the place in the log from which on the server has waited for it, once that is known.
	mark int64
	// floor is where the log ended when the last standby was lost. The next must have come that far.
	floor int64
	// reply and flushed are the last news of the standby, and heard is when they last showed that it keeps up.
	reply   string
	flushed int64
	heard   time.Time
}

// take becomes the leader, or stays it with a new lease.
func (a *agent) take(ctx context.Context, view view, next record) error {
	held, err := a.store.take(ctx, view, next, a.asLeader(), a.Lease)
	if err != nil {
		return err
	}
	if a.term != nil {
		a.term.lease.release()
		a.term.lease = held
		return nil
	}
	a.term, a.follower = &term{lease: held, sync: next.Sync, heard: time.Now()}, follower{}
	a.Logger.Info("leading the group", "group", a.Group, "promoted", view.revision != 0 && view.Primary != next.Primary)
	return a.beFirst(ctx)
}

func (a *agent) resign() {
	if a.term != nil {
		a.term.lease.release()
	}
	a.term = nil
}

// giveWay ends the server, and lets a standby that can take over do so.
func (a *agent) giveWay() {
	if a.kill(); a.term != nil && a.term.sync != "" {
		a.shyUntil = time.Now().Add(a.Lease)
	}
	a.resign()
}

func (t *term) role() postgres.Settings {
	return postgres.Settings{"synchronous_standby_names": t.sync}
}

// beFirst makes the server a running primary.
func (a *agent) beFirst(ctx context.Context) error {
	if a.server == nil {
		if err := a.start(ctx, a.term.role()); err != nil {
			a.resign()
			return setback{err}
		}
		a.term.heard = time.Now()
	}
	if !postgres.IsStandby(a.Server.Dir) {
		return nil
	}
	if err := a.reload(a.term.role()); err != nil {
		return err
	}
	return a.probe.ask(ctx, 0, "SELECT pg_promote(true, 1) WHERE pg_is_in_recovery()", nil)
}

// replication is what a primary says of its standbys.
type replication struct {
	// candidate is a standby that streams. reply changes with each message from the term's.
	candidate, reply string
	// setting is the server's synchronous_standby_names, and waited says that commits wait for the term's standby.
	setting string
	waited  bool
	// end is that of the server's log, and flushed how much of it the term's standby has.
	end, flushed int64
	switchover   bool
}

const readReplication = `
	SELECT coalesce((SELECT application_name FROM pg_stat_replication WHERE state = 'streaming' AND application_name ~ '^sherd_[a-z2-7]{26}$'
	                 AND pid IN (SELECT pid FROM pg_stat_activity WHERE usesysid = (SELECT oid FROM pg_roles WHERE rolname = current_user))
	                 AND flush_lsn - '0/0' >= $2::int8 ORDER BY reply_time DESC NULLS LAST LIMIT 1), ''),
	       coalesce(max(reply_time)::text, ''), current_setting('synchronous_standby_names'), coalesce(bool_or(sync_state = 'sync'), false),
	       ` + logEnd + `, coalesce(max(flush_lsn) - '0/0', 0)::int8,
	       EXISTS (SELECT FROM pg_stat_activity a JOIN pg_roles r ON r.oid = usesysid WHERE rolsuper AND application_name = '` + node.Switching + `')
	FROM pg_stat_replication WHERE application_name = $1 AND $1 <> ''`

const logEnd = "(pg_current_wal_flush_lsn() - '0/0')::int8"

// hear notes whether the standby keeps up. One whose disk is full still replies, and gets no further.
func (t *term) hear(r replication) {
	if r.flushed > t.flushed || r.reply != "" && r.reply != t.reply && r.flushed >= r.end {
		t.reply, t.flushed, t.heard = r.reply, r.flushed, time.Now()
	}
}

// lead is a step of the leader. unread is why it has no view.
func (a *agent) lead(ctx context.Context, view view, unread error) error {
	t := a.term
	t.lease.need()
	if unread == nil && view.revision != 0 && view.Primary != a.folder.ID {
		a.Logger.Warn("another server has become the primary")
		a.giveWay()
		return a.folder.save(member{ID: a.folder.ID, Deposed: true})
	}
	if unread == nil && view.leader == nil {
		system, err := postgres.SystemID(a.Server.Dir)
		if err != nil {
			return err
		}
		return a.take(ctx, view, record{Primary: a.folder.ID, Sync: view.Sync, System: cmp.Or(view.System, system)})
	}
	if err := a.beFirst(ctx); err != nil || postgres.IsStandby(a.Server.Dir) {
		return err
	}
	var r replication
	err := a.probe.ask(ctx, probePatience, readReplication, []any{t.sync, t.floor}, &r.candidate, &r.reply, &r.setting, &r.waited, &r.end, &r.flushed, &r.switchover)
	t.hear(r)
	system, _ := postgres.SystemID(a.Server.Dir)
	switch {
	case system == 0:
		a.giveWay()
		return errors.New("the data folder is gone")
	case t.sync != "" && isHung(ctx, err):
		a.giveWay()
		return errors.New("the server does not answer")
	// While the standby still replies it has not been promoted, so an outage of etcd alone stops nothing.
	case t.sync != "" && time.Until(*t.lease.end.Load()) < fenceMargin && time.Since(t.heard) > replyGap:
		a.giveWay()
		return errors.New("stopped the primary, which is cut off from etcd and from its standby")
	case err != nil || unread != nil:
		return cmp.Or(err, unread)
	case r.switchover && view.Sync != "" && r.waited:
		a.Logger.Info("handing over to the standby")
		err := a.stop()
		a.giveWay()
		return err
	}
	return a.keepStandby(ctx, view, r)
}

// keepStandby takes one step towards a standby that the record names and the server waits for.
func (a *agent) keepStandby(ctx context.Context, view view, r replication) error {
	t, next := a.term, view.record
	switch {
	case t.sync != "" && time.Since(t.heard) > standbyPatience, view.Sync != "" && view.Sync != r.setting:
		next.Sync = ""
		if err := a.store.write(ctx, view, next, nil); err != nil {
			return err
		}
		a.Logger.Warn("the standby is lost, so commits are on this server alone until another has caught up")
		*t = term{lease: t.lease, floor: r.end, heard: time.Now()}
		return a.reload(t.role())
	case r.setting != t.sync: // which is so for a moment after each reload
		return waiting{errors.New("synchronous_standby_names is not the agent's, so no standby can take over: undo that with ALTER SYSTEM RESET, and reload")}
	case t.sync == "" && r.candidate != "":
		t.sync, t.heard = r.candidate, time.Now()
		return a.reload(t.role())
	case t.sync == "" || view.Sync == t.sync || !r.waited:
		return nil
	case t.mark == 0:
		// It is the checkpointer that has back ends start to wait, when it reads the setting.
		if err := a.probe.ask(ctx, 0, "CHECKPOINT", nil); err != nil {
			return err
		}
		t.heard = time.Now()
		return a.probe.ask(ctx, probePatience, "SELECT "+logEnd, nil, &t.mark)
	case r.flushed >= t.mark:
		next.Sync = t.sync
		if err := a.store.write(ctx, view, next, nil); err != nil {
			return err
		}
		a.Logger.Info("a standby has every commit")
	}
	return nil
}
