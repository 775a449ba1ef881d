package bulk

import (
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/charset"
	"sherd/internal/copyfmt"
	"sherd/internal/node"
	"sherd/internal/sql"
	"sherd/internal/wire"
)

var binaryFormat = wire.Formats{wire.Binary}

// eachOf returns the statement that computes expr for each of values, which it names v, as a bytea.
func eachOf(expr string, values [][]byte) *node.Statement {
	return &node.Statement{
		SQL:    "SELECT " + expr + " FROM (SELECT pg_catalog.unnest($1::pg_catalog.bytea[])) s (v)",
		Params: [][]byte{wire.AppendArray(nil, pgtype.ByteaOID, values)}, ParamFormats: binaryFormat, ResultFormats: binaryFormat,
	}
}

// decodedSQL is the text that v spells in an encoding.
func decodedSQL(encoding string) string {
	return "pg_catalog.convert_from(v, " + sql.QuoteLiteral(encoding) + ")"
}

// recode has a node convert values in place, by way of the server's encoding.
func (c *command) recode(values [][]byte, from, to string) error {
	var indexes []int
	var asked [][]byte
	for i, value := range values {
		if from != to && !charset.IsASCII(value) {
			indexes, asked = append(indexes, i), append(asked, value)
		}
	}
	if len(asked) == 0 {
		return nil
	}
	return c.aside(func(conn *node.Conn) error {
		result, err := conn.Run(eachOf("pg_catalog.convert_to("+decodedSQL(from)+", "+sql.QuoteLiteral(to)+")", asked))
		for i, row := range result.Rows {
			values[indexes[i]] = row[0]
		}
		return err
	})
}

// recodeOptions respells the markers, and the names that a header must match, as the file has them.
func (c *command) recodeOptions(o *copyfmt.Options, e encodings) error {
	texts := []*string{&o.Null}
	if o.Default != nil {
		texts = append(texts, o.Default)
	}
	for i := range o.Columns {
		if o.Header == copyfmt.MatchHeader {
			texts = append(texts, &o.Columns[i].Name)
		}
	}
	values := make([][]byte, len(texts))
	for i, text := range texts {
		values[i] = []byte(*text)
	}
	err := c.recode(values, "UTF8", e.file)
	for i, text := range texts {
		*text = string(values[i])
	}
	return err
}
