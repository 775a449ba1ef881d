package rebalance

import (
	"context"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/shard"
	"sherd/internal/txn"
)

var (
	holdMap    = node.Prepared("SELECT sherd.hold_map($1)")
	advance    = node.Prepared("SELECT sherd.advance($1, $2, $3, $4, $5)")
	seizeLanes = node.Prepared("SELECT sherd.seize_lanes($1, $2, $3)")
	countLoad  = node.Prepared("UPDATE sherd.moves SET rows_moved = rows_moved + $4, bytes_moved = bytes_moved + $5 WHERE (job_id, group_id, min_hash) = ($1, $2, $3)")
	markMover  = node.Prepared(placement.MarkMover)
	// A coordinator that stalls while it keeps writers waiting is cut off.
	bePrompt = node.Prepared("SET LOCAL idle_in_transaction_session_timeout = '10s'")
)

const blockedMessage = "waiting for a transaction that writes the shard or a reference table, or changes the schema"

// errOvertaken says that the range is not as the job last saw it: it has been dropped or altered, or another coordinator has moved on.
var errOvertaken = pgerr.New(pgerrcode.SerializationFailure, "the shard has changed")

// slice is the hashes that one transaction moves.
type slice struct {
	shard.Range
	// whole says that it is the least that can move, so it has to take the time that it needs.
	whole bool
	// full says that it has as many rows as the pace allows.
	full bool
	// ahead says that it has more, and is copied before its writers are held up.
	ahead bool
	// watched says that it takes the time that it needs only while nobody waits for it.
	watched bool
}

// moveRange moves what is left of a range.
func (j *job) moveRange(ctx context.Context, m move) error {
	const reportAfter, giveUpAfter = 2, 4
	for first, refusals := *m.Frontier, 0; ; {
		s, err := j.cut(ctx, m, first)
		if err != nil {
			return err
		}
		start := time.Now()
		load, took, err := j.moveSlice(ctx, m, s)
		switch {
		case pgerr.Is(err, pgerrcode.LockNotAvailable) && ctx.Err() == nil:
			if refusals++; refusals >= giveUpAfter && j.wanted.Err() != nil {
				return err
			} else if refusals >= reportAfter {
				j.note(blockedMessage)
			}
			pause(ctx, j.pace.refused(time.Since(start)))
			continue
		case pgerr.Is(err, pgerrcode.QueryCanceled) && ctx.Err() == nil && !s.whole:
			j.pace.overran()
			continue
		case err != nil:
			return err
		}
		j.failures, refusals = 0, 0
		j.note("")
		j.pace.moved(load.Rows, took, s)
		pause(j.wanted, respite(time.Since(start)))
		if j.Rate > 0 {
			pause(j.wanted, time.Duration(float64(load.Bytes)/float64(j.Rate)*float64(time.Second))-time.Since(start))
		}
		if s.Max == m.Max {
			return nil
		}
		first = s.Max + 1
	}
}

// moveSlice returns what it has moved, and how long that took once it had its locks.
func (j *job) moveSlice(ctx context.Context, m move, s slice) (load placement.Load, took time.Duration, err error) {
	if s.ahead {
		return j.moveAhead(ctx, m, s)
	}
	err = j.change(ctx, !s.whole, func(c *cluster.Client, nodes *catalog.Map) error {
		asked := time.Now()
		if err := j.seize(c, nodes, m, s.Range); err != nil {
			return err
		}
		start := time.Now()
		if s.watched {
			defer j.watch(ctx, c, nodes)()
		} else if !s.whole {
			// Writers have been queueing since it asked for its locks.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			cancelAfter(ctx, c, max(sliceLimit-start.Sub(asked), keyTime))
		}
		load, err = j.carry(c, nodes, m, s, nil)
		took = time.Since(start)
		return err
	}, m.Source, m.Target)
	return load, took, err
}

// cancelAfter cancels c's statement when the timer fires, and then until ctx ends. Once is
// not enough: a node ignores a request that gets there before the statement does.
func cancelAfter(ctx context.Context, c *cluster.Client, wait time.Duration) *time.Timer {
	const again = 100 * time.Millisecond
	return time.AfterFunc(wait, func() {
		for ctx.Err() == nil {
			c.Txn.Cancel()
			pause(ctx, again)
		}
	})
}

