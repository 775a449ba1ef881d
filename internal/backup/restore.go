package backup

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"sherd/internal/archive"
	"sherd/internal/cluster"
	"sherd/internal/postgres"
)

// Restoration is a point that the archive lists all the parts of.
type Restoration struct {
	cluster.Point
	archive *archive.Archive
	recipes []recipe
}

// Find returns what it takes to restore a point.
func Find(ctx context.Context, a *archive.Archive, choice Choice) (*Restoration, error) {
	e, err := choice.find(ctx, a)
	if err != nil {
		return nil, err
	}
	p, err := readPoint(ctx, a, e)
	r := &Restoration{Point: p.Point, archive: a}
	if err == nil {
		r.recipes, err = newInventory(a).recipes(ctx, p)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot restore the point %q: %w%s", e.Name, err, suggestBefore(ctx, a, e))
	}
	return r, nil
}

func suggestBefore(ctx context.Context, a *archive.Archive, e Entry) string {
	all, _ := List(ctx, a) // it is only a hint
	for _, l := range slices.Backward(all) {
		if l.Problem == nil && l.Time.Before(e.Time) {
			return fmt.Sprintf("; the latest before it that is whole is %q, of %s", l.Name, l.Time.Format(time.RFC3339))
		}
	}
	return ""
}

// Recover makes the data folder of each of the point's nodes, as a server that has stopped at the point.
// servers has one for each mark. After a failure the caller removes what is left.
func (r *Restoration) Recover(ctx context.Context, programs postgres.Programs, servers []postgres.Config, progress *Progress) error {
	for _, recipe := range r.recipes {
		progress.Total.Add(recipe.base.Bytes + int64(len(recipe.files))*int64(recipe.mark.SegmentSize))
	}
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(nodesAtOnce)
	for i, recipe := range r.recipes {
		all.Go(func() error {
			if err := r.fetch(ctx, recipe, servers[i].Dir, progress); err != nil {
				return err
			}
			id, _ := parseSegment(recipe.mark.Segment, recipe.mark.SegmentSize)
			cfg := servers[i]
			// With a command that finds nothing, recovery reads the files that are in place.
			cfg.Settings = cfg.Settings.With(postgres.Settings{"restore_command": "false", "hot_standby": "off", "archive_mode": "off",
				"recovery_target_name": r.Label, "recovery_target_timeline": strconv.FormatUint(id, 10), "recovery_target_action": "promote"})
			server, err := programs.Start(ctx, cfg)
			if err != nil {
				return err
			}
			return server.Stop()
		})
	}
	return all.Wait()
}

func (r *Restoration) fetch(ctx context.Context, recipe recipe, dir string, progress *Progress) error {
	if err := postgres.MakeFolder(dir); err != nil {
		return err
	}
	data, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = data.Close() }()
	err = r.archive.Get(ctx, recipe.base.key()+".tar", func(content io.Reader) error { return unpack(ctx, data, counted{content, progress}) })
	for i := 0; err == nil && i < len(recipe.files); i++ {
		err = r.archive.Get(ctx, archive.LogKey(recipe.mark.Stream, recipe.files[i]), func(content io.Reader) error {
			return errors.Join(ctx.Err(), postgres.Unpack(data, "pg_wal/"+recipe.files[i], counted{content, progress}))
		})
	}
	if err != nil {
		return err
	}
	return postgres.Unpack(data, "recovery.signal", strings.NewReader(""))
}

func unpack(ctx context.Context, data *os.Root, backup io.Reader) error {
	for files := tar.NewReader(backup); ctx.Err() == nil; {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			err = postgres.UnpackFolder(data, header.Name)
		case header.Typeflag == tar.TypeReg:
			err = postgres.Unpack(data, header.Name, files)
		default:
			err = fmt.Errorf("%s is neither a file nor a folder", header.Name)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}
