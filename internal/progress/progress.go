// Package progress is the client behind "sherd rebalance". It uses only the management functions.
package progress

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
)

// Options choose a rebalance. An empty one leaves the default.
type Options struct {
	Strategy, Rate string
	DrainOnly      bool
}

const pollInterval = 250 * time.Millisecond

const readStatus = "SELECT details || jsonb_build_object('State', state, 'Ended', finished_at IS NOT NULL) FROM citus_job_status($1)"

// status is a job's state, and its details.
type status struct {
	State       string
	Ended       bool
	Progress    float64
	Rows        int64 `json:"rows_moved"`
	Bytes       int64 `json:"bytes_moved"`
	SecondsLeft *int  `json:"seconds_left"`
	Message     string
}

// Rebalance starts a rebalance unless one is running, and shows its progress until it ends.
func Rebalance(ctx context.Context, url string, options Options, out io.Writer) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	job, err := start(ctx, conn, options, out)
	if err != nil || job == nil {
		return err
	}
	// A terminal has one line, which is redrawn. A log gets a line for each change.
	before, after := "", "\n"
	if isTerminal(out) {
		before, after = "\r\x1b[K\x1b[?7l", "\x1b[?7h"
		defer func() { _, _ = fmt.Fprintln(out) }()
	}
	for shown := ""; ; {
		var s status
		if err := conn.QueryRow(ctx, readStatus, *job).Scan(&s); err != nil {
			return fmt.Errorf("follow job %d, which goes on: %w", *job, err)
		}
		if line := s.String(); line != shown {
			_, _ = fmt.Fprint(out, before, line, after)
			shown = line
		}
		switch {
		case s.State == "finished":
			return nil
		case s.Ended:
			return fmt.Errorf("job %d has ended as %s", *job, s.State)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// start returns nil if there is nothing to move.
func start(ctx context.Context, conn *pgx.Conn, options Options, out io.Writer) (job *int64, err error) {
	if err := conn.QueryRow(ctx, "SELECT max(job_id) FROM citus_job_list() WHERE finished_at IS NULL").Scan(&job); err != nil {
		return nil, err
	}
	if job != nil {
		_, _ = fmt.Fprintf(out, "Job %d is already running.\n", *job)
		return job, nil
	}
	if options.Rate != "" {
		if _, err := conn.Exec(ctx, "SELECT set_config('sherd.move_rate', $1, false)", options.Rate); err != nil {
			return nil, err
		}
	}
	err = conn.QueryRow(ctx, "SELECT citus_rebalance_start(nullif($1, '')::name, $2)", options.Strategy, options.DrainOnly).Scan(&job)
	if err == nil && job == nil {
		_, _ = fmt.Fprintln(out, "There is nothing to move.")
	}
	return job, err
}

func (s status) String() string {
	const width = 24
	done := int(s.Progress * width)
	line := fmt.Sprintf("[%s%s] %3.0f%%  %s rows, %s", strings.Repeat("#", done), strings.Repeat(".", width-done), 100*s.Progress,
		humanize.Comma(s.Rows), humanize.IBytes(uint64(s.Bytes)))
	if s.SecondsLeft != nil {
		line += fmt.Sprintf(", %v left", time.Duration(*s.SecondsLeft)*time.Second)
	}
	if s.Message != "" {
		line += ": " + s.Message
	}
	return line
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}
