package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"strings"
	"time"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/postgres"
)

const (
	shipInterval = 100 * time.Millisecond
	retryPause   = time.Second
	// lastPatience is how long the files that are left when a server stops may take.
	lastPatience = 10 * time.Second

	statusFolder = "pg_wal/archive_status"
)

// LogKey returns the key of a file of a node's log.
func LogKey(stream, file string) string { return "logs/" + stream + "/" + file }

// Settings has a server keep each file of its log until Ship has taken it. It has no archive_command,
// so its account needs no access to the archive. A standby keeps them too, since its primary may die first.
func (a *Archive) Settings(name string) postgres.Settings {
	return postgres.Settings{"archive_mode": "always", cluster.StreamSetting: name, urlSetting: a.URL}
}

const urlSetting = "sherd.archive"

// URLOf returns the URL of the archive that a cluster's home node uses, or "".
func URLOf(c *cluster.Cluster) (url string, err error) {
	err = c.Pools.Home().Service(c.Pools.Service().Database, func(home *node.Conn) error {
		result, err := home.Query("SELECT current_setting($1, true)", urlSetting)
		url = result.Value()
		return err
	})
	return url, err
}

// Ship copies the log of the server in dir, which has the Settings of name, until stop is called.
func (a *Archive) Ship(name, dir string, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done, s := make(chan struct{}), shipper{a, name, dir, map[string]bool{}}
	go func() {
		defer close(done)
		for failing := false; ctx.Err() == nil; {
			err, pause := s.shipReady(ctx), shipInterval
			if err != nil && !failing && ctx.Err() == nil {
				log.Warn("cannot archive the log, which grows meanwhile", "error", err)
			} else if err == nil && failing {
				log.Info("the log is archived again")
			}
			if failing = err != nil; failing {
				pause = retryPause
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	}()
	return func() {
		cancel()
		<-done
		ctx, cancel := context.WithTimeout(context.Background(), lastPatience)
		defer cancel()
		if err := s.shipReady(ctx); err != nil {
			log.Warn("some of the log is left to archive at the next start", "error", err)
		}
	}
}

type shipper struct {
	*Archive
	name, dir string
	histories map[string]bool // the keys of those that the archive has
}

// shipReady does what PostgreSQL's archiver would. The folder may be replaced at any time.
func (s shipper) shipReady(ctx context.Context) error {
	data, err := os.OpenRoot(s.dir)
	if err != nil {
		return unlessMissing(err)
	}
	defer func() { _ = data.Close() }()
	ready, _ := fs.Glob(data.FS(), statusFolder+"/*.ready") // the pattern is valid
	if len(ready) == 0 {
		return nil
	}
	system, err := postgres.SystemID(s.dir)
	if err != nil || system == 0 {
		return err
	}
	stream := fmt.Sprint(s.name, "-", int64(system))
	// A timeline that began while the server had no archive is never marked as ready.
	histories, _ := fs.Glob(data.FS(), "pg_wal/*.history")
	for _, file := range histories {
		if key := LogKey(stream, path.Base(file)); !s.histories[key] {
			if err := s.shipFile(ctx, data, path.Base(file), key); err != nil {
				return err
			}
			s.histories[key] = true
		}
	}
	for _, status := range ready {
		file := strings.TrimSuffix(path.Base(status), ".ready")
		if err := s.shipFile(ctx, data, file, LogKey(stream, file)); err != nil {
			return err
		}
		if err := data.Rename(status, statusFolder+"/"+file+".done"); unlessMissing(err) != nil {
			return err
		}
	}
	return nil
}

func (s shipper) shipFile(ctx context.Context, data *os.Root, file, key string) error {
	if strings.HasSuffix(file, ".partial") || strings.HasSuffix(file, ".backup") { // recovery reads neither
		return nil
	}
	content, err := data.Open("pg_wal/" + file)
	if err != nil {
		return unlessMissing(err)
	}
	defer func() { _ = content.Close() }()
	switch err := s.Has(ctx, key); {
	case errors.Is(err, fs.ErrNotExist):
		return s.Put(ctx, key, content)
	// Another server of the node has been first. Standbys can differ in what follows the end of a timeline.
	case err != nil || postgres.IsStandby(s.dir) || !strings.HasPrefix(file, fmt.Sprintf("%08X", postgres.Timeline(s.dir))):
		return err
	}
	return s.checkSame(ctx, key, content)
}

var errSame = errors.New("the archive has the file")

// checkSame compares the first page of a file of the log with the archive's.
func (a *Archive) checkSame(ctx context.Context, key string, content io.Reader) error {
	const page = 8192
	err := a.Get(ctx, key, func(stored io.Reader) error {
		ours, oursErr := io.ReadAll(io.LimitReader(content, page))
		theirs, theirsErr := io.ReadAll(io.LimitReader(stored, page))
		if err := cmp.Or(oursErr, theirsErr); err != nil || bytes.Equal(ours, theirs) {
			return cmp.Or(err, errSame) // which spares the rest
		}
		return errors.New("it differs from this server's, as when a data folder is copied or set back: name a new archive, and take a backup")
	})
	if errors.Is(err, errSame) {
		return nil
	}
	return err
}
