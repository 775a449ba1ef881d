package tpcc

import (
	"context"
	_ "embed"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5/pgconn"

	"sherd/internal/remote"
)

//go:embed functions.sql
var functions string

// Drop removes all that Load creates.
const Drop = "DROP SCHEMA IF EXISTS " + Schema + " CASCADE"

// declareFunctions has Citus send each call to the worker of the terminal's warehouse.
const declareFunctions = `SELECT create_distributed_function('bench_tpcc.%s', 'w', colocate_with => 'bench_tpcc.warehouse')`

var signatures = []string{
	"new_order(int, int, int, int[], int[], int[])", "payment(int, int, int, int, int, text, numeric)",
	"order_status(int, int, int, text)", "delivery(int, int)", "stock_level(int, int, int)",
}

// Load replaces Schema with a new database. With distributed, it spreads that by warehouse through Citus's API.
func Load(ctx context.Context, conn *pgconn.PgConn, size Size, distributed bool) error {
	if err := size.validate(); err != nil {
		return err
	}
	if err := execute(ctx, conn, Drop, "CREATE SCHEMA "+Schema); err != nil {
		return err
	}
	for _, t := range tables {
		if err := t.load(ctx, conn, size, distributed); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	statements := []string{functions}
	if distributed {
		for _, signature := range signatures {
			statements = append(statements, fmt.Sprintf(declareFunctions, signature))
		}
	}
	return execute(ctx, conn, statements...)
}

func (t table) load(ctx context.Context, conn *pgconn.PgConn, size Size, distributed bool) error {
	name := Schema + "." + t.name
	create := []string{fmt.Sprintf("CREATE TABLE %s (%s)", name, t.columns)}
	if distributed && t.key == "" {
		create = append(create, fmt.Sprintf("SELECT create_reference_table('%s')", name))
	} else if distributed { // keys of one type are co-located by default
		create = append(create, fmt.Sprintf("SELECT create_distributed_table('%s', '%s')", name, t.key))
	}
	if err := execute(ctx, conn, create...); err != nil {
		return err
	}
	if err := t.copyIn(ctx, conn, name, size); err != nil {
		return err
	}
	return execute(ctx, conn, append(t.indexes, "VACUUM ANALYZE "+name)...)
}

func (t table) copyIn(ctx context.Context, conn *pgconn.PgConn, name string, size Size) error {
	var rows int64
	copied, err := remote.CopyIn(ctx, conn, "COPY "+name+" FROM STDIN (FORMAT csv)", func(w io.Writer) (err error) {
		rows, err = t.writeCSV(w, size)
		return err
	})
	if err == nil && copied != rows {
		return fmt.Errorf("COPY reports %d rows, want %d", copied, rows)
	}
	return err
}

func execute(ctx context.Context, conn *pgconn.PgConn, statements ...string) error {
	for _, statement := range statements {
		if err := conn.Exec(ctx, statement).Close(); err != nil {
			return err
		}
	}
	return nil
}
