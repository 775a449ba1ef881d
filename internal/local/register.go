package local

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"sherd/internal/postgres"
)

// registerWorkers adds each worker once, so that one which the user has since
// removed stays out.
func (c *Cluster) registerWorkers(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, c.URL)
	if err != nil {
		return fmt.Errorf("connect to the coordinator: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()
	for _, w := range c.state.Workers {
		if w.Registered {
			continue
		}
		if _, err := conn.Exec(ctx, "SELECT citus_add_node($1, $2)", pgx.QueryExecModeSimpleProtocol, postgres.Host, w.Port); err != nil {
			return fmt.Errorf("add %s to the cluster: %w", w.Name, err)
		}
		w.Registered = true
		if err := c.state.save(c.folder); err != nil {
			return err
		}
	}
	return c.registerStandbys(ctx, conn)
}

// registerStandbys lists each standby once.
func (c *Cluster) registerStandbys(ctx context.Context, conn *pgx.Conn) error {
	for _, s := range slices.Concat([]*nodeState{c.state.Home}, c.state.Workers) {
		for _, standby := range s.Standbys {
			if standby.Registered {
				continue
			}
			_, err := conn.Exec(ctx, `SELECT citus_add_secondary_node($1, $2, nodename, nodeport) FROM pg_dist_node
				WHERE CASE WHEN $4 THEN nodeid = 0 ELSE (nodename, nodeport) = ($1, $3) END`,
				pgx.QueryExecModeSimpleProtocol, postgres.Host, standby.Port, s.Port, s == c.state.Home)
			if err != nil {
				return fmt.Errorf("add %s to the cluster: %w", standby.Name, err)
			}
			standby.Registered = true
		}
	}
	return c.state.save(c.folder)
}
