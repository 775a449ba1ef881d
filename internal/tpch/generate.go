package tpch

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	suppliersPerPart = 4
	flushSize        = 64 << 10
)

// Days are counted from the first order date.
var (
	firstDate = time.Date(1992, 1, 1, 0, 0, 0, 0, time.UTC)
	today     = day(1995, 6, 17)
	lastDay   = day(1998, 12, 31)

	dates = sync.OnceValue(func() (texts []string) {
		for d := range lastDay + 1 {
			texts = append(texts, firstDate.AddDate(0, 0, d).Format(time.DateOnly))
		}
		return texts
	})
	// Comments are cut from prose.
	prose = sync.OnceValue(func() string {
		g := newGenerator(MinScale)
		var b strings.Builder
		for b.Len() < 1<<22 {
			b.WriteString(g.oneOf(commentWords) + " ")
		}
		return b.String()
	})
)

func day(year int, month time.Month, d int) int {
	return int(time.Date(year, month, d, 0, 0, 0, 0, time.UTC).Sub(firstDate) / (24 * time.Hour))
}

type sizes struct{ suppliers, parts, customers, orders, clerks int }

// Suppliers returns the number of suppliers at a scale factor.
func Suppliers(scale float64) int { return newGenerator(scale).suppliers }

// WriteCSV writes the table's rows at a scale factor of at least MinScale, and returns
// how many there are. Every call writes the same bytes.
func (t Table) WriteCSV(w io.Writer, scale float64) (rows int, err error) {
	g := newGenerator(scale)
	for unit, units := 0, t.units(g.sizes); unit < units; unit++ {
		t.write(g, unit)
		if len(g.csv) >= flushSize || unit == units-1 {
			if _, err := w.Write(g.csv); err != nil {
				return 0, err
			}
			g.csv = g.csv[:0]
		}
	}
	return g.rows, nil
}

// A generator appends rows to csv. No value has a character that CSV would quote.
type generator struct {
	sizes
	source *rand.PCG
	random *rand.Rand
	csv    []byte
	rows   int
}

func newGenerator(scale float64) *generator {
	of := func(count float64) int { return int(count*scale + 0.5) }
	source := rand.NewPCG(1, 1)
	return &generator{sizes: sizes{of(10_000), of(200_000), of(150_000), of(1_500_000), of(1_000)}, source: source, random: rand.New(source)}
}

// restart gives a unit of a table its own random stream.
func (g *generator) restart(table byte, unit int) {
	g.source.Seed(rand.NewPCG(uint64(table), uint64(unit)).Uint64(), uint64(unit))
}

func (g *generator) between(low, high int) int { return low + g.random.IntN(high-low+1) }

func (g *generator) oneOf(values []string) string { return values[g.random.IntN(len(values))] }

func (g *generator) comment(shortest, longest int) string {
	start := g.random.IntN(len(prose()) - longest)
	return prose()[start : start+g.between(shortest, longest)]
}

func (g *generator) text(values ...string) {
	for _, value := range values {
		g.csv = append(append(g.csv, value...), ',')
	}
}

func (g *generator) number(values ...int) {
	for _, value := range values {
		g.csv = append(strconv.AppendInt(g.csv, int64(value), 10), ',')
	}
}

func (g *generator) hundredths(values ...int) {
	for _, value := range values {
		if value < 0 {
			g.csv, value = append(g.csv, '-'), -value
		}
		g.csv = append(strconv.AppendInt(g.csv, int64(value/100), 10), '.', byte('0'+value/10%10), byte('0'+value%10), ',')
	}
}

// end finishes a row with its comment.
func (g *generator) end(comment string) {
	g.csv = append(append(g.csv, comment...), '\n')
	g.rows++
}

func (g *generator) region(unit int) {
	g.number(unit)
	g.text(regions[unit])
	g.end(g.comment(31, 115))
}

func (g *generator) nation(unit int) {
	g.number(unit)
	g.text(nations[unit].name)
	g.number(nations[unit].region)
	g.end(g.comment(31, 114))
}

// party writes the columns that suppliers and customers share.
func (g *generator) party(title string, key int) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 -"
	address := make([]byte, g.between(10, 40))
	for i := range address {
		address[i] = alphabet[g.random.IntN(len(alphabet))]
	}
	nation := g.random.IntN(len(nations))
	g.number(key)
	g.text(fmt.Sprintf("%s#%09d", title, key), string(address))
	g.number(nation)
	g.text(fmt.Sprintf("%d-%d-%d-%d", nation+10, g.between(100, 999), g.between(100, 999), g.between(1000, 9999)))
	g.hundredths(g.between(-99_999, 999_999))
}