// carry gives a slice to the target, in the map, in the guards and in the tables. The transaction has its locks.
func (j *job) carry(c *cluster.Client, nodes *catalog.Map, m move, s slice, ahead *earlyCopy) (load placement.Load, err error) {
	source, target := nodes.Node(m.Source), nodes.Node(m.Target)
	next, err := c.Txn.Everywhere(nodes.Nodes[:1], txn.Write, advance.With(j.id, text(m.Group), text(m.Min), text(s.Min), text(s.Max)))
	if err != nil {
		return load, err
	} else if next[0].Value() != "t" {
		return load, errOvertaken
	}
	cargo, err := placement.ReadCargo(c, nodes, []int32{m.Group}, true)
	if err == nil {
		cargo.Meter = &j.carried
		err = cargo.Loosen(c, source, s.Range)
	}
	if err == nil {
		err = cargo.Guard(c, source, target)
	}
	if err == nil && ahead != nil {
		err = ahead.settle(c, source, cargo)
	}
	if err == nil {
		load, err = cargo.Carry(c, source, target, s.Range)
	}
	if err != nil {
		return load, err
	}
	if ahead != nil {
		load.Rows, load.Bytes = load.Rows+ahead.Rows, load.Bytes+ahead.Bytes
	}
	_, err = c.Txn.Everywhere(nodes.Nodes[:1], txn.Write, countLoad.With(j.id, text(m.Group), text(m.Min), text(load.Rows), text(load.Bytes)))
	return load, err
}

// seize waits for the writers of some hashes and for those of the map, and keeps new ones out.
func (j *job) seize(c *cluster.Client, nodes *catalog.Map, m move, r shard.Range) error {
	lanes := []int{catalog.EveryLane}
	for lane := catalog.Lane(r.Min); lane <= catalog.Lane(r.Max); lane++ {
		lanes = append(lanes, lane)
	}
	locks := []lock{
		{nodes.Home(), holdMap, nil},
		{nodes.Node(m.Source), seizeLanes, []string{text(m.Group), catalog.IntArray(lanes)}},
		{nodes.Node(m.Target), seizeLanes, []string{text(m.Group), "{}"}},
	}
	if j.pace.lanesFirst {
		locks[0], locks[1] = locks[1], locks[0]
	}
	return j.take(c, locks...)
}

// lock is a statement whose last parameter is how many milliseconds it may wait.
type lock struct {
	node      *catalog.Node
	statement node.Statement
	args      []string
}

// take fails with 55P03 unless it gets all of locks in time. Others queue behind it meanwhile.
func (j *job) take(c *cluster.Client, locks ...lock) error {
	deadline := time.Now().Add(j.pace.patience(time.Duration(j.Patience) * time.Millisecond))
	for _, l := range locks {
		left := text(max(time.Until(deadline).Milliseconds(), 1))
		if _, err := c.Txn.Everywhere([]*catalog.Node{l.node}, txn.Write, l.statement.With(append(l.args, left)...)); err != nil {
			return err
		}
	}
	return nil
}

// change commits what edit does as a change to the map, which it must first lock. Connections
// to the nodes with these ids are borrowed first, since those who wait for its locks may fill the pools.
func (j *job) change(ctx context.Context, prompt bool, edit func(*cluster.Client, *catalog.Map) error, ids ...int32) error {
	return j.session(ctx, func(c *cluster.Client, nodes *catalog.Map) error {
		c.Txn.Begin()
		c.Txn.Owe()
		for _, id := range append(ids, catalog.HomeID) {
			if nodes.Node(id) == nil {
				return errOvertaken
			}
			conn, err := c.Txn.Conn(nodes.Node(id), txn.Write)
			if err != nil {
				return err
			}
			if conn.Queue(&markMover); prompt {
				conn.Untimed = false
				conn.Queue(&bePrompt)
			}
		}
		c.Txn.StartStatement()
		err := edit(c, nodes)
		if c.Txn.EndStatement(); err == nil {
			err = c.Txn.Broadcast("SET LOCAL lock_timeout = 0")
		}
		if err != nil {
			return err
		}
		c.CatalogChanged()
		return c.Txn.Commit()
	})
}

func number(value []byte) int64 {
	n, _ := strconv.ParseInt(string(value), 10, 64) // it is an integer column
	return n
}
