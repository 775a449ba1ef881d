package exec

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/plan"
	"sherd/internal/txn"
	"sherd/internal/wire"
)

// An input reaches a node as one array parameter for each column. If that would be
// too large to hold in a back end's memory, each chunk is first parked there, in a
// cursor whose rows lie on the node's disk. Neither way writes anything, so both
// work in read-only transactions and leave a commit as cheap as it was.
const maxParameterBytes = 64 << 20

// inputSQL returns the subquery that reads an input on node n, and adds its parameters.
func (x *run) inputSQL(in *plan.Input, n *catalog.Node) string {
	r := &x.render
	if text, ok := r.inputs[in]; ok {
		return text
	}
	var p *part
	noRows, from := "", ""
	if t := x.tables[in]; t != nil && t.failure != nil {
		noRows = " WHERE " + raising(t.failure)
	} else if t != nil && !x.dry && n != nil {
		p = t.part(n.ID)
	}
	arrays := make([]string, len(in.Columns))
	for i, c := range in.Columns {
		switch {
		case p == nil:
			arrays[i] = "(SELECT NULL::" + arrayType(c) + noRows + ")"
		case p.bytes > maxParameterBytes:
			arrays[i] = "chunk." + plan.ColumnName(i)
		default:
			arrays[i] = x.addArray(array{x.tables[in], i, p.chunks, p.open[i], p.rows})
		}
	}
	values := unnested(in, arrays)
	text := "SELECT " + strings.Join(values, ", ")
	// An array has no statistics, so the node would take any column for one of few
	// values, and never hash it. DISTINCT ON removes nothing here, and tells it otherwise.
	if in.Unique > 0 {
		text = fmt.Sprintf("SELECT DISTINCT ON (%d) %s", in.Unique, strings.Join(values, ", "))
	}
	switch {
	case len(in.Columns) == 0 && p != nil:
		from = " FROM pg_catalog.generate_series(1, " + strconv.Itoa(p.rows) + ")"
	case len(in.Columns) == 0:
		from = noRows
	case p != nil && p.bytes > maxParameterBytes:
		text = parkedQuery(in, values, x.parkedPrefix(in), len(p.chunks))
	}
	if r.inputs == nil {
		r.inputs = map[*plan.Input]string{}
	}
	r.inputs[in] = "(" + withTypes(in, text+from) + ")"
	return r.inputs[in]
}

// checkNulls refuses a task that would read a NULL in an input's text as a string. Under a shared snapshot, all of an input is text.
func (x *run) checkNulls(task *plan.Task, inputs []*plan.Input, main bool) error {
	if len(inputs) == 0 || x.dry {
		return nil
	}
	if value, _ := x.Txn.Settings.Get("array_nulls"); value != "off" {
		return nil
	}
	asText := x.staged(task, main) || x.stages != nil && task.Matches != nil
	if slices.ContainsFunc(inputs, func(in *plan.Input) bool { return x.tables[in].holdsNull(asText) }) {
		return pgerr.Unsupported("cannot send NULL between nodes while array_nulls is off").WithHint("Reset it.")
	}
	return nil
}

// unnested returns the select list that makes an input's rows of an array for each column.
func unnested(in *plan.Input, arrays []string) []string {
	values := make([]string, len(in.Columns))
	for i, c := range in.Columns {
		if element := "pg_catalog.unnest(" + arrays[i] + ")"; c.Type.Base == pgtype.XMLOID {
			values[i] = element
		} else if c.Type.Binary {
			values[i] = element + "::" + transportType(c.Type)
		} else {
			values[i] = catalog.FromText(element, transportType(c.Type))
		}
		if c.Collation != "" {
			values[i] += " COLLATE " + c.Collation
		}
		values[i] += " AS " + plan.ColumnName(i)
	}
	return values
}

func transportType(t catalog.Type) string {
	if t.OID != t.Base {
		return t.Bare
	}
	return t.SQL
}

// withTypes completes what unnested has made. It parses xml, whose input functions would obey xmloption, and gives columns
// their domains back. A cast would reject an outer join's NULL where the domain forbids them; an element of no array is not checked.
func withTypes(in *plan.Input, query string) string {
	values, found := make([]string, len(in.Columns)), false
	for i, c := range in.Columns {
		name := plan.ColumnName(i)
		value := name
		if c.Type.Base == pgtype.XMLOID {
			value = "XMLPARSE(CONTENT " + name + " PRESERVE WHITESPACE)"
		}
		if c.Type.OID != c.Type.Base {
			value = fmt.Sprintf("CASE WHEN %s IS DISTINCT FROM NULL THEN %s::%[3]s ELSE (NULL::%[3]s[])[1] END", name, value, c.Type.SQL)
			if c.Type.Collation != "" { // the column's prevails over the domain's
				value += " COLLATE " + cmp.Or(c.Collation, `pg_catalog."default"`)
			}
		}
		if values[i] = value; value != name {
			values[i], found = value+" AS "+name, true
		}
	}
	if !found {
		return query
	}
	return "SELECT " + strings.Join(values, ", ") + " FROM (" + query + ") s"
}

