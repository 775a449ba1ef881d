package main

import (
	"github.com/spf13/cobra"

	"sherd/internal/demo"
	"sherd/internal/local"
)

func demoCommand() *cobra.Command {
	var dir, url string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Load sample data into a running cluster and query it",
		Long: `Load a small multi-tenant data set into a running cluster, then show a routed
and a parallel query. Each run replaces the demo's tables in schema ` + demo.Schema + `.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if url == "" {
				if url, err = local.ReadURL(dir); err != nil {
					return err
				}
			}
			return demo.Run(cmd.Context(), url, cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVar(&dir, "dir", defaultDir, "`folder` of a cluster started with \"sherd up\"")
	cmd.Flags().StringVar(&url, "url", "", "connection `URL` of a coordinator")
	cmd.MarkFlagsMutuallyExclusive("dir", "url")
	return cmd
}
