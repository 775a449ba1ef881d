package placement

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/columnar"
	"sherd/internal/node"
	"sherd/internal/shard"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

var (
	describeGroups = node.Prepared("SELECT sherd.describe_groups($1, $2, $3)")
	setOwned       = node.Prepared("SELECT sherd.set_owned(key::int, value) FROM jsonb_each($1)")
	hush           = node.Prepared("SELECT sherd.hush($1)")
)

// MarkMover marks a transaction as part of an online move. EndMovers ends those on a node that are not yet prepared.
const (
	MarkMover = "SELECT pg_catalog.pg_advisory_xact_lock_shared(1936221556, -2)"
	EndMovers = `SELECT pg_terminate_backend(pid) FROM pg_locks WHERE (locktype, classid, objid::int, objsubid, mode) = ('advisory', 1936221556, -2, 2, 'ShareLock')
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`
)

// Cargo is some groups as the transaction sees them, for an online move. The client's
// role is a superuser, and its settings include CargoSettings.
type Cargo struct {
	Tables []Table
	// Meter, if it is set, counts rows as they are sent.
	Meter  *atomic.Int64
	layout *layout
}

// Table is a table or a partition that holds rows of a Cargo.
type Table struct {
	Name string // as SQL
	Hash string // the SQL for the hash of a row's key
	// Indexable says that Hash depends on the row alone. That of an enum depends on its labels.
	Indexable bool
	table     *table
}

// Within returns the condition that a row's hash is in one of ranges.
func (t Table) Within(ranges ...shard.Range) string {
	conditions := make([]string, len(ranges))
	for i, r := range ranges {
		conditions[i] = fmt.Sprintf("(%s) BETWEEN %d AND %d", t.Hash, r.Min, r.Max)
	}
	return "(" + strings.Join(conditions, " OR ") + ")"
}

// CargoSettings returns the settings under which rows are carried as they are, and set nothing off.
func CargoSettings() map[string]string {
	settings := map[string]string{"session_replication_role": "replica"}
	maps.Copy(settings, cluster.Portable)
	maps.Copy(settings, moveSettings)
	return settings
}

// ReadCargo describes groups, with or without their tables.
func ReadCargo(c *cluster.Client, m *catalog.Map, groups []int32, tables bool) (*Cargo, error) {
	l, err := readLayout(c, m, describeGroups, catalog.IntArray(groups), strconv.FormatBool(tables))
	if err != nil {
		return nil, err
	}
	cargo := &Cargo{layout: l}
	for _, t := range l.Tables {
		cargo.Tables = append(cargo.Tables, Table{t.Name, t.hashSQL(sql.QuoteIdent(t.Key)), !t.Keyless && !t.KeyType.Enum, t})
	}
	return cargo, nil
}

// Names returns the tables' names as the text of an array.
func (g *Cargo) Names() string {
	names := make([]string, len(g.Tables))
	for i, t := range g.Tables {
		names[i] = t.Name
	}
	return catalog.ArrayLiteral(names)
}

// Keyless reports whether the rows have no key to be told apart by.
func (g *Cargo) Keyless() bool { return len(g.Tables) == 0 || g.Tables[0].table.Keyless }

// Packed returns the names of the tables that may have chunks.
func (g *Cargo) Packed() (names []string) {
	for _, t := range g.Tables {
		if t.table.Packed != nil {
			names = append(names, t.Name)
		}
	}
	return names
}

// Loosen precedes Guard and Carry. It leaves no chunk on the source that would have to be divided.
func (g *Cargo) Loosen(c *cluster.Client, source *catalog.Node, r shard.Range) (err error) {
	for _, t := range g.Tables {
		if name := t.table.Packed; name != nil && err == nil {
			err = columnar.Loosen(c, name[0], name[1], source, r)
		}
	}
	return err
}

// Guard brings the guards of nodes into line with the map.
func (g *Cargo) Guard(c *cluster.Client, nodes ...*catalog.Node) error {
	_, err := c.Txn.Everywhere(nodes, txn.Write, setOwned.With(string(g.layout.Groups)))
	return err
}

// Load is an amount of rows, and of their text.
type Load struct{ Rows, Bytes int64 }

// Carry deletes the rows of a range on source, and inserts them on target. No trigger or rule acts.
func (g *Cargo) Carry(c *cluster.Client, source, target *catalog.Node, r shard.Range) (load Load, err error) {
	err = g.hushed(c, []*catalog.Node{source, target}, func() error {
		for _, t := range g.Tables {
			if name := t.table.Packed; name != nil {
				rows, bytes, err := columnar.Carry(c, name[0], name[1], source, target, r)
				if load.Rows, load.Bytes = load.Rows+rows, load.Bytes+bytes; err != nil {
					return err
				}
			}
			query := fmt.Sprintf("DELETE FROM ONLY %s WHERE %s RETURNING %s", t.Name, t.Within(r), t.table.columnList())
			if err := t.table.relay(c, source, query, []*catalog.Node{target}, g.counter(&load)); err != nil {
				return err
			}
		}
		return nil
	})
	return load, err
}

// counter returns toAll, but counting in l.
func (g *Cargo) counter(l *Load) func([]byte, []*stream) error {
	return func(line []byte, to []*stream) error {
		if l.Rows, l.Bytes = l.Rows+1, l.Bytes+int64(len(line)); g.Meter != nil {
			g.Meter.Add(1)
		}
		return toAll(line, to)
	}
}

// hushed calls write with the triggers and rules off that would act on nodes even for a replica.
func (g *Cargo) hushed(c *cluster.Client, nodes []*catalog.Node, write func() error) error {
	undo, err := c.Txn.Everywhere(nodes, txn.Write, hush.With(g.Names()))
	if err == nil {
		err = write()
	}
	for i := 0; err == nil && i < len(nodes); i++ {
		if script := undo[i].Value(); script != "" {
			_, err = c.Txn.Everywhere(nodes[i:i+1], txn.Write, node.Statement{SQL: "SELECT sherd.run_unwatched($1)"}.With(script))
		}
	}
	return err
}
