package agent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"sherd/internal/postgres"
)

// probePatience is how long a server may take to answer before it counts as hung.
const probePatience = 3 * time.Second

// probe is the agent's connection to its own server.
type probe struct {
	address  postgres.Config
	password string
	conn     *pgx.Conn
}

// connInfo returns libpq's form of the superuser's connection to a server.
func connInfo(host string, port int, options string) string {
	quoted := strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(host)
	return fmt.Sprintf("host='%s' port=%d user=%s dbname=%[3]s connect_timeout=5 %s", quoted, port, postgres.Superuser, options)
}

// connect shields the session from the defaults of the role and the database.
func connect(ctx context.Context, info, password string) (*pgx.Conn, error) {
	cfg, err := pgx.ParseConfig(info)
	if err != nil {
		return nil, err
	}
	cfg.Password = password
	cfg.RuntimeParams = map[string]string{"application_name": "sherd agent", "search_path": "pg_catalog", "statement_timeout": "0",
		"idle_session_timeout": "0", "default_transaction_isolation": "read committed"}
	return pgx.ConnectConfig(ctx, cfg)
}

// ask scans the one row of a query. A limit of 0 is none.
func (p *probe) ask(ctx context.Context, limit time.Duration, query string, args []any, into ...any) (err error) {
	if limit > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, limit)
		defer cancel()
	}
	if p.conn == nil || p.conn.IsClosed() {
		if p.conn, err = connect(ctx, connInfo(p.address.OwnHost(), p.address.Port, "sslmode=prefer"), p.password); err != nil {
			return err
		}
	}
	if len(into) == 0 {
		_, err = p.conn.Exec(ctx, query, args...)
		return err
	}
	return p.conn.QueryRow(ctx, query, args...).Scan(into...)
}

func (p *probe) close() {
	if p.conn != nil {
		_ = p.conn.PgConn().Conn().Close()
	}
	p.conn = nil
}

// isHung tells a server that does not answer from one that refuses.
func isHung(ctx context.Context, err error) bool {
	return ctx.Err() == nil && (pgconn.Timeout(err) || errors.Is(err, context.DeadlineExceeded))
}
