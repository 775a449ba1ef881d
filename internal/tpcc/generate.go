package tpcc

import (
	"bufio"
	"fmt"
	"io"
)

// A generator writes a table's first rows as CSV. They are the same for every system.
type generator struct {
	dice
	Size
	out  *bufio.Writer
	rows int64
}

const (
	loadTime = "2020-01-01 00:00:00+00"
	// firstPayment is what each customer has paid at the start.
	firstPayment = 10
)

// writeCSV returns the number of rows.
func (t table) writeCSV(w io.Writer, size Size) (int64, error) {
	g := &generator{dice: newDice(0, 0), Size: size, out: bufio.NewWriterSize(w, 64<<10)}
	parts := size.Warehouses
	if t.key == "" {
		parts = 1
	}
	for warehouse := 1; warehouse <= parts; warehouse++ {
		t.write(g, warehouse)
		if err := g.out.Flush(); err != nil {
			return 0, err
		}
	}
	return g.rows, nil
}

// row leaves errors to Flush. An empty field is NULL.
func (g *generator) row(fields ...any) {
	for i, field := range fields {
		if i > 0 {
			_ = g.out.WriteByte(',')
		}
		_, _ = fmt.Fprint(g.out, field)
	}
	_ = g.out.WriteByte('\n')
	g.rows++
}

func (g *generator) word(shortest, longest int) string {
	return g.text(alphanumeric, shortest, longest)
}

func (g *generator) address() string {
	return fmt.Sprintf("%s,%s,%s,%s,%s11111", g.word(10, 20), g.word(10, 20), g.word(10, 20), g.text(letters, 2, 2), g.text(digits, 4, 4))
}

// rate is a tax or a discount of at most that many ten-thousandths.
func (g *generator) rate(most int) string { return fmt.Sprintf("0.%04d", g.between(0, most)) }

func money(cents int) string { return fmt.Sprintf("%d.%02d", cents/100, cents%100) }

// original marks a tenth of the items and of the stock.
const original = "ORIGINAL"

func (g *generator) data() string {
	data := g.word(26, 50)
	if !g.percent(10) {
		return data
	}
	at := g.between(0, len(data)-len(original))
	return data[:at] + original + data[at+len(original):]
}

func eachDistrict(write func(g *generator, w, d int)) func(*generator, int) {
	return func(g *generator, w int) {
		for d := 1; d <= districts; d++ {
			write(g, w, d)
		}
	}
}

func (g *generator) items(int) {
	for i := 1; i <= g.Items; i++ {
		g.row(i, g.between(1, 10_000), g.word(14, 24), money(g.between(100, 10_000)), g.data())
	}
}

func (g *generator) warehouse(w int) {
	g.row(w, g.word(6, 10), g.address(), g.rate(2000), districts*g.Customers*firstPayment)
}

func (g *generator) stock(w int) {
	for i := 1; i <= g.Items; i++ {
		fields := []any{w, i, g.between(10, 100), 0, 0, 0}
		for range districts {
			fields = append(fields, g.word(24, 24))
		}
		g.row(append(fields, g.data())...)
	}
}

func (g *generator) district(w, d int) {
	g.row(w, d, g.word(6, 10), g.address(), g.rate(2000), g.Customers*firstPayment, g.Customers+1)
}

func (g *generator) customers(w, d int) {
	for c := 1; c <= g.Customers; c++ {
		name, credit := c-1, "GC"
		if c > g.names() {
			name = g.skewed(loadNameSkew, 0, g.names()-1)
		}
		if g.percent(10) {
			credit = "BC"
		}
		g.row(w, d, c, g.word(8, 16), "OE", lastName(name), g.address(), g.text(digits, 16, 16), loadTime,
			credit, 50_000, g.rate(5000), -firstPayment, firstPayment, 1, 0, g.word(300, 500))
	}
}

func (g *generator) history(w, d int) {
	for c := 1; c <= g.Customers; c++ {
		g.row(w, d, w, d, c, loadTime, firstPayment, g.word(12, 24))
	}
}

// lineCounts gives orders and order_line the same number of lines for each of a district's orders in turn.
func lineCounts(w, d int) func() int {
	counts := newDice(w, d)
	return func() int { return counts.between(5, 15) }
}

func (g *generator) orders(w, d int) {
	lines := lineCounts(w, d)
	for i, customer := range g.Perm(g.Customers) {
		var carrier any = ""
		if i < g.delivered() {
			carrier = g.between(1, 10)
		}
		g.row(w, d, i+1, customer+1, loadTime, carrier, lines(), true)
	}
}

func (g *generator) newOrders(w, d int) {
	for o := g.delivered() + 1; o <= g.Customers; o++ {
		g.row(w, d, o)
	}
}

func (g *generator) orderLines(w, d int) {
	lines := lineCounts(w, d)
	for o := 1; o <= g.Customers; o++ {
		for number := range lines() {
			date, cents := loadTime, 0
			if o > g.delivered() {
				date, cents = "", g.between(1, 999_999)
			}
			g.row(w, d, o, number+1, g.between(1, g.Items), w, date, 5, money(cents), g.word(24, 24))
		}
	}
}
