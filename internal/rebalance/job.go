package rebalance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/txn"
)

// The states of a job that matter here.
const (
	scheduled  = "scheduled"
	running    = "running"
	cancelling = "cancelling"
	failing    = "failing"
	finished   = "finished"
)

// job is one coordinator's work on a row of sherd.jobs.
type job struct {
	db *cluster.Database
	id string
	// wanted ends when the job is cancelled.
	wanted context.Context

	record
	settings *node.Settings
	// graceOver is when statements that were routed before the job began have long reached their nodes.
	graceOver time.Time
	// failures counts the errors, other than those that pass, since rows last moved.
	failures int
	pace     pace
	// sliced has the groups whose ranges are no longer tried at once.
	sliced map[int32]bool
	// carried counts the rows that have been sent to a target, committed or not.
	carried atomic.Int64

	// mu is for the sources, which are prepared at once.
	mu      sync.Mutex
	samples map[origin]*sample
	message string
}

// record is what the home node has of a job.
type record struct {
	State      string
	Ended      bool
	Rate       int64
	Patience   int
	SearchPath string
	Moves      []move
	// Heirs says that it is distributing tables which are then to join another group.
	Heirs bool
}

// move is a range that the job takes from one node to another.
type move struct {
	Group          int32
	Min, Max       int32
	Source, Target int32
	// Frontier is the first hash that has yet to go. It is nil unless the range is in transit.
	Frontier *int32
}

func (m move) started() bool { return m.Frontier != nil && *m.Frontier > m.Min }

const readRecord = `
	SELECT json_build_object('State', state, 'Ended', finished_at IS NOT NULL, 'Rate', rate, 'Patience', patience, 'SearchPath', search_path,
		'Heirs', EXISTS (SELECT FROM sherd.moves JOIN sherd.groups USING (group_id) WHERE job_id = $1 AND heir IS NOT NULL),
		'Moves', (SELECT json_agg(json_build_object('Group', group_id, 'Min', min_hash, 'Max', m.max_hash, 'Source', source, 'Target', m.target,
		                                            'Frontier', frontier) ORDER BY task_id)
		          FROM sherd.moves m LEFT JOIN sherd.ranges USING (group_id, min_hash) WHERE job_id = $1))
	FROM sherd.jobs WHERE job_id = $1`

var sessionSettings = map[string]string{
	"default_transaction_isolation": "read committed", "default_transaction_read_only": "off",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0",
	"enable_seqscan": "off", "jit": "off", "max_parallel_workers_per_gather": "0", "application_name": "sherd move",
}

func (j *job) load() error {
	return j.db.Service(func(home *node.Conn) error {
		result, err := home.Query(readRecord, j.id)
		if j.record = (record{Ended: true}); err != nil || result.Value() == "" {
			return err
		}
		if err := json.Unmarshal([]byte(result.Value()), &j.record); err != nil {
			return err
		}
		// The tables' own code may need the search path of whoever asked.
		values := placement.CargoSettings()
		maps.Copy(values, sessionSettings)
		values["search_path"] = j.SearchPath
		j.settings = node.NewSettings(values)
		return nil
	})
}

