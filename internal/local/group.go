package local

import (
	"context"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"sherd/internal/agent"
	"sherd/internal/postgres"
	"sherd/internal/remote"
)

// copyPatience is how long a start waits for a standby to catch up, once the primary is there.
const copyPatience = 30 * time.Second

// prepareGroups starts etcd, and gives the nodes that have standbys their first data folder and their ports.
func (c *Cluster) prepareGroups(ctx context.Context) (err error) {
	if c.state.Standbys == 0 {
		return nil
	}
	all, ctx := errgroup.WithContext(ctx)
	all.Go(func() (err error) {
		c.etcd, c.stopEtcd, err = agent.Embed(ctx, c.folder.path(etcdFolder))
		return err
	})
	for _, n := range c.nodes {
		if _, err := os.Stat(n.Dir); n.Standbys != nil && n.config.Port == 0 && err != nil {
			all.Go(func() error { return c.create(ctx, n) })
		}
	}
	if err := all.Wait(); err != nil {
		return err
	}
	for i, s := range c.state.nodes() {
		if s.Standbys == nil {
			continue
		}
		if err := c.state.assignPorts(s); err != nil {
			return err
		}
		for j, server := range s.servers() {
			c.nodes[i].Servers()[j].config.Port = server.Port
		}
	}
	return c.state.save(c.folder)
}

// startGroup runs a node and its standbys under agents, and returns once one of them is the primary.
func (c *Cluster) startGroup(ctx context.Context, first *Node) error {
	for _, n := range first.Servers() {
		n.startAgent(agent.Config{
			Etcd: c.etcd, Group: first.Name, Programs: c.Programs, Server: n.config,
			Host: postgres.Host, Password: n.password, Options: "sslmode=disable", Logger: n.logger, Ship: n.ship,
		})
	}
	for up := (time.Time{}); ; {
		status, _ := agent.ReadStatus(ctx, c.etcd, first.Name) // the agents report etcd's failures
		if up.IsZero() && status.Leader != 0 && isPrimary(ctx, postgres.URL(status.Leader, first.password, postgres.Superuser)) {
			up = time.Now()
		}
		if !up.IsZero() && (status.Safe || time.Since(up) > copyPatience) {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Safe reports whether a node has a standby with every acknowledged commit.
func (c *Cluster) Safe(ctx context.Context, n *Node) bool {
	status, _ := agent.ReadStatus(ctx, c.etcd, n.Name) // the agents report etcd's failures
	return status.Safe
}

func isPrimary(ctx context.Context, address string) bool {
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		// A wrong password is for the coordinator to explain.
		return remote.Failed(err, pgerrcode.InvalidPassword)
	}
	defer func() { _ = conn.Close(ctx) }()
	return conn.PgConn().ParameterStatus("in_hot_standby") == "off"
}

// Servers returns the node's first server and its standbys.
func (n *Node) Servers() []*Node { return append([]*Node{n}, n.Standbys...) }

func (n *Node) startAgent(cfg agent.Config) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := agent.Run(ctx, cfg)
		if ctx.Err() == nil {
			n.logger.Error("the agent has stopped", "error", err)
		}
		done <- err
	}()
	n.stopAgent = func() error {
		cancel()
		n.stopAgent = nil
		return <-done
	}
}

// GroupURL is URL for a node that has standbys. It leads to whichever server is the primary.
func (n *Node) GroupURL() string {
	if n.Standbys == nil {
		return n.URL()
	}
	var hosts []string
	for _, server := range n.Servers() {
		hosts = append(hosts, server.Address())
	}
	u, _ := url.Parse(n.URL()) // package postgres has made it
	u.Host, u.RawQuery = strings.Join(hosts, ","), u.RawQuery+"&target_session_attrs=primary"
	return u.String()
}
