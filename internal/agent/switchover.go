package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sherd/internal/node"
)

// Switchover has a node's standby take the place of its primary, and returns where that now is. The
// coordinators first let their transactions end, for up to patience, and hold new ones back.
func Switchover(ctx context.Context, pool *node.Pool, database string, patience time.Duration) (node.Address, error) {
	was := pool.Address()
	if pool.Servers() == nil {
		return was, fmt.Errorf("node %s has no standby: list one with citus_add_secondary_node", was)
	}
	err := pool.Service(database, func(c *node.Conn) error {
		c.Pin() // so that this process counts as drained too
		was = c.Address()
		if err := checkSupervised(c); err != nil {
			return err
		}
		// Should this process stall, the coordinators go on.
		if err := c.Script("CHECKPOINT; SET idle_session_timeout = '3s'; SET application_name = '" + node.Draining + "'"); err != nil {
			return err
		}
		if err := awaitDrained(ctx, c, patience); err != nil {
			return err
		}
		if _, err := c.Query("SELECT set_config('application_name', $1, false), pg_sleep(5)", node.Switching); err == nil {
			return errors.New("the primary's agent has not stopped it: see its log")
		}
		return nil
	})
	for deadline := time.Now().Add(time.Minute); err == nil && (pool.Address() == was || pool.Switching()); time.Sleep(10 * time.Millisecond) {
		if err = ctx.Err(); time.Now().After(deadline) {
			err = errors.New("the standby has not taken over: see its agent's log")
		}
	}
	return pool.Address(), err
}

func checkSupervised(c *node.Conn) error {
	found, err := c.Query("SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND starts_with(application_name, 'sherd_')")
	switch {
	case err != nil:
		return err
	case c.Reported()["is_superuser"] != "on":
		return errors.New("a switchover takes a superuser's URL")
	case len(found.Rows) == 0:
		return fmt.Errorf("node %s has no standby under Sherd's agent that has every commit", c.Address())
	}
	return nil
}

func awaitDrained(ctx context.Context, c *node.Conn, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		busy, err := c.Query("SELECT FROM pg_stat_activity WHERE application_name = $1", node.Watching)
		switch {
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case len(busy.Rows) == 0:
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("transactions on %s have not ended within %s, so nothing was changed", c.Address(), patience)
		}
	}
}
