package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

// stream has no key constraint, so one block of rows can be sent any number of times.
var stream = &table{name: "bench_stream", columns: eventColumns, key: "tenant_id", rows: 25_000, row: eventRow}

// copyMemory sends at least size bytes of CSV in one COPY and reports the coordinator's peak memory.
func copyMemory(ctx context.Context, s *system, size uint64, out io.Writer) error {
	if s.process == nil {
		return errors.New("--copy-memory needs the coordinator's entry in /proc: with --sherd-url, give --sherd-pid")
	}
	if err := s.create(ctx, "UNLOGGED TABLE", stream); err != nil {
		return err
	}
	block := stream.csv(1)
	var blocks []io.Reader
	var sent uint64
	for ; sent < size; sent += uint64(len(block)) {
		blocks = append(blocks, bytes.NewReader(block))
	}
	rows := len(blocks) * stream.rows

	start := time.Now()
	if err := s.copyIn(ctx, stream, io.MultiReader(blocks...), rows); err != nil {
		return err
	}
	elapsed := time.Since(start)
	status, err := s.process.NewStatus()
	if err != nil {
		return err
	}
	if err := s.mustHold(ctx, stream.name, rows); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "COPY of %s (%s rows) took %.1f s. The coordinator's peak RSS is %s.\n",
		humanize.Bytes(sent), humanize.Comma(int64(rows)), elapsed.Seconds(), humanize.Bytes(status.VmHWM))
	return err
}
