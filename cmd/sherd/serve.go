package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"sherd/internal/postgres"
	"sherd/internal/server"
)

func serveCommand() *cobra.Command {
	var (
		home, address string
		coordinator   coordinatorFlags
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one coordinator over existing PostgreSQL servers",
		Long: `Run one coordinator over existing PostgreSQL servers, in the foreground.

It finds the other nodes in the home node's catalog. Give the home node's URL in
SHERD_HOME to keep its password off the command line.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			cfg := server.Config{HomeURL: cmp.Or(home, os.Getenv("SHERD_HOME")), Logger: slog.Default()}
			if cfg.HomeURL == "" {
				return errors.New("name the home node with --home or SHERD_HOME")
			}
			if cfg.TLS, err = coordinator.apply(); err != nil {
				return err
			}
			return serve(cmd.Context(), cfg, address)
		},
	}
	cmd.Flags().StringVar(&home, "home", "", "connection `URL` of the home node (default $SHERD_HOME)")
	cmd.Flags().StringVar(&address, "listen", postgres.Address(defaultPort), "`host:port` for clients")
	coordinator.addTo(cmd)
	return cmd
}

func serve(ctx context.Context, cfg server.Config, address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	s, err := server.New(ctx, cfg)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	slog.Info("ready", "address", l.Addr().String(), "tls", cfg.TLS != nil)
	return s.Serve(ctx, l)
}
