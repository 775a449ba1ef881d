package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"sherd/internal/cluster"
	"sherd/internal/local"
)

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
	if _, err := f.home.url(); err == nil && f.dir == "" {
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

func addPGBin(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "pg-bin", "", "`folder` of PostgreSQL's programs (default $SHERD_PG_BIN, or search for it)")
}

// usePGBin has the coordinator look for PostgreSQL's programs in dir, if that is given.
func usePGBin(dir string) error {
	if dir == "" {
		return nil
	}
	return os.Setenv("SHERD_PG_BIN", dir)
}
