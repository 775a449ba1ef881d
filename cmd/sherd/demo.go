package main

import (
	"github.com/spf13/cobra"

	"sherd/internal/demo"
)

func demoCommand() *cobra.Command {
	var to clusterFlags
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Load sample data into a running cluster and query it",
		Long: `Load a small multi-tenant data set into a running cluster, then show a routed
and a parallel query. Each run replaces the demo's tables in schema ` + demo.Schema + `.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			url, err := to.read()
			if err != nil {
				return err
			}
			return demo.Run(cmd.Context(), url, cmd.OutOrStdout())
		},
	}
	to.addTo(cmd)
	return cmd
}
