package backup

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"sherd/internal/archive"
)

// Prune keeps each node's newest base backups that a point can be restored from, and all that came after them.
// It deletes what is older, points first, and returns how many of those. Clusters that share the archive,
// as a restored one and its original may, each keep their own.
func Prune(ctx context.Context, a *archive.Archive, keep int) (points int, err error) {
	if keep < 1 {
		return 0, errors.New("at least one backup must be kept")
	}
	v := newInventory(a)
	all, err := v.list(ctx)
	if err != nil {
		return 0, err
	}
	clusters := map[string][]Listed{}
	for _, l := range all {
		if errors.Is(l.Problem, archive.ErrUnavailable) {
			return 0, fmt.Errorf("nothing is deleted: %w", l.Problem)
		}
		if l.Nodes > 0 {
			clusters[l.point.Marks[0].Stream] = append(clusters[l.point.Marks[0].Stream], l)
		}
	}
	if !slices.ContainsFunc(all, func(l Listed) bool { return l.Problem == nil }) {
		return 0, fmt.Errorf("no point in the archive %s can be restored, so nothing is deleted", a.URL)
	}
	for _, own := range clusters {
		deleted, failure := v.prune(ctx, own, keep)
		points, err = points+deleted, errors.Join(err, failure)
	}
	return points, err
}

func (v *inventory) prune(ctx context.Context, all []Listed, keep int) (points int, err error) {
	// The floor of a node is the oldest base that stays. Those that no point can use do not count.
	floors, counts, oldest := map[string]base{}, map[string]int{}, len(all)
	for i, l := range slices.Backward(all) {
		if l.Problem != nil {
			continue
		}
		if slices.ContainsFunc(l.recipes, func(r recipe) bool {
			return counts[r.mark.Stream] == keep && r.base.Time.Before(floors[r.mark.Stream].Time)
		}) {
			break
		}
		for _, r := range l.recipes {
			if floor, known := floors[r.mark.Stream]; !known || r.base.Time.Before(floor.Time) {
				floors[r.mark.Stream], counts[r.mark.Stream] = r.base, counts[r.mark.Stream]+1
			}
		}
		oldest = i
	}
	if oldest == len(all) {
		return 0, nil
	}
	// A node that has left the cluster goes with its last point.
	gone := map[string]bool{}
	for i, l := range all {
		for _, m := range l.point.Marks {
			gone[m.Stream] = i < oldest
		}
	}
	for _, l := range all[:oldest] {
		if err := v.archive.Remove(ctx, l.key()); err != nil {
			return points, err
		}
		points++
	}
	for stream, left := range gone {
		if floor, kept := floors[stream]; kept || left {
			err = errors.Join(err, v.pruneNode(ctx, stream, floor, all[oldest].Time))
		}
	}
	return points, err
}

// pruneNode deletes what a node has from before floor. With the zero floor that is all, unless it has been backed up since then.
func (v *inventory) pruneNode(ctx context.Context, stream string, floor base, since time.Time) error {
	s, err := v.stock(ctx, stream)
	all := floor.First == ""
	if err != nil || all && slices.ContainsFunc(s.bases, func(b base) bool { return b.Time.After(since) }) {
		return err
	}
	keys, err := v.archive.List(ctx, "bases/"+stream)
	keys = slices.DeleteFunc(keys, func(key string) bool { return !all && path.Base(key) >= path.Base(floor.key()) })
	for file := range s.files {
		// Past the timeline, the names of segments sort as their numbers do.
		if all || !strings.HasSuffix(file, ".history") && len(file) == len(floor.First) && file[8:] < floor.First[8:] {
			keys = append(keys, archive.LogKey(stream, file))
		}
	}
	for i := 0; err == nil && i < len(keys); i++ {
		err = v.archive.Remove(ctx, keys[i])
	}
	return err
}
