package bench

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"sherd/internal/remote"
	"sherd/internal/tpch"
)

// loadColumnar loads lineitem, without its keys, and visits. It returns a line with their sizes and the times that they took.
func (o TPCH) loadColumnar(ctx context.Context, s *system) (string, error) {
	source := tpch.Tables[len(tpch.Tables)-1]
	columns, _, _ := strings.Cut(source.Columns, ",\n\t\t\tPRIMARY KEY")
	lineitem := &table{name: tpch.Schema + "." + source.Name, columns: columns, key: source.Key, columnar: true}
	var notes []string
	for _, load := range []struct {
		*table
		write func(io.Writer) error
	}{
		{lineitem, func(w io.Writer) error { _, err := source.WriteCSV(w, o.Scale); return err }},
		{visits, func(w io.Writer) error { return visits.writeCSV(w, scale(o.Scale)) }},
	} {
		took := ""
		if began := time.Now(); !o.NoLoad {
			if err := s.stream(ctx, load.table, load.write); err != nil {
				return "", fmt.Errorf("loading %s: %w", load.name, err)
			}
			took = fmt.Sprintf(" in %.0f s", time.Since(began).Seconds())
			s.settle(ctx, load.table)
		}
		size, err := s.size(ctx, load.table)
		if err != nil {
			return "", err
		}
		notes = append(notes, strings.TrimPrefix(load.name, tpch.Schema+".")+" "+size+took)
	}
	return strings.Join(notes, ", "), s.mustHold(ctx, visits.name, scale(o.Scale).of(visits.rows))
}

// stream creates a table that close leaves alone, and fills it with the CSV that write makes.
func (s *system) stream(ctx context.Context, t *table, write func(io.Writer) error) error {
	slog.Info("loading", "system", s.name, "table", t.name)
	err := s.create(ctx, "TABLE", t)
	if delete(s.tables, t); err != nil {
		return err
	}
	_, err = remote.CopyIn(ctx, s.conn, "COPY "+t.name+" FROM STDIN (FORMAT csv)", write)
	return err
}

// size returns a table's size on disk, with its indexes.
func (s *system) size(ctx context.Context, t *table) (string, error) {
	function := "pg_total_relation_size"
	if s.distributed {
		function = "citus_total_relation_size"
	}
	got, err := s.query(ctx, fmt.Sprintf("SELECT %s('%s')", function, t.name))
	if err != nil {
		return "", err
	}
	bytes, err := strconv.ParseUint(got[0][0].text, 10, 64)
	return humanize.Bytes(bytes), err
}
