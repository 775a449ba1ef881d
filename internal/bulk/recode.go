package bulk

import (
	"github.com/jackc/pgx/v5/pgtype"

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
		if from != to && !isASCII(value) {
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
	recode := func(from string, texts ...*string) error {
		values := make([][]byte, len(texts))
		for i, text := range texts {
			values[i] = []byte(*text)
		}
		err := c.recode(values, from, e.file)
		for i, text := range texts {
			*text = string(values[i])
		}
		return err
	}
	markers, columns, namesIn := []*string{&o.Null}, []*string{}, e.session
	if o.Default != nil {
		markers = append(markers, o.Default)
	}
	if len(c.stmt.Attlist) == 0 {
		namesIn = "UTF8" // the catalog's
	}
	for i := range o.Columns {
		if o.Header == copyfmt.MatchHeader {
			columns = append(columns, &o.Columns[i].Name)
		}
	}
	if err := recode(e.session, markers...); err != nil {
		return err
	}
	return recode(namesIn, columns...)
}
