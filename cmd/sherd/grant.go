package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"sherd/internal/cluster"
)

func grantCommand() *cobra.Command {
	var home homeFlag
	cmd := &cobra.Command{
		Use:   "grant ROLE",
		Short: "Make a role that is not a superuser fit to be the service role",
		Long: `Give a role what "sherd serve" needs, on every node and in every database.

The home URL must be a superuser's. The catalog is installed if it is missing.`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			url, err := home.url()
			if err != nil {
				return err
			}
			c, err := cluster.Open(url, slog.Default())
			if err != nil {
				return err
			}
			defer c.Close()
			return c.GrantService(args[0])
		},
	}
	home.addTo(cmd)
	return cmd
}
