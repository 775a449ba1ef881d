package main

import (
	"fmt"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"sherd/internal/archive"
	"sherd/internal/backup"
	"sherd/internal/local"
	"sherd/internal/progress"
)

// timeLayouts are RFC 3339, what PostgreSQL prints, and both without a zone, for local time.
var timeLayouts = []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07", "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04"}

func parseTime(text string) (time.Time, error) {
	for _, layout := range timeLayouts {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--time takes a time such as 2030-01-31T12:00:00Z, not %q", text)
}

func restoreCommand() *cobra.Command {
	var (
		cfg          local.Config
		choice       backup.Choice
		from, before string
	)
	cmd := &cobra.Command{
		Use:   "restore",
		Short: "Make a cluster's folder from a restore point",
		Long: `Make a folder that "sherd up" starts, with every node as it was at one restore point:
the latest, unless --point or --time says otherwise. The superuser gets a new password.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a, err := archive.Open(from)
			if err == nil && cmd.Flags().Changed("time") {
				choice.Time, err = parseTime(before)
			}
			if err != nil {
				return err
			}
			point, err := backup.Find(cmd.Context(), a, choice)
			if err != nil {
				return err
			}
			var bytes backup.Progress
			stop := progress.Bytes(cmd.OutOrStdout(), &bytes.Done, &bytes.Total)
			err = local.Restore(cmd.Context(), cfg, point, &bytes)
			if stop(err == nil); err == nil {
				cmd.Printf("Restored the point %q of %s. Start the cluster with:\n\n    sherd up --dir %s\n\n", point.Name, point.Time.Format(time.RFC3339), shellescape.Quote(cfg.Dir))
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&from, "from", "", "folder or s3:// `URL` of the archive (default $SHERD_RESTORE_FROM)")
	_ = flags.SetAnnotation("from", variable, []string{"SHERD_RESTORE_FROM"}) // the flag exists
	flags.StringVar(&choice.Name, "point", "", "`name` of the restore point")
	flags.StringVar(&before, "time", "", "take the latest point that is not after this `time`")
	flags.StringVar(&cfg.Dir, "dir", "", "new or empty `folder` for the cluster")
	addPGBin(cmd, &cfg.PGBin)
	for _, name := range []string{"from", "dir"} {
		_ = cmd.MarkFlagRequired(name) // the flag exists
	}
	return cmd
}
