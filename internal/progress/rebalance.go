package progress

import (
	"context"
	"fmt"
	"io"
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
	d := display{out: out}
	defer d.end()
	for {
		var s status
		if err := conn.QueryRow(ctx, readStatus, *job).Scan(&s); err != nil {
			return fmt.Errorf("follow job %d, which goes on: %w", *job, err)
		}
		d.show(s.String())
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
	line := fmt.Sprintf("%s  %s rows, %s", bar(s.Progress), humanize.Comma(s.Rows), humanize.IBytes(uint64(s.Bytes)))
	if s.SecondsLeft != nil {
		line += fmt.Sprintf(", %v left", time.Duration(*s.SecondsLeft)*time.Second)
	}
	if s.Message != "" {
		line += ": " + s.Message
	}
	return line
}
