package bench

import (
	_ "embed"
	"fmt"
	"math"
	"strings"
	"time"

	"sherd/internal/tpch"
)

//go:embed visits.sql
var visitQueries string

// visits is a wide table of page views over 30 days, in the order of time. Sites, users, pages and phrases are skewed.
var visits = &table{
	name: tpch.Schema + ".visits", key: "user_id", rows: 10_000_000, columnar: true, row: visitRow,
	columns: `id bigint NOT NULL, at timestamp NOT NULL, day date NOT NULL, site int NOT NULL, user_id bigint NOT NULL, session_id bigint NOT NULL, ip int NOT NULL,
		country char(2) NOT NULL, region int NOT NULL, language text NOT NULL, browser text NOT NULL, browser_version smallint NOT NULL, os text NOT NULL,
		mobile boolean NOT NULL, robot boolean NOT NULL, width smallint NOT NULL, height smallint NOT NULL, url text NOT NULL, title text NOT NULL, referer text,
		phrase text NOT NULL, source text NOT NULL, medium text NOT NULL, campaign int NOT NULL, status smallint NOT NULL, load_ms int NOT NULL, bytes int NOT NULL,
		seconds int NOT NULL, depth smallint NOT NULL, revenue numeric(10,2)`,
}

var (
	visitsBegin = time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	countries   = strings.Fields("US IN DE BR GB FR JP CA ES IT MX NL PL AU SE TR KR ID AR CH")
	browsers    = strings.Fields("Chrome Safari Firefox Edge Opera Samsung")
	platforms   = strings.Fields("Android Windows iOS macOS Linux")
	sections    = strings.Fields("news product search blog help account checkout video")
	sources     = strings.Fields("direct search social mail partner ads")
	topics      = strings.Fields("cheap best new sale how red blue winter garden shoes phone recipe flight hotel review guide near online free music")
)

// skewed returns a number below n. Low ones are the likelier, as in Zipf's law.
func (g generator) skewed(n int) int { return int(math.Pow(float64(n+1), g.random.Float64())) - 1 }

func topic(n int) string {
	return fmt.Sprintf("%s %s %s %d", topics[n%20], topics[n/20%20], topics[n/400%20], n/8000)
}

func visitRow(csv []byte, id int, g generator) []byte {
	rows := g.scale.of(10_000_000)
	at := visitsBegin.Add(time.Duration(id*30*86_400/rows) * time.Second)
	user, site, page := g.pick(rows/5+1), g.skewed(500), g.skewed(20_000)
	if g.pick(5) == 1 {
		user = g.skewed(rows/5 + 1)
	}
	// What belongs to a user is the same in all of its rows.
	of := func(salt, n int) int { return int(uint64(user+salt) * 0x9e3779b97f4a7c15 >> 40 % uint64(n)) }
	country, width := countries[of(1, 20)*of(2, 21)/20], 360+of(3, 24)*96
	referer, phrase, campaign, status, revenue := "", "", 0, 200, ""
	if g.pick(3) > 1 {
		referer = fmt.Sprintf("https://ref%d.example.org/%s/%d", g.skewed(3_000), sections[g.skewed(8)], g.skewed(1_000))
	}
	if g.pick(8) == 1 {
		phrase = topic(g.skewed(1_000_000))
	}
	if g.pick(20) == 1 {
		campaign, status = g.pick(200), []int{301, 404, 500, 503}[g.skewed(4)]
	}
	if g.pick(50) == 1 {
		revenue = fmt.Sprintf("%d.%02d", g.skewed(2_000), g.pick(99))
	}
	csv = fmt.Appendf(csv, "%d,%s,%s,%d,%d,%d,%d,%s,%d,%s,%s,%d,%s,%t,%t,%d,%d,", id, at.Format(time.DateTime), at.Format(time.DateOnly), site, user*2654435761,
		user*7919+id*120/rows, of(4, 1<<24)*127, country, of(5, 3_000), strings.ToLower(country), browsers[of(6, 6)*of(7, 7)/6], 100+of(8, 30), platforms[of(9, 5)],
		width < 800, of(10, 40) == 0, width, width*9/16)
	return fmt.Appendf(csv, "https://site%d.example.com/%s/%d,%s,%s,\"%s\",%s,%s,%d,%d,%d,%d,%d,%d,%s\n", site, sections[page%8], page, topic(page*7+site), referer, phrase,
		sources[g.skewed(6)], topics[g.skewed(5)], campaign, status, 40+g.skewed(9_000), g.pick(900_000), g.skewed(1_800), 1+g.skewed(30), revenue)
}

// columnarQueries returns TPC-H's two on lineitem alone, and those on visits as w1 to w20.
func columnarQueries(scale float64) []tpch.Query {
	all := tpch.Queries(scale)
	queries := []tpch.Query{all[0], all[5]}
	for i, text := range strings.Split(strings.TrimSuffix(visitQueries, ";\n"), ";\n") {
		queries = append(queries, tpch.Query{Name: fmt.Sprint("w", i+1), SQL: text})
	}
	return queries
}
