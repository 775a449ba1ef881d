package demo

import (
	"context"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

const (
	storeCount = 100
	orderCount = 100_000

	setPath = "SET search_path = " + Schema
)

var (
	// The schema itself is kept, with anything else that a user has put in it.
	reset = []string{
		"CREATE SCHEMA IF NOT EXISTS " + Schema,
		fmt.Sprintf("DROP TABLE IF EXISTS %[1]s.orders, %[1]s.stores, %[1]s.countries", Schema),
		setPath,
	}
	create = []string{
		"CREATE TABLE countries (code text PRIMARY KEY, name text NOT NULL)",
		"CREATE TABLE stores (store_id bigint PRIMARY KEY, name text NOT NULL, country text NOT NULL)",
		`CREATE TABLE orders (store_id bigint, order_id bigint, placed date NOT NULL, status text NOT NULL,
                     total numeric(10, 2) NOT NULL, PRIMARY KEY (store_id, order_id))`,
		"SELECT create_reference_table('countries')",
		"SELECT create_distributed_table('stores', 'store_id')",
		"SELECT create_distributed_table('orders', 'store_id', colocate_with => 'stores')",
	}

	countries = [][]any{
		{"BR", "Brazil"}, {"CA", "Canada"}, {"DE", "Germany"}, {"IN", "India"},
		{"JP", "Japan"}, {"KE", "Kenya"}, {"MX", "Mexico"}, {"NZ", "New Zealand"},
	}
	colours  = strings.Fields("Amber Azure Coral Golden Indigo Ivory Jade Olive Scarlet Silver")
	trades   = strings.Fields("Bakery Bikes Books Coffee Flowers Games Music Pottery Tea Tools")
	statuses = strings.Fields("delivered delivered delivered shipped shipped pending")
)

// load creates and fills the tables, with the same rows every time.
func load(ctx context.Context, conn *pgx.Conn, p *printer) error {
	p.heading("Creating tables in schema " + Schema + ": stores and their orders are spread by store_id")
	p.block(strings.Join(create, ";\n") + ";")
	for _, statements := range [][]string{reset, create} {
		for _, sql := range statements {
			if _, err := query(ctx, conn, sql); err != nil {
				return err
			}
		}
	}

	random := rand.New(rand.NewPCG(1, 2))
	firstDay := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	store := func(i int) ([]any, error) {
		name := colours[i%len(colours)] + " " + trades[i/len(colours)%len(trades)]
		return []any{i + 1, name, countries[random.IntN(len(countries))][0]}, nil
	}
	order := func(i int) ([]any, error) {
		total := pgtype.Numeric{Int: big.NewInt(500 + random.Int64N(20_000)), Exp: -2, Valid: true}
		placed := firstDay.AddDate(0, 0, random.IntN(365))
		return []any{1 + random.IntN(storeCount), i + 1, placed, statuses[random.IntN(len(statuses))], total}, nil
	}

	p.heading("Loading with COPY")
	loaded := [][]string{{"table", "rows"}}
	for _, table := range []struct {
		name, columns string
		rows          pgx.CopyFromSource
	}{
		{"countries", "code name", pgx.CopyFromRows(countries)},
		{"stores", "store_id name country", pgx.CopyFromSlice(storeCount, store)},
		{"orders", "store_id order_id placed status total", pgx.CopyFromSlice(orderCount, order)},
	} {
		n, err := conn.CopyFrom(ctx, pgx.Identifier{table.name}, strings.Fields(table.columns), table.rows)
		if err != nil {
			return fmt.Errorf("load %s: %w", table.name, err)
		}
		loaded = append(loaded, []string{table.name, fmt.Sprint(n)})
	}
	p.table(loaded)
	return nil
}
