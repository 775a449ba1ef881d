package bench

import (
	"fmt"
	"strings"
)

// The leads that Sherd means to have over a peer.
const (
	routedLead = 2
	otherLead  = 1
)

func (c *client) shop() int  { return c.pick(c.scale.of(shops)) }
func (c *client) order() int { return c.pick(ordersEachShop) }

func readOrder(c *client) {
	c.send("SELECT status, total FROM bench_shop.orders WHERE shop = ? AND id = ?", c.shop(), c.order())
}

func joinInShop(c *client) {
	c.send(`SELECT o.id, n.name, sum(i.quantity) FROM bench_shop.orders o
		JOIN bench_shop.items i ON i.shop = o.shop AND i.order_id = o.id JOIN bench_shop.countries n ON n.id = o.country
		WHERE o.shop = ? AND o.id = ? GROUP BY 1, 2`, c.shop(), c.order())
}

// placeholders returns "?, ?, ...".
func placeholders(n int) string { return strings.Repeat(", ?", n)[2:] }

// several returns n results of next.
func several(n int, next func() any) (values []any) {
	for range n {
		values = append(values, next())
	}
	return values
}

var hundredClicks = "INSERT INTO bench_shop.clicks VALUES " + strings.Repeat(", (?, ?, ?, ?)", 100)[2:]

func insertClicks(c *client, shop func() int) {
	var values []any
	for range 100 {
		values = append(values, shop(), lastID.Add(1), "/products/list", c.pick(1000))
	}
	c.send(hundredClicks, values...)
}

// traced ends a statement as an ORM with tracing does.
func (c *client) traced(statement string) string {
	return fmt.Sprintf("%s /*action='show',controller='orders',traceparent='00-%032x-01'*/", statement, c.random.Uint64())
}

func listInShop(c *client) {
	n := c.pick(500)
	c.send(c.traced(`SELECT "orders"."id", "orders"."status", "orders"."total" FROM "bench_shop"."orders"
		WHERE "orders"."shop" = ? AND "orders"."id" IN (`+placeholders(n)+`) ORDER BY "orders"."id" LIMIT 20`),
		append([]any{c.shop()}, several(n, func() any { return c.pick(10 * ordersEachShop) })...)...)
}

func ormRequest(c *client) {
	shop, order := c.shop(), c.order()
	c.send("BEGIN")
	c.send(fmt.Sprintf("SET LOCAL app.shop = '%d'", shop))
	c.send(c.traced(`SELECT "orders"."status", "orders"."total" FROM "bench_shop"."orders" WHERE "orders"."shop" = ? AND "orders"."id" = ? LIMIT ?`), shop, order, 1)
	c.send("SAVEPOINT active_record_1")
	c.send(c.traced(`UPDATE "bench_shop"."orders" SET "touched" = ? WHERE "orders"."shop" = ? AND "orders"."id" = ?`), c.pick(100), shop, order)
	c.send("RELEASE SAVEPOINT active_record_1")
	c.send("COMMIT")
}

func (c *client) email() any { return fmt.Sprintf("user%d@example.com", c.pick(c.scale.of(keyedRows))) }

func app(id, title string, lead float64, t traffic) workload {
	if t.on == nil {
		t.on = shop
	}
	return workload{id: id, title: title, lead: lead, traffic: &t}
}

// single is one client that sends the same statements over and over.
func single(statements ...string) traffic {
	return traffic{clients: 1, transaction: func(c *client) {
		for _, statement := range statements {
			c.send(statement)
		}
	}}
}

