package bench

import (
	"fmt"
	"regexp"
	"strings"

	"sherd/internal/tpcc"
)

// A workload is one row of the report. Exactly one of script, query, insert, copy, tpcc, pipeline and traffic says what is timed.
type workload struct {
	id     string // short name for --only
	title  string
	target float64  // Sherd's goal, as a speed ratio to plain PostgreSQL
	lead   float64  // or as a speed ratio to each peer
	reads  []*table // loaded beforehand
	fills  *table   // empty at the start of every repetition

	script   string // for pgbench, one statement a line; :rows is the size of the first table read
	mode     string // pgbench's query mode
	query    string // its answer must equal plain PostgreSQL's
	insert   string // fills the table
	copy     bool   // COPY fills the table with its own rows
	tpcc     tpcc.Style
	pipeline bool
	traffic  *traffic

	// check must answer as on plain PostgreSQL after the timed work.
	check string
}

const readByKey = `\set id random(1, :rows)
SELECT name, balance FROM bench_accounts WHERE id = :id;`

var workloads = []workload{
	{
		id: "read-literal", title: "Read by key, literal SQL", target: 0.70,
		reads: []*table{accounts}, mode: "simple", script: readByKey,
		check: "SELECT name FROM bench_accounts WHERE id = 1",
	},
	{
		id: "read-prepared", title: "Read by key, prepared", target: 0.40,
		reads: []*table{accounts}, mode: "prepared", script: readByKey,
		check: "SELECT name FROM bench_accounts WHERE id = 1",
	},
	{
		id: "update", title: "Update by key, prepared", target: 0.64,
		reads: []*table{accounts}, mode: "prepared",
		script: `\set id random(1, :rows)
UPDATE bench_accounts SET visits = visits + 1 WHERE id = :id;`,
		check: "SELECT count(*), max(visits) > 0 FROM bench_accounts",
	},
	{
		id: "transfer", title: "Transfer between two random keys in a transaction", target: 0.39,
		reads: []*table{accounts}, mode: "prepared",
		// Locking the lower key first rules out deadlocks.
		script: `\set a random(1, :rows)
\set b random(1, :rows)
\set low least(:a, :b)
\set high greatest(:a, :b)
\set amount random(-100, 100)
BEGIN;
UPDATE bench_accounts SET balance = balance - :amount WHERE id = :low;
UPDATE bench_accounts SET balance = balance + :amount WHERE id = :high;
COMMIT;`,
		check: "SELECT sum(balance) FROM bench_accounts",
	},
	{
		id: "lookup", title: "Lookup by an indexed column that is not the key", target: 0.20,
		reads: []*table{accounts}, mode: "prepared",
		script: `\set code 7 * random(1, :rows)
SELECT id, name FROM bench_accounts WHERE code = :code;`,
		check: "SELECT id, name FROM bench_accounts WHERE code = 7",
	},
	{
		id: "copy", title: "`COPY` of 1M CSV rows into a table with a primary key", target: 1.6,
		fills: imports, copy: true,
		check: "SELECT count(*), sum(id), sum(amount) FROM bench_imports",
	},
	{
		id: "group", title: "`GROUP BY` with `count` and `avg`, 2M rows", target: 1.1,
		reads: []*table{events},
		query: "SELECT kind, count(*), avg(amount) FROM bench_events GROUP BY kind ORDER BY kind",
	},
	{
		id: "top", title: "Top 10 of 5,000 groups", target: 1.1,
		reads: []*table{events},
		query: "SELECT page, sum(amount) AS total FROM bench_events GROUP BY page ORDER BY total DESC, page LIMIT 10",
	},
	{
		id: "distinct", title: "`count(DISTINCT)` of 200,000 values off the key", target: 1.5,
		reads: []*table{events},
		query: "SELECT count(DISTINCT user_id) FROM bench_events",
	},
	{
		id: "join", title: "Join off the key, 2M rows to 500,000", target: 0.60,
		reads: []*table{events, products},
		query: `SELECT p.brand, count(*), sum(e.amount)
			FROM bench_events e JOIN bench_products p ON p.id = e.product_id
			GROUP BY p.brand ORDER BY p.brand`,
	},
	{
		id: "rollup", title: "Co-located `INSERT ... SELECT` rollup", target: 1.8,
		reads: []*table{events}, fills: rollup,
		insert: `INSERT INTO bench_rollup
			SELECT tenant_id, kind, count(*), sum(amount) FROM bench_events GROUP BY tenant_id, kind`,
		check: "SELECT * FROM bench_rollup ORDER BY tenant_id, kind",
	},
	{
		id: "columnar-group", title: "Columnar: `GROUP BY`", target: 9, reads: []*table{columnarEvents},
		query: "SELECT kind, count(*), avg(amount) FROM bench_columns GROUP BY kind ORDER BY kind",
	},
	{
		id: "columnar-top", title: "Columnar: top 10", target: 6, reads: []*table{columnarEvents},
		query: "SELECT page, sum(amount) AS total FROM bench_columns GROUP BY page ORDER BY total DESC, page LIMIT 10",
	},
	{
		id: "columnar-distinct", title: "Columnar: `count(DISTINCT)`", target: 4, reads: []*table{columnarEvents},
		query: "SELECT count(DISTINCT user_id) FROM bench_columns",
	},
	{id: "dashboard", title: "Dashboard queries during ingest and rollups", target: 0.05, pipeline: true},
	{id: "tpcc-statements", title: "TPC-C as prepared statements", target: 0.52, tpcc: tpcc.Statements},
	{id: "tpcc-functions", title: "TPC-C as PL/pgSQL functions", target: 0.14, tpcc: tpcc.Functions},
}

// Workloads returns the short names that Config.Only selects from.
func Workloads(wide bool) []string {
	var ids []string
	for _, w := range workloadSet(wide) {
		ids = append(ids, w.id)
	}
	return ids
}

func workloadSet(wide bool) []workload {
	if wide {
		return wideWorkloads
	}
	return workloads
}

func selectWorkloads(pattern string, wide bool) ([]*workload, error) {
	only, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	var selected []*workload
	for _, w := range workloadSet(wide) {
		if only.MatchString(w.id) {
			selected = append(selected, &w)
		}
	}
	if len(selected) == 0 {
		return nil, fmt.Errorf("--only %q matches none of %s", pattern, strings.Join(Workloads(wide), ", "))
	}
	return selected, nil
}
