package tpch_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
	"sherd/internal/tpch"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

const scale = 0.01

// widen lets rows through queries 18 and 19, which match about one at this scale.
var widen = strings.NewReplacer("> 300", "> 250", "'AIR REG'", "'REG AIR', 'RAIL', 'SHIP', 'TRUCK', 'MAIL', 'FOB'")

func load(t *testing.T, url string, distributed bool) *pgconn.PgConn {
	conn := pgtest.Connect(t, url).PgConn()
	query(t, conn, "CREATE SCHEMA "+tpch.Schema)
	query(t, conn, "SET search_path = "+tpch.Schema+", public")
	for _, table := range tpch.Tables {
		require.NoError(t, table.Load(t.Context(), conn, scale, distributed), table.Name)
	}
	return conn
}

// query returns a line for the columns, then one for each row.
func query(t *testing.T, conn *pgconn.PgConn, sql string) []string {
	result := conn.ExecParams(t.Context(), sql, nil, nil, nil, nil).Read()
	require.NoError(t, result.Err, sql)
	lines := []string{""}
	for _, field := range result.FieldDescriptions {
		lines[0] += fmt.Sprintln(field.Name, field.DataTypeOID, field.TypeModifier)
	}
	for _, row := range result.Rows {
		lines = append(lines, string(bytes.Join(row, []byte("|"))))
	}
	return lines
}

func TestSherdGivesPostgresAnswers(t *testing.T) {
	plain := load(t, pgtest.Postgres(t), false)
	t.Run("rows follow the specification", func(t *testing.T) {
		for sql, want := range map[string]string{
			"SELECT count(*) FROM partsupp":                                                                                         "8000",
			"SELECT count(*), min(o_orderdate), max(o_orderdate) FROM orders":                                                       "15000|1992-01-01|1998-08-02",
			"SELECT count(*) FROM orders WHERE o_custkey % 3 = 0 OR o_custkey > 1500":                                               "0",
			"SELECT round(avg((o_comment LIKE '%special%requests%')::int), 2) FROM orders":                                          "0.01",
			"SELECT count(*) FROM (SELECT l_partkey, l_suppkey FROM lineitem EXCEPT SELECT ps_partkey, ps_suppkey FROM partsupp) s": "0",
			`SELECT count(*) FROM orders WHERE o_totalprice = (SELECT round(sum(l_extendedprice * (1 + l_tax) * (1 - l_discount)), 2)
				FROM lineitem WHERE l_orderkey = o_orderkey)`: "15000",
		} {
			require.Equal(t, want, query(t, plain, sql)[1], sql)
		}
	})

	sherd := load(t, clustertest.New(t, 2, 0).URL, true)
	queries := tpch.Queries(scale)
	require.Len(t, queries, 22)
	for _, q := range queries {
		t.Run(q.Name, func(t *testing.T) {
			sql := widen.Replace(q.SQL)
			if sql != q.SQL {
				require.Equal(t, query(t, plain, q.SQL), query(t, sherd, q.SQL))
			}
			want := query(t, plain, sql)
			require.NotEmpty(t, strings.Join(want[1:], ""), "an empty answer proves little")
			require.Equal(t, want, query(t, sherd, sql))
		})
	}
}

func TestSmallestScaleHasDifferentSuppliers(t *testing.T) {
	partsupp := tpch.Tables[slices.IndexFunc(tpch.Tables, func(t tpch.Table) bool { return t.Name == "partsupp" })]
	var csv strings.Builder
	rows, err := partsupp.WriteCSV(&csv, tpch.MinScale)
	require.NoError(t, err)
	keys := map[[2]string]bool{}
	for line := range strings.Lines(csv.String()) {
		keys[[2]string(strings.Split(line, ","))] = true
	}
	require.Equal(t, 800, rows)
	require.Len(t, keys, rows)
}
