package shard

import (
	"bytes"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/charset"
)

const (
	maxNameBytes = 63
	// typmodOffset is added to the typmods of strings and numerics.
	typmodOffset = 4
)

// hashString hashes a text, varchar or bpchar.
func (k Key) hashString(v []byte) (int32, bool) {
	if bytes.IndexByte(v, 0) >= 0 {
		return 0, false
	}
	if k.Type == pgtype.BPCharOID {
		v = bytes.TrimRight(v, " ")
	}
	limit := int(k.Typmod) - typmodOffset
	switch {
	case k.Type == pgtype.TextOID, limit < 0, len(v) <= limit:
		return hashBytes(v), true
	case v[len(v)-1] != ' ':
		// Nothing can be dropped, so in any encoding it is all of v or an error.
		return hashBytes(v), utf8.RuneCount(v) <= limit
	}
	// Where the cut falls depends on the encoding, unless all before it is ASCII.
	return hashBytes(v[:limit]), charset.IsASCII(v[:limit]) && len(bytes.TrimRight(v, " ")) <= limit
}

// hashName hashes a name, which is cut to the whole characters that fit.
func hashName(v []byte) (int32, bool) {
	if bytes.IndexByte(v, 0) >= 0 {
		return 0, false
	}
	if len(v) > maxNameBytes {
		return hashBytes(v[:maxNameBytes]), v[maxNameBytes-1] < utf8.RuneSelf
	}
	return hashBytes(v), true
}
