package rebalance

import (
	"time"

	"github.com/jackc/pgerrcode"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/placement"
	"sherd/internal/txn"
)

// What follows runs in the session of the client that asks for a job.

var (
	releaseJob = node.Prepared("SELECT sherd.release_job($1, $2, pg_catalog.current_schemas(false))")
	runLocked  = node.Prepared("SELECT sherd.run_locked($1, $2)")
)

// Start leaves a job that the transaction has made to the coordinators, from its commit on.
func Start(c *cluster.Client, id int32) error {
	view, err := c.View()
	if err != nil {
		return err
	}
	m := view.Map
	if err := c.DB.Cluster.NeedSuperuser("move shards in the background"); err != nil {
		return err
	}
	results, err := cluster.Call(c, m.Nodes[:1], txn.Write, releaseJob, text(id))
	if err != nil {
		return err
	}
	var needed []*catalog.Node
	for _, row := range results[0].Rows {
		if n := m.Node(int32(number(row[0]))); n != nil {
			needed = append(needed, n)
		}
	}
	// The job would wait for a node that is down. Its client had better know.
	return catalog.Everywhere(needed, c.DB.Name, func(_ int, conn *node.Conn) error { return conn.Script("SELECT") })
}

// Run is Start if the job can be online, and reports whether it is. Otherwise the job is carried
// out now, under lock. alone says that the statement is a transaction of its own.
func Run(c *cluster.Client, id int32, alone bool) (online bool, err error) {
	view, err := c.View()
	if err != nil {
		return false, err
	}
	m := view.Map
	admin, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, &node.Statement{SQL: "SELECT sherd.is_admin()"})
	if err != nil {
		return false, err
	}
	reason := "the call is in a transaction block"
	switch {
	case !alone:
	case admin[0].Value() != "t":
		reason = "only an administrator can move them online"
	case pgerr.Is(c.DB.Cluster.NeedSuperuser(""), pgerrcode.InsufficientPrivilege):
		reason = "the coordinator's service role is not a superuser"
	default:
		return true, Start(c, id)
	}
	if _, err := c.Txn.Everywhere(m.Nodes[:1], txn.Read, node.Statement{SQL: "SELECT sherd.warn_of_lock($1)"}.With(reason)); err != nil {
		return false, err
	}
	if _, err := cluster.Call(c, m.Nodes[:1], txn.Write, runLocked, text(id)); err != nil {
		return false, err
	}
	return false, placement.Reconcile(c)
}

// Finish waits for a job that the client's statement has committed, and fails as the job does.
// Cancelling the statement cancels the job. It goes on if the client or the coordinator goes away.
func Finish(c *cluster.Client, id int32) error {
	err := Await(c, id, finished)
	if c.Txn.Canceled() != nil && !c.Txn.Interrupted() {
		_ = c.DB.Service(func(home *node.Conn) error {
			_, err := home.Query("UPDATE sherd.jobs SET state = '"+cancelling+"' WHERE job_id = $1 AND state IN ('scheduled', 'running')", text(id))
			return err
		})
	}
	return err
}

// Await returns when a job is in a state, or has ended. It fails if that is another, unless state is empty.
func Await(c *cluster.Client, id int32, state string) error {
	const firstPoll, lastPoll = 5 * time.Millisecond, 50 * time.Millisecond
	for poll := firstPoll; ; poll = min(poll+firstPoll, lastPoll) {
		var found node.Result
		err := c.DB.Service(func(home *node.Conn) (err error) {
			found, err = home.Query("SELECT state, finished_at IS NOT NULL, code, message FROM sherd.jobs WHERE job_id = $1", text(id))
			return err
		})
		switch {
		case err != nil && !passes(err):
			return err
		case err != nil:
		case len(found.Rows) == 0:
			return pgerr.Unsupported("cannot wait for job %d in the transaction that starts it", id).WithHint("Commit first.")
		case found.Value() == state:
			return settled(c, string(found.Rows[0][1]) == "t")
		case string(found.Rows[0][1]) != "t":
		case state == "":
			return settled(c, true)
		case found.Rows[0][2] != nil:
			return pgerr.New(string(found.Rows[0][2]), "job %d has failed: %s", id, found.Rows[0][3]).
				WithDetail("No row is lost. Those that have moved stay on their new node.")
		default:
			return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "job %d is %s, and will never be %s", id, found.Value(), state)
		}
		if err := c.Txn.Canceled(); err != nil {
			return err
		}
		time.Sleep(poll)
	}
}

// settled waits for the rest of the commit that has ended a job.
func settled(c *cluster.Client, ended bool) (err error) {
	if ended {
		_, err = c.DB.Current()
	}
	return err
}
