// Command sherd runs Sherd, a distributed database made of PostgreSQL servers.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"sherd/internal/ram"
)

const (
	defaultDir  = ".sherd"
	defaultPort = 6432
)

func main() {
	ram.Confine()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sherd:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	var level slog.Level
	var asJSON bool
	root := &cobra.Command{
		Use:   "sherd",
		Short: "Sherd turns PostgreSQL servers into one distributed database",
		Long: `Sherd turns PostgreSQL servers into one distributed database. To try it, run "sherd up".

Every flag can be set in the environment too: SHERD_LOG_LEVEL is --log-level.`,
		Version:       fullVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := readEnvironment(cmd.Flags())
			out, options := cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}
			var handler slog.Handler = slog.NewTextHandler(out, options)
			if asJSON {
				handler = slog.NewJSONHandler(out, options)
			}
			slog.SetDefault(slog.New(handler))
			return err
		},
	}
	root.PersistentFlags().TextVar(&level, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	root.PersistentFlags().BoolVar(&asJSON, "log-json", false, "log JSON in place of key=value pairs")
	root.SetOut(os.Stdout)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run a cluster:", []*cobra.Command{upCommand(), serveCommand(), nodeCommand(), grantCommand()}},
		{"Look after it:", []*cobra.Command{statusCommand(), checkCommand(), rebalanceCommand(), switchoverCommand(), backupCommand(), restoreCommand()}},
		{"Bring in data:", []*cobra.Command{demoCommand(), adviseCommand(), importCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand())
	return root
}

// unlessInterrupted drops the error of a start that a signal cut short.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
