package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sherd/internal/advise"
	"sherd/internal/remote"
)

// fromFlag is the URL of a PostgreSQL database outside the cluster.
type fromFlag string

func (f *fromFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(f), "from", "", "connection `URL` of the PostgreSQL database (default $SHERD_FROM, which keeps a password out of the process list)")
}

func (f fromFlag) database() (*remote.Database, error) {
	url := string(f)
	if url == "" {
		return nil, errors.New("name the PostgreSQL database with --from or SHERD_FROM")
	}
	db, err := remote.Parse(url)
	if err != nil {
		return nil, fmt.Errorf("--from: %w", err)
	}
	return db, nil
}

// noArgs is cobra.NoArgs for a command whose stray argument is likely to hold a password.
func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("%q takes no arguments: name the database with --from", cmd.CommandPath())
	}
	return nil
}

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
