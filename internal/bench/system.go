package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/procfs"
)

// statementTimeout keeps one system that hangs from stopping the whole run.
const statementTimeout = 5 * time.Minute

// A system is a database under test. Its methods share one connection.
type system struct {
	name        string
	url         *url.URL
	distributed bool
	process     *procfs.Proc     // the coordinator, if it is known
	tables      map[*table]error // those created so far, with the outcome
	fixtures    map[*fixture]error
	cleanup     []string // more statements for close to run
	conn        *pgconn.PgConn
}

const sherdName = "Sherd"

func newSystem(name, address string, distributed bool) (*system, error) {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "postgres" && u.Scheme != "postgresql") {
		return nil, fmt.Errorf("the address of %s is not a postgres:// URL", name)
	}
	if !u.Query().Has("sslmode") {
		// Appended as text: re-encoding would turn %20 into a +, which libpq does not decode.
		if u.RawQuery != "" {
			u.RawQuery += "&"
		}
		u.RawQuery += "sslmode=disable"
	}
	return &system{name: name, url: u, distributed: distributed, tables: map[*table]error{}, fixtures: map[*fixture]error{}}, nil
}

// connect opens the connection, or a new one if a failure closed it.
func (s *system) connect(ctx context.Context) (err error) {
	if s.conn == nil || s.conn.IsClosed() {
		s.conn, err = pgconn.Connect(ctx, s.url.String())
	}
	return err
}

// query runs one statement.
func (s *system) query(ctx context.Context, statement string) (answer, error) {
	return s.queryWithin(ctx, statementTimeout, statement)
}

func (s *system) queryWithin(ctx context.Context, timeout time.Duration, statement string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := s.connect(ctx); err != nil {
		return nil, err
	}
	results, err := s.conn.Exec(ctx, statement).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	return answerOf(results[0]), nil
}

func (s *system) exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.query(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// describe gives the settings that a fair comparison depends on, as the system itself reports them.
func (s *system) describe(ctx context.Context) string {
	var parts []string
	for _, name := range []string{"server_version", "fsync", "synchronous_commit", "jit", "shared_buffers", "work_mem"} {
		setting := "unknown"
		if got, err := s.query(ctx, "SHOW "+name); err == nil && len(got) == 1 {
			setting = got[0][0].text
		}
		parts = append(parts, name+" "+setting)
	}
	return strings.Join(parts, ", ")
}

// create replaces t with an empty table. The kind is "TABLE" or "UNLOGGED TABLE".
func (s *system) create(ctx context.Context, kind string, t *table) error {
	statements := []string{
		"DROP TABLE IF EXISTS " + t.name,
		fmt.Sprintf("CREATE %s %s (%s)", kind, t.name, t.columns),
	}
	if s.distributed && t.columnar {
		statements[1] += " USING columnar"
	}
	if s.distributed {
		statements = append(statements, fmt.Sprintf("SELECT create_distributed_table('%s', '%s')", t.name, t.key))
	}
	if t.index != "" {
		statements = append(statements, fmt.Sprintf("CREATE INDEX %[1]s_%[2]s ON %[1]s (%[2]s)", t.name, t.index))
	}
	s.tables[t] = nil
	return s.exec(ctx, statements...)
}

// copyIn sends csv to t and checks the number of rows that the system reports.
func (s *system) copyIn(ctx context.Context, t *table, csv io.Reader, rows int) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	tag, err := s.conn.CopyFrom(ctx, csv, "COPY "+t.name+" FROM STDIN (FORMAT csv)")
	if err == nil && tag.RowsAffected() != int64(rows) {
		return fmt.Errorf("%w: COPY reports %d rows, want %d", ErrWrongAnswer, tag.RowsAffected(), rows)
	}
	return err
}

// copyBytes is copyIn for data small enough to be held to the statement timeout.
func (s *system) copyBytes(ctx context.Context, t *table, csv []byte, rows int) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	return s.copyIn(ctx, t, bytes.NewReader(csv), rows)
}

func (s *system) mustHold(ctx context.Context, table string, rows int) error {
	got, err := s.query(ctx, "SELECT count(*) FROM "+table)
	if err != nil {
		return err
	}
	return got.mustEqual(answer{{{text: strconv.Itoa(rows)}}})
}

// loadOnce runs load the first time that it is asked for t, and repeats that outcome afterwards.
func (s *system) loadOnce(t *table, load func() error) error {
	err, done := s.tables[t]
	if !done {
		slog.Info("loading", "system", s.name, "table", t.name)
		if err = load(); err != nil {
			err = fmt.Errorf("loading %s: %w", t.name, err)
		}
		s.tables[t] = err
	}
	return err
}

// load creates and fills t, unless it has been.
func (s *system) load(ctx context.Context, t *table, size scale) error {
	return s.loadOnce(t, func() error {
		rows := size.of(t.rows)
		if err := s.create(ctx, "TABLE", t); err != nil {
			return err
		}
		if err := s.copyBytes(ctx, t, t.csv(size), rows); err != nil {
			return err
		}
		s.settle(ctx, t)
		return s.mustHold(ctx, t.name, rows)
	})
}

// settle does now the background work that would otherwise fall into some system's round.
// A system that cannot is still worth measuring, so failures are only logged.
func (s *system) settle(ctx context.Context, tables ...*table) {
	var statements []string
	for _, t := range tables {
		statements = append(statements, "VACUUM ANALYZE "+t.name)
	}
	statements = append(statements, "CHECKPOINT")
	if s.distributed && s.name != sherdName { // Sherd's CHECKPOINT reaches every node
		statements = append(statements, "SELECT run_command_on_workers('CHECKPOINT')")
	}
	for _, statement := range statements {
		if err := s.exec(ctx, statement); err != nil && ctx.Err() == nil {
			slog.Warn("cannot settle", "system", s.name, "statement", statement, "error", err)
		}
	}
}

// cpu returns the coordinator's CPU time so far, or zero if its process is not known.
func (s *system) cpu() (time.Duration, error) {
	if s.process == nil {
		return 0, nil
	}
	stat, err := s.process.Stat()
	return time.Duration(stat.CPUTime() * float64(time.Second)), err
}

// close drops the benchmark's tables, even when the run was interrupted.
func (s *system) close() {
	ctx := context.Background()
	err := s.exec(ctx, s.cleanup...)
	for t := range s.tables {
		err = errors.Join(err, s.exec(ctx, "DROP TABLE IF EXISTS "+t.name))
	}
	if s.conn != nil {
		err = errors.Join(err, s.conn.Close(ctx))
	}
	if err != nil {
		slog.Warn("cannot clean up", "system", s.name, "error", err)
	}
}
