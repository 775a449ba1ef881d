package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sherd/internal/durable"
)

// folder is a store in the file system, which only its owner can read.
type folder string

func (f folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

func (f folder) put(_ context.Context, key string, content io.Reader) error {
	if err := makeAll(filepath.Dir(f.path(key))); err != nil {
		return err
	}
	return durable.Write(f.path(key), content)
}

// makeAll is os.MkdirAll, flushed.
func makeAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeAll(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return durable.Sync(filepath.Dir(dir))
}

func (f folder) get(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(f.path(key))
}

func (f folder) has(_ context.Context, key string) error {
	_, err := os.Stat(f.path(key))
	return err
}

func (f folder) list(_ context.Context, prefix string) (keys []string, err error) {
	if _, err := os.Stat(string(f)); err != nil { // a mistyped path is not an empty archive
		return nil, err
	}
	err = fs.WalkDir(os.DirFS(string(f)), strings.TrimSuffix(prefix, "/"), func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			keys = append(keys, key)
		}
		return unlessMissing(err)
	})
	slices.Sort(keys)
	return keys, err
}

func (f folder) remove(_ context.Context, key string) error {
	return unlessMissing(os.Remove(f.path(key)))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
