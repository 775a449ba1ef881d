package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// etcdPatience bounds a request, so that a primary notices in time that it is cut off.
const etcdPatience = 400 * time.Millisecond

// record outlasts every member. It names them by the ids of their data folders.
type record struct {
	Primary string `json:"primary"`
	// Sync is the standby that has every acknowledged commit, if one has.
	Sync string `json:"sync"`
	// System is the system identifier of the group's data.
	System uint64 `json:"system,string"`
}

// leader lasts as long as its lease.
type leader struct {
	ID   string `json:"id"`
	Host string `json:"host"`
	Port int    `json:"port"`
}

// view is a group's keys at one moment.
type view struct {
	record
	revision int64 // of the record; 0 if there is none
	leader   *leader
}

type store struct {
	client               *clientv3.Client
	recordKey, leaderKey string
}

func newStore(client *clientv3.Client, group string) store {
	return store{client, "/sherd/" + group + "/record", "/sherd/" + group + "/leader"}
}

func (s store) read(ctx context.Context) (v view, err error) {
	ctx, cancel := context.WithTimeout(ctx, etcdPatience)
	defer cancel()
	reply, err := s.client.Txn(ctx).Then(clientv3.OpGet(s.recordKey), clientv3.OpGet(s.leaderKey)).Commit()
	if err != nil {
		return v, fmt.Errorf("read from etcd: %w", err)
	}
	for _, pair := range reply.Responses[0].GetResponseRange().Kvs {
		v.revision, err = pair.ModRevision, json.Unmarshal(pair.Value, &v.record)
	}
	for _, pair := range reply.Responses[1].GetResponseRange().Kvs {
		err = errors.Join(err, json.Unmarshal(pair.Value, &v.leader))
	}
	return v, err
}

var errOutdated = errors.New("the group's record has changed")

// write replaces the record that v has. Its success also proves that no earlier write is still to come.
func (s store) write(ctx context.Context, v view, next record, ifs []clientv3.Cmp, also ...clientv3.Op) error {
	ctx, cancel := context.WithTimeout(ctx, 2*etcdPatience)
	defer cancel()
	reply, err := s.client.Txn(ctx).If(append(ifs, clientv3.Compare(clientv3.ModRevision(s.recordKey), "=", v.revision))...).
		Then(append(also, clientv3.OpPut(s.recordKey, encode(next)))...).Commit()
	if err != nil {
		return fmt.Errorf("write to etcd: %w", err)
	} else if !reply.Succeeded {
		return errOutdated
	}
	return nil
}

func encode(value any) string {
	text, _ := json.Marshal(value) // it holds only strings and numbers
	return string(text)
}

// stallPatience is how long a lease is renewed for an agent that takes no step, as when its disk hangs.
const stallPatience = 2 * probePatience

// lease is the leader's, and is renewed until release, while it is needed.
type lease struct {
	// end is the soonest that etcd can let it run out.
	end     atomic.Pointer[time.Time]
	needed  atomic.Pointer[time.Time]
	release func()
}

func (l *lease) need() { l.needed.Store(new(time.Now())) }

// take makes l the leader of a group that has none, and writes the record.
func (s store) take(ctx context.Context, v view, next record, l leader, length time.Duration) (*lease, error) {
	asked := time.Now()
	granting, cancel := context.WithTimeout(ctx, 2*etcdPatience)
	defer cancel()
	grant, err := s.client.Grant(granting, int64(length/time.Second))
	if err != nil {
		return nil, fmt.Errorf("ask etcd for a lease: %w", err)
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	held := &lease{release: func() {
		end()
		ctx, cancel := context.WithTimeout(context.Background(), etcdPatience)
		defer cancel()
		_, _ = s.client.Revoke(ctx, grant.ID) // or else it runs out
	}}
	held.end.Store(new(asked.Add(length)))
	held.need()
	go s.renew(life, held, grant.ID, length)
	vacant := clientv3.Compare(clientv3.CreateRevision(s.leaderKey), "=", 0)
	if err := s.write(ctx, v, next, []clientv3.Cmp{vacant}, clientv3.OpPut(s.leaderKey, encode(l), clientv3.WithLease(grant.ID))); err != nil {
		held.release()
		return nil, err
	}
	return held, nil
}

func (s store) renew(ctx context.Context, l *lease, id clientv3.LeaseID, length time.Duration) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(length / 8):
		}
		asked := time.Now()
		if asked.Sub(*l.needed.Load()) > stallPatience {
			continue
		}
		try, cancel := context.WithTimeout(ctx, length/2)
		if _, err := s.client.KeepAliveOnce(try, id); err == nil {
			l.end.Store(new(asked.Add(length)))
		}
		cancel()
	}
}

// Status is how a group stands.
type Status struct {
	// Leader is the port of the primary, or 0.
	Leader int
	// Safe says that a standby has every acknowledged commit.
	Safe bool
}

// ReadStatus asks etcd about a group.
func ReadStatus(ctx context.Context, client *clientv3.Client, group string) (s Status, err error) {
	v, err := newStore(client, group).read(ctx)
	if err == nil && v.leader != nil {
		s = Status{Leader: v.leader.Port, Safe: v.Sync != ""}
	}
	return s, err
}
