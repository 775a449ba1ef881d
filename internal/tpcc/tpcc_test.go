package tpcc

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

var small = Size{Warehouses: 4, Items: 200, Customers: 10}

func load(t *testing.T, url string, size Size, distributed bool) *pgconn.PgConn {
	conn := pgtest.Connect(t, url).PgConn()
	require.NoError(t, Load(t.Context(), conn, size, distributed))
	return conn
}

func run(t *testing.T, url string, style Style, terminals, each int) Counts {
	ts, err := Connect(t.Context(), url, small, style, terminals)
	require.NoError(t, err)
	defer ts.Close()
	counts, err := ts.Run(t.Context(), func(finished int) bool { return finished < each })
	require.NoError(t, err)
	return counts
}

func TestInputFollowsTheSpecification(t *testing.T) {
	const decks = 10_000
	u, seen, items := newUser(Standard(4), 1), map[string]float64{}, map[int]float64{}
	count := func(what string, happened bool) {
		if happened {
			seen[what]++
		}
	}
	for range 23 * decks {
		next := u.next()
		count(fmt.Sprintf("%T", next), true)
		switch next := next.(type) {
		case newOrder:
			count("rollback", next.lines[len(next.lines)-1].item > u.Items)
			for _, l := range next.lines {
				count("line", true)
				count(fmt.Sprint("supplier ", l.supplier), true)
				items[l.item]++
			}
		case payment:
			count("remote payment", next.customer.w != next.w)
			count("payment by name", next.customer.id == 0)
		case orderStatus:
			count("status by name", next.customer.id == 0)
		}
	}
	for what, perDeck := range map[string]float64{
		"tpcc.newOrder": 10, "tpcc.payment": 10, "tpcc.orderStatus": 1, "tpcc.delivery": 1, "tpcc.stockLevel": 1,
		"line": 100, "supplier 2": 99, "supplier 1": 1.0 / 3, "supplier 3": 1.0 / 3, "supplier 4": 1.0 / 3,
		"rollback": 0.1, "remote payment": 1.5, "payment by name": 6, "status by name": 0.6,
	} {
		require.InEpsilon(t, perDeck, seen[what]/decks, 0.07, what)
	}
	// NURand sets all 13 low bits with a chance of (3/4)^13, and a block of 8,192 items has that share of the draws.
	require.InEpsilon(t, seen["line"]*0.02376*8192/100_000, items[8191+itemSkew.c+1], 0.1)
}

func TestLoadedRowsFollowTheSpecification(t *testing.T) {
	url := pgtest.Postgres(t)
	size := Size{Warehouses: 1, Items: 2000, Customers: 1010}
	load(t, url, size, false)
	for query, want := range map[string]string{
		"count(*), round(avg((i_data LIKE '%ORIGINAL%')::int), 1)) FROM item":                              "(2000,0.1)",
		"count(*), min(s_quantity), max(s_quantity)) FROM stock":                                           "(2000,10,100)",
		"count(*), count(DISTINCT c_last), round(avg((c_credit = 'BC')::int), 1)) FROM customer":           "(10100,1000,0.1)",
		"min(c_last), max(c_last)) FROM customer WHERE c_id = 372":                                         "(PRICALLYOUGHT,PRICALLYOUGHT)",
		"count(DISTINCT (o_d_id, o_c_id)), count(o_carrier_id), min(o_ol_cnt), max(o_ol_cnt)) FROM orders": "(10100,7070,5,15)",
		"count(*), min(no_o_id)) FROM new_order":                                                           "(3030,708)",
	} {
		require.Equal(t, want, pgtest.Value(t, url, "SELECT ("+strings.Replace(query, "FROM ", "FROM bench_tpcc.", 1)), query)
	}
	require.ErrorContains(t, Load(t.Context(), nil, Standard(0), false), "at least one warehouse")
}

// contents digests each table, without its times.
func contents(t *testing.T, url string) map[string]string {
	digests := map[string]string{}
	for _, table := range tables {
		digests[table.name] = pgtest.Value(t, url, `SELECT md5(string_agg(line, '' ORDER BY line COLLATE "C"))
			FROM (SELECT regexp_replace(r::text, '"\d{4}-[^"]*"', 'time') AS line FROM bench_tpcc.`+table.name+" r) s")
	}
	return digests
}

func TestStylesAndSystemsDoTheSameWork(t *testing.T) {
	plain, sherd := pgtest.Postgres(t), clustertest.New(t, 2, 0).URL
	var want map[string]string
	var conn *pgconn.PgConn
	for _, url := range []string{plain, sherd} {
		for _, style := range []Style{Statements, Functions} {
			conn = load(t, url, small, url == sherd)
			counts := run(t, url, style, 1, 230)
			require.Equal(t, Counts{All: 230, NewOrders: 100, Work: Work{Orders: counts.Orders, Payments: 100}}, counts)
			require.Less(t, counts.Orders, 100, "some are rolled back")
			if want == nil {
				want = contents(t, url)
			}
			require.Equal(t, want, contents(t, url))
		}
	}

	for _, style := range []Style{Statements, Functions} {
		before, err := Done(t.Context(), conn)
		require.NoError(t, err)
		counts := run(t, sherd, style, 8, 23)
		after, err := Done(t.Context(), conn)
		require.NoError(t, err)
		require.Equal(t, Work{before.Orders + counts.Orders, before.Payments + 80}, after)
	}
	require.NoError(t, Check(t.Context(), conn, small))
}

func TestConditionsCatchDamage(t *testing.T) {
	url := pgtest.Postgres(t)
	conn := load(t, url, small, false)
	require.NoError(t, Check(t.Context(), conn, small))
	run(t, url, Functions, 4, 46)
	require.NoError(t, Check(t.Context(), conn, small))

	const newest = "(SELECT max(no_o_id) FROM new_order WHERE no_w_id = 1 AND no_d_id = 1)"
	for damage, want := range map[string]string{
		"UPDATE warehouse SET w_ytd = w_ytd + 0.01 WHERE w_id = 2":                                 "1 8",
		"UPDATE district SET d_ytd = d_ytd + 0.01 WHERE d_id = 3":                                  "1 9",
		"UPDATE district SET d_next_o_id = d_next_o_id + 1":                                        "2",
		"DELETE FROM new_order WHERE no_w_id = 1 AND no_d_id = 1 AND no_o_id = " + newest + " - 1": "3 5 11",
		"DELETE FROM order_line WHERE ol_o_id = 1 AND ol_number = 2":                               "4 6",
		"UPDATE order_line SET ol_delivery_d = NULL WHERE ol_o_id = 1":                             "7",
		"UPDATE history SET h_c_w_id = h_w_id":                                                     "10",
		"UPDATE customer SET c_delivery_cnt = 0":                                                   "11",
		"UPDATE customer SET c_ytd_payment = 0 WHERE c_id = 1":                                     "12",
		"UPDATE stock SET s_ytd = s_ytd + 1 WHERE s_i_id = 1":                                      "13",
	} {
		require.NoError(t, execute(t.Context(), conn, "BEGIN", "SET LOCAL search_path = "+Schema, damage))
		err := Check(t.Context(), conn, small)
		require.ErrorIs(t, err, ErrInconsistent, damage)
		var broken []string
		for _, match := range regexp.MustCompile(`condition (\d+)`).FindAllStringSubmatch(err.Error(), -1) {
			broken = append(broken, match[1])
		}
		require.Equal(t, want, strings.Join(broken, " "), damage)
		require.NoError(t, execute(t.Context(), conn, "ROLLBACK"))
	}
}
