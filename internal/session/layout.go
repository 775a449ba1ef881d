package session

import (
	"encoding/binary"
	"slices"
	"strconv"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/wire"
)

// layout says where the binary form of a type holds the OIDs of other types. Each
// node has its own for a user's type, and clients know only the home node's.
type layout struct {
	oid   uint32
	kind  byte // 'a' for an array, 'c' for a composite; else it holds none
	parts []*layout
}

// layouts remembers layouts, by type, for as long as the catalog stays the same.
type layouts struct {
	scope      *catalog.Scope
	known      map[uint32]*layout
	translated map[nodeType]*layout
}

// layoutQuery lists the kind and the OID of each part of a type.
const layoutQuery = `
	SELECT 'a', typelem, 0 FROM pg_catalog.pg_type WHERE oid = $1 AND typsend = 'pg_catalog.array_send'::pg_catalog.regproc AND typtype <> 'd'
	UNION ALL SELECT 'd', typbasetype, 0 FROM pg_catalog.pg_type WHERE oid = $1 AND typtype = 'd'
	UNION ALL SELECT 'c', atttypid, attnum FROM pg_catalog.pg_type t JOIN pg_catalog.pg_attribute ON attrelid = typrelid
		WHERE t.oid = $1 AND attnum > 0 AND NOT attisdropped
	ORDER BY 3`

// columnLayouts returns the layout of each column that has OIDs to correct, or nil if none has.
func (s *Session) columnLayouts(d *exec.Description, formats wire.Formats) (columns []*layout, err error) {
	if d.Row == nil || !slices.Contains(formats, wire.Binary) {
		return nil, nil
	}
	for i, field := range d.Row.Fields {
		if catalog.Builtin(field.DataTypeOID) && anonymousKind(field.DataTypeOID) == 0 || formats.At(i) != wire.Binary {
			continue
		}
		l, err := s.layout(field.DataTypeOID)
		if err != nil {
			return nil, err
		}
		if l.kind != 0 {
			columns = append(append(columns, make([]*layout, i-len(columns))...), l)
		}
	}
	return columns, nil
}

func (s *Session) layout(oid uint32) (*layout, error) {
	view, err := s.runner.AnyView()
	if err != nil {
		return nil, err
	}
	if s.layouts.scope != view.Scope {
		s.layouts = layouts{view.Scope, map[uint32]*layout{}, map[nodeType]*layout{}}
	}
	if catalog.Builtin(oid) {
		return &layout{oid: oid, kind: anonymousKind(oid)}, nil
	}
	if l := s.layouts.known[oid]; l != nil {
		return l, nil
	}
	asked := oid
	if err := view.StandIn.OwnType(&asked); err != nil {
		return nil, err
	}
	result, err := view.Home.Query(layoutQuery, strconv.FormatUint(uint64(asked), 10))
	if err != nil {
		return nil, err
	}
	l := &layout{oid: oid}
	for _, row := range result.Rows {
		number, _ := strconv.ParseUint(string(row[1]), 10, 32)
		partOID := uint32(number)
		if err := view.StandIn.HomeType(&partOID); err != nil {
			return nil, err
		}
		part, err := s.layout(partOID)
		if err != nil {
			return nil, err
		}
		if kind := row[0][0]; kind == 'd' {
			l.kind, l.parts = part.kind, part.parts
		} else {
			l.kind, l.parts = kind, append(l.parts, part)
		}
	}
	s.layouts.known[oid] = l
	return l, nil
}

// correctRow writes the home node's OIDs into the body of a DataRow.
func (s *Session) correctRow(columns []*layout, body []byte) error {
	f := wire.NewFields(body)
	f.Uint16()
	for _, l := range columns {
		switch value := f.Value(); {
		case l == nil:
		case catalog.Builtin(l.oid):
			if err := s.correctAnonymous(l.kind, value); err != nil {
				return err
			}
		default:
			l.correct(value)
		}
	}
	return nil
}

func (l *layout) correct(value []byte) {
	f := wire.NewFields(value)
	putOID := func(part *layout) {
		if place := f.Bytes(4); place != nil {
			binary.BigEndian.PutUint32(place, part.oid)
		}
	}
	switch l.kind {
	case 'a':
		element, dimensions := l.parts[0], f.Int32()
		f.Int32() // whether there are NULLs
		putOID(element)
		for f.Bytes(8 * dimensions); element.kind != 0 && f.More(); {
			element.correct(f.Value())
		}
	case 'c':
		f.Int32()
		for _, part := range l.parts {
			putOID(part)
			part.correct(f.Value())
		}
	}
}
