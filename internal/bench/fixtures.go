package bench

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// A fixture is a set of schemas that several kinds of traffic share.
type fixture struct {
	name  string
	build func(b *builder)
	// schemas lists what to drop, if that is more than the schema of the fixture's name.
	schemas func(size scale) []string
}

// A builder collects the statements that make a fixture on one system.
type builder struct {
	size        scale
	distributed bool
	statements  []string
}

func (b *builder) add(format string, args ...any) {
	b.statements = append(b.statements, fmt.Sprintf(format, args...))
}

// place adds a statement that only distributed systems take.
func (b *builder) place(format string, args ...any) {
	if b.distributed {
		b.add(format, args...)
	}
}

func (b *builder) table(name, key, columns string) {
	b.add("CREATE TABLE %s (%s)", name, columns)
	b.place("SELECT create_distributed_table('%s', '%s')", name, key)
}

func (f *fixture) load(ctx context.Context, s *system, size scale, keep bool) error {
	err, done := s.fixtures[f]
	if !done {
		err = f.make(ctx, s, size, keep)
		s.fixtures[f] = err
	}
	return err
}

func (f *fixture) make(ctx context.Context, s *system, size scale, keep bool) error {
	// The table of the fixture's name says that it is whole.
	if found, err := s.query(ctx, "SELECT FROM pg_class WHERE relname = '"+f.name+"'"); err != nil || len(found) > 0 && keep {
		return err
	}
	schemas := []string{f.name}
	if f.schemas != nil {
		schemas = f.schemas(size)
	}
	var drops []string
	for _, name := range schemas {
		drops = append(drops, "DROP SCHEMA IF EXISTS "+name+" CASCADE")
	}
	drops = append(drops, "DROP TABLE IF EXISTS "+f.name)
	if !keep {
		s.cleanup = append(s.cleanup, inBatches(drops, 10)...)
	}
	if err := s.exec(ctx, inBatches(drops, 10)...); err != nil {
		return err
	}
	b := builder{size: size, distributed: s.distributed}
	f.build(&b)
	b.add("CREATE TABLE %s ()", f.name)
	began := time.Now()
	err := s.exec(ctx, b.statements...)
	slog.Info("loaded", "system", s.name, "fixture", f.name, "took", time.Since(began).Round(time.Millisecond))
	s.settle(ctx)
	return err
}

// inBatches joins statements into transactions of n.
func inBatches(statements []string, n int) (batches []string) {
	for batch := range slices.Chunk(statements, n) {
		batches = append(batches, strings.Join(batch, "; "))
	}
	return batches
}

const (
	shops          = 1_000
	ordersEachShop = 200
	keyedRows      = 100_000
	wideRows       = 20_000
	wideColumns    = 100
	countryCount   = 200
	manyTables     = 1_000
	manyShards     = 1_000
	manySchemas    = 10_000
	// tablesEachSchema keeps the locks of one DROP SCHEMA few.
	tablesEachSchema = 10
)

