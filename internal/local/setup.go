package local

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"

	"sherd/internal/durable"
	"sherd/internal/postgres"
)

// stagingPrefix marks a data folder that is not complete yet.
const stagingPrefix = ".new-"

// startNodes starts all nodes at once, creating those that are new.
func (c *Cluster) startNodes(ctx context.Context) error {
	if err := c.state.save(c.folder); err != nil {
		return err
	}
	if err := os.MkdirAll(c.folder.path(nodesFolder), folderMode); err != nil {
		return err
	}
	defer c.removeStaging()

	c.cfg.Logger.Info("starting nodes", "dir", c.folder.path(), "postgresql", c.Programs.Version,
		"workers", len(c.state.Workers), "standbys", c.state.Standbys, "spares", len(c.state.Spares))
	states := c.state.nodes()
	for _, s := range states {
		c.nodes = append(c.nodes, c.newNode(s, s.Name))
	}
	if err := c.prepareGroups(ctx); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, n := range c.nodes {
		start := c.startNode
		if n.Standbys != nil {
			start = c.startGroup
		}
		group.Go(func() error {
			if err := start(ctx, n); err != nil {
				return fmt.Errorf("node %s: %w", n.Name, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	firstSpare := 1 + len(c.state.Workers)
	c.Home, c.Workers, c.Spares = c.nodes[0], c.nodes[1:firstSpare:firstSpare], c.nodes[firstSpare:]
	for i, s := range states {
		s.Port = c.nodes[i].config.Port
	}
	return c.state.save(c.folder)
}

func (c *Cluster) serverConfig(s *nodeState) postgres.Config {
	settings := c.cfg.Settings
	if settings == nil {
		replicated := 1 + len(c.state.Workers)
		settings = thisMachine().settings(replicated*(1+c.state.Standbys)+len(c.state.Spares), len(c.state.Workers))
	}
	dir := c.folder.path(nodesFolder, s.Name)
	return postgres.Config{Dir: dir, Port: s.Port, Settings: settings, LogFile: dir + ".log"}
}

// newNode returns a server of the node with this name, whose log is shipped from now on.
func (c *Cluster) newNode(s *nodeState, node string) *Node {
	n := &Node{Name: s.Name, programs: c.Programs, config: c.serverConfig(s), password: c.state.Password, logger: c.cfg.Logger.With("node", s.Name)}
	if n.Dir = n.config.Dir; c.archive != nil {
		stream := c.state.Name + "-" + node
		n.config.Settings = n.config.Settings.With(c.archive.Settings(stream))
		n.ship = func() func() { return c.archive.Ship(stream, n.Dir, n.logger) }
		if s.Name == node && s.Standbys == nil { // the others have agents
			n.stopShipping = n.ship()
		}
	}
	for _, standby := range s.Standbys {
		n.Standbys = append(n.Standbys, c.newNode(standby, node))
	}
	return n
}

func (c *Cluster) startNode(ctx context.Context, n *Node) error {
	hasRun := n.config.Port != 0
	_, err := os.Stat(n.config.Dir)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && hasRun:
		return fmt.Errorf("its data folder %s is missing", n.config.Dir)
	case missing:
		err = c.create(ctx, n)
	}
	if err != nil {
		return err
	}
	if hasRun {
		return n.Start(ctx)
	}
	for {
		if n.config.Port, err = c.state.freePort(); err != nil {
			return err
		}
		if err := n.Start(ctx); !errors.Is(err, postgres.ErrPortTaken) {
			return err
		}
	}
}

// create makes a node's data folder appear complete or not at all. The staging
// name is unique because an initdb that outlived an earlier start empties its
// folder as it ends.
func (c *Cluster) create(ctx context.Context, n *Node) (err error) {
	staging := c.folder.path(nodesFolder, stagingPrefix+rand.Text())
	if c.cfg.Template != nil {
		err = postgres.Clone(c.cfg.Template.Dir, staging)
	} else {
		err = c.Programs.Init(ctx, staging, postgres.InitOptions{Password: c.state.Verifier, Locale: c.state.Locale})
	}
	if err != nil {
		return err
	}
	return durable.Rename(staging, n.config.Dir)
}

// removeStaging clears away failed set-ups. What it misses is harmless, and the
// next start tries again.
func (c *Cluster) removeStaging() {
	entries, _ := os.ReadDir(c.folder.path(nodesFolder))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), stagingPrefix) {
			_ = os.RemoveAll(c.folder.path(nodesFolder, entry.Name()))
		}
	}
}
