package columnar

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/cluster"
	"sherd/internal/node"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

// maxKeys bounds the new rows whose keys are looked for one by one. Beyond it, all rows are thawed.
const maxKeys = 2_000_000

// CheckKeys follows a write to a table with unique constraints. It thaws the rows that
// may conflict with new ones, and so has PostgreSQL check them.
func CheckKeys(c *cluster.Client, r *catalog.Relation, nodes []*catalog.Node) error {
	if len(r.Columnar.Unique) == 0 {
		return nil
	}
	defer cluster.Shield(c)()
	if err := hold(c, r, nodes, true); err != nil {
		return err
	}
	return eachLeaf(c, r, nodes, func(l *leaf) error {
		for _, key := range l.Columnar.Unique {
			sieve, any, err := l.newKeys(key)
			if err == nil && any {
				err = thawOn(c, l.Relation, l.node, sieve)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// newKeys returns the sieve for the values that new rows have in some columns, and whether there are any.
func (l *leaf) newKeys(key []string) (sieve Sieve, found bool, err error) {
	for _, name := range key {
		if c := l.Columns[l.Column(name)]; Matchable(c) {
			sieve.Columns = append(sieve.Columns, c)
		}
	}
	list := definitions(append([]catalog.Column{{Name: "sherd found", Type: catalog.Type{SQL: "boolean"}}}, sieve.Columns...))
	s := l.statement(node.Statement{SQL: "SELECT * FROM sherd.new_rows($1, $2, $3, $4) r (" + list + ")"}, catalog.ArrayLiteral(catalog.ColumnNames(sieve.Columns)), strconv.Itoa(maxKeys))
	s.ResultFormats = wire.Formats{wire.Binary}
	result, err := l.run(s)
	if err != nil || len(result.Rows) == 0 || len(result.Rows) == maxKeys {
		return Sieve{}, len(result.Rows) > 0, err
	}
	for i, c := range sieve.Columns {
		values := vector.NewBuilder(c.Type.Base)
		for _, row := range result.Rows {
			values.Add(row[i+1])
		}
		sieve.Constants = append(sieve.Constants, values.Vector())
		sieve.Filter = append(sieve.Filter, &vector.Expr{Op: vector.In, Type: pgtype.BoolOID, Args: []*vector.Expr{
			{Op: vector.Column, Type: c.Type.Base, Index: i}, {Op: vector.Constant, Type: c.Type.Base, Index: i},
		}})
	}
	return sieve, true, nil
}

// Matchable reports whether equal values of a column are stored alike, or else are numerics.
func Matchable(c catalog.Column) bool {
	t := c.Type
	return vector.IsBinary(t.Base) && !vector.IsFloat(t.Base) && !c.Nondeterministic && !t.OddEquality && (t.Base != pgtype.BPCharOID || t.Typmod >= 0)
}
