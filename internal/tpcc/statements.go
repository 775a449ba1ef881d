package tpcc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A script sends prepared statements, and waits for each. After an error it sends no more.
// Values that a terminal would only display are read and dropped.
type script struct {
	ctx context.Context
	tx  pgx.Tx
	err error
}

// exec runs a statement that must read or write at least one row.
func (s *script) exec(sql string, args ...any) {
	if s.err != nil {
		return
	}
	tag, err := s.tx.Exec(s.ctx, sql, args...)
	if s.err = err; err == nil && tag.RowsAffected() == 0 {
		s.err = pgx.ErrNoRows
	}
}

// row returns a function that scans a statement's one row. A nil target skips a column.
func (s *script) row(sql string, args ...any) func(targets ...any) {
	return func(targets ...any) {
		if s.err == nil {
			s.err = s.tx.QueryRow(s.ctx, sql, args...).Scan(targets...)
		}
	}
}

// missing reports whether the last statement found no row, and forgives that.
func (s *script) missing() bool {
	if !errors.Is(s.err, pgx.ErrNoRows) {
		return false
	}
	s.err = nil
	return true
}

func (o newOrder) send(s *script) {
	var id int
	allLocal := !slices.ContainsFunc(o.lines, func(l line) bool { return l.supplier != o.w })
	s.exec("SELECT w_tax FROM bench_tpcc.warehouse WHERE w_id = $1", o.w)
	s.row(`UPDATE bench_tpcc.district SET d_next_o_id = d_next_o_id + 1 WHERE d_w_id = $1 AND d_id = $2
		RETURNING d_next_o_id - 1, d_tax`, o.w, o.d)(&id, nil)
	s.exec("SELECT c_discount, c_last, c_credit FROM bench_tpcc.customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3", o.w, o.d, o.customer)
	s.exec("INSERT INTO bench_tpcc.orders VALUES ($1, $2, $3, $4, now(), NULL, $5, $6)", o.w, o.d, id, o.customer, len(o.lines), allLocal)
	s.exec("INSERT INTO bench_tpcc.new_order VALUES ($1, $2, $3)", o.w, o.d, id)
	takeStock := fmt.Sprintf(`UPDATE bench_tpcc.stock
		SET s_quantity = s_quantity - $3 + CASE WHEN s_quantity < $3 + 10 THEN 91 ELSE 0 END,
			s_ytd = s_ytd + $3, s_order_cnt = s_order_cnt + 1, s_remote_cnt = s_remote_cnt + $4
		WHERE s_w_id = $1 AND s_i_id = $2 RETURNING s_dist_%02d, s_quantity, s_data`, o.d)
	for i := 0; i < len(o.lines) && s.err == nil; i++ {
		l, price, remote, info := o.lines[i], 0.0, 0, ""
		if s.row("SELECT i_price, i_name, i_data FROM bench_tpcc.item WHERE i_id = $1", l.item)(&price, nil, nil); s.missing() {
			s.err = errUnknownItem
		}
		if l.supplier != o.w {
			remote = 1
		}
		s.row(takeStock, l.supplier, l.item, l.quantity, remote)(&info, nil, nil)
		s.exec("INSERT INTO bench_tpcc.order_line VALUES ($1, $2, $3, $4, $5, $6, NULL, $7, $8, $9)",
			o.w, o.d, id, i+1, l.item, l.supplier, l.quantity, price*float64(l.quantity), info)
	}
}

// find returns the customer's number. Of those with one last name, it takes the middle one by first name.
func (c who) find(s *script) int {
	if c.id != 0 || s.err != nil {
		return c.id
	}
	var ids []int
	rows, _ := s.tx.Query(s.ctx, `SELECT c_id FROM bench_tpcc.customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_last = $3
		ORDER BY c_first`, c.w, c.d, c.last) // CollectRows reports the error
	if ids, s.err = pgx.CollectRows(rows, pgx.RowTo[int]); len(ids) == 0 {
		return 0
	}
	return ids[(len(ids)-1)/2]
}

