package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"sherd/internal/importer"
	"sherd/internal/remote"
)

func importCommand() *cobra.Command {
	var (
		from         fromFlag
		to           clusterFlags
		options      importer.Options
		distribution string
		yes, clean   bool
	)
	cmd := &cobra.Command{
		Use:   "import",
		Short: "Copy a live PostgreSQL database into the cluster, and cut over",
		Long: `Copy a PostgreSQL database into distributed tables while it takes writes: roles, schema,
a snapshot and then its changes. Compare the two, and cut over with a short pause of writes.
The source refuses writes from then on.

It says what it will change and asks first, and asks again before the cut-over.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Source, err = from.database(); err != nil {
				return err
			}
			options.Out, options.Ask = cmd.OutOrStdout(), asker(cmd, yes)
			// A closed terminal or pipe must not skip the clean-up.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			signal.Ignore(syscall.SIGPIPE)

			url, err := to.read()
			if err != nil && clean && !cmd.Flags().Changed("dir") {
				return importer.Clean(ctx, options) // The source can be cleaned with no cluster at hand.
			} else if err != nil {
				return err
			}
			if options.Target, err = remote.Parse(url); err != nil {
				return fmt.Errorf("--url: %w", err)
			}
			if clean {
				return importer.Clean(ctx, options)
			}
			if options.Distribution, err = readDistribution(distribution); err != nil {
				return err
			}
			return importer.Run(ctx, options)
		},
	}
	from.addTo(cmd)
	to.addTo(cmd)
	cmd.Flags().StringVar(&distribution, "distribution", "", "SQL `file` that distributes the tables (default: what \"sherd advise --keep-schema\" prints)")
	cmd.Flags().IntVar(&options.Jobs, "jobs", 4, "`number` of connections to each side that copy at once")
	cmd.Flags().BoolVar(&options.Offline, "offline", false, "make the source's writes wait for the whole copy, which needs no logical replication")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "ask nothing, and cut over as soon as the copy is level")
	cmd.Flags().BoolVar(&clean, "clean", false, "undo what imports have left: let the source take writes again, and drop an unfinished copy")
	cmd.MarkFlagsMutuallyExclusive("clean", "distribution")
	cmd.MarkFlagsMutuallyExclusive("clean", "offline")
	return cmd
}

func readDistribution(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	text, err := os.ReadFile(path)
	if err == nil { // Windows begins a file with a byte order mark, and PowerShell's > writes UTF-16
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err == nil && len(text) == 0 {
		err = errors.New(path + " is empty")
	}
	return string(text), err
}

// asker reads answers from standard input, whose end means no.
func asker(cmd *cobra.Command, yes bool) func(string) bool {
	in := bufio.NewScanner(cmd.InOrStdin())
	return func(question string) bool {
		if yes {
			return true
		}
		// A stray key must not throw a long copy away, so only a clear answer counts.
		for cmd.Println(question, "[yes/no]"); in.Scan(); cmd.Println("Answer yes or no.") {
			switch strings.ToLower(strings.TrimSpace(in.Text())) {
			case "y", "yes":
				return true
			case "n", "no":
				return false
			}
		}
		cmd.Println("There is no input to answer from. A script can pass --yes.")
		return false
	}
}