// shop is a small multi-tenant application. What one kind of traffic writes, no other reads.
var shop = &fixture{name: "bench_shop", build: func(b *builder) {
	b.add("CREATE SCHEMA bench_shop")
	b.add("CREATE TABLE bench_shop.countries (id int PRIMARY KEY, name text NOT NULL, visits int NOT NULL DEFAULT 0)")
	b.place("SELECT create_reference_table('bench_shop.countries')")
	b.add("CREATE TABLE bench_shop.plans (id int PRIMARY KEY, name text NOT NULL)")
	b.table("bench_shop.orders", "shop", `shop int, id int, country int NOT NULL, status text NOT NULL, total numeric(12, 2) NOT NULL,
		created_at timestamptz NOT NULL, touched int NOT NULL DEFAULT 0, PRIMARY KEY (shop, id)`)
	b.table("bench_shop.items", "shop", "shop int, order_id int, line int, product int NOT NULL, quantity int NOT NULL, PRIMARY KEY (shop, order_id, line)")
	b.table("bench_shop.notes", "shop", "shop int, id bigserial, body text, created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (shop, id)")
	b.table("bench_shop.clicks", "shop", "shop int, id bigint, page text NOT NULL, ms int NOT NULL, PRIMARY KEY (shop, id)")
	b.table("bench_shop.counters", "shop", "shop int, name text, hits bigint NOT NULL, PRIMARY KEY (shop, name)")
	b.table("bench_shop.users", "email", "email text PRIMARY KEY, name text NOT NULL")
	b.table("bench_shop.devices", "id", "id uuid PRIMARY KEY, name text NOT NULL")
	var columns, values strings.Builder
	for i := range wideColumns {
		fmt.Fprintf(&columns, ", c%d text", i)
		fmt.Fprintf(&values, ", left(md5(i::text), %d)", 1+i%32)
	}
	b.table("bench_shop.wide", "id", "id bigint PRIMARY KEY"+columns.String())
	b.table("bench_shop.wide_new", "id", "LIKE bench_shop.wide INCLUDING ALL")

	b.add("INSERT INTO bench_shop.countries SELECT i, 'country ' || i FROM generate_series(1, %d) i", countryCount)
	b.add("INSERT INTO bench_shop.plans SELECT id, name FROM bench_shop.countries")
	b.add(`INSERT INTO bench_shop.orders SELECT s, o, 1 + s * o %% %d, ('{new,paid,sent,returned}'::text[])[1 + (s + o) %% 4], s * o %% 99991 / 100.0,
		'2030-01-01Z'::timestamptz + (o * %d + s) * interval '1 second' FROM generate_series(1, %d) o, generate_series(1, %d) s`,
		countryCount, shops, ordersEachShop, b.size.of(shops))
	b.add("INSERT INTO bench_shop.items SELECT shop, id, l, shop * id * l %% 5003, l FROM bench_shop.orders, generate_series(1, 3) l")
	b.add("INSERT INTO bench_shop.users SELECT 'user' || i || '@example.com', 'user ' || i FROM generate_series(1, %d) i", b.size.of(keyedRows))
	b.add("INSERT INTO bench_shop.devices SELECT lpad(to_hex(i), 32, '0')::uuid, 'device ' || i FROM generate_series(1, %d) i", b.size.of(keyedRows))
	b.add("INSERT INTO bench_shop.wide SELECT i%s FROM generate_series(1, %d) i", values.String(), b.size.of(wideRows))
	b.add("CREATE INDEX ON bench_shop.orders (created_at)")
	for _, name := range []string{"countries", "plans", "orders", "items", "users", "devices", "wide"} {
		b.add("VACUUM ANALYZE bench_shop.%s", name)
	}
}}

const smallTable = "id int PRIMARY KEY, name text NOT NULL"

func (b *builder) fill(table string, rows int) {
	b.add("INSERT INTO %s SELECT i, '%[1]s ' || i FROM generate_series(1, %d) i", table, rows)
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i+1))
	}
	return names
}

// nthTable names one of many tables, counted from 1.
func nthTable(n int) string { return fmt.Sprintf("bench_tables_%d.t%d", 1+(n-1)/tablesEachSchema, n) }

func tableSchemas(size scale) []string {
	return numbered("bench_tables_", (size.of(manyTables)+tablesEachSchema-1)/tablesEachSchema)
}

var tables = &fixture{name: "bench_tables", schemas: tableSchemas, build: func(b *builder) {
	for _, schema := range tableSchemas(b.size) {
		b.add("CREATE SCHEMA %s", schema)
	}
	for i := range b.size.of(manyTables) {
		b.add("CREATE TABLE %s (%s)", nthTable(i+1), smallTable)
		b.place("SELECT create_distributed_table('%s', 'id', shard_count => 4)", nthTable(i+1))
		b.fill(nthTable(i+1), 100)
	}
}}

var shards = &fixture{name: "bench_shards", build: func(b *builder) {
	b.add("CREATE SCHEMA bench_shards")
	b.add("CREATE TABLE bench_shards.t (%s)", smallTable)
	b.place("SELECT create_distributed_table('bench_shards.t', 'id', shard_count => %d)", b.size.of(manyShards))
	b.fill("bench_shards.t", b.size.of(keyedRows))
	b.add("VACUUM ANALYZE bench_shards.t")
}}

func tenantSchemas(size scale) []string { return numbered("bench_tenant_", size.of(manySchemas)) }

var tenants = &fixture{name: "bench_tenants", schemas: tenantSchemas, build: func(b *builder) {
	b.place("SET citus.enable_schema_based_sharding = on")
	for _, schema := range tenantSchemas(b.size) {
		b.add("CREATE SCHEMA %s", schema)
	}
	for _, schema := range tenantSchemas(b.size) {
		b.add("CREATE TABLE %s.t (%s)", schema, smallTable)
	}
	for _, schema := range tenantSchemas(b.size) {
		b.fill(schema+".t", 100)
	}
	b.place("RESET citus.enable_schema_based_sharding")
}}
