package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// firstUserOID is where type OIDs start to differ between servers.
	firstUserOID = 16384
	// patience bounds a statement that hangs.
	patience = 20 * time.Second
	// broken stands for the SQLSTATE of a lost connection.
	broken = "broken"
)

// An answer is all that a client learns from a statement.
type answer struct {
	code, message string
	tag           string
	columns, rows []string
	// tables holds the rows of the written tables afterwards.
	tables []string
}

// A client is a session that reconnects, with its settings, if it breaks.
type client struct {
	url      string
	settings string
	conn     *pgconn.PgConn
	prepared *pgconn.StatementDescription
	busy     time.Duration
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.Close(context.Background())
	}
}

func (c *client) exec(sql string) answer { return c.send(request{sql: sql}) }

func (c *client) send(r request) answer {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	began := time.Now()
	a, err := c.try(ctx, r)
	c.busy += time.Since(began)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer{code: pgErr.Code, message: strings.TrimSpace(pgErr.Message + " " + pgErr.Detail)}
	} else if err != nil {
		c.close()
		return answer{code: broken, message: err.Error()}
	}
	return a
}

func (c *client) try(ctx context.Context, r request) (a answer, err error) {
	if c.conn == nil || c.conn.IsClosed() {
		if c.conn, err = pgconn.Connect(ctx, c.url); err != nil {
			return a, err
		}
		c.prepared = nil
		if err := c.conn.Exec(ctx, c.settings).Close(); err != nil {
			return a, err
		}
	}
	params := each(r.params, func(p string) []byte { return append([]byte{}, p...) })
	switch r.mode {
	case simple:
		results := c.conn.Exec(ctx, r.sql)
		for results.NextResult() {
			a, _ = read(results.ResultReader()) // Close repeats the error.
		}
		return a, results.Close()
	case extended:
		return read(c.conn.ExecParams(ctx, r.sql, nil, nil, nil, nil))
	case parameters:
		return read(c.conn.ExecParams(ctx, r.sql, params, r.oids, nil, []int16{1}))
	}
	if c.prepared == nil || c.prepared.SQL != r.sql || !sameTypes(c.prepared.ParamOIDs, r.oids) {
		if err := c.conn.Deallocate(ctx, "s"); err != nil {
			return a, err
		}
		if c.prepared, err = c.conn.Prepare(ctx, "s", r.sql, r.oids); err != nil {
			c.prepared = nil
			return a, err
		}
	}
	return read(c.conn.ExecPrepared(ctx, "s", params, nil, nil))
}

func sameTypes(described, declared []uint32) bool {
	return slices.EqualFunc(described, declared, func(a, b uint32) bool { return a == b || b == 0 })
}

func columns(fields []pgconn.FieldDescription) []string {
	return each(fields, func(f pgconn.FieldDescription) string {
		return fmt.Sprintf("%s:%d(%d)", f.Name, min(f.DataTypeOID, firstUserOID), f.TypeModifier)
	})
}

// describe returns the columns of a statement that has been parsed and not planned.
func (c *client) describe(r request) []string {
	described, err := c.conn.Prepare(context.Background(), "", r.sql, r.oids)
	if err != nil {
		return nil
	}
	return columns(described.Fields)
}

func read(result *pgconn.ResultReader) (a answer, err error) {
	a.columns = columns(result.FieldDescriptions())
	for result.NextRow() {
		a.rows = append(a.rows, "("+strings.Join(each(result.Values(), func(value []byte) string {
			if value == nil {
				return "NULL"
			}
			return strconv.Quote(string(value))
		}), ",")+")")
	}
	tag, err := result.Close()
	a.tag = tag.String()
	return a, err
}

// run sends a statement. A write's tables are read back, and then it is rolled back or, if
// it was sent outside a block, left for the caller to undo.
func (c *client) run(s statement, r request, commit bool) answer {
	if s.writes != nil && !commit {
		if a := c.exec("BEGIN"); a.code != "" {
			return a
		}
		defer c.exec("ROLLBACK")
	}
	a := c.send(r)
	if a.code != "" && !commit {
		return a
	}
	for _, t := range s.writes {
		queries := []string{"SELECT * FROM " + t.name}
		if t.reference { // the join reads the workers' copies
			queries = append(queries, "SELECT c.k, r.* FROM c, "+t.name+" r")
		}
		for _, q := range queries {
			contents := c.exec(q)
			a.tables = append(a.tables, each(append(contents.rows, contents.message), func(row string) string { return t.name + row })...)
		}
	}
	return a
}

// differ names the first way in which got is not want, and shows it. It returns "" if they agree.
func differ(want, got answer, ordered bool) (verdict, detail string) {
	both := func(want, got any) string { return fmt.Sprintf("postgres: %v\n  sherd:    %v", want, got) }
	if want.code != got.code {
		return "error " + got.code, both(want.summary(), got.summary())
	}
	if !slices.Equal(want.columns, got.columns) {
		return "wrong columns", both(want.columns, got.columns)
	}
	if missing, extra := unmatched(want.rows, got.rows); missing != nil || extra != nil {
		return "wrong rows", both(want.tag+", only here: "+abridge(missing), got.tag+", only here: "+abridge(extra))
	}
	for i := range want.rows {
		if ordered && want.rows[i] != got.rows[i] {
			return "wrong order", fmt.Sprintf("from row %d\n  ", i+1) + both(abridge(want.rows[i:]), abridge(got.rows[i:]))
		}
	}
	if want.tag != got.tag {
		return "wrong tag", both(want.tag, got.tag)
	}
	if missing, extra := unmatched(want.tables, got.tables); missing != nil || extra != nil {
		return "wrong contents", both("only here: "+abridge(missing), "only here: "+abridge(extra))
	}
	return "", ""
}

func (a answer) summary() string {
	if a.code != "" {
		return a.code + " " + a.message
	}
	return a.tag
}

// unmatched compares two multisets.
func unmatched(want, got []string) (missing, extra []string) {
	counts := map[string]int{}
	for _, row := range want {
		counts[row]++
	}
	for _, row := range got {
		if counts[row]--; counts[row] < 0 {
			extra = append(extra, row)
		}
	}
	for _, row := range want {
		if counts[row]--; counts[row] >= 0 {
			missing = append(missing, row)
		}
	}
	return missing, extra
}

func abridge(rows []string) string {
	return fmt.Sprintf("%d rows %.200s", len(rows), strings.Join(rows[:min(len(rows), 4)], " "))
}
