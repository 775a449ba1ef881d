package backup

import (
	"cmp"
	"context"
	"errors"
	"io"

	"sherd/internal/archive"
)

// Listed is a restore point and whether it can be restored.
type Listed struct {
	Entry
	Nodes int
	// Problem is nil if it can.
	Problem error

	point   point
	recipes []recipe
}

// List returns the points, oldest first. It goes by the names of the objects that they need.
func List(ctx context.Context, a *archive.Archive) ([]Listed, error) {
	return newInventory(a).list(ctx)
}

func (v *inventory) list(ctx context.Context) (all []Listed, err error) {
	found, err := entries(ctx, v.archive)
	for _, e := range found {
		l := Listed{Entry: e}
		if l.point, l.Problem = readPoint(ctx, v.archive, e); l.Problem == nil {
			l.recipes, l.Problem = v.recipes(ctx, l.point)
		}
		l.Nodes = len(l.point.Marks)
		all = append(all, l)
	}
	return all, cmp.Or(err, ctx.Err())
}

// Verify is List, after reading every object that a point needs and checking its checksum.
func Verify(ctx context.Context, a *archive.Archive, progress *Progress) ([]Listed, error) {
	all, err := List(ctx, a)
	read := map[string]error{}
	each := func(use func(l *Listed, key string, size int64)) {
		for i := range all {
			for _, r := range all[i].recipes {
				use(&all[i], r.base.key()+".tar", r.base.Bytes)
				for _, file := range r.files {
					use(&all[i], archive.LogKey(r.mark.Stream, file), int64(r.mark.SegmentSize))
				}
			}
		}
	}
	each(func(_ *Listed, key string, size int64) {
		if _, known := read[key]; !known {
			read[key] = errUnread
			progress.Total.Add(size)
		}
	})
	each(func(l *Listed, key string, _ int64) {
		if errors.Is(read[key], errUnread) && ctx.Err() == nil {
			read[key] = a.Get(ctx, key, func(content io.Reader) error {
				_, err := io.Copy(io.Discard, counted{content, progress})
				return err
			})
		}
		l.Problem = cmp.Or(l.Problem, read[key])
	})
	return all, cmp.Or(err, ctx.Err())
}

var errUnread = errors.New("not read")
