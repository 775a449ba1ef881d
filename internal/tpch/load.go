package tpch

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgconn"

	"sherd/internal/remote"
)

// Schema holds the tables, whose names are too common to claim anywhere else.
// The queries need it on the search path.
const Schema = "bench_tpch"

// Load replaces the table in Schema, which must exist, and fills, indexes and analyzes it.
// With distributed, it first distributes the table through Citus's API.
func (t Table) Load(ctx context.Context, conn *pgconn.PgConn, scale float64, distributed bool) error {
	name := Schema + "." + t.Name
	before := []string{"DROP TABLE IF EXISTS " + name, fmt.Sprintf("CREATE TABLE %s (%s)", name, t.Columns)}
	if distributed {
		before = append(before, t.distribution(name))
	}
	if err := execute(ctx, conn, before); err != nil {
		return err
	}
	if err := t.copyIn(ctx, conn, name, scale); err != nil {
		return err
	}
	var after []string
	for i, columns := range t.Indexes {
		after = append(after, fmt.Sprintf("CREATE INDEX %s_%d ON %s (%s)", t.Name, i+1, name, columns))
	}
	return execute(ctx, conn, append(after, "VACUUM ANALYZE "+name))
}

func (t Table) distribution(name string) string {
	if t.Key == "" {
		return fmt.Sprintf("SELECT create_reference_table('%s')", name)
	}
	with := "none"
	if t.ColocateWith != "" {
		with = Schema + "." + t.ColocateWith
	}
	return fmt.Sprintf("SELECT create_distributed_table('%s', '%s', colocate_with => '%s')", name, t.Key, with)
}

func (t Table) copyIn(ctx context.Context, conn *pgconn.PgConn, name string, scale float64) error {
	var rows int
	copied, err := remote.CopyIn(ctx, conn, "COPY "+name+" FROM STDIN (FORMAT csv)", func(w io.Writer) (err error) {
		rows, err = t.WriteCSV(w, scale)
		return err
	})
	if err == nil && copied != int64(rows) {
		return fmt.Errorf("COPY reports %d rows, want %d", copied, rows)
	}
	return err
}

func execute(ctx context.Context, conn *pgconn.PgConn, statements []string) error {
	for _, statement := range statements {
		if err := conn.Exec(ctx, statement).Close(); err != nil {
			return err
		}
	}
	return nil
}
