package main

import (
	"context"
	"log/slog"
	"net"

	"github.com/spf13/cobra"

	"sherd/internal/archive"
	"sherd/internal/backup"
	"sherd/internal/local"
	"sherd/internal/postgres"
	"sherd/internal/server"
)

func serveCommand() *cobra.Command {
	var (
		home        homeFlag
		address     string
		cfg         server.Config
		coordinator coordinatorFlags
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one coordinator over existing PostgreSQL servers",
		Long: `Run one coordinator over existing PostgreSQL servers, in the foreground.

It finds the other nodes in the home node's catalog. Give the home node's URL in
SHERD_HOME to keep its password off the command line.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.HomeURL, err = home.url(); err != nil {
				return err
			}
			if cfg.TLS, err = coordinator.apply(); err != nil {
				return err
			}
			if cfg.Operation, err = coordinator.operate(cfg.TLS, cfg.AllowPlaintext); err != nil {
				return err
			}
			if coordinator.archive != "" {
				a, err := archive.Open(coordinator.archive)
				if err != nil {
					return err
				}
				cfg.Archive = backup.Keeper{Archive: a, Interval: coordinator.pointInterval}
			}
			return serve(cmd.Context(), cfg, address)
		},
	}
	home.addTo(cmd)
	cmd.Flags().StringVar(&address, "listen", postgres.Address(defaultPort), "`host:port` for clients")
	cmd.Flags().BoolVar(&cfg.AllowPlaintext, "allow-plaintext", false, "let clients on other machines connect without TLS")
	coordinator.addTo(cmd)
	return cmd
}

func serve(ctx context.Context, cfg server.Config, address string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	if err := secure(&cfg, l.Addr()); err != nil {
		return err
	}
	s, err := server.New(ctx, cfg)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	slog.Info("ready", "address", l.Addr().String(), "tls", cfg.TLS != nil)
	return s.Serve(ctx, l)
}

// secure makes sure that clients which must use TLS can.
func secure(cfg *server.Config, address net.Addr) (err error) {
	if cfg.TLS == nil && !cfg.AllowPlaintext && !server.IsLoopback(address) {
		slog.Warn("offering a temporary self-signed certificate; give --tls-cert for one that clients can verify")
		cfg.TLS, err = local.TemporaryTLS()
	}
	return err
}
