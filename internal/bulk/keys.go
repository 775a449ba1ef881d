package bulk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/copyfmt"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/shard"
)

// keys is how to find and hash the distribution key of a row that has its defaults.
type keys struct {
	fields *copyfmt.Parser
	field  int // -1 if the rows have no key to go by
	typ    catalog.Type
	key    shard.Key
	// text says that the value is text in the file's encoding, as some are in the binary format too.
	text bool
	// recoded says that its bytes beyond ASCII are not those that the nodes hash.
	recoded bool
	// cast is the key's type without its domain, whose checks are for the row's own node.
	cast string
	id   node.ID // of the statement that hashes one binary value
}

func (l *loader) planKeys(added []string) (err error) {
	k := &l.keys
	if k.field = -1; len(l.targets) == 1 {
		return nil
	}
	k.typ = l.table.KeyType()
	k.key, k.id = k.typ.Key(), node.NewID()
	k.text = !l.binary || slices.Contains([]uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID}, k.key.Type)
	k.recoded = k.text && converts(l.file, l.server)
	name := l.table.Columns[l.table.Key].Name
	k.field = slices.Index(slices.Concat(added, l.fileColumns()), name)
	filled := l.options
	filled.Columns = append(make([]copyfmt.Column, len(added)), filled.Columns...)
	k.fields, err = copyfmt.NewParser(filled)
	return err
}

// owner returns a row's target, or else the key that a node must hash.
func (l *loader) owner(row *copyfmt.Row) (*target, copyfmt.Field) {
	k := &l.keys
	if k.field < 0 {
		return l.anyTarget(), copyfmt.Field{}
	}
	f := k.fields.Field(*row, k.field)
	var hash int32
	var ok bool
	switch {
	case f.Kind != copyfmt.Value:
		if f.Kind == copyfmt.Null && l.nullKey == 0 {
			l.nullKey = row.Line
		}
		return l.anyTarget(), f
	case k.recoded && !charset.IsASCII(f.Value):
	case l.binary:
		hash, ok = k.key.HashBinary(f.Value)
	default:
		hash, ok = k.key.HashText(f.Value)
	}
	if !ok {
		return nil, f
	}
	return l.ownerOf(hash), f
}

func (l *loader) ownerOf(hash int32) *target {
	return l.byID[l.table.Group.Owner(hash).ID]
}

// question is keys for a node to hash, and their rows.
type question struct {
	values [][]byte
	rows   []*waiting
}

// findOwners sets the target of each row.
func (l *loader) findOwners(batch []waiting) error {
	var inFile, inServer question // by the keys' encoding
	for i := range batch {
		w, q := &batch[i], &inFile
		t, key := l.owner(&w.row)
		if w.target = t; t != nil {
			continue
		}
		if key.ServerBytes && l.keys.recoded {
			if q = &inServer; !charset.IsASCII(w.row.Raw) {
				return pgerr.Unsupported("cannot route line %d, which mixes escaped bytes in its key with text in encoding %s", w.row.Line, l.file).
					WithHint("Convert the data to %s.", l.server)
			}
		}
		q.values, q.rows = append(q.values, bytes.Clone(key.Value)), append(q.rows, w)
	}
	if len(inFile.rows)+len(inServer.rows) == 0 {
		return nil
	}
	return l.aside(func(conn *node.Conn) error {
		if err := l.findCast(conn); err != nil {
			return err
		}
		return cmp.Or(l.ask(conn, inFile, l.file), l.ask(conn, inServer, l.server))
	})
}

var formatTypeStatement = node.Prepared("SELECT pg_catalog.format_type(oid, $2) FROM pg_catalog.pg_type WHERE oid = $1")

func (l *loader) findCast(conn *node.Conn) error {
	k := &l.keys
	if k.cast != "" {
		return nil
	}
	result, err := conn.Run(formatTypeStatement.With(strconv.FormatUint(uint64(k.key.Type), 10), strconv.Itoa(int(k.key.Typmod))))
	if k.cast = result.Value(); err == nil && k.cast == "" {
		return pgerr.Unsupported("COPY cannot route by a key whose type %s was created in this transaction", k.typ.Bare).
			WithHint("Commit before the COPY.")
	}
	return err
}

// ask has a node hash keys. It answers up to the first that is not valid, whose row
// then goes to any node.
func (l *loader) ask(conn *node.Conn, q question, encoding string) error {
	// After an invalid key the window starts small, so that many of them take linear time.
	for window := batchRows; len(q.rows) > 0; {
		result, err := l.hashes(conn, q.values[:min(window, len(q.values))], encoding)
		done := len(result.Rows)
		for i, row := range result.Rows {
			q.rows[i].target = l.ownerOf(int32(binary.BigEndian.Uint32(row[0])))
		}
		if window *= 2; err != nil {
			code := pgerr.From(err).Code
			if conn.Broken() || done == len(q.rows) || pgerrcode.IsOperatorIntervention(code) || pgerrcode.IsInsufficientResources(code) {
				return err
			}
			q.rows[done].target = l.anyTarget()
			done, window = done+1, 16
		}
		q.rows, q.values = q.rows[done:], q.values[done:]
	}
	return nil
}

func (l *loader) hashes(conn *node.Conn, values [][]byte, encoding string) (node.Result, error) {
	k := &l.keys
	if k.text {
		return conn.Run(eachOf(k.typ.HashSQL(decodedSQL(encoding)+"::"+k.cast), values))
	}
	// No SQL calls a receive function, so each value is a parameter. The replies to this
	// many fit in the socket's buffers, where they wait until all is written.
	const pipelined = 512
	for _, value := range values[:min(len(values), pipelined)] {
		conn.Send(&node.Statement{
			ID: k.id, SQL: "SELECT " + k.typ.HashSQL("$1::"+k.cast), ParamTypes: []uint32{k.key.Type},
			Params: [][]byte{value}, ParamFormats: binaryFormat, ResultFormats: binaryFormat,
		})
	}
	if err := conn.Sync(); err != nil {
		return node.Result{}, err
	}
	return conn.Collect()
}
