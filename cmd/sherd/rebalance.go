package main

import (
	"github.com/spf13/cobra"

	"sherd/internal/progress"
)

func rebalanceCommand() *cobra.Command {
	var of clusterFlags
	var options progress.Options
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out the shards of a running cluster, and show the progress",
		Long: `Start a rebalance, or follow the one that is running, until it ends.

The cluster does the work, so it goes on if this command is interrupted.
SELECT citus_rebalance_stop() stops it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url, err := of.read()
			if err != nil {
				return err
			}
			return unlessInterrupted(cmd.Context(), progress.Rebalance(cmd.Context(), url, options, cmd.OutOrStdout()))
		},
	}
	of.addTo(cmd)
	cmd.Flags().StringVar(&options.Strategy, "strategy", "", "`name` in pg_dist_rebalance_strategy, in place of the default one")
	cmd.Flags().StringVar(&options.Rate, "rate", "", "most `bytes` to move in a second, such as 20MB")
	cmd.Flags().BoolVar(&options.DrainOnly, "drain-only", false, "only empty the nodes that should have no shards")
	return cmd
}
