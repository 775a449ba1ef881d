package tpcc

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// ErrInconsistent marks a database that breaks a consistency condition.
var ErrInconsistent = errors.New("inconsistent")

// Work is what committed transactions have left in a database.
type Work struct{ Orders, Payments int }

// Done returns the work in the database, the loaded rows included.
func Done(ctx context.Context, conn *pgconn.PgConn) (work Work, err error) {
	if work.Orders, err = number(ctx, conn, "SELECT count(*) FROM bench_tpcc.orders"); err == nil {
		work.Payments, err = number(ctx, conn, "SELECT count(*) FROM bench_tpcc.history")
	}
	return work, err
}

const (
	// deliveredValue has a row for each customer who has had a delivery.
	deliveredValue = `(SELECT o_w_id, o_d_id, o_c_id, sum(ol_amount) AS delivered
		FROM bench_tpcc.orders JOIN bench_tpcc.order_line ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id
		WHERE ol_delivery_d IS NOT NULL GROUP BY 1, 2, 3) v ON o_w_id = c_w_id AND o_d_id = c_d_id AND o_c_id = c_id`
	districtOrders = `(SELECT o_w_id, o_d_id, count(*) AS orders, max(o_id) AS newest, sum(o_ol_cnt) AS lines
		FROM bench_tpcc.orders GROUP BY 1, 2) o ON o_w_id = d_w_id AND o_d_id = d_id`
	districtQueue = `(SELECT no_w_id, no_d_id, count(*) AS waiting, min(no_o_id) AS head, max(no_o_id) AS tail
		FROM bench_tpcc.new_order GROUP BY 1, 2) n ON no_w_id = d_w_id AND no_d_id = d_id`
)

