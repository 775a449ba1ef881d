package rebalance

import (
	"context"
	"fmt"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/placement"
	"sherd/internal/shard"
)

var inIndexOrder = node.Prepared("SELECT set_config('enable_bitmapscan', 'off', true)")

// cut returns as many of the hashes from first on as the pace allows.
func (j *job) cut(ctx context.Context, m move, first int32) (s slice, err error) {
	p, sample := j.pace, j.samples[m.origin()]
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
		firstHashes := func(rows int) (shard.Range, bool, error) {
			if !p.misjudged && sample.tells(rows) {
				met, more := sample.firstHashes(s.Range, rows)
				return met, more, nil
			}
			met, more, err := countHashes(conn, cargo, s.Range, rows)
			if p.misjudged && more && sample.misses(met, rows) {
				delete(j.samples, m.origin())
			}
			return met, more, err
		}
		met, full, err := firstHashes(p.rows)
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
			_, large, err = firstHashes(p.keyRows)
		}
		// A slice of one hash that overruns makes the pace slower, until it counts as large.
		s.whole, s.ahead = large || p.least(), large && cargo.CanCopyAhead()
		return err
	})
	return s, err
}

// countHashes reports whether r has more than this many rows. If so, met is the hashes of those and of one more.
func countHashes(conn *node.Conn, cargo *placement.Cargo, r shard.Range, rows int) (met shard.Range, more bool, err error) {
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
