package session

import (
	"encoding/binary"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/node"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// An anonymous record has no layout: only its binary form says what it holds, in the
// OIDs of the node that made it. Those are translated by name as they are met.

// anonymousKind returns the kind of layout of record and of its array, and 0 for any other type.
func anonymousKind(oid uint32) byte {
	switch oid {
	case pgtype.RecordOID:
		return 'c'
	case pgtype.RecordArrayOID:
		return 'a'
	}
	return 0
}

// nodeType is a type's OID on one node.
type nodeType struct {
	node int32
	oid  uint32
}

var (
	nameStatement = node.Prepared(`
		WITH RECURSIVE types (oid) AS (SELECT $1::oid UNION ALL SELECT typbasetype FROM pg_type JOIN types USING (oid) WHERE typtype = 'd')
		SELECT $1::oid::regtype, CASE typsend WHEN 'array_send'::regproc THEN 'a' WHEN 'record_send'::regproc THEN 'c' END
		FROM pg_type JOIN types USING (oid) WHERE typtype <> 'd'`)
	oidStatement = node.Prepared(`SELECT t.oid FROM pg_type t WHERE t.oid >= 16384 AND t.oid::regtype::text = $1`)
)

// translate returns the home node's OID and the kind of a type of the node that the row came from.
// That node's connection is in the middle of the result, so it asks on others.
func (s *Session) translate(oid uint32) (*layout, error) {
	if catalog.Builtin(oid) {
		return &layout{oid: oid, kind: anonymousKind(oid)}, nil
	}
	source, db := s.runner.Source, s.runner.DB
	key := nodeType{source.ID, oid}
	if l := s.layouts.translated[key]; l != nil {
		return l, nil
	}
	var named, found node.Result
	err := source.Pool.Service(db.Name, func(c *node.Conn) (err error) {
		named, err = c.Run(nameStatement.With(strconv.FormatUint(uint64(oid), 10)))
		return err
	})
	if err == nil {
		err = db.Service(func(c *node.Conn) (err error) {
			found, err = c.Run(oidStatement.With(named.Value()))
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	own, err := strconv.ParseUint(found.Value(), 10, 32)
	if err != nil {
		return nil, pgerr.Unsupported("a record in binary format cannot hold a type that is not yet committed").
			WithHint("Cast the record to a named type, or ask for text format.")
	}
	l := &layout{oid: uint32(own)}
	if kind := named.Rows[0][1]; kind != nil {
		l.kind = kind[0]
	}
	s.layouts.translated[key] = l
	return l, nil
}

// correctAnonymous is layout.correct for a value of a type that is known only by its kind.
func (s *Session) correctAnonymous(kind byte, value []byte) error {
	if value == nil || kind == 0 || s.runner.Source.ID == catalog.HomeID {
		return nil
	}
	f := wire.NewFields(value)
	var part *layout
	nextType := func() (err error) {
		place := f.Bytes(4)
		if part, err = s.translate(binary.BigEndian.Uint32(place)); err == nil {
			binary.BigEndian.PutUint32(place, part.oid)
		}
		return err
	}
	var err error
	if count := f.Int32(); kind == 'a' {
		f.Int32() // whether there are NULLs
		err = nextType()
		f.Bytes(8 * count)
	}
	for err == nil && f.More() {
		if kind == 'c' {
			err = nextType()
		}
		if err == nil {
			err = s.correctAnonymous(part.kind, f.Value())
		}
	}
	return err
}
