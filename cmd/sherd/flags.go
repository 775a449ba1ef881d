package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"sherd/internal/cluster"
	"sherd/internal/local"
	"sherd/internal/postgres"
	"sherd/internal/remote"
)

// clusterFlags name the coordinator that a command is a client of.
type clusterFlags struct{ dir, url string }

func (f *clusterFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", defaultDir, "`folder` of a cluster started with \"sherd up\"")
	cmd.Flags().StringVar(&f.url, "url", "", "connection `URL` of a coordinator")
	cmd.MarkFlagsMutuallyExclusive("dir", "url")
}

func (f *clusterFlags) read() (string, error) {
	if f.url != "" {
		return f.url, nil
	}
	return local.ReadURL(f.dir)
}

// homeFlag is the URL of the home node.
type homeFlag string

func (f *homeFlag) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(f), "home", "", "connection `URL` of the home node (default $SHERD_HOME)")
}

func (f *homeFlag) url() (string, error) {
	if *f != "" {
		return string(*f), nil
	}
	return "", errors.New("name the home node with --home or SHERD_HOME")
}

// homeFlags name a cluster whose nodes a command works on, as a coordinator with no clients.
type homeFlags struct {
	dir  string
	home homeFlag
}

func (f *homeFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "", "`folder` of a cluster started with \"sherd up\" (default "+defaultDir+")")
	f.home.addTo(cmd)
	cmd.MarkFlagsMutuallyExclusive("dir", "home")
}

// folder returns the folder of the cluster, or "" if it is named by its home node.
func (f *homeFlags) folder() string {
	if f.home != "" && f.dir == "" {
		return ""
	}
	return cmp.Or(f.dir, defaultDir)
}

func (f *homeFlags) open() (*cluster.Cluster, error) {
	url, err := f.home.url()
	if dir := f.folder(); dir != "" {
		url, err = local.ReadHomeURL(dir)
	}
	if err != nil {
		return nil, err
	}
	return cluster.Open(url, slog.New(slog.DiscardHandler))
}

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

func addPGBin(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "pg-bin", "", "`folder` of PostgreSQL's programs (default $SHERD_PG_BIN, or search for it)")
}

// usePGBin has this process look for PostgreSQL's programs in pgBin. If that is not given, it takes
// those that the cluster in dir has last used, as long as they are there.
func usePGBin(pgBin, dir string) error {
	if pgBin == "" && dir != "" {
		_, last, _ := local.ReadSetup(dir) // the command reports a failure when it needs more of the folder
		if _, err := postgres.Find(last, 0); err == nil {
			pgBin = last
		}
	}
	if pgBin == "" {
		return nil
	}
	return os.Setenv("SHERD_PG_BIN", pgBin)
}
