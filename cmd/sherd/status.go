package main

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"sherd/internal/status"
)

// inspecting completes a command that asks a coordinator, and prints text or JSON.
func inspecting(cmd *cobra.Command, inspect func(conn *pgx.Conn, asJSON bool) error) *cobra.Command {
	var of clusterFlags
	of.addTo(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
		url, err := of.read()
		if err != nil {
			return err
		}
		conn, err := pgx.Connect(cmd.Context(), url)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close(context.Background()) }()
		return inspect(conn, *asJSON)
	}
	return cmd
}

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes, sessions, lock waits and jobs of a running cluster",
		Long:  "Show the nodes, sessions, lock waits and jobs of a running cluster.\n\nThe exit status is 1 if a node is out of reach.",
	}
	return inspecting(cmd, func(conn *pgx.Conn, asJSON bool) error {
		return status.Summarize(cmd.Context(), conn, asJSON, cmd.OutOrStdout())
	})
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Verify the placement of rows, the copies of reference tables and the schemas",
		Long: `Verify that every row is on the node that owns it, that the copies of each reference
table are equal, and that the nodes' schemas agree. The exit status is 1 if not.

It takes a superuser, and reads every table of one database under one snapshot.
Writes go on meanwhile, and schema changes wait.`,
	}
	return inspecting(cmd, func(conn *pgx.Conn, asJSON bool) error {
		found, err := status.Check(cmd.Context(), conn)
		if err != nil {
			return err
		}
		return found.Print(asJSON, cmd.OutOrStdout())
	})
}
