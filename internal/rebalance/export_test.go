package rebalance

import (
	"context"

	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/shard"
)

// Cutter cuts slices from a range as a job would, and moves none.
type Cutter struct{ j *job }

// Cut is a slice.
type Cut struct {
	shard.Range
	Full, Ahead bool
}

func NewCutter(db *cluster.Database, group, source int32, r shard.Range) Cutter {
	m := move{Group: group, Source: source, Min: r.Min, Max: r.Max, Frontier: &r.Min}
	return Cutter{&job{
		db: db, record: record{Moves: []move{m}}, settings: node.NewSettings(placement.CargoSettings()),
		pace: newPace(), samples: map[origin]*sample{},
	}}
}

func (c Cutter) Sample(ctx context.Context) error { return c.j.sampleSource(ctx, c.j.Moves[0]) }

// Cut cuts at the first pace, just after a slice has overrun or not.
func (c Cutter) Cut(ctx context.Context, first int32, overran bool) (Cut, error) {
	c.j.pace.misjudged = overran
	s, err := c.j.cut(ctx, c.j.Moves[0], first)
	return Cut{s.Range, s.full, s.ahead}, err
}

var CancelAfter = cancelAfter