func (p payment) send(s *script) {
	var warehouse, district, credit string
	s.row(`UPDATE bench_tpcc.warehouse SET w_ytd = w_ytd + $2 WHERE w_id = $1
		RETURNING w_name, w_street_1 || ' ' || w_street_2 || ' ' || w_city || ' ' || w_state || ' ' || w_zip`, p.w, p.amount)(&warehouse, nil)
	s.row(`UPDATE bench_tpcc.district SET d_ytd = d_ytd + $3 WHERE d_w_id = $1 AND d_id = $2
		RETURNING d_name, d_street_1 || ' ' || d_street_2 || ' ' || d_city || ' ' || d_state || ' ' || d_zip`, p.w, p.d, p.amount)(&district, nil)
	c := p.customer
	c.id = c.find(s)
	s.row(`UPDATE bench_tpcc.customer
		SET c_balance = c_balance - $4, c_ytd_payment = c_ytd_payment + $4, c_payment_cnt = c_payment_cnt + 1
		WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3
		RETURNING c_credit, c_first || ' ' || c_middle || ' ' || c_last || ' ' || c_street_1 || ' '
				|| c_street_2 || ' ' || c_city || ' ' || c_state || ' ' || c_zip || ' ' || c_phone,
			c_since, c_credit_lim, c_discount, c_balance`, c.w, c.d, c.id, p.amount)(&credit, nil, nil, nil, nil, nil)
	if credit == "BC" {
		s.exec(`UPDATE bench_tpcc.customer SET c_data = left($4 || c_data, 500)
			WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3 RETURNING left(c_data, 200)`,
			c.w, c.d, c.id, fmt.Sprintf("%d %d %d %d %d %.2f ", c.id, c.d, c.w, p.d, p.w, p.amount))
	}
	s.exec("INSERT INTO bench_tpcc.history VALUES ($1, $2, $3, $4, $5, now(), $6, $7)", p.w, p.d, c.w, c.d, c.id, p.amount, warehouse+"    "+district)
}

func (o orderStatus) send(s *script) {
	var id int
	c := o.customer
	c.id = c.find(s)
	s.exec("SELECT c_first, c_middle, c_last, c_balance FROM bench_tpcc.customer WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3", c.w, c.d, c.id)
	s.row(`SELECT o_id, o_entry_d, o_carrier_id FROM bench_tpcc.orders WHERE o_w_id = $1 AND o_d_id = $2 AND o_c_id = $3
		ORDER BY o_id DESC LIMIT 1`, c.w, c.d, c.id)(&id, nil, nil)
	s.exec(`SELECT ol_i_id, ol_supply_w_id, ol_quantity, ol_amount, ol_delivery_d FROM bench_tpcc.order_line
		WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3`, c.w, c.d, id)
}

func (v delivery) send(s *script) {
	for d := 1; d <= districts; d++ {
		var id, customer int
		var total float64
		if s.row(`SELECT no_o_id FROM bench_tpcc.new_order WHERE no_w_id = $1 AND no_d_id = $2
			ORDER BY no_o_id LIMIT 1 FOR UPDATE`, v.w, d)(&id); s.missing() {
			continue
		}
		s.exec("DELETE FROM bench_tpcc.new_order WHERE no_w_id = $1 AND no_d_id = $2 AND no_o_id = $3", v.w, d, id)
		s.row("UPDATE bench_tpcc.orders SET o_carrier_id = $4 WHERE o_w_id = $1 AND o_d_id = $2 AND o_id = $3 RETURNING o_c_id",
			v.w, d, id, v.carrier)(&customer)
		s.exec("UPDATE bench_tpcc.order_line SET ol_delivery_d = now() WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3", v.w, d, id)
		s.row("SELECT sum(ol_amount) FROM bench_tpcc.order_line WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id = $3", v.w, d, id)(&total)
		s.exec(`UPDATE bench_tpcc.customer SET c_balance = c_balance + $4, c_delivery_cnt = c_delivery_cnt + 1
			WHERE c_w_id = $1 AND c_d_id = $2 AND c_id = $3`, v.w, d, customer, total)
	}
}

func (l stockLevel) send(s *script) {
	var next int
	s.row("SELECT d_next_o_id FROM bench_tpcc.district WHERE d_w_id = $1 AND d_id = $2", l.w, l.d)(&next)
	s.exec(`SELECT count(DISTINCT s_i_id) FROM bench_tpcc.order_line JOIN bench_tpcc.stock ON s_w_id = ol_w_id AND s_i_id = ol_i_id
		WHERE ol_w_id = $1 AND ol_d_id = $2 AND ol_o_id BETWEEN $3 - 20 AND $3 - 1 AND s_quantity < $4`, l.w, l.d, next, l.threshold)
}
