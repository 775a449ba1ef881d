package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Replaceable returns the path to Rename a folder to, so that it takes the place of dir. That follows
// a link, which usually leads to another disk.
func Replaceable(dir string) (string, error) {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return dir, nil
	}
	target, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", fmt.Errorf("follow %s: %w", dir, err)
	}
	var own, parent syscall.Stat_t
	if syscall.Stat(target, &own) == nil && syscall.Stat(filepath.Dir(target), &parent) == nil && own.Dev != parent.Dev {
		return "", fmt.Errorf("%s is a mount point, which cannot be replaced: name a folder inside it", dir)
	}
	return target, nil
}
