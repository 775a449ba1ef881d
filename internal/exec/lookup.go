package exec

import (
	"fmt"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/plan"
)

// A few rows are scanned sooner than they are looked up. Many would outgrow jsonb.
const (
	minLookupRows  = 16
	maxLookupBytes = 32 << 20
)

// lookupSQL returns the FROM item for the rows of an input that have the wanted value in
// a column. The node builds a jsonb object of them once, which it can search by key.
func (x *run) lookupSQL(in *plan.Input, column int, n *catalog.Node) string {
	rows := x.inputSQL(in, n)
	_, oddArrays := x.Txn.Settings.Get("array_nulls")
	if t := x.tables[in]; t == nil || n == nil || oddArrays || t.part(n.ID).rows < minLookupRows || t.part(n.ID).bytes > maxLookupBytes {
		return rows
	}
	packed, unpacked := make([]string, len(in.Columns)), make([]string, len(in.Columns))
	for i, c := range in.Columns {
		packed[i] = "pg_catalog.array_agg(" + plan.ExactText(plan.ColumnName(i), c.Type) + ")::pg_catalog.text"
		unpacked[i] = fmt.Sprintf("(found ->> %d)::pg_catalog.text[]", i)
	}
	index := fmt.Sprintf("SELECT pg_catalog.jsonb_object_agg(key::pg_catalog.text, columns) FROM (SELECT %[1]s, pg_catalog.to_jsonb(ARRAY[%[2]s]) "+
		"FROM %[3]s r WHERE %[1]s IS NOT NULL GROUP BY 1) g (key, columns)", plan.ColumnName(column), strings.Join(packed, ", "), rows)
	return "LATERAL (" + withTypes(in, fmt.Sprintf("SELECT %s FROM (SELECT (%s) -> %s AS found OFFSET 0) s",
		strings.Join(unnested(in, unpacked), ", "), index, plan.LookupValue)) + ")"
}
