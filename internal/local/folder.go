package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"sherd/internal/durable"
)

const (
	urlFile     = "url"
	homeURLFile = "home-url"
	sparesFile  = "spares"
	stateFile   = "cluster.json"
	certFile    = "tls.crt"
	keyFile     = "tls.key"
	nodesFolder = "nodes"
	etcdFolder  = "etcd"

	// folderMode lets the nodes' account through to their data folders when Sherd
	// runs as root. Everything inside is private to its owner.
	folderMode = 0o711
)

// URLFile returns the path of the file that holds the URL of the cluster in dir.
func URLFile(dir string) string { return filepath.Join(dir, urlFile) }

// ReadURL returns the superuser's URL of the cluster that is running in dir.
func ReadURL(dir string) (string, error) { return readPublished(dir, urlFile) }

// ReadHomeURL is ReadURL for the home node.
func ReadHomeURL(dir string) (string, error) { return readPublished(dir, homeURLFile) }

func readPublished(dir, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no cluster is running in %s: start one with `sherd up`", dir)
	}
	return strings.TrimSpace(string(text)), err
}

// folder is a cluster's folder, locked against other processes. The kernel
// releases the lock however this process ends.
type folder struct{ dir *os.File }

func lockFolder(path string) (*folder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, folderMode); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// A process that has just been killed keeps its lock for a moment.
	for deadline := time.Now().Add(time.Second); ; time.Sleep(20 * time.Millisecond) {
		switch err = syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); {
		case err == nil:
			return &folder{dir}, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			err = fmt.Errorf("lock %s: %w", path, err)
		case time.Now().Before(deadline):
			continue
		default:
			err = fmt.Errorf("a cluster is already running in %s: stop it, or choose another folder with --dir", path)
		}
		return nil, errors.Join(err, dir.Close())
	}
}

func (f *folder) unlock() error { return f.dir.Close() }

func (f *folder) path(names ...string) string {
	return filepath.Join(f.dir.Name(), filepath.Join(names...))
}

func (f *folder) write(name string, content []byte) error {
	return durable.WriteFile(f.path(name), content)
}

// withdraw removes the files that tell others the cluster is ready.
func (f *folder) withdraw() error {
	for _, name := range []string{urlFile, homeURLFile, sparesFile} {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
