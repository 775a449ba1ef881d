// Package demo shows a running cluster at work on the data of a small
// multi-tenant shop platform.
package demo

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
)

// Schema holds the demo's tables.
const Schema = "sherd_demo"

// planLines is how much of each EXPLAIN is shown.
const planLines = 6

var examples = []struct{ title, sql string }{
	{
		"A routed query: one store's rows are all on one node, which does the whole job",
		`SELECT s.name, o.status, count(*) AS orders, sum(o.total) AS revenue
FROM orders o JOIN stores s USING (store_id)
WHERE o.store_id = 42
GROUP BY s.name, o.status
ORDER BY revenue DESC`,
	},
	{
		"A parallel query: every worker sums up its own stores, and Sherd merges the parts",
		`SELECT c.name AS country, count(*) AS orders, sum(o.total) AS revenue
FROM orders o JOIN stores s USING (store_id) JOIN countries c ON c.code = s.country
GROUP BY c.name
ORDER BY revenue DESC
LIMIT 5`,
	},
}

// Run replaces the demo's tables in the cluster at url, queries them, and
// narrates to w.
func Run(ctx context.Context, url string, w io.Writer) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()

	p := &printer{w: w}
	if err := load(ctx, conn, p); err != nil {
		return err
	}
	for _, example := range examples {
		result, err := query(ctx, conn, example.sql)
		if err != nil {
			return err
		}
		plan, err := query(ctx, conn, "EXPLAIN "+example.sql)
		if err != nil {
			return err
		}
		p.heading(example.title)
		p.block(example.sql + ";")
		p.table(result)
		p.plan(plan[1:])
	}
	p.heading("Try your own queries in psql, after")
	p.block(setPath + ";")
	return p.err
}

// query returns a statement's column names, followed by its rows, as text.
func query(ctx context.Context, conn *pgx.Conn, sql string) ([][]string, error) {
	result := conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return nil, fmt.Errorf("%w\nin: %s", result.Err, sql)
	}
	table := make([][]string, 1+len(result.Rows))
	for _, field := range result.FieldDescriptions {
		table[0] = append(table[0], field.Name)
	}
	for i, row := range result.Rows {
		for _, value := range row {
			table[1+i] = append(table[1+i], string(value))
		}
	}
	return table, nil
}
