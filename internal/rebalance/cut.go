package rebalance

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/shard"
)

var inIndexOrder = node.Prepared("SELECT set_config('enable_bitmapscan', 'off', true)")

// lookout is a cut that is made while the slice before it moves.
type lookout struct {
	group, first int32
	pace         pace
	done         chan struct{}
	slice        slice
	err          error
}

// lookPast starts on the cut that follows s, in its range or in the job's next one from the same tables.
func (j *job) lookPast(ctx context.Context, m move, s slice) {
	first := s.Max + 1
	if s.Max == m.Max {
		next := slices.IndexFunc(j.Moves, func(other move) bool { return other.Group == m.Group && other.Min == m.Min }) + 1
		if next == len(j.Moves) || j.Moves[next].Group != m.Group || j.Moves[next].Frontier == nil {
			return
		}
		m, first = j.Moves[next], *j.Moves[next].Frontier
	}
	l := &lookout{group: m.Group, first: first, pace: j.pace, done: make(chan struct{})}
	j.lookout = l
	go func() {
		defer close(l.done)
		l.slice, l.err = j.cut(ctx, m, first, l.pace)
	}()
}

// takeLookout returns the lookout once it has ended, or nil.
func (j *job) takeLookout() *lookout {
	l := j.lookout
	if j.lookout = nil; l != nil {
		<-l.done
	}
	return l
}

// nextSlice is cut, unless the lookout has done that at about the same pace.
func (j *job) nextSlice(ctx context.Context, m move, first int32) (slice, error) {
	l := j.takeLookout()
	if l != nil && l.err == nil && l.group == m.Group && l.first == first && l.pace.lanes <= j.pace.lanes &&
		2*l.pace.rows <= 3*j.pace.rows && j.pace.rows <= 2*l.pace.rows && l.pace.keyRows <= 2*j.pace.keyRows {
		return l.slice, nil
	}
	return j.cut(ctx, m, first, j.pace)
}

// cut returns as many of the hashes from first on as the pace allows.
func (j *job) cut(ctx context.Context, m move, first int32, p pace) (s slice, err error) {
	lastLane := min(catalog.Lane(first)+p.lanes, catalog.EveryLane) - 1
	s.Range = shard.Range{Min: first, Max: int32(min(int64(m.Max), int64(lastLane-catalog.EveryLane/2+1)<<24-1))}
	err = j.onSource(ctx, m, func(conn *node.Conn, cargo *placement.Cargo) error {
		if cargo.Keyless() {
			s.Max = m.Max
		}
		if len(cargo.Tables) == 0 {
			return nil
		}
		// A chunk has rows from all over its shard, and moves whole.
		if packed := cargo.Packed(); packed != nil {
			if found, err := columnar.HasChunks(conn, j.db.Secret, packed, shard.Range{Min: first, Max: m.Max}); found || err != nil {
				s.Max, s.whole = m.Max, true
				return err
			}
		}
		met, full, err := firstHashes(conn, cargo, s.Range, p.rows)
		if s.full = full; !full {
			s.whole = p.least()
			return err
		}
		large := met.Min == met.Max
		if !large {
			s.Max = met.Max - 1
		} else if !cargo.Keyless() {
			s.Max = met.Max
		}
		if large && p.keyRows > p.rows {
			_, large, err = firstHashes(conn, cargo, s.Range, p.keyRows)
		}
		// A slice of one hash that overruns makes the pace slower, until it counts as large.
		s.whole, s.ahead = large || p.least(), large && cargo.CanCopyAhead()
		return err
	})
	return s, err
}

// firstHashes reports whether r has more than this many rows. If so, met is the hashes of those and of one more.
func firstHashes(conn *node.Conn, cargo *placement.Cargo, r shard.Range, rows int) (met shard.Range, more bool, err error) {
	var parts []string
	for _, t := range cargo.Tables {
		parts = append(parts, fmt.Sprintf("(SELECT %s FROM ONLY %s WHERE %s ORDER BY 1 LIMIT %d)", t.Hash, t.Name, t.Within(r), rows+1))
	}
	// A bitmap scan would read the whole range, where the index's order lets it stop.
	conn.Queue(&inIndexOrder)
	result, err := conn.Query(fmt.Sprintf("SELECT min(h), max(h) FROM (SELECT * FROM (%s) s (h) ORDER BY 1 LIMIT %d) s HAVING count(*) = %[2]d",
		strings.Join(parts, " UNION ALL "), rows+1))
	if result.Value() == "" {
		return met, false, err
	}
	return shard.Range{Min: int32(number(result.Rows[0][0])), Max: int32(number(result.Rows[0][1]))}, true, err
}
