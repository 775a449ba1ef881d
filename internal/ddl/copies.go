package ddl

import (
	"fmt"
	"slices"
	"strings"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/sql"
	"sherd/internal/txn"
)

// maxAlignedBytes bounds the values that alignCopies sends, as one constant, for a column.
const maxAlignedBytes = 64 << 20

// alignCopies gives the workers' copies of a reference table the values that the home
// node has put in these columns. A row is known by a hash of its other columns.
func (s *statement) alignCopies(table *object, fills []*fill) error {
	if len(fills) == 0 {
		return nil
	}
	defer s.setTemporarily("row_security", "off")() // an error, rather than rows left out
	var names []string
	for _, f := range fills {
		names = append(names, f.column)
	}
	others, err := s.ask(`SELECT pg_catalog.quote_ident(attname) FROM pg_catalog.pg_attribute
		WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attgenerated = '' AND attname <> ALL ($2) ORDER BY attnum`,
		table.oidText(), catalog.ArrayLiteral(names))
	if err != nil {
		return err
	}
	key := "pg_catalog.left(pg_catalog.encode(" + hashOfRow(column(others)) + ", 'base64'), 22)"
	for _, f := range fills {
		agree, err := s.copiesAgree(table, append(column(others), sql.QuoteIdent(f.column)))
		if err != nil {
			return err
		}
		if agree {
			continue
		}
		values, err := s.valuesByKey(table, key, f.column)
		if err != nil {
			return err
		}
		lookUp := fmt.Sprintf("CAST(%s::pg_catalog.jsonb ->> %s AS %s)", sql.QuoteLiteral(values), key, f.typeName)
		if err := s.onWorkers("ALTER TABLE " + table.SQL() + " " + f.retype(lookUp)); err != nil {
			return err
		}
	}
	return nil
}

func hashOfRow(columns []string) string {
	return "pg_catalog.sha256(pg_catalog.convert_to(sherd.portable(ROW(" + strings.Join(columns, ", ") + ")), 'UTF8'))"
}

func (s *statement) copiesAgree(table *object, columns []string) (bool, error) {
	sums, err := s.client.Txn.Everywhere(s.view.Map.Nodes, txn.Read, &node.Statement{Mute: true, SQL: "SELECT pg_catalog.sum(('x' || pg_catalog.encode(" +
		hashOfRow(columns) + ", 'hex'))::pg_catalog.bit(64)::pg_catalog.int8) FROM " + table.SQL()})
	return !slices.ContainsFunc(sums, func(sum node.Result) bool { return sum.Value() != sums[0].Value() }), err
}

// valuesByKey returns a JSON object that maps each row's key to its value on the home node.
func (s *statement) valuesByKey(table *object, key, column string) (string, error) {
	rows := fmt.Sprintf("(SELECT %s, sherd.portable(%s) FROM %s) r (k, v)", key, sql.QuoteIdent(column), table.SQL())
	checks, err := s.ask(fmt.Sprintf(`SELECT pg_catalog.count(*) > pg_catalog.count(DISTINCT k),
		pg_catalog.sum(32 + coalesce(pg_catalog.octet_length(v), 0)) > %d FROM %s`, maxAlignedBytes, rows))
	if err != nil {
		return "", err
	}
	refusal := pgerr.Unsupported("cannot give column %q the same values in every copy of the reference table %q", column, table.Name).
		WithHint("Change the table without the expression, and set the values with an UPDATE.")
	switch {
	case isTrue(checks.Rows[0][0]):
		return "", refusal.WithDetail("Its other columns do not tell the rows apart.")
	case isTrue(checks.Rows[0][1]):
		return "", refusal.WithDetail("The values take more than %d MB.", maxAlignedBytes>>20)
	}
	values, err := s.ask("SELECT pg_catalog.json_object_agg(k, v) FROM " + rows)
	return values.Value(), err
}
