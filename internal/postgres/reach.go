package postgres

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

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
