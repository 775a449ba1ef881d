// Package tpcc holds a workload derived from the TPC-C specification: its nine tables and their
// first rows, its five transactions in the standard mix, and its consistency conditions.
//
// Each transaction exists twice, as statements that the client sends one by one (statements.go)
// and as a PL/pgSQL function (functions.sql). Terminals have no keying or think times, deliveries
// are not queued, and the isolation level is READ COMMITTED. So the figures are not comparable
// with published TPC-C results.
package tpcc

import "fmt"

// Schema holds the tables and functions. Statements name it, because Citus does not pass the
// search path on to a function that it sends to a worker.
const Schema = "bench_tpcc"

const districts = 10 // in a warehouse

// Size is the size of a database.
type Size struct {
	Warehouses int
	Items      int
	Customers  int // in a district, which starts with an order from each
}

// Standard returns the specification's size for a number of warehouses.
func Standard(warehouses int) Size { return Size{warehouses, 100_000, 3_000} }

func (s Size) validate() error {
	if min(s.Warehouses, s.Items, s.Customers) < 1 {
		return fmt.Errorf("TPC-C needs at least one warehouse, item and customer, not %+v", s)
	}
	return nil
}

// delivered is the number of a district's first orders that start out delivered.
func (s Size) delivered() int { return s.Customers * 7 / 10 }

// names is the number of different last names.
func (s Size) names() int { return min(s.Customers, 1000) }

type table struct {
	name    string
	columns string
	key     string // the distribution column, or empty for a reference table
	// indexes holds statements to run after loading.
	indexes []string
	// write generates the rows of a warehouse, or all rows of a reference table.
	write func(g *generator, warehouse int)
}

func address(prefix string) string {
	return fmt.Sprintf(`%[1]s_street_1 varchar(20) NOT NULL, %[1]s_street_2 varchar(20) NOT NULL,
		%[1]s_city varchar(20) NOT NULL, %[1]s_state char(2) NOT NULL, %[1]s_zip char(9) NOT NULL`, prefix)
}

var tables = []table{
	{
		name: "warehouse", key: "w_id", write: (*generator).warehouse,
		columns: `w_id int PRIMARY KEY, w_name varchar(10) NOT NULL, ` + address("w") + `,
			w_tax numeric(4,4) NOT NULL, w_ytd numeric(12,2) NOT NULL`,
	},
	{
		name: "district", key: "d_w_id", write: eachDistrict((*generator).district),
		columns: `d_w_id int, d_id int, d_name varchar(10) NOT NULL, ` + address("d") + `,
			d_tax numeric(4,4) NOT NULL, d_ytd numeric(12,2) NOT NULL, d_next_o_id int NOT NULL, PRIMARY KEY (d_w_id, d_id)`,
	},
	{
		name: "customer", key: "c_w_id", write: eachDistrict((*generator).customers),
		columns: `c_w_id int, c_d_id int, c_id int, c_first varchar(16) NOT NULL, c_middle char(2) NOT NULL,
			c_last varchar(16) NOT NULL, ` + address("c") + `, c_phone char(16) NOT NULL, c_since timestamptz NOT NULL,
			c_credit char(2) NOT NULL, c_credit_lim numeric(12,2) NOT NULL, c_discount numeric(4,4) NOT NULL,
			c_balance numeric(12,2) NOT NULL, c_ytd_payment numeric(12,2) NOT NULL, c_payment_cnt int NOT NULL,
			c_delivery_cnt int NOT NULL, c_data varchar(500) NOT NULL, PRIMARY KEY (c_w_id, c_d_id, c_id)`,
		indexes: []string{"CREATE INDEX customer_name ON bench_tpcc.customer (c_w_id, c_d_id, c_last, c_first)"},
	},
	{
		name: "history", key: "h_w_id", write: eachDistrict((*generator).history),
		columns: `h_w_id int NOT NULL, h_d_id int NOT NULL, h_c_w_id int NOT NULL, h_c_d_id int NOT NULL, h_c_id int NOT NULL,
			h_date timestamptz NOT NULL, h_amount numeric(6,2) NOT NULL, h_data varchar(24) NOT NULL`,
	},
	{
		name: "orders", key: "o_w_id", write: eachDistrict((*generator).orders),
		columns: `o_w_id int, o_d_id int, o_id int, o_c_id int NOT NULL, o_entry_d timestamptz NOT NULL, o_carrier_id int,
			o_ol_cnt int NOT NULL, o_all_local boolean NOT NULL, PRIMARY KEY (o_w_id, o_d_id, o_id)`,
		indexes: []string{"CREATE INDEX orders_customer ON bench_tpcc.orders (o_w_id, o_d_id, o_c_id, o_id)"},
	},
	{
		name: "new_order", key: "no_w_id", write: eachDistrict((*generator).newOrders),
		columns: "no_w_id int, no_d_id int, no_o_id int, PRIMARY KEY (no_w_id, no_d_id, no_o_id)",
	},
	{
		name: "order_line", key: "ol_w_id", write: eachDistrict((*generator).orderLines),
		columns: `ol_w_id int, ol_d_id int, ol_o_id int, ol_number int, ol_i_id int NOT NULL, ol_supply_w_id int NOT NULL,
			ol_delivery_d timestamptz, ol_quantity int NOT NULL, ol_amount numeric(6,2) NOT NULL, ol_dist_info char(24) NOT NULL,
			PRIMARY KEY (ol_w_id, ol_d_id, ol_o_id, ol_number)`,
	},
	{
		name: "stock", key: "s_w_id", write: (*generator).stock,
		columns: `s_w_id int, s_i_id int, s_quantity int NOT NULL, s_ytd int NOT NULL, s_order_cnt int NOT NULL, s_remote_cnt int NOT NULL,
			s_dist_01 char(24) NOT NULL, s_dist_02 char(24) NOT NULL, s_dist_03 char(24) NOT NULL, s_dist_04 char(24) NOT NULL,
			s_dist_05 char(24) NOT NULL, s_dist_06 char(24) NOT NULL, s_dist_07 char(24) NOT NULL, s_dist_08 char(24) NOT NULL,
			s_dist_09 char(24) NOT NULL, s_dist_10 char(24) NOT NULL, s_data varchar(50) NOT NULL, PRIMARY KEY (s_w_id, s_i_id)`,
	},
	{
		name: "item", write: (*generator).items,
		columns: `i_id int PRIMARY KEY, i_im_id int NOT NULL, i_name varchar(24) NOT NULL, i_price numeric(5,2) NOT NULL,
			i_data varchar(50) NOT NULL`,
	},
}
