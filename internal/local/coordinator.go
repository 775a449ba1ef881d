package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/jackc/pgerrcode"

	"sherd/internal/backup"
	"sherd/internal/postgres"
	"sherd/internal/remote"
	"sherd/internal/server"
)

// listen opens the coordinator's port, picking one first if there is none.
func (c *Cluster) listen() (err error) {
	for pick := c.cfg.Port == 0; ; {
		if pick {
			if c.cfg.Port, err = postgres.FreePort(); err != nil {
				return err
			}
		}
		c.listener, err = net.Listen("tcp", c.Address())
		if !errors.Is(err, syscall.EADDRINUSE) {
			return err
		}
		if !pick {
			return fmt.Errorf("port %d is already in use: choose another with --port", c.cfg.Port)
		}
	}
}

// StartCoordinator starts a coordinator on the cluster's port, unless one is
// running. ctx bounds the start, not the coordinator's life.
func (c *Cluster) StartCoordinator(ctx context.Context) error {
	if c.stopCoordinator != nil {
		return nil
	}
	if c.listener == nil {
		if err := c.listen(); err != nil {
			return err
		}
	}
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	cfg := server.Config{HomeURL: c.Home.GroupURL(), TLS: c.cfg.TLS, Logger: c.cfg.Logger, Operation: c.cfg.Operation}
	if c.archive != nil {
		cfg.Archive = backup.Keeper{Archive: c.archive, Interval: c.cfg.PointInterval}
	}
	s, err := server.New(life, cfg)
	if err != nil {
		end()
		if remote.Failed(err, pgerrcode.InvalidPassword) {
			err = fmt.Errorf("%w\nIf the superuser's password was changed, put the new one in %s", err, c.folder.path(stateFile))
		}
		return fmt.Errorf("start the coordinator: %w", err)
	}

	served := make(chan error, 1)
	go func(l net.Listener) {
		err := s.Serve(life, l)
		if life.Err() == nil {
			select {
			case c.failed <- errors.Join(errors.New("the coordinator stopped"), err):
				err = nil
			default:
			}
		}
		served <- err
	}(c.listener)
	c.stopCoordinator = func() error {
		end()
		return <-served
	}
	return nil
}

// StopCoordinator ends the coordinator's sessions and closes its port. The nodes
// keep running.
func (c *Cluster) StopCoordinator() (err error) {
	if c.stopCoordinator != nil {
		err = c.stopCoordinator()
	}
	if c.listener != nil {
		_ = c.listener.Close() // Serve may have closed it.
	}
	c.stopCoordinator, c.listener = nil, nil
	return err
}

// Failed yields an error if the coordinator stops without being asked to.
func (c *Cluster) Failed() <-chan error { return c.failed }
