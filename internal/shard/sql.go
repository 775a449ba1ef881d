package shard

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

// hashFunctions are the hash functions that SQL can call on every supported version.
var hashFunctions = map[uint32]string{
	pgtype.Int2OID:      "hashint2",
	pgtype.Int4OID:      "hashint4",
	pgtype.Int8OID:      "hashint8",
	pgtype.OIDOID:       "hashoid",
	pgtype.TextOID:      "hashtext",
	pgtype.VarcharOID:   "hashtext",
	pgtype.BPCharOID:    "hashbpchar",
	pgtype.NameOID:      "hashname",
	pgtype.QCharOID:     "hashchar",
	pgtype.UUIDOID:      "uuid_hash",
	pgtype.TimestampOID: "timestamp_hash",
	pgtype.TimeOID:      "time_hash",
	pgtype.TimetzOID:    "timetz_hash",
	pgtype.IntervalOID:  "interval_hash",
	pgtype.NumericOID:   "hash_numeric",
	pgtype.Float4OID:    "hashfloat4",
	pgtype.Float8OID:    "hashfloat8",
	pgtype.InetOID:      "hashinet",
	pgtype.CIDROID:      "hashinet",
	pgtype.MacaddrOID:   "hashmacaddr",
	pgtype.JSONBOID:     "jsonb_hash",
}

// HashSQL returns an immutable int4 expression for the hash of the SQL
// expression expr, which has the key's type or is of a domain over it. NULL
// gives NULL. The result does not depend on search_path, and needs no
// parentheses around it. It may repeat expr, so expr must not be volatile.
//
// It works for any type with a default hash operator class. An enum's hash is
// that of its label's OID, which differs between servers: hash it as text.
func (k Key) HashSQL(expr string) string {
	if name, ok := hashFunctions[k.Type]; ok {
		return fmt.Sprintf("pg_catalog.%s(%s)", name, expr)
	}
	// An array of one element hashes to 31 plus the element's hash.
	excess := "31"
	switch k.Type {
	case pgtype.BoolOID:
		return fmt.Sprintf("pg_catalog.hashint4(pg_catalog.int4(%s))", expr)
	case pgtype.DateOID, pgtype.TimestamptzOID, pgtype.ByteaOID:
	default:
		// If expr is itself an array, ARRAY adds a dimension and leaves the hash as it is.
		excess = fmt.Sprintf("CASE WHEN pg_catalog.int4eq(pg_catalog.array_ndims(ARRAY[%s]), 1) THEN 31 ELSE 0 END", expr)
	}
	// The shifts wrap the difference to 32 bits. IS NULL would also be true of
	// a row whose fields are all NULL.
	return fmt.Sprintf("CASE WHEN pg_catalog.int4eq(pg_catalog.num_nulls(%[1]s), 0) THEN "+
		"pg_catalog.int4(pg_catalog.int8shr(pg_catalog.int8shl(pg_catalog.int84mi("+
		"pg_catalog.int8(pg_catalog.hash_array(ARRAY[%[1]s])), %[2]s), 32), 32)) END", expr, excess)
}
