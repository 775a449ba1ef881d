package session

import (
	"io"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"

	"sherd/internal/bulk"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

func (s *Session) copy(text string, stmt *pg.CopyStmt) (exec.Result, error) {
	rows, err := bulk.Run(s.runner, text, stmt, (*copyClient)(s))
	return exec.Result{Verb: "COPY", Count: rows}, err
}

// copyClient is the client in the COPY sub-protocol. Notices can arrive while it is in use.
type copyClient Session

func (c *copyClient) Send(kind byte, body []byte) error {
	c.noticeMu.Lock()
	defer c.noticeMu.Unlock()
	return c.out.Relay(kind, body)
}

func (c *copyClient) Flush() error {
	c.noticeMu.Lock()
	defer c.noticeMu.Unlock()
	return c.out.Flush()
}

func (c *copyClient) Receive() ([]byte, error) {
	for {
		kind, body, err := c.in.Next()
		if err != nil {
			return nil, lostClient{err}
		}
		switch kind {
		case 'd':
			return body, nil
		case 'c':
			return nil, io.EOF
		case 'f':
			f := wire.NewFields(body)
			return nil, pgerr.New(pgerrcode.QueryCanceled, "COPY from stdin failed: %s", f.String())
		case 'H', 'S': // sent by a client that did not know the statement was a COPY
		default:
			return nil, pgerr.New(pgerrcode.ProtocolViolation, "unexpected message type 0x%02X during COPY from stdin", kind).WithSeverity("FATAL")
		}
	}
}
