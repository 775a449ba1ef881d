package remote

import (
	"bufio"
	"context"
	"errors"
	"io"

	"github.com/jackc/pgx/v5/pgconn"
)

// CopyIn runs a COPY FROM STDIN on what write produces, and returns the number of rows that the server reports.
// It waits for both sides, and its error is that of the one that failed first.
func CopyIn(ctx context.Context, conn *pgconn.PgConn, statement string, write func(io.Writer) error) (int64, error) {
	in, out := io.Pipe()
	failures := make(chan error, 2)
	written := make(chan struct{})
	go func() {
		defer close(written)
		buffered := bufio.NewWriterSize(out, 256<<10)
		err := write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		if err != nil && !errors.Is(err, io.ErrClosedPipe) {
			failures <- err
		}
		out.CloseWithError(err)
	}()
	tag, err := conn.CopyFrom(ctx, in, statement)
	failures <- err
	_ = in.Close() // It stops write if COPY has ended early.
	<-written
	return tag.RowsAffected(), <-failures
}
