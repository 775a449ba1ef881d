package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
)

// A table is a definition and a recipe for its rows, the same on every system.
type table struct {
	name    string
	columns string
	key     string // distribution column
	index   string // column with a secondary index, if any
	rows    int    // at scale 1
	// columnar says that it is so on distributed systems.
	columnar bool
	// row appends row number id, counted from 1, as a line of CSV.
	row func(csv []byte, id int, g generator) []byte
}

const eventColumns = `tenant_id int NOT NULL, id bigint NOT NULL, user_id int NOT NULL,
	product_id int NOT NULL, page int NOT NULL, kind text NOT NULL, amount int NOT NULL`

const (
	tenantCount  = 1_000
	userCount    = 200_000
	productCount = 500_000
	pageCount    = 5_000
	brandCount   = 50
)

var kinds = []string{"view", "click", "search", "share", "cart", "order", "refund", "review"}

var (
	accounts = &table{
		name: "bench_accounts",
		columns: `id bigint PRIMARY KEY, code bigint NOT NULL, name text NOT NULL,
			balance bigint NOT NULL, visits bigint NOT NULL`,
		key: "id", index: "code", rows: 500_000,
		row: func(csv []byte, id int, _ generator) []byte {
			return fmt.Appendf(csv, "%d,%d,account %d,1000,0\n", id, 7*id, id)
		},
	}
	events = &table{
		name:    "bench_events",
		columns: eventColumns + ", PRIMARY KEY (tenant_id, id)",
		key:     "tenant_id", rows: 2_000_000, row: eventRow,
	}
	columnarEvents = &table{
		name: "bench_columns", columns: eventColumns,
		key: "tenant_id", rows: events.rows, row: eventRow, columnar: true,
	}
	products = &table{
		name:    "bench_products",
		columns: "id int PRIMARY KEY, brand int NOT NULL, name text NOT NULL",
		key:     "id", rows: productCount,
		row: func(csv []byte, id int, g generator) []byte {
			return fmt.Appendf(csv, "%d,%d,product %d\n", id, g.pick(brandCount), id)
		},
	}
	imports = &table{
		name: "bench_imports", columns: events.columns,
		key: "tenant_id", rows: 1_000_000, row: eventRow,
	}
	rollup = &table{
		name:    "bench_rollup",
		columns: "tenant_id int, kind text, events bigint, amount bigint, PRIMARY KEY (tenant_id, kind)",
		key:     "tenant_id",
	}
)

func eventRow(csv []byte, id int, g generator) []byte {
	return fmt.Appendf(csv, "%d,%d,%d,%d,%d,%s,%d\n",
		g.pick(tenantCount), id, g.pick(g.scale.of(userCount)), g.pick(g.scale.of(productCount)),
		g.pick(pageCount), kinds[g.random.IntN(len(kinds))], g.pick(10_000))
}

// A scale multiplies the sizes of the data.
type scale float64

func (s scale) of(count int) int {
	return max(min(count, 1), int(float64(count)*float64(s)))
}

type generator struct {
	random *rand.Rand
	scale  scale
}

// pick returns a number from 1 to n.
func (g generator) pick(n int) int { return 1 + g.random.IntN(n) }

// csv returns the table's rows. Every call returns the same bytes.
func (t *table) csv(s scale) []byte {
	var csv bytes.Buffer
	_ = t.writeCSV(&csv, s) // a buffer takes all
	return csv.Bytes()
}

func (t *table) writeCSV(w io.Writer, s scale) error {
	g, out := generator{rand.New(rand.NewPCG(1, 2)), s}, bufio.NewWriterSize(w, 1<<16)
	for i := range s.of(t.rows) {
		if _, err := out.Write(t.row(out.AvailableBuffer(), i+1, g)); err != nil {
			return err
		}
	}
	return out.Flush()
}
