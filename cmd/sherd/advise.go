package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"sherd/internal/advise"
)

func adviseCommand() *cobra.Command {
	var from fromFlag
	var options advise.Options
	cmd := &cobra.Command{
		Use:   "advise",
		Short: "Propose how to distribute a PostgreSQL database, as SQL",
		Long: `Read a database's schema, and print SQL that distributes it: the keys, the reference
tables, and the columns and constraints that must change. Comments give the reasons.
Nothing is written to the database.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := from.database()
			if err != nil {
				return err
			}
			advice, err := advise.Advise(cmd.Context(), db, options)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), advice)
			return err
		},
	}
	from.addTo(cmd)
	cmd.Flags().BoolVar(&options.KeepSchema, "keep-schema", false, "change no column and no constraint")
	cmd.Flags().StringVar(&options.Tenant, "tenant", "", "the `table` whose rows are the tenants, or \""+advise.NoTenant+"\" (default: guessed)")
	return cmd
}
