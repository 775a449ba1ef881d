package main

import (
	"cmp"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"sherd/internal/archive"
	"sherd/internal/backup"
	"sherd/internal/local"
	"sherd/internal/progress"
)

// archiveFlags name an archive: by its URL, or as that of a cluster's folder.
type archiveFlags struct {
	homeFlags
	url string
}

func (f *archiveFlags) addTo(cmd *cobra.Command) {
	f.homeFlags.addTo(cmd)
	cmd.Flags().StringVar(&f.url, "archive", "", "folder or s3:// `URL` of the archive (default the one that the cluster uses)")
}

func (f *archiveFlags) archive() (*archive.Archive, error) {
	url, err := f.url, error(nil)
	switch dir := f.folder(); {
	case url != "":
	case dir != "":
		url, _, err = local.ReadSetup(dir)
	default:
		url, err = f.askHome()
	}
	if err == nil && url == "" {
		err = errors.New("the cluster has no archive: start it with --archive")
	}
	if err != nil {
		return nil, err
	}
	return archive.Open(url)
}

func (f *archiveFlags) askHome() (string, error) {
	c, err := f.open()
	if err != nil {
		return "", err
	}
	defer c.Close()
	return archive.URLOf(c)
}

func backupCommand() *cobra.Command {
	var of archiveFlags
	var keep int
	var pgBin string
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Take a base backup of every node",
		Long: `Take a base backup of every node of a running cluster into its archive, and mark a
restore point. That point and all later ones can then be restored.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("keep") && keep < 1 {
				return fmt.Errorf("--keep must be at least 1, not %d", keep)
			}
			a, err := of.archive()
			if err = cmp.Or(err, usePGBin(pgBin, of.folder())); err != nil {
				return err
			}
			if err := takeBackup(cmd, &of, a); err != nil || !cmd.Flags().Changed("keep") {
				return err
			}
			return prune(cmd, a, keep)
		},
	}
	of.addTo(cmd)
	addPGBin(cmd, &pgBin)
	cmd.Flags().IntVar(&keep, "keep", 0, "afterwards, keep only this `number` of backups, as \"backup prune\" does")
	cmd.AddCommand(listCommand(), verifyCommand(), pruneCommand())
	return cmd
}

func takeBackup(cmd *cobra.Command, of *archiveFlags, a *archive.Archive) error {
	c, err := of.open()
	if err != nil {
		return err
	}
	defer c.Close()
	var bytes backup.Progress
	stop := progress.Bytes(cmd.OutOrStdout(), &bytes.Done, &bytes.Total)
	point, err := backup.Take(cmd.Context(), c, a, &bytes)
	if stop(err == nil); err == nil {
		cmd.Printf("Backed up %d nodes to %s. The restore point is %s.\n", len(point.Marks), a.URL, point.Name)
	}
	return err
}

// archiveCommand returns a command that works on an archive alone.
func archiveCommand(use, short string, run func(*cobra.Command, *archive.Archive) error) *cobra.Command {
	var of archiveFlags
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		a, err := of.archive()
		if err != nil {
			return err
		}
		return run(cmd, a)
	}}
	of.addTo(cmd)
	return cmd
}

func listCommand() *cobra.Command {
	return archiveCommand("list", "List the restore points, and whether each can be restored", func(cmd *cobra.Command, a *archive.Archive) error {
		points, err := backup.List(cmd.Context(), a)
		if err != nil {
			return err
		}
		return showPoints(cmd, points)
	})
}

func showPoints(cmd *cobra.Command, points []backup.Listed) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "TIME\tPOINT\tNODES\tSTATE")
	for _, p := range points {
		state := "restorable"
		if p.Problem != nil {
			state = p.Problem.Error()
		}
		_, _ = fmt.Fprintf(table, "%s\t%q\t%d\t%s\n", p.Time.Format(time.RFC3339), p.Name, p.Nodes, state)
	}
	return table.Flush()
}

func verifyCommand() *cobra.Command {
	return archiveCommand("verify", "Read all that the restore points need, and check it", func(cmd *cobra.Command, a *archive.Archive) error {
		var bytes backup.Progress
		stop := progress.Bytes(cmd.OutOrStdout(), &bytes.Done, &bytes.Total)
		points, err := backup.Verify(cmd.Context(), a, &bytes)
		if stop(err == nil); err != nil {
			return err
		}
		good, bad := 0, 0
		for _, p := range points {
			if p.Problem == nil {
				good++
			} else if !errors.Is(p.Problem, backup.ErrNoBase) {
				bad++
			}
		}
		if err := showPoints(cmd, points); err != nil || good > 0 && bad == 0 {
			return err
		}
		return fmt.Errorf("%d of the archive's points can be restored, and %d are damaged or incomplete", good, bad)
	})
}

func pruneCommand() *cobra.Command {
	var keep int
	cmd := archiveCommand("prune", "Delete old backups, with the points and the log that need them", func(cmd *cobra.Command, a *archive.Archive) error {
		return prune(cmd, a, keep)
	})
	cmd.Flags().IntVar(&keep, "keep", 0, "`number` of the newest backups to keep")
	_ = cmd.MarkFlagRequired("keep") // the flag exists
	return cmd
}

func prune(cmd *cobra.Command, a *archive.Archive, keep int) error {
	points, err := backup.Prune(cmd.Context(), a, keep)
	if err == nil {
		cmd.Printf("Deleted %d restore points, and all that only they needed.\n", points)
	}
	return err
}
