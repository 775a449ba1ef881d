package columnar

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/txn"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

var (
	holdRows     = node.Prepared("SELECT sherd.hold_rows($1, $2, $3, $4)")
	beginRestore = node.Prepared("SELECT * FROM sherd.begin_restore($1, $2, $3, sherd.can_restore($4, $5))")
	endRestore   = node.Prepared("SELECT sherd.end_restore($1, $2, $3)")
	readChunks   = node.Prepared("SELECT * FROM sherd.read_chunks($1, $2)")
)

// Sieve picks at least the rows that a statement needs. The zero Sieve picks all.
type Sieve struct {
	// Filter reads Columns.
	Columns   []catalog.Column
	Filter    []*vector.Expr
	Constants []vector.Vector
	// Hashes are those of the rows' keys, or nil for any.
	Hashes []int32
}

// Thaw turns the rows that a sieve picks into ordinary ones, on each of nodes, and keeps them so until the transaction ends.
// With keys, the statement relies on unique keys being checked against them.
func Thaw(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, sieve Sieve, keys bool) error {
	defer cluster.Shield(c)()
	if err := hold(c, r, nodes, keys); err != nil {
		return err
	}
	for _, n := range nodes {
		if err := thawOn(c, r, n, sieve); err != nil {
			return err
		}
	}
	return nil
}

// hold takes the nodes in turn, as those who pack do.
func hold(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node, keys bool) error {
	c.Txn.Begin()
	for i := range nodes {
		if _, err := cluster.Call(c, nodes[i:i+1], txn.Write, holdRows, r.Schema, r.Name, strconv.FormatBool(keys)); err != nil {
			return err
		}
	}
	return nil
}

// thawOn looks again whenever another transaction has got to a chunk first, since that leaves a new one with the rest of its rows.
func thawOn(c *cluster.Client, r *catalog.Relation, n *catalog.Node, sieve Sieve) error {
	for again := true; again; {
		found, err := findChunks(c, r, n, sieve)
		again = false
		for i := 0; err == nil && i < len(found); i++ {
			var l *leaf
			var there bool
			if l, err = findLeaf(c, n, found[i].schema, found[i].name); err == nil {
				there, err = l.thaw(found[i].id, sieve)
			}
			again = again || !there
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type foundChunk struct{ schema, name, id string }

// findChunks returns those that have a row which the sieve picks.
func findChunks(c *cluster.Client, r *catalog.Relation, n *catalog.Node, sieve Sieve) (found []foundChunk, err error) {
	conn, err := c.Txn.Conn(n, txn.Write)
	if err != nil {
		return nil, err
	}
	reading := NewReading(r, sieve, 0)
	s := readChunks.With(string(c.DB.Sign(Terms{Schema: r.Schema, Table: r.Name, Columns: catalog.ColumnNames(sieve.Columns)})), reading.Request())
	s.Mute, s.ResultFormats = true, wire.Formats{wire.Binary}
	if err := conn.Start(s); err != nil {
		return nil, err
	}
	in := reading.From(func(part Part) error {
		picked, err := vector.Matches(part.Source, sieve.Filter, sieve.Constants)
		if len(picked) > 0 {
			name := slices.Collect(sql.Tokens(part.table))
			found = append(found, foundChunk{name[0].Name(part.table), name[len(name)-1].Name(part.table), part.id.String()})
		}
		return err
	})
	for err == nil && conn.Busy() {
		var kind byte
		var body []byte
		if kind, body, err = conn.Receive(); kind == 'D' {
			err = in.Add(wire.Row(nil, body))
		}
	}
	if err == nil {
		err = in.End()
	}
	return found, cluster.Redact(err)
}

// thaw reports whether the chunk was still there.
func (l *leaf) thaw(id string, sieve Sieve) (bool, error) {
	e, err := l.take(id)
	if e == nil {
		return false, err
	}
	columns, err := l.decodeAll(e)
	if err != nil {
		return false, err
	}
	read := make([]vector.Vector, len(sieve.Columns))
	for i, c := range sieve.Columns {
		if !slices.Contains(catalog.ColumnNames(l.Columns), c.Name) {
			return false, catalog.Altered(l.Name)
		}
		read[i] = columns[l.Column(c.Name)]
	}
	picked, err := vector.Matches(vector.Loaded(e.rows, read), sieve.Filter, sieve.Constants)
	if err == nil {
		err = l.restore(columns, picked)
	}
	if err != nil || len(picked) == e.rows {
		return true, err
	}
	// The rest are encoded afresh, so that no deleted value stays behind in a dictionary.
	rest := l.newDraft(e.hashes)
	rest.addFrom(l, columns, others(e.rows, picked))
	return true, l.put(rest.finish(l))
}

// restore inserts rows of a chunk into the table. It does so in the client's role, since the table's checks are its owner's code.
func (l *leaf) restore(columns []vector.Vector, rows []int64) error {
	var names, values []string
	var arrays [][]byte
	for i, c := range l.Columns {
		if c.Generated {
			continue
		}
		unnest := func(of string) string { return fmt.Sprintf("pg_catalog.unnest($%d::%s[])", len(arrays)+1, of) }
		element, value := uint32(pgtype.TextOID), catalog.FromText(unnest("pg_catalog.text"), c.Type.Bare)
		if vector.IsBinary(c.Type.Base) {
			element, value = c.Type.Base, unnest(c.Type.Bare)
		}
		array, encoder := wire.AppendArrayHeader(nil, element, len(rows)), vector.NewEncoder(&columns[i], c.Type.Base)
		for _, row := range rows {
			array = encoder.Append(array, int(row))
		}
		arrays, names = append(arrays, array), append(names, sql.QuoteIdent(c.Name))
		values = append(values, value)
	}
	door := "door_" + strings.ToLower(rand.Text())
	begun, err := l.call(beginRestore, door, l.Schema, l.Name)
	if err != nil {
		return err
	}
	insert := fmt.Sprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s", begun.Rows[0][0], strings.Join(names, ", "), strings.Join(values, ", "))
	if _, err := l.run(withBinary(&node.Statement{SQL: insert}, arrays...)); err != nil {
		return err
	}
	_, err = l.run(cluster.WithSecret(l.client, endRestore, door, string(begun.Rows[0][1])))
	return err
}