// isTyped reports whether the array for a column has its type, rather than text. The binary form of xml is its text.
func isTyped(t catalog.Type) bool { return t.Binary && t.Base != pgtype.XMLOID }

func arrayType(c catalog.Column) string {
	if isTyped(c.Type) {
		return c.Type.Bare + "[]"
	}
	return "pg_catalog.text[]"
}

// addArray adds an array parameter, and returns the SQL that reads it.
func (x *run) addArray(a array) string {
	r := &x.render
	number := r.param(0, nil, wire.Binary)
	if r.stmt.Streams == nil {
		r.stmt.Streams = map[int]node.Stream{}
	}
	r.stmt.Streams[number-1] = a
	return "$" + strconv.Itoa(number) + "::" + arrayType(a.table.input.Columns[a.column])
}

// parkedQuery reads parked chunks in order. sherd.chunk_rows returns nothing: it
// tells the node's planner how many rows to expect.
func parkedQuery(in *plan.Input, values []string, prefix string, chunks int) string {
	names, definitions := make([]string, len(values)), make([]string, len(values))
	for i, c := range in.Columns {
		names[i], definitions[i] = plan.ColumnName(i), plan.ColumnName(i)+" "+arrayType(c)
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT %s, sherd.chunk_rows() FROM pg_catalog.generate_series(1, %d) i, sherd.chunk('%s' || i) chunk (%s)) s",
		strings.Join(names, ", "), strings.Join(values, ", "), chunks, prefix, strings.Join(definitions, ", "))
}

func (x *run) parkedPrefix(in *plan.Input) string {
	return fmt.Sprintf("sherd_chunk_%d_%d_", x.serial, in.ID)
}

// upload parks on n those of a task's inputs that are too large for parameters, and its Matches.
func (x *run) upload(task *plan.Task, n *catalog.Node) error {
	if x.plan.Stages == 1 && task.Matches == nil {
		return nil
	}
	for _, in := range task.Query.Inputs() {
		t := x.tables[in]
		p := t.part(n.ID)
		if p.bytes <= maxParameterBytes || len(in.Columns) == 0 || slices.ContainsFunc(x.parked, func(k parked) bool { return k.input == in && k.node == n }) {
			continue
		}
		if p.queued > 0 {
			if err := t.seal(p); err != nil {
				return err
			}
		}
		x.Txn.Begin()
		for i, c := range p.chunks {
			if err := x.park(t, c, n, x.parkedPrefix(in)+strconv.Itoa(i+1)); err != nil {
				return err
			}
		}
		x.parked = append(x.parked, parked{in, n, len(p.chunks)})
	}
	return x.offerMatches(task, n)
}

// parked is an input whose chunks wait on a node.
type parked struct {
	input  *plan.Input
	node   *catalog.Node
	chunks int
}

func (x *run) park(t *table, c chunk, n *catalog.Node, name string) error {
	conn, err := x.Txn.Conn(n, txn.Read)
	if err != nil {
		return err
	}
	r := &x.render
	*r = renderer{}
	columns := make([]string, len(t.input.Columns))
	for i := range columns {
		columns[i] = x.addArray(array{t, i, []chunk{c}, nil, c.rows})
	}
	conn.Bind(&node.Statement{
		SQL: "SELECT " + strings.Join(columns, ", "), Portal: "sherd_chunk",
		Params: r.params, ParamFormats: r.formats, Streams: r.stmt.Streams,
	})
	_, err = conn.Query("SELECT sherd.park($1)", name)
	return err
}

// unpark frees the chunks once nothing can read them. The transaction's end would too.
func (x *run) unpark() {
	for _, p := range x.parked {
		conn, err := x.Txn.Conn(p.node, txn.Read)
		for i := 1; err == nil && i <= p.chunks; i++ {
			conn.ClosePortal(x.parkedPrefix(p.input) + strconv.Itoa(i))
		}
		if err == nil {
			_, _ = conn.Query("SELECT") // a failure shows at the next statement
		}
	}
}
