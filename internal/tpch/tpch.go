// Package tpch holds a workload derived from the TPC-H specification: its eight tables,
// rows with its sizes and distributions, and its 22 queries with the validation parameters.
//
// The rows are not those of the TPC's generator, so neither answers nor times are
// comparable with published TPC-H results.
package tpch

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
)

// MinScale is the smallest scale factor at which every part has four different suppliers.
const MinScale = 0.001

// Table is one of the tables.
type Table struct {
	Name string
	// Columns is the body of CREATE TABLE, with the primary key.
	Columns string
	// Key is the distribution column. It is empty for a reference table.
	Key string
	// ColocateWith names the earlier table whose shards it follows, if there is one.
	ColocateWith string
	// Indexes lists the columns of each foreign key that the primary key does not serve.
	Indexes []string

	// units counts the calls of write that make up the table.
	units func(sizes) int
	write func(g *generator, unit int)
}

// Tables lists the tables in an order in which they can be created.
var Tables = []Table{
	{
		Name:    "region",
		Columns: "r_regionkey int PRIMARY KEY, r_name char(25) NOT NULL, r_comment varchar(152) NOT NULL",
		units:   func(sizes) int { return len(regions) }, write: (*generator).region,
	},
	{
		Name:    "nation",
		Columns: "n_nationkey int PRIMARY KEY, n_name char(25) NOT NULL, n_regionkey int NOT NULL, n_comment varchar(152) NOT NULL",
		Indexes: []string{"n_regionkey"},
		units:   func(sizes) int { return len(nations) }, write: (*generator).nation,
	},
	{
		Name: "supplier", Key: "s_suppkey",
		Columns: `s_suppkey int PRIMARY KEY, s_name char(25) NOT NULL, s_address varchar(40) NOT NULL,
			s_nationkey int NOT NULL, s_phone char(15) NOT NULL, s_acctbal numeric(15,2) NOT NULL,
			s_comment varchar(101) NOT NULL`,
		Indexes: []string{"s_nationkey"},
		units:   func(s sizes) int { return s.suppliers }, write: (*generator).supplier,
	},
	{
		Name: "customer", Key: "c_custkey",
		Columns: `c_custkey int PRIMARY KEY, c_name varchar(25) NOT NULL, c_address varchar(40) NOT NULL,
			c_nationkey int NOT NULL, c_phone char(15) NOT NULL, c_acctbal numeric(15,2) NOT NULL,
			c_mktsegment char(10) NOT NULL, c_comment varchar(117) NOT NULL`,
		Indexes: []string{"c_nationkey"},
		units:   func(s sizes) int { return s.customers }, write: (*generator).customer,
	},
	{
		Name: "part", Key: "p_partkey",
		Columns: `p_partkey int PRIMARY KEY, p_name varchar(55) NOT NULL, p_mfgr char(25) NOT NULL,
			p_brand char(10) NOT NULL, p_type varchar(25) NOT NULL, p_size int NOT NULL, p_container char(10) NOT NULL,
			p_retailprice numeric(15,2) NOT NULL, p_comment varchar(23) NOT NULL`,
		units: func(s sizes) int { return s.parts }, write: (*generator).part,
	},
	{
		Name: "partsupp", Key: "ps_partkey", ColocateWith: "part",
		Columns: `ps_partkey int, ps_suppkey int, ps_availqty int NOT NULL, ps_supplycost numeric(15,2) NOT NULL,
			ps_comment varchar(199) NOT NULL, PRIMARY KEY (ps_partkey, ps_suppkey)`,
		Indexes: []string{"ps_suppkey"},
		units:   func(s sizes) int { return s.parts }, write: (*generator).partSuppliers,
	},
	{
		Name: "orders", Key: "o_orderkey",
		Columns: `o_orderkey bigint PRIMARY KEY, o_custkey int NOT NULL, o_orderstatus char(1) NOT NULL,
			o_totalprice numeric(15,2) NOT NULL, o_orderdate date NOT NULL, o_orderpriority char(15) NOT NULL,
			o_clerk char(15) NOT NULL, o_shippriority int NOT NULL, o_comment varchar(79) NOT NULL`,
		Indexes: []string{"o_custkey"},
		units:   func(s sizes) int { return s.orders }, write: (*generator).order,
	},
	{
		Name: "lineitem", Key: "l_orderkey", ColocateWith: "orders",
		Columns: `l_orderkey bigint, l_partkey int NOT NULL, l_suppkey int NOT NULL, l_linenumber int,
			l_quantity numeric(15,2) NOT NULL, l_extendedprice numeric(15,2) NOT NULL, l_discount numeric(15,2) NOT NULL,
			l_tax numeric(15,2) NOT NULL, l_returnflag char(1) NOT NULL, l_linestatus char(1) NOT NULL,
			l_shipdate date NOT NULL, l_commitdate date NOT NULL, l_receiptdate date NOT NULL,
			l_shipinstruct char(25) NOT NULL, l_shipmode char(10) NOT NULL, l_comment varchar(44) NOT NULL,
			PRIMARY KEY (l_orderkey, l_linenumber)`,
		Indexes: []string{"l_partkey, l_suppkey", "l_suppkey"},
		units:   func(s sizes) int { return s.orders }, write: (*generator).lineItems,
	},
}

// Query is one of the queries. Its rows have one right order.
type Query struct {
	Name string // q1 to q22
	SQL  string
}

//go:embed queries.sql
var queries string

// Queries returns the queries for a scale factor.
func Queries(scale float64) []Query {
	text := strings.ReplaceAll(queries, ":fraction", strconv.FormatFloat(0.0001/scale, 'f', 10, 64))
	var all []Query
	for sql := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(text), ";"), ";") {
		all = append(all, Query{fmt.Sprint("q", len(all)+1), strings.TrimSpace(sql)})
	}
	return all
}