// conditions are the specification's twelve, in its order, and one more. Each selects the rows that break it.
var conditions = []struct{ claim, from string }{
	{"a warehouse's takings are those of its districts", `bench_tpcc.warehouse
		LEFT JOIN (SELECT d_w_id, sum(d_ytd) AS takings FROM bench_tpcc.district GROUP BY 1) d ON d_w_id = w_id
		WHERE w_ytd IS DISTINCT FROM takings`},
	{"a district's counter follows its newest order", `bench_tpcc.district LEFT JOIN ` + districtOrders + ` LEFT JOIN ` + districtQueue + `
		WHERE d_next_o_id - 1 IS DISTINCT FROM newest OR d_next_o_id - 1 <> tail`},
	{"a district's waiting orders have no gaps", `bench_tpcc.district JOIN ` + districtQueue + ` WHERE tail - head + 1 <> waiting`},
	{"a district has as many lines as its orders say", `bench_tpcc.district LEFT JOIN ` + districtOrders + `
		LEFT JOIN (SELECT ol_w_id, ol_d_id, count(*) AS found FROM bench_tpcc.order_line GROUP BY 1, 2) l ON ol_w_id = d_w_id AND ol_d_id = d_id
		WHERE lines IS DISTINCT FROM found`},
	{"an order is waiting exactly if it has no carrier", `bench_tpcc.orders
		LEFT JOIN bench_tpcc.new_order ON no_w_id = o_w_id AND no_d_id = o_d_id AND no_o_id = o_id
		WHERE (o_carrier_id IS NULL) = (no_o_id IS NULL)`},
	{"an order has as many lines as it says", `bench_tpcc.orders
		LEFT JOIN (SELECT ol_w_id, ol_d_id, ol_o_id, count(*) AS found FROM bench_tpcc.order_line GROUP BY 1, 2, 3) l
			ON ol_w_id = o_w_id AND ol_d_id = o_d_id AND ol_o_id = o_id
		WHERE o_ol_cnt IS DISTINCT FROM found`},
	{"a line is delivered exactly if its order has a carrier", `bench_tpcc.order_line
		JOIN bench_tpcc.orders ON o_w_id = ol_w_id AND o_d_id = ol_d_id AND o_id = ol_o_id
		WHERE (ol_delivery_d IS NULL) <> (o_carrier_id IS NULL)`},
	{"a warehouse's takings are its payments", `bench_tpcc.warehouse
		LEFT JOIN (SELECT h_w_id, sum(h_amount) AS paid FROM bench_tpcc.history GROUP BY 1) h ON h_w_id = w_id
		WHERE w_ytd IS DISTINCT FROM paid`},
	{"a district's takings are its payments", `bench_tpcc.district
		LEFT JOIN (SELECT h_w_id, h_d_id, sum(h_amount) AS paid FROM bench_tpcc.history GROUP BY 1, 2) h ON h_w_id = d_w_id AND h_d_id = d_id
		WHERE d_ytd IS DISTINCT FROM paid`},
	{"a customer's balance is deliveries less payments", `bench_tpcc.customer LEFT JOIN ` + deliveredValue + `
		LEFT JOIN (SELECT h_c_w_id, h_c_d_id, h_c_id, sum(h_amount) AS paid FROM bench_tpcc.history GROUP BY 1, 2, 3) h
			ON h_c_w_id = c_w_id AND h_c_d_id = c_d_id AND h_c_id = c_id
		WHERE c_balance IS DISTINCT FROM coalesce(delivered, 0) - paid`},
	// The specification states this for a new database. Counting deliveries makes it hold afterwards too.
	{"a district's orders are waiting or delivered", `bench_tpcc.district LEFT JOIN ` + districtOrders + ` LEFT JOIN ` + districtQueue + `
		LEFT JOIN (SELECT c_w_id, c_d_id, sum(c_delivery_cnt) AS deliveries FROM bench_tpcc.customer GROUP BY 1, 2) c ON c_w_id = d_w_id AND c_d_id = d_id
		WHERE orders - coalesce(waiting, 0) IS DISTINCT FROM :delivered + deliveries`},
	{"a customer's balance and payments add up to the deliveries", `bench_tpcc.customer LEFT JOIN ` + deliveredValue + `
		WHERE c_balance + c_ytd_payment <> coalesce(delivered, 0)`},
	// None of the twelve would notice a new order that committed without its stock on another node.
	{"a warehouse's stock has counted the lines that it supplied", `
		(SELECT s_w_id, sum(s_ytd) AS taken, sum(s_remote_cnt) AS sent FROM bench_tpcc.stock GROUP BY 1) s
		LEFT JOIN (SELECT ol_supply_w_id, sum(ol_quantity) AS ordered, sum((ol_supply_w_id <> ol_w_id)::int) AS remote
			FROM bench_tpcc.order_line WHERE ol_o_id > :loaded GROUP BY 1) l ON ol_supply_w_id = s_w_id
		WHERE taken <> coalesce(ordered, 0) OR sent <> coalesce(remote, 0)`},
}

// Check tests the consistency conditions on a database that is at rest. It reports each one that is broken.
func Check(ctx context.Context, conn *pgconn.PgConn, size Size) error {
	sizes := strings.NewReplacer(":delivered", strconv.Itoa(size.delivered()), ":loaded", strconv.Itoa(size.Customers))
	var broken []error
	for i, c := range conditions {
		rows, err := number(ctx, conn, "SELECT count(*) FROM "+sizes.Replace(c.from))
		if err != nil {
			return errors.Join(append(broken, fmt.Errorf("checking condition %d: %w", i+1, err))...)
		}
		if rows != 0 {
			broken = append(broken, fmt.Errorf("%w: %d rows break condition %d, that %s", ErrInconsistent, rows, i+1, c.claim))
		}
	}
	return errors.Join(broken...)
}

func number(ctx context.Context, conn *pgconn.PgConn, query string) (int, error) {
	result := conn.ExecParams(ctx, query, nil, nil, nil, nil).Read()
	if result.Err != nil {
		return 0, result.Err
	}
	if len(result.Rows) != 1 {
		return 0, fmt.Errorf("%w: a count has %d rows", ErrInconsistent, len(result.Rows))
	}
	return strconv.Atoi(string(result.Rows[0][0]))
}
