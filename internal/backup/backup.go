// Package backup takes base backups and restore points into an archive, and gets servers back from them.
//
// A point can be restored if the archive has, for each of its nodes, a base backup that ended before it
// and every file of the log in between (recipe.go). Nothing else is recorded, so what is listed is what is there.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"sherd/internal/archive"
	"sherd/internal/cluster"
)

// Format is the version of what describes a point or a base backup.
const Format = 1

// stampLayout makes keys sort by time.
const stampLayout = "20060102T150405.000000Z"

// nodesAtOnce bounds the backups or restores that run together.
const nodesAtOnce = 4

// point is a restore point as it is stored.
type point struct {
	Format int `json:"format"`
	cluster.Point
}

// base describes a base backup.
type base struct {
	Format int       `json:"format"`
	Time   time.Time `json:"time"`
	// First is the first file of the log that it needs, and End a place from which on it is consistent.
	First string       `json:"first"`
	End   cluster.Mark `json:"end"`
	Bytes int64        `json:"bytes"`
}

func (b base) key() string { return "bases/" + b.End.Stream + "/" + b.Time.Format(stampLayout) }

// Entry is a restore point, as far as its key tells.
type Entry struct {
	Name string
	Time time.Time
}

func (e Entry) key() string {
	return "points/" + e.Time.Format(stampLayout) + "-" + url.QueryEscape(e.Name) + ".json"
}

// entries returns the points, oldest first.
func entries(ctx context.Context, a *archive.Archive) (all []Entry, err error) {
	keys, err := a.List(ctx, "points")
	for _, key := range keys {
		stamp, name, _ := strings.Cut(strings.TrimSuffix(path.Base(key), ".json"), "-")
		at, timeErr := time.Parse(stampLayout, stamp)
		if name, nameErr := url.QueryUnescape(name); timeErr == nil && nameErr == nil {
			all = append(all, Entry{name, at})
		}
	}
	return all, err
}

// Choice picks the latest point that has this name, if one is given, and is not after this time, if one is.
type Choice struct {
	Name string
	Time time.Time
}

func (c Choice) find(ctx context.Context, a *archive.Archive) (Entry, error) {
	all, err := entries(ctx, a)
	if err != nil {
		return Entry{}, err
	}
	for _, e := range slices.Backward(all) {
		if (c.Name == "" || e.Name == c.Name) && (c.Time.IsZero() || !e.Time.After(c.Time)) {
			return e, nil
		}
	}
	wanted := "restore point"
	if c.Name != "" {
		wanted += fmt.Sprintf(" named %q", c.Name)
	}
	if !c.Time.IsZero() {
		wanted += " from before " + c.Time.Format(time.RFC3339Nano)
	}
	return Entry{}, fmt.Errorf("the archive %s has no %s", a.URL, wanted)
}

func readPoint(ctx context.Context, a *archive.Archive, e Entry) (p point, err error) {
	if err = a.GetJSON(ctx, e.key(), &p); err == nil && len(p.Marks) == 0 {
		err = errors.New("the point has no nodes")
	}
	return p, cmp.Or(err, checkFormat(p.Format, e.key()))
}

func checkFormat(format int, key string) error {
	if format != Format {
		return fmt.Errorf("%s has format %d, and this Sherd reads format %d", key, format, Format)
	}
	return nil
}