// wideWorkloads sample what applications send. Their goal is a lead over the peers.
var wideWorkloads = []workload{
	app("text-key", "Read by `text` key, prepared", routedLead, traffic{protocol: prepared, transaction: func(c *client) {
		c.send("SELECT name FROM bench_shop.users WHERE email = ?", c.email())
	}}),
	app("uuid-key", "Read by `uuid` key, unnamed statement", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("SELECT name FROM bench_shop.devices WHERE id = ?", fmt.Sprintf("00000000-0000-0000-0000-%012x", c.pick(c.scale.of(keyedRows))))
	}}),
	app("wide-read", "Read a row of 100 columns", routedLead, traffic{protocol: prepared, transaction: func(c *client) {
		c.send("SELECT * FROM bench_shop.wide WHERE id = ?", c.pick(c.scale.of(wideRows)))
	}}),
	app("wide-insert", "Insert a row of 100 columns", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("INSERT INTO bench_shop.wide_new VALUES ("+placeholders(1+wideColumns)+")",
			append([]any{lastID.Add(1)}, several(wideColumns, func() any { return "fifteen letters" })...)...)
	}}),
	app("join-literal", "Join three tables in a tenant, literal SQL", routedLead, traffic{transaction: joinInShop}),
	app("join-prepared", "Join three tables in a tenant, prepared", routedLead, traffic{protocol: prepared, transaction: joinInShop}),
	app("serial", "Insert a row with a serial id and `now()`", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("INSERT INTO bench_shop.notes (shop, body) VALUES (?, ?) RETURNING id > 0", c.shop(), "call before noon")
	}}),
	app("upsert", "Upsert a row", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("INSERT INTO bench_shop.counters AS c VALUES (?, ?, 1) ON CONFLICT (shop, name) DO UPDATE SET hits = c.hits + 1", c.shop(), kinds[c.pick(len(kinds))-1])
	}}),
	app("batch-tenant", "Insert 100 rows of one tenant", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		shop := c.shop()
		insertClicks(c, func() int { return shop })
	}}),
	app("batch-mixed", "Insert 100 rows of any tenants, literal SQL", otherLead, traffic{transaction: func(c *client) { insertClicks(c, c.shop) }}),
	app("batch-nulls", "Insert up to 1,000 rows with NULLs, literal SQL", otherLead, traffic{transaction: func(c *client) {
		text := []byte("INSERT INTO bench_shop.notes (shop, body) VALUES (1, NULL)")
		for range c.pick(1000) {
			text = fmt.Appendf(text, ", (%d, %s)", c.shop(), []string{"NULL", "'call before noon'"}[c.pick(2)-1])
		}
		c.send(string(text))
	}}),
	app("script", "Ten updates of a tenant in one query string", routedLead, traffic{transaction: func(c *client) {
		shop, first := c.shop(), c.pick(ordersEachShop-10)
		var values []any
		for i := range 10 {
			values = append(values, shop, first+i)
		}
		c.send(strings.Repeat("UPDATE bench_shop.orders SET touched = touched + 1 WHERE shop = ? AND id = ?;", 10), values...)
	}}),
	app("list-literal", "ORM read with a comment and up to 500 ids, literal SQL", routedLead, traffic{transaction: listInShop}),
	app("list-unnamed", "The same with parameters", routedLead, traffic{protocol: unnamed, transaction: listInShop}),
	app("list-keys", "Read up to 500 keys of any nodes", otherLead, traffic{protocol: unnamed, transaction: func(c *client) {
		n := c.pick(500)
		c.send("SELECT email, name FROM bench_shop.users WHERE email IN ("+placeholders(n)+") ORDER BY email", several(n, c.email)...)
	}}),
	app("request", "ORM transaction: setting, read, savepoint, update", routedLead, traffic{protocol: unnamed, transaction: ormRequest}),
	app("tls", "Read by key over TLS", routedLead, traffic{protocol: prepared, tls: true, transaction: readOrder}),
	app("one-client", "Read by key, one client", routedLead, traffic{protocol: prepared, clients: 1, transaction: readOrder}),
	app("many-clients", "Read by key, 1,000 clients", routedLead, traffic{protocol: prepared, clients: 1000, transaction: readOrder}),
	app("connect", "Connect and read by key", routedLead, traffic{connects: true, transaction: readOrder}),
	app("reference-read", "Read a reference row", routedLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("SELECT name FROM bench_shop.countries WHERE id = ?", c.pick(countryCount))
	}}),
	app("reference-write", "Update a reference row", otherLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("UPDATE bench_shop.countries SET visits = visits + 1 WHERE id = ?", c.pick(countryCount))
	}}),
	app("local", "Read a local row", otherLead, traffic{protocol: unnamed, transaction: func(c *client) {
		c.send("SELECT name FROM bench_shop.plans WHERE id = ?", c.pick(countryCount))
	}}),
	app("latest", "The latest 10 rows of all tenants", otherLead, traffic{transaction: func(c *client) {
		c.send("SELECT shop, id, total FROM bench_shop.orders ORDER BY created_at DESC LIMIT 10")
	}}),
	app("result", "Read 600,000 rows", otherLead, traffic{clients: 1, transaction: func(c *client) {
		c.unchecked(func() { c.send("SELECT * FROM bench_shop.items") })
	}}),
	app("result-sorted", "Read 200,000 rows, sorted by text", otherLead, single("SELECT shop, id, status, total FROM bench_shop.orders ORDER BY status, shop, id")),
	app("copy-out", "`COPY` 600,000 rows out", otherLead, traffic{clients: 1, transaction: func(c *client) {
		c.copyOut("COPY bench_shop.items TO STDOUT (FORMAT csv)")
	}}),
	app("ddl-table", "Create, distribute and drop a table", otherLead, traffic{clients: 1, transaction: func(c *client) {
		c.send("CREATE TABLE bench_shop.draft (shop int, id bigserial, body text, PRIMARY KEY (shop, id))")
		c.place("SELECT create_distributed_table('bench_shop.draft', 'shop')")
		c.send("DROP TABLE bench_shop.draft")
	}}),
	app("ddl-alter", "Change a column, and make and drop an index", otherLead, single(
		"ALTER TABLE bench_shop.wide ALTER c0 SET DEFAULT 'none'", "CREATE INDEX wide_c1 ON bench_shop.wide (c1)", "DROP INDEX bench_shop.wide_c1")),
	app("shards-read", "1,000 shards: read by key", routedLead, traffic{on: shards, protocol: prepared, transaction: func(c *client) {
		c.send("SELECT name FROM bench_shards.t WHERE id = ?", c.pick(c.scale.of(keyedRows)))
	}}),
	app("shards-count", "1,000 shards: count", otherLead, traffic{on: shards, clients: 1, transaction: func(c *client) {
		c.send("SELECT count(*) FROM bench_shards.t")
	}}),
	app("tables", "1,000 tables: read by key", routedLead, traffic{on: tables, objects: manyTables, transaction: func(c *client) {
		c.send("SELECT name FROM "+nthTable(c.pick(c.scale.of(manyTables)))+" WHERE id = ?", c.pick(100))
	}}),
	app("schemas", "10,000 tenant schemas: set the path and read", routedLead, traffic{on: tenants, objects: manySchemas, protocol: unnamed, transaction: func(c *client) {
		c.send(fmt.Sprint("SET search_path = bench_tenant_", c.pick(c.scale.of(manySchemas))))
		c.send("SELECT name FROM t WHERE id = ?", c.pick(100))
	}}),
}