func (g *generator) supplier(unit int) {
	g.restart('s', unit)
	g.party("Supplier", unit+1)
	comment := g.comment(25, 100)
	if n := g.random.IntN(2000); n < 2 {
		comment = "Customer " + comment[19:] + []string{"Complaints", "Recommends"}[n]
	}
	g.end(comment)
}

func (g *generator) customer(unit int) {
	g.restart('c', unit)
	g.party("Customer", unit+1)
	g.text(g.oneOf(segments))
	g.end(g.comment(29, 116))
}

func retailPrice(part int) int { return 90_000 + part/10%20_001 + 100*(part%1000) }

func (g *generator) part(unit int) {
	g.restart('p', unit)
	var name []string
	for len(name) < 5 {
		if color := g.oneOf(colors); !slices.Contains(name, color) {
			name = append(name, color)
		}
	}
	maker := g.between(1, 5)
	g.number(unit + 1)
	g.text(strings.Join(name, " "), fmt.Sprint("Manufacturer#", maker), fmt.Sprint("Brand#", maker*10+g.between(1, 5)),
		g.oneOf(typeSizes)+" "+g.oneOf(typeFinishes)+" "+g.oneOf(typeMetals))
	g.number(g.between(1, 50))
	g.text(g.oneOf(containerSizes) + " " + g.oneOf(containerKinds))
	g.hundredths(retailPrice(unit + 1))
	g.end(g.comment(5, 22))
}

// supplierOf follows the specification's formula, but keeps its step short enough
// that a part's suppliers differ at small scales too.
func (g *generator) supplierOf(part, i int) int {
	step := min(g.suppliers/suppliersPerPart+(part-1)/g.suppliers, (g.suppliers-1)/(suppliersPerPart-1))
	return (part+i*step)%g.suppliers + 1
}

func (g *generator) partSuppliers(unit int) {
	g.restart('u', unit)
	for i := range suppliersPerPart {
		g.number(unit+1, g.supplierOf(unit+1, i), g.between(1, 9999))
		g.hundredths(g.between(100, 100_000))
		g.end(g.comment(49, 198))
	}
}

type line struct{ part, quantity, price, discount, tax, shipped int }

// sale draws what an order and its line items must agree on.
func (g *generator) sale(unit int) (key, ordered int, lines []line) {
	g.restart('o', unit)
	ordered = g.between(0, lastDay-151)
	lines = make([]line, g.between(1, 7))
	for i := range lines {
		part, quantity := g.between(1, g.parts), g.between(1, 50)
		lines[i] = line{part, quantity, quantity * retailPrice(part), g.between(0, 10), g.between(0, 8), ordered + g.between(1, 121)}
	}
	// Only the first 8 of every 32 keys are used.
	return unit/8*32 + unit%8 + 1, ordered, lines
}

func (l line) status() string {
	if l.shipped > today {
		return "O"
	}
	return "F"
}

func (g *generator) order(unit int) {
	key, ordered, lines := g.sale(unit)
	status, total := lines[0].status(), 0
	for _, l := range lines {
		total += l.price * (100 + l.tax) * (100 - l.discount)
		if l.status() != status {
			status = "P"
		}
	}
	customer := 0
	for customer%3 == 0 { // every third customer has no orders
		customer = g.between(1, g.customers)
	}
	g.number(key, customer)
	g.text(status)
	g.hundredths((total + 5000) / 10_000)
	g.text(dates()[ordered], g.oneOf(priorities), fmt.Sprintf("Clerk#%09d", g.between(1, g.clerks)), "0")
	g.end(g.comment(19, 78))
}

func (g *generator) lineItems(unit int) {
	key, ordered, lines := g.sale(unit)
	g.restart('l', unit)
	for i, l := range lines {
		received, returned := l.shipped+g.between(1, 30), "N"
		if received <= today {
			returned = g.oneOf([]string{"R", "A"})
		}
		g.number(key, l.part, g.supplierOf(l.part, g.random.IntN(suppliersPerPart)), i+1, l.quantity)
		g.hundredths(l.price, l.discount, l.tax)
		g.text(returned, l.status(), dates()[l.shipped], dates()[ordered+g.between(30, 90)], dates()[received],
			g.oneOf(instructions), g.oneOf(modes))
		g.end(g.comment(10, 43))
	}
}
