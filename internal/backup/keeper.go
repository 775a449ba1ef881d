package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"sherd/internal/archive"
	"sherd/internal/cluster"
)

// DefaultInterval is how often a restore point is marked, and so how much a restore can lose.
const DefaultInterval = 5 * time.Minute

// shipPatience is how long a point waits for its nodes' logs to reach the archive.
const shipPatience = time.Minute

// Keeper records a coordinator's restore points.
type Keeper struct {
	Archive *archive.Archive
	// Interval is the time between the points that it marks by itself, or 0 for none.
	Interval time.Duration
}

// Record stores a point once the archive has the logs up to it.
func (k Keeper) Record(ctx context.Context, p *cluster.Point) error {
	for _, m := range p.Marks {
		if err := checkArchived(m); err != nil {
			return err
		}
	}
	if err := k.awaitLogs(ctx, p.Marks); err != nil {
		return err
	}
	return k.Archive.PutJSON(ctx, Entry{p.Name, p.Time}.key(), point{Format, *p})
}

func (k Keeper) awaitLogs(ctx context.Context, marks []cluster.Mark) error {
	deadline := time.Now().Add(shipPatience)
	for _, m := range marks {
		for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
			err := k.Archive.Has(ctx, archive.LogKey(m.Stream, m.Segment))
			if err == nil {
				break
			} else if !errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
				return errors.Join(ctx.Err(), err)
			} else if time.Now().After(deadline) {
				return fmt.Errorf("the log of node %s has not reached the archive %s within %s: see the log of the Sherd that runs it", m.Server, k.Archive.URL, shipPatience)
			}
			time.Sleep(pause)
		}
	}
	return nil
}

func checkArchived(m cluster.Mark) error {
	if m.Stream == "" {
		return fmt.Errorf("node %s does not archive its log: start it with --archive", m.Server)
	}
	return nil
}

// Tend marks a point whenever the archive's newest is an interval old, so coordinators do not repeat each other.
func (k Keeper) Tend(ctx context.Context, c *cluster.Cluster) {
	for wait := k.Interval; k.Interval > 0; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		newest, _ := Choice{}.find(ctx, k.Archive) // if the archive fails, so does the point
		if wait = k.Interval - time.Since(newest.Time); wait > k.Interval/10 && wait <= k.Interval {
			continue
		}
		wait = k.Interval
		p, err := c.MarkPoint(ctx, timedName("auto"))
		if err != nil && ctx.Err() == nil {
			c.Log.Warn("cannot mark a restore point", "error", err)
		}
		for i := 0; err == nil && i < len(p.Marks); i++ {
			if bases, err := k.Archive.List(ctx, "bases/"+p.Marks[i].Stream); err == nil && len(bases) == 0 {
				c.Log.Warn(`no new point can be restored until "sherd backup" has run, since a node has no base backup`, "node", p.Marks[i].Server)
			}
		}
	}
}

func timedName(kind string) string { return kind + "-" + time.Now().UTC().Format("20060102-150405") }
