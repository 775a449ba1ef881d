package postgres

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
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

// matchOwner gives path to the owner of dir. Only root has anything to do.
func matchOwner(dir, path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	return os.Lchown(path, int(owner(info).Uid), int(owner(info).Gid))
}

// writeFor replaces path with a file that only the owner of dir can read.
func writeFor(dir, path, content string) error {
	// The server's account may have left a link here, which root must not follow.
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(content)
	return errors.Join(err, f.Close(), matchOwner(dir, path))
}

// closedFolder returns a folder on the way to path that account may not enter,
// or "" if there is none. Both the path as written and its target count.
func closedFolder(path string, account *syscall.Credential) (string, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	for _, dir := range []string{path, target} {
		for dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
			info, err := os.Stat(dir)
			if err != nil {
				return "", err
			}
			if !mayEnter(info, account) {
				return dir, nil
			}
		}
	}
	return "", nil
}

func mayEnter(dir fs.FileInfo, account *syscall.Credential) bool {
	switch o := owner(dir); {
	case o.Uid == account.Uid:
		return dir.Mode()&0o100 != 0
	case o.Gid == account.Gid:
		return dir.Mode()&0o010 != 0
	default:
		return dir.Mode()&0o001 != 0
	}
}
