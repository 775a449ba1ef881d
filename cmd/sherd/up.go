package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"sherd/internal/local"
)

func upCommand() *cobra.Command {
	var (
		cfg               local.Config
		workers, standbys int
		coordinator       coordinatorFlags
	)
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run a whole cluster on this machine",
		Long: `Run a coordinator, a home node and workers on this machine, in the foreground.

Once the cluster is ready, DIR/url holds the superuser's connection URL, and
DIR/home-url the URL for "sherd serve --home". Ctrl-C stops the cluster, and the
same command resumes it. Without --tls-cert it offers a self-signed certificate.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("workers") {
				cfg.Workers = &workers
			}
			if cfg.TLS, err = coordinator.apply(); err != nil {
				return err
			}
			if cfg.Operation, err = coordinator.operate(cfg.TLS, false); err != nil {
				return err
			}
			if cmd.Flags().Changed("standbys") {
				cfg.Standbys = &standbys
			}
			cfg.Archive, cfg.PointInterval = coordinator.archive, coordinator.pointInterval
			if err := usePGBin(cfg.PGBin, cfg.Dir); err != nil {
				return err
			}
			return up(cmd, cfg)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.Dir, "dir", defaultDir, "`folder` that holds the cluster")
	flags.IntVar(&cfg.Port, "port", defaultPort, "loopback `port` for clients; 0 picks a free one")
	flags.IntVar(&workers, "workers", local.DefaultWorkers, "`number` of workers; an existing cluster keeps its own unless this is larger")
	flags.IntVar(&cfg.Spares, "spare", 0, "`number` of extra servers for citus_add_node, listed in DIR/spares")
	flags.IntVar(&standbys, "standbys", 0, "`number` of standbys for each node, with failover; an existing cluster keeps its own unless this is larger")
	addPGBin(cmd, &cfg.PGBin)
	coordinator.addTo(cmd)
	return cmd
}

func up(cmd *cobra.Command, cfg local.Config) (err error) {
	ctx := cmd.Context()
	if cfg.Dir != "" {
		// The psql line is for another terminal, which may be in another folder.
		if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
			return err
		}
	}
	cluster, err := local.Start(ctx, cfg)
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	psql := "psql"
	if _, err := exec.LookPath(psql); err != nil {
		psql = cluster.Programs.Path(psql)
	}
	// The line names the file, so that the password stays out of captured output.
	_, _ = fmt.Fprintf(cmd.OutOrStdout(), "\nSherd is ready on %s. Stop it with Ctrl-C. Connect with:\n\n    %s \"$(cat %s)\"\n\n",
		cluster.Address(), shellescape.Quote(psql), shellescape.Quote(local.URLFile(cfg.Dir)))

	select {
	case <-ctx.Done():
	case err = <-cluster.Failed():
	}
	slog.Info("stopping")
	return errors.Join(err, cluster.Stop())
}
