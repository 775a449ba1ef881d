// Package local runs a whole cluster on one machine: a home node, workers and
// spare servers as child processes, and a coordinator in this process.
//
// Everything lives in one folder:
//
//	url, home-url     connection URLs, present only once the cluster is ready
//	spares            host:port of each spare server
//	cluster.json      the password, and the nodes with their ports
//	tls.crt, tls.key  a self-signed certificate
//	nodes/NAME        a node's data folder
//	nodes/NAME.log    its log
//	etcd              which server of each node is the primary, if they have standbys
//
// Every step of the set-up can be repeated, so Start finishes what an
// interrupted Start began.
package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"sherd/internal/archive"
	"sherd/internal/postgres"
	"sherd/internal/server"
)

// DefaultWorkers is the size of a new cluster whose Config does not give one.
const DefaultWorkers = 2

// NoArchive, as Config.Archive, turns archiving off.
const NoArchive = "none"

// Config describes a cluster.
type Config struct {
	Dir  string
	Port int // the coordinator's port; 0 picks a free one

	// Workers is the number of workers, which may grow from one start to the
	// next but not shrink. Nil keeps the cluster's size.
	Workers *int
	// Spares is the least number of spare servers. Those of earlier starts keep
	// running, because they may have joined the cluster since.
	Spares int
	// Standbys is how many the home node and each worker have. Like Workers, it may grow, and nil keeps it.
	Standbys *int
	// Archive is the URL to archive the nodes' logs at. Empty keeps that of the last start, and NoArchive ends it.
	Archive   string
	Operation server.Operation
	// PointInterval is the time between the restore points that are marked by themselves, or 0 for none.
	PointInterval time.Duration

	PGBin    string            // see postgres.Find
	TLS      *tls.Config       // nil: a self-signed certificate
	Settings postgres.Settings // nil: sized to this machine
	Template *Template         // nil: each node gets its own initdb
	Logger   *slog.Logger      // nil: slog.Default
}

// Template is a data folder that new nodes are cloned from; see postgres.Clone.
type Template struct {
	Dir      string
	Password string // its superuser's password
}

// Cluster is a running cluster. It holds the lock on its folder until Stop. Its
// methods must not be called concurrently.
type Cluster struct {
	URL      string // the superuser's URL of the coordinator
	Home     *Node
	Workers  []*Node
	Spares   []*Node
	Programs postgres.Programs

	cfg    Config
	folder *folder
	state  *state
	nodes  []*Node

	archive  *archive.Archive // nil for none
	etcd     *clientv3.Client
	stopEtcd func() // nil unless nodes have standbys

	listener        net.Listener // the coordinator's, until it takes over
	stopCoordinator func() error // nil while there is no coordinator
	failed          chan error
}

// Start creates or resumes the cluster in cfg.Dir and returns once it is ready.
// ctx bounds the start, not the cluster's life.
func Start(ctx context.Context, cfg Config) (*Cluster, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	f, err := lockFolder(cfg.Dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{cfg: cfg, folder: f, failed: make(chan error, 1)}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

// These bound the servers, so that a slip of the finger does not
// fill the disk.
const maxServers, maxStandbys = 64, 4

func (cfg Config) check() error {
	switch {
	case cfg.Dir == "":
		return errors.New("the cluster needs a folder")
	case cfg.Port < 0 || cfg.Port > 65535:
		return fmt.Errorf("the port must be from 0 to 65535, not %d", cfg.Port)
	case cfg.Workers != nil && (*cfg.Workers < 0 || *cfg.Workers > maxServers):
		return fmt.Errorf("the number of workers must be from 0 to %d, not %d", maxServers, *cfg.Workers)
	case cfg.Standbys != nil && (*cfg.Standbys < 0 || *cfg.Standbys > maxStandbys):
		return fmt.Errorf("the number of standbys must be from 0 to %d, not %d", maxStandbys, *cfg.Standbys)
	case cfg.PointInterval < 0:
		return errors.New("the time between restore points cannot be negative")
	case cfg.Spares < 0 || cfg.Spares > maxServers:
		return fmt.Errorf("the number of spares must be from 0 to %d, not %d", maxServers, cfg.Spares)
	}
	return nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if err := c.folder.withdraw(); err != nil {
		return err
	}
	// A taken port is reported before anything is created.
	if err := c.listen(); err != nil {
		return err
	}
	if c.state, err = loadState(c.folder, c.cfg.Template); err != nil {
		return err
	}
	if c.Programs, err = postgres.Find(c.cfg.PGBin, c.state.PostgreSQL); err != nil {
		return err
	}
	c.state.PostgreSQL, c.state.Programs = c.Programs.Version, c.Programs.Dir
	if err := c.state.grow(c.cfg); err != nil {
		return err
	}
	if err := c.openArchive(ctx); err != nil {
		return err
	}
	if c.cfg.TLS == nil {
		if c.cfg.TLS, err = selfSignedTLS(c.folder); err != nil {
			return err
		}
	}
	if err := c.startNodes(ctx); err != nil {
		return err
	}
	c.URL = postgres.URL(c.cfg.Port, c.state.Password, postgres.Superuser)
	if err := c.StartCoordinator(ctx); err != nil {
		return err
	}
	if err := c.registerWorkers(ctx); err != nil {
		return err
	}
	return c.publish()
}

func (c *Cluster) openArchive(ctx context.Context) (err error) {
	url := cmp.Or(c.cfg.Archive, c.state.Archive, NoArchive)
	if url == NoArchive {
		c.state.Archive = ""
		return nil
	}
	if c.archive, err = archive.Open(url); err != nil {
		return err
	}
	// One that has worked before may be down without keeping the cluster down.
	if c.archive.URL != c.state.Archive {
		err = c.archive.Check(ctx)
	}
	c.state.Archive, c.state.Name = c.archive.URL, cmp.Or(c.state.Name, strings.ToLower(rand.Text()[:8]))
	return err
}

// publish writes the url file last, because its presence means "ready".
func (c *Cluster) publish() error {
	var spares strings.Builder
	for _, n := range c.Spares {
		spares.WriteString(n.Address() + "\n")
	}
	if err := c.folder.write(sparesFile, []byte(spares.String())); err != nil {
		return err
	}
	if err := c.folder.write(homeURLFile, []byte(c.Home.GroupURL()+"\n")); err != nil {
		return err
	}
	return c.folder.write(urlFile, []byte(c.URL+"\n"))
}

// Address returns the coordinator's host:port.
func (c *Cluster) Address() string { return postgres.Address(c.cfg.Port) }

// Nodes returns the home node, the workers and the spares.
func (c *Cluster) Nodes() []*Node { return c.nodes }

// Stop shuts down the coordinator, then the nodes, and releases the folder.
func (c *Cluster) Stop() error {
	err := errors.Join(c.folder.withdraw(), c.StopCoordinator())
	var servers []*Node
	for _, n := range c.nodes {
		servers = append(servers, n.Servers()...)
	}
	errs := make([]error, len(servers))
	var stopping sync.WaitGroup
	for i, n := range servers {
		stopping.Go(func() {
			if errs[i] = n.Stop(); n.stopShipping != nil {
				n.stopShipping()
			}
		})
	}
	if stopping.Wait(); c.stopEtcd != nil {
		c.stopEtcd()
	}
	return errors.Join(err, errors.Join(errs...), c.folder.unlock())
}