// run takes the job to its end, through any failure, unless ctx ends first.
func (j *job) run(ctx context.Context) {
	const maxFailures = 3
	j.graceOver, j.pace, j.sliced, j.samples = time.Now().Add(grace), newPace(), map[int32]bool{}, map[origin]*sample{}
	for ctx.Err() == nil {
		err := j.load()
		if err == nil && j.Ended {
			return
		}
		if err == nil {
			err = j.step(ctx)
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		if pgerr.Is(err, pgerrcode.LockNotAvailable) {
			pause(ctx, j.pace.refused(firstPatience))
		} else if !passes(err) {
			j.failures++
		}
		if j.failures >= maxFailures && (j.State == scheduled || j.State == running) {
			j.fail(err)
		} else {
			j.note("waiting to try again: " + pgerr.From(err).Message)
		}
		pause(ctx, retryPause)
	}
}

func (j *job) step(ctx context.Context) error {
	j.evict(ctx)
	switch j.State {
	case scheduled:
		defer func() { j.graceOver = time.Now().Add(grace) }()
		return j.redraw(ctx, "SELECT sherd.begin_job($1)")
	case running:
		err := j.moveAll(ctx)
		if err == nil && j.Heirs {
			err = j.joinHeirs(ctx)
		}
		if j.wanted.Err() == nil && err != nil {
			return err
		}
	case cancelling:
		// The range that is under way is finished if it can be, so as not to leave it split.
		if i := slices.IndexFunc(j.Moves, move.started); i >= 0 {
			_ = j.moveRange(ctx, j.Moves[i])
		}
	}
	if err := j.dropIndexes(ctx); err != nil {
		return err
	}
	return j.redraw(ctx, "SELECT sherd.end_job($1)")
}

func (j *job) moveAll(ctx context.Context) error {
	awaited, indexed := map[int32]bool{}, map[int32]bool{}
	moveOne := func(m move) error {
		if !awaited[m.Group] {
			if err := j.eachSource(m.Group, j.awaitSource); err != nil {
				return err
			}
			awaited[m.Group] = true
		}
		if !indexed[m.Group] {
			if moved, err := j.moveAtOnce(ctx, m); moved || err != nil {
				return err
			}
			if err := j.eachSource(m.Group, j.indexSource, j.sampleSource); err != nil {
				return err
			}
			indexed[m.Group] = true
		}
		if err := j.wanted.Err(); err != nil {
			return err
		}
		return j.moveRange(ctx, m)
	}
	for i, m := range j.Moves {
		if m.Frontier != nil {
			if err := moveOne(m); err != nil {
				return err
			}
			j.Moves[i].Frontier = nil
		}
	}
	return nil
}

// redraw runs a statement that changes which ranges are in transit, and has the sources' guards follow.
func (j *job) redraw(ctx context.Context, statement string) error {
	return j.change(ctx, true, func(c *cluster.Client, m *catalog.Map) error {
		if err := j.take(c, lock{m.Home(), holdMap, nil}); err != nil {
			return err
		}
		var groups []int32
		var sources []*catalog.Node
		// Only a range that is in transit, or is about to be, concerns a node. So a job that has not begun ends without them.
		for _, mv := range j.Moves {
			if n := m.Node(mv.Source); n != nil && (mv.Frontier != nil || j.State == scheduled) {
				if groups = append(groups, mv.Group); !slices.Contains(sources, n) {
					sources = append(sources, n)
				}
			}
		}
		if _, err := c.Txn.Everywhere(m.Nodes[:1], txn.Write, node.Statement{SQL: statement}.With(j.id)); err != nil {
			return err
		}
		cargo, err := placement.ReadCargo(c, m, groups, false)
		if err != nil {
			return err
		}
		return cargo.Guard(c, sources...)
	})
}

var (
	joinHeirs = node.Prepared("SELECT * FROM sherd.join_heirs($1)")
	bequeath  = node.Prepared("SELECT sherd.bequeath($1, $2)")
)

// joinHeirs co-locates the tables that the job has distributed.
func (j *job) joinHeirs(ctx context.Context) error {
	return j.change(ctx, true, func(c *cluster.Client, m *catalog.Map) error {
		if err := j.take(c, lock{m.Home(), holdMap, nil}); err != nil {
			return err
		}
		joined, err := c.Txn.Everywhere(m.Nodes[:1], txn.Write, joinHeirs.With(j.id))
		for i := 0; err == nil && i < len(joined[0].Rows); i++ {
			pair := joined[0].Rows[i]
			_, err = c.Txn.Everywhere(m.Nodes, txn.Write, bequeath.With(string(pair[0]), string(pair[1])))
		}
		return err
	})
}

// session calls use with a client of the service role, and rolls back whatever that leaves open.
func (j *job) session(ctx context.Context, use func(*cluster.Client, *catalog.Map) error) error {
	c := cluster.NewClient(j.db, j.db.Cluster.Pools.Service().Role, nil)
	c.Txn.Settings = j.settings
	defer c.Txn.Rollback()
	defer context.AfterFunc(ctx, c.Txn.Interrupt)()
	view, err := c.View()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	return use(c, view.Map)
}

// passes reports whether an error may go away by itself.
func passes(err error) bool {
	code := pgerr.From(err).Code
	return code[:2] == "08" || code[:2] == "40" || code[:2] == "57" || errors.Is(err, context.Canceled) ||
		slices.Contains([]string{pgerrcode.LockNotAvailable, pgerrcode.TooManyConnections, pgerrcode.IdleInTransactionSessionTimeout}, code)
}

// note says what the job is waiting for, if anything.
func (j *job) note(message string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if message != j.message && j.update("message = nullif($2, '') WHERE state <> 'failing' AND", message) == nil {
		j.message = message
	}
}

// report notes how far a long transaction has come, which the job's counts show only once it has committed.
func (j *job) report(ctx context.Context, doing string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	before := j.carried.Load()
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for pause(ctx, reportInterval) {
			j.note(doing + ": " + humanize.Comma(j.carried.Load()-before) + " rows so far")
		}
	})
	return func() {
		cancel()
		reporter.Wait()
	}
}

func (j *job) fail(cause error) {
	e := pgerr.From(cause)
	j.db.Cluster.Log.Warn("a job has failed", "database", j.db.Name, "job", j.id, "error", cause)
	_ = j.update("state = '"+failing+"', code = $2, message = $3 WHERE", e.Code, e.Message) // or else it fails again
}

func (j *job) update(change string, args ...string) error {
	return j.db.Service(func(home *node.Conn) error {
		_, err := home.Query("UPDATE sherd.jobs SET "+change+" job_id = $1 AND finished_at IS NULL", append([]string{j.id}, args...)...)
		return err
	})
}
