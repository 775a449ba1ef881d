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
)

const (
	defaultDir  = ".sherd"
	defaultPort = 6432
)

func main() {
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
	root := &cobra.Command{
		Use:           "sherd",
		Short:         "Sherd turns PostgreSQL servers into one distributed database",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(cmd *cobra.Command, _ []string) {
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level})))
		},
	}
	root.PersistentFlags().TextVar(&level, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
	root.SetOut(os.Stdout)
	root.AddCommand(upCommand(), serveCommand(), nodeCommand(), grantCommand(), rebalanceCommand(), switchoverCommand(),
		backupCommand(), restoreCommand(), demoCommand(), adviseCommand(), importCommand())
	return root
}

// unlessInterrupted drops the error of a start that a signal cut short.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
