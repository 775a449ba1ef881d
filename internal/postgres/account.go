package postgres

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// handOver gives a new data folder to the account that will run its server.
// Only root has anything to do.
func handOver(dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	account, err := user.Lookup("postgres")
	if err != nil {
		account, err = user.Lookup("nobody")
	}
	if err != nil {
		return fmt.Errorf("PostgreSQL does not run as root, and there is no account named postgres or nobody: %w", err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	return os.Chown(dir, uid, gid)
}

// owner returns the account that a file belongs to.
func owner(info fs.FileInfo) *syscall.Credential {
	stat := info.Sys().(*syscall.Stat_t)
	return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
}

// command prepares a program to run in the data folder dir, as its owner. The
// child has a process group of its own, so that Ctrl-C reaches only the parent,
// which then stops things in order. It must be started with spawn.
func (p Programs) command(ctx context.Context, dir, name string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, p.Path(name), args...)
	cmd.Dir = dir
	// PGPORT and the like would override settings, and SHERD_HOME holds a password.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "PG") || strings.HasPrefix(v, "SHERD_")
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr.Credential = owner(info)
	for _, path := range []string{dir, cmd.Path} {
		closed, err := closedFolder(path, owner(info))
		if err != nil {
			return nil, err
		}
		if closed == "" {
			continue
		}
		if err := allowPassage(cmd.SysProcAttr); err != nil {
			return nil, fmt.Errorf("PostgreSQL cannot run as root, and its own account cannot enter %s to reach %s (%w): "+
				"use a folder that other users can reach, or run Sherd as an ordinary user", closed, path, err)
		}
	}
	return cmd, nil
}
