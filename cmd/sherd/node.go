package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sherd/internal/agent"
	"sherd/internal/archive"
	"sherd/internal/local"
	"sherd/internal/postgres"
)

const passwordVariable = "SHERD_PASSWORD"

type nodeFlags struct {
	agent.Config
	etcd           agent.Etcd
	pgBin, archive string
	create         bool
	settings       []string
}

func nodeCommand() *cobra.Command {
	var f nodeFlags
	cmd := &cobra.Command{
		Use:   "node",
		Short: "Supervise one PostgreSQL server, as a primary or a standby",
		Long: `Run one PostgreSQL server in the foreground, as a member of a group: a primary and its
standbys. The members agree through etcd. An empty folder becomes a copy of the primary,
a standby takes over when the primary is lost, and the old primary comes back as a standby.

` + passwordVariable + ` holds the password of the superuser postgres, which is the same on all nodes.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Server.Dir, "dir", "", "the server's data `folder`")
	flags.StringVar(&f.Group, "group", "", "`name` that the primary and its standbys share, and no other node does")
	flags.StringSliceVar(&f.etcd.Endpoints, "etcd", nil, "`URLs` of etcd's members")
	flags.StringVar(&f.Host, "host", postgres.Host, "`name` or address by which the other members reach this server")
	flags.StringVar(&f.Server.Host, "listen", "", "`addresses` to listen on (default that of --host)")
	flags.IntVar(&f.Server.Port, "port", 5432, "the server's `port`")
	flags.BoolVar(&f.create, "init", false, "create the database if the group has never had one; give it to one member")
	flags.StringArrayVar(&f.settings, "set", nil, "a `name=value` setting of PostgreSQL (repeatable)")
	flags.StringVar(&f.Options, "replication-options", "", "libpq's `options` for connections to other members, such as sslmode=verify-full")
	flags.DurationVar(&f.Lease, "lease", agent.DefaultLease, "how long the primary may be silent before a standby takes over")
	flags.StringVar(&f.archive, "archive", "", "folder or s3:// `URL` to archive the log in")
	flags.StringVar(&f.etcd.CA, "etcd-ca", "", "PEM `file` with the authority of etcd's certificates")
	flags.StringVar(&f.etcd.Cert, "etcd-cert", "", "PEM `file` with the certificate to offer to etcd")
	flags.StringVar(&f.etcd.Key, "etcd-key", "", "PEM `file` with that certificate's private key")
	addPGBin(cmd, &f.pgBin)
	for _, name := range []string{"dir", "group", "etcd"} {
		_ = cmd.MarkFlagRequired(name) // the flag exists
	}
	return cmd
}

var groupName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

func (f *nodeFlags) run(ctx context.Context) (err error) {
	if err := f.complete(); err != nil {
		return err
	}
	if f.Etcd, err = f.etcd.Connect(); err != nil {
		return err
	}
	defer func() { _ = f.Etcd.Close() }()
	if f.archive != "" {
		a, err := archive.Open(f.archive)
		if err != nil {
			return err
		}
		f.Server.Settings = f.Server.Settings.With(a.Settings(f.Group))
		f.Ship = func() func() { return a.Ship(f.Group, f.Server.Dir, slog.Default()) }
	}
	return agent.Run(ctx, f.Config)
}

func (f *nodeFlags) complete() (err error) {
	// A secret that comes from a file often ends in a line break, which initdb drops.
	switch f.Password = strings.TrimRight(os.Getenv(passwordVariable), "\r\n"); {
	case f.Password == "":
		return errors.New("put the superuser's password in " + passwordVariable)
	case !groupName.MatchString(f.Group):
		return fmt.Errorf("a group's name has letters, digits, dots and dashes, unlike %q", f.Group)
	case f.Lease < agent.DefaultLease || f.Lease%time.Second != 0:
		return fmt.Errorf("--lease must be whole seconds, and at least %s", agent.DefaultLease)
	}
	if f.Server.Dir, err = filepath.Abs(f.Server.Dir); err != nil {
		return err
	}
	f.Server.Host, f.Server.LogFile, f.Server.Settings = cmp.Or(f.Server.Host, f.Host), f.Server.Dir+".log", local.MachineSettings()
	for _, setting := range f.settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok || !groupName.MatchString(name) {
			return fmt.Errorf("--set takes name=value, not %q", setting)
		}
		f.Server.Settings[strings.ToLower(name)] = value
	}
	if f.Programs, err = postgres.Find(f.pgBin, postgres.VersionOf(f.Server.Dir)); err != nil {
		return err
	}
	if f.create {
		f.Create = func(ctx context.Context) error { return f.Programs.Create(ctx, f.Server.Dir, f.Password) }
	}
	return os.MkdirAll(filepath.Dir(f.Server.Dir), 0o711)
}
