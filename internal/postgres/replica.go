package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	standbyFile = "standby.signal"
	// PasswordFile, in a data folder, has the password with which a standby logs in to its primary.
	PasswordFile = "sherd.pgpass"
)

// IsOwnFile reports whether a file in a data folder is made anew at each start, and so belongs in no backup.
func IsOwnFile(name string) bool {
	return name == PasswordFile || name == lockFile || name == settingsFile
}

// Source is a server to copy from.
type Source struct {
	// ConnInfo is in libpq's form, without the password.
	ConnInfo, Password string
}

// SystemID returns the number that a data folder shares with its standbys and backups, or 0 if there is no such folder.
func SystemID(dir string) (uint64, error) {
	control, err := os.Open(filepath.Join(dir, "global", "pg_control"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = control.Close() }()
	var id uint64
	err = binary.Read(control, binary.NativeEndian, &id)
	return id, err
}

// IsStandby reports whether a data folder starts as a standby.
func IsStandby(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, standbyFile))
	return err == nil
}

// MakeStandby has a data folder start as a standby, whose primary_conninfo can name PasswordFile.
func MakeStandby(dir, password string) error {
	entry := "*:*:*:*:" + strings.NewReplacer(`\`, `\\`, ":", `\:`).Replace(password) + "\n"
	return errors.Join(writeFor(dir, filepath.Join(dir, PasswordFile), entry), writeFor(dir, filepath.Join(dir, standbyFile), ""))
}

// Timeline returns the newest timeline that a data folder has heard of.
func Timeline(dir string) uint64 {
	newest := uint64(1)
	histories, _ := fs.Glob(os.DirFS(dir), "pg_wal/*.history") // the pattern is valid
	for _, file := range histories {
		id, _ := strconv.ParseUint(strings.TrimSuffix(path.Base(file), ".history"), 16, 32) // 0 for another's file
		newest = max(newest, id)
	}
	return newest
}

// Copy makes dir a standby's copy of a running server. It keeps the old data folder, if there is one, until the new one is whole.
func (p Programs) Copy(ctx context.Context, dir string, from Source) error {
	return replace(ctx, dir, func(staging string) error {
		if err := MakeFolder(staging); err != nil {
			return err
		}
		err := p.runOn(ctx, staging, "pg_basebackup", nil, func(cmd *command, data string) error {
			cmd.Env = append(cmd.Env, "PGPASSWORD="+from.Password)
			cmd.Args = append(cmd.Args, "--pgdata", data, "--dbname", from.ConnInfo, "--checkpoint", "fast", "--no-password", "--no-manifest")
			return nil
		})
		if err != nil {
			return err
		}
		return MakeStandby(staging, from.Password)
	})
}

// Rewind takes from a stopped server's folder what it has written since it parted from another.
// After a failure the folder may be of no use.
func (p Programs) Rewind(ctx context.Context, dir string, from Source) error {
	lock, err := claim(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return p.runOn(ctx, dir, "pg_rewind", nil, func(cmd *command, data string) error {
		cmd.Env = append(cmd.Env, "PGPASSWORD="+from.Password)
		cmd.Args = append(cmd.Args, "--target-pgdata", data, "--source-server", from.ConnInfo)
		return nil
	})
}

// RunAlone runs a line of SQL on a stopped server, as its first superuser, in a database that every server has.
func (p Programs) RunAlone(ctx context.Context, dir, line string) error {
	return p.runOn(ctx, dir, "postgres", strings.NewReader(line+"\n"), func(cmd *command, data string) error {
		cmd.Args = append(cmd.Args, "--single", "-D", data, "-c", "exit_on_error=on", "-c", "log_min_error_statement=panic", "template1")
		return nil
	})
}
