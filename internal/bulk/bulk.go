// Package bulk runs COPY.
package bulk

import (
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/exec"
	"sherd/internal/pgerr"
)

// Client is the client's end of a COPY.
type Client interface {
	// Send writes a message, and blocks while the client is behind.
	Send(kind byte, body []byte) error
	// Flush writes out what Send has buffered.
	Flush() error
	// Receive returns the next CopyData, which is valid until the next call. It
	// returns io.EOF for CopyDone, and PostgreSQL's error for CopyFail.
	Receive() ([]byte, error)
}

// Run runs a COPY and returns the number of rows. The caller commits or rolls back.
func Run(r *exec.Runner, text string, stmt *pg.CopyStmt, client Client) (int64, error) {
	return 0, pgerr.Unsupported("COPY is not supported")
}
