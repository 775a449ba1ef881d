package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"

	"sherd/internal/archive"
	"sherd/internal/cluster"
)

// ErrNoBase is why a point that is older than a node's base backups cannot be restored.
var ErrNoBase = errors.New("has no base backup from before the point")

// recipe is what it takes to bring one node to a mark.
type recipe struct {
	mark  cluster.Mark
	base  base
	files []string // of the log
}

// timeline is a stretch of a node's log. It ends where the next one has branched off.
type timeline struct {
	id         uint64
	begin, end uint64
}

// stock is what the archive has of one node.
type stock struct {
	bases   []base // oldest first
	damaged error  // of the descriptions that cannot be read
	files   map[string]bool
	history map[uint64][]timeline
}

// inventory reads each part of an archive's contents once.
type inventory struct {
	archive *archive.Archive
	stocks  map[string]*stock
}

func newInventory(a *archive.Archive) *inventory { return &inventory{a, map[string]*stock{}} }

func (v *inventory) stock(ctx context.Context, stream string) (*stock, error) {
	if s := v.stocks[stream]; s != nil {
		return s, nil
	}
	s := &stock{files: map[string]bool{}, history: map[uint64][]timeline{}}
	logs, logsErr := v.archive.List(ctx, strings.TrimSuffix(archive.LogKey(stream, ""), "/"))
	bases, basesErr := v.archive.List(ctx, "bases/"+stream)
	if err := errors.Join(logsErr, basesErr); err != nil {
		return nil, err
	}
	for _, key := range logs {
		s.files[strings.TrimPrefix(key, archive.LogKey(stream, ""))] = true
	}
	for _, key := range bases {
		if !strings.HasSuffix(key, ".json") {
			continue
		}
		var b base
		err := v.archive.GetJSON(ctx, key, &b)
		if errors.Is(err, archive.ErrUnavailable) {
			return nil, err
		} else if err == nil {
			err = checkFormat(b.Format, key)
		}
		if err == nil && !slices.Contains(bases, b.key()+".tar") {
			err = fmt.Errorf("the archive lacks %s.tar", b.key())
		}
		if s.damaged = errors.Join(s.damaged, err); err == nil {
			s.bases = append(s.bases, b)
		}
	}
	v.stocks[stream] = s
	return s, nil
}

// recipes fails unless the archive lists all that the point needs.
func (v *inventory) recipes(ctx context.Context, p point) (all []recipe, err error) {
	for _, m := range p.Marks {
		r, err := v.recipe(ctx, m)
		if err != nil {
			return nil, fmt.Errorf("node %s %w", m.Server, err)
		}
		all = append(all, r)
	}
	return all, nil
}

func (v *inventory) recipe(ctx context.Context, m cluster.Mark) (r recipe, err error) {
	s, err := v.stock(ctx, m.Stream)
	if err != nil {
		return r, fmt.Errorf("cannot be looked up: %w", err)
	}
	id, last := parseSegment(m.Segment, m.SegmentSize)
	history, err := v.history(ctx, s, m.Stream, id)
	if err != nil {
		return r, fmt.Errorf("has no history: %w", err)
	}
	found := false
	for _, b := range s.bases {
		on, _ := parseSegment(b.End.Segment, m.SegmentSize)
		if end := parseLSN(b.End.LSN); end <= parseLSN(m.LSN) && slices.ContainsFunc(history, func(t timeline) bool { return t.id == on && end <= t.end }) {
			r, found = recipe{mark: m, base: b}, true
		}
	}
	if !found && s.damaged != nil {
		return r, fmt.Errorf("has a damaged base backup: %w", s.damaged)
	} else if !found {
		return r, ErrNoBase
	}
	if id > 1 {
		r.files = append(r.files, historyFile(id))
	}
	for _, n := parseSegment(r.base.First, m.SegmentSize); n <= last; n++ {
		// A new timeline's first file repeats the old one's up to the branch.
		i := len(history) - 1
		for history[i].begin/m.SegmentSize > n {
			i--
		}
		file := segmentName(history[i].id, n, m.SegmentSize)
		if r.files = append(r.files, file); !s.files[file] {
			return r, fmt.Errorf("lacks %s of its log", archive.LogKey(m.Stream, file))
		}
	}
	return r, nil
}

// history returns a timeline's ancestors and itself, oldest first.
func (v *inventory) history(ctx context.Context, s *stock, stream string, id uint64) (history []timeline, err error) {
	if known := s.history[id]; known != nil {
		return known, nil
	}
	var text []byte
	if id > 1 {
		if err := v.archive.Get(ctx, archive.LogKey(stream, historyFile(id)), func(content io.Reader) (err error) {
			text, err = io.ReadAll(content)
			return err
		}); err != nil {
			return nil, err
		}
	}
	begin := uint64(0)
	for line := range strings.Lines(string(text)) {
		var t timeline
		var end string
		if _, err := fmt.Sscan(line, &t.id, &end); err == nil {
			t.begin, t.end = begin, parseLSN(end)
			history, begin = append(history, t), t.end
		}
	}
	s.history[id] = append(history, timeline{id, begin, math.MaxUint64})
	return s.history[id], nil
}

func historyFile(id uint64) string { return fmt.Sprintf("%08X.history", id) }

func parseLSN(text string) uint64 {
	lsn, _ := pglogrepl.ParseLSN(text) // PostgreSQL has written it
	return uint64(lsn)
}

// parseSegment returns the timeline and the number of a file of the log, or zeros for another name.
func parseSegment(name string, size uint64) (timeline, number uint64) {
	if len(name) != 24 {
		return 0, 0
	}
	part := func(i int) uint64 {
		n, _ := strconv.ParseUint(name[8*i:8*i+8], 16, 32)
		return n
	}
	return part(0), part(1)*(1<<32/size) + part(2)
}

func segmentName(timeline, number, size uint64) string {
	return fmt.Sprintf("%08X%08X%08X", timeline, number/(1<<32/size), number%(1<<32/size))
}
