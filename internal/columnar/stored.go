package columnar

import (
	"encoding/binary"
	"strconv"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/chunk"
	"sherd/internal/node"
	"sherd/internal/shard"
	"sherd/internal/vector"
	"sherd/internal/wire"
)

var (
	putChunk  = node.Prepared("SELECT sherd.put_chunk($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)")
	takeChunk = node.Prepared("SELECT * FROM sherd.take_chunk($1, $2, $3)")
	chunksOf  = node.Prepared("SELECT * FROM sherd.chunks_of($1, $2)")
)

// header is what a side table says of a chunk. Later chunks have greater ids.
type header struct {
	id     string
	rows   int
	hashes shard.Range
	// bytes is the size of its rows as a node sends them, with each repeated value in full.
	bytes int
}

// readHeader takes the four binary values that follow a chunk's id.
func readHeader(id string, values [][]byte) header {
	return header{id, int(integer(values[0])), shard.Range{Min: integer(values[1]), Max: integer(values[2])}, int(integer(values[3]))}
}

// encoded is a whole chunk. Its lists follow the table's columns.
type encoded struct {
	header
	lows, highs []string
	data        [][]byte
}

func newID() string { return uuid.Must(uuid.NewV7()).String() }

func (l *leaf) encode(h header, columns []vector.Vector) *encoded {
	e := &encoded{header: h}
	for i, v := range columns {
		low, high := "", ""
		if v.Dict == nil && vector.IsOrdered(l.Columns[i].Type.Base) {
			low, high = vector.Decimal(v.Min, v.Scale), vector.Decimal(v.Max, v.Scale)
		}
		e.lows, e.highs, e.data = append(e.lows, low), append(e.highs, high), append(e.data, chunk.Encode(v, l.Columnar.Level))
	}
	return e
}

func (l *leaf) decodeAll(e *encoded) (columns []vector.Vector, err error) {
	columns = make([]vector.Vector, len(l.Columns))
	var scratch vector.Scratch
	for i := 0; err == nil && i < len(columns); i++ {
		columns[i], err = chunk.Decode(e.data[i], e.rows, &scratch)
		err = damaged(err, l.SQL(), l.Columns[i])
	}
	return columns, err
}

// putStatement inserts a chunk. With guarded, the node must own its hashes.
func (l *leaf) putStatement(e *encoded, guarded bool) *node.Statement {
	var group int32
	if guarded && l.Group != nil {
		group = l.Group.ID
	}
	s := l.statement(putChunk, text(group), e.id, strconv.Itoa(e.rows), text(e.hashes.Min), text(e.hashes.Max), strconv.Itoa(e.bytes),
		catalog.ArrayLiteral(catalog.ColumnNames(l.Columns)), catalog.ArrayLiteral(e.lows), catalog.ArrayLiteral(e.highs))
	return withBinary(s, wire.AppendArray(nil, pgtype.ByteaOID, e.data))
}

func (l *leaf) put(e *encoded) error {
	_, err := l.run(l.putStatement(e, false))
	return err
}

// take deletes a chunk and returns it. It returns nil if another transaction has deleted it.
func (l *leaf) take(id string) (*encoded, error) {
	s := l.statement(takeChunk, id)
	s.ResultFormats = wire.Formats{wire.Binary}
	result, err := l.run(s)
	if err != nil || len(result.Rows) == 0 {
		return nil, err
	}
	first, width := result.Rows[0], len(l.Columns)
	e := &encoded{readHeader(id, first[1:]), make([]string, width), make([]string, width), make([][]byte, width)}
	for _, row := range result.Rows[1:] {
		i := l.Column(string(row[0]))
		if i < 0 {
			return nil, catalog.Altered(l.Name)
		}
		e.lows[i], e.highs[i], e.data[i] = string(row[5]), string(row[6]), row[7]
	}
	return e, nil
}

// headers lists the chunks, oldest first.
func (l *leaf) headers() (headers []header, err error) {
	s := l.statement(chunksOf)
	s.ResultFormats = wire.Formats{wire.Text, wire.Binary, wire.Binary, wire.Binary, wire.Binary}
	result, err := l.run(s)
	for _, row := range result.Rows {
		headers = append(headers, readHeader(string(row[0]), row[1:]))
	}
	return headers, err
}

func integer(value []byte) int32 { return int32(binary.BigEndian.Uint32(value)) }

func text(n int32) string { return strconv.Itoa(int(n)) }
