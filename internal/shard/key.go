// Package shard maps distribution keys to shards. A key's value has the 32-bit
// hash that PostgreSQL's default hash operator class gives it, and a shard is a
// range of such hashes.
//
// Key computes the hash in Go for the common types and spellings, and writes
// SQL that computes it on a node for the rest. Map finds the hash's range.
// Spans gives the ranges of a range distribution hashes of their own.
//
// The hashes are those of a little-endian server and a deterministic collation.
package shard

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"
)

// Key is the type of a distribution column.
type Key struct {
	Type   uint32 // the OID of a base type, never of a domain
	Typmod int32  // as in pg_attribute.atttypmod; -1 for none
	// Spans is set for a range distribution.
	Spans *Spans
}

// HashText returns the hash of the value that the type's input function gives
// for v under the key's Typmod, by the rules of assignment: varchar(n) drops
// excess spaces, numeric(p,s) and timestamp(p) round. To hash a value that is
// compared with the column rather than stored in it, use a Typmod of -1.
//
// If ok is false, ask a node: the type is not one that this package knows, the
// spelling's meaning depends on a setting or on the server's version, or the
// input is invalid. v must be in the server's encoding; that is not checked.
func (k Key) HashText(v []byte) (hash int32, ok bool) {
	if hash, ok = k.hashText(v); ok && k.Spans != nil {
		return k.spread(hash, v, false)
	}
	return hash, ok
}

func (k Key) hashText(v []byte) (hash int32, ok bool) {
	switch k.Type {
	case pgtype.Int2OID:
		return hashIntText(v, math.MaxInt16)
	case pgtype.Int4OID:
		return hashIntText(v, math.MaxInt32)
	case pgtype.Int8OID:
		return hashIntText(v, math.MaxInt64)
	case pgtype.OIDOID:
		return hashOIDText(v)
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID:
		return k.hashString(v)
	case pgtype.NameOID:
		return hashName(v)
	case pgtype.UUIDOID:
		return hashUUIDText(v)
	case pgtype.ByteaOID:
		return hashByteaText(v)
	case pgtype.BoolOID:
		return hashBoolText(v)
	case pgtype.DateOID:
		return hashNumber(readDate(v))
	case pgtype.TimestampOID, pgtype.TimestamptzOID:
		return hashNumber(k.readTimestamp(v))
	case pgtype.NumericOID:
		return k.hashNumericText(v)
	}
	return 0, false
}

// HashBinary is HashText for the binary wire format. It also knows float4 and
// float8.
func (k Key) HashBinary(v []byte) (hash int32, ok bool) {
	if hash, ok = k.hashBinary(v); ok && k.Spans != nil {
		return k.spread(hash, v, true)
	}
	return hash, ok
}

func (k Key) hashBinary(v []byte) (hash int32, ok bool) {
	be := binary.BigEndian
	switch t := k.Type; {
	case t == pgtype.Int2OID && len(v) == 2:
		return HashInt(int64(int16(be.Uint16(v)))), true
	case (t == pgtype.Int4OID || t == pgtype.OIDOID) && len(v) == 4:
		return hashWord(be.Uint32(v)), true
	case t == pgtype.Int8OID && len(v) == 8:
		return HashInt(int64(be.Uint64(v))), true
	case t == pgtype.TextOID, t == pgtype.VarcharOID, t == pgtype.BPCharOID:
		return k.hashString(v)
	case t == pgtype.NameOID && len(v) <= maxNameBytes:
		return hashName(v)
	case t == pgtype.UUIDOID && len(v) == 16, t == pgtype.ByteaOID:
		return hashBytes(v), true
	case t == pgtype.BoolOID && len(v) == 1:
		return hashWord(uint32(min(v[0], 1))), true
	case t == pgtype.DateOID && len(v) == 4:
		return hashDate(int32(be.Uint32(v)))
	case (t == pgtype.TimestampOID || t == pgtype.TimestamptzOID) && len(v) == 8:
		return hashNumber(k.roundTimestamp(int64(be.Uint64(v))))
	case t == pgtype.NumericOID:
		return k.hashNumericBinary(v)
	case t == pgtype.Float4OID && len(v) == 4:
		return hashFloat(float64(math.Float32frombits(be.Uint32(v)))), true
	case t == pgtype.Float8OID && len(v) == 8:
		return hashFloat(math.Float64frombits(be.Uint64(v))), true
	}
	return 0, false
}

// SameHash reports whether values of the built-in types a and b that compare
// equal with = always have the same hash.
func SameHash(a, b uint32) bool {
	return hashFamily(a) == hashFamily(b)
}

func hashFamily(t uint32) uint32 {
	switch t {
	case pgtype.Int2OID, pgtype.Int4OID:
		return pgtype.Int8OID
	case pgtype.VarcharOID:
		return pgtype.TextOID
	}
	return t
}
