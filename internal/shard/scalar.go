package shard

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
)

func hashIntText(v []byte, limit uint64) (int32, bool) {
	n, ok := readInt(v, limit)
	return HashInt(n), ok
}

// readInt reads a decimal integer in [-limit-1, limit]. Underscores and
// other bases are left to a node, since only some versions accept them.
func readInt(v []byte, limit uint64) (int64, bool) {
	v, negative := cutSign(trimSpace(v))
	n, ok := parseDigits(v)
	if negative {
		return -int64(n), ok && n <= limit+1
	}
	return int64(n), ok && n <= limit
}

func hashOIDText(v []byte) (int32, bool) {
	v = trimSpace(v)
	if len(v) > 1 && v[0] == '0' {
		return 0, false // octal from PostgreSQL 16 on, decimal before
	}
	n, ok := parseDigits(v)
	return hashWord(uint32(n)), ok && n <= math.MaxUint32
}

func hashBoolText(v []byte) (int32, bool) {
	v = trimSpace(v)
	switch {
	case abbreviates(v, "true", 1), abbreviates(v, "yes", 1), abbreviates(v, "on", 2), string(v) == "1":
		return hashWord(1), true
	case abbreviates(v, "false", 1), abbreviates(v, "no", 1), abbreviates(v, "off", 2), string(v) == "0":
		return hashWord(0), true
	}
	return 0, false
}

func hashUUIDText(v []byte) (int32, bool) {
	id, ok := readUUID(v)
	return hashBytes(id[:]), ok
}

// readUUID reads 32 hex digits, perhaps in braces, with an optional hyphen
// between any two groups of four.
func readUUID(v []byte) (id [16]byte, ok bool) {
	if len(v) > 2 && v[0] == '{' && v[len(v)-1] == '}' {
		v = v[1 : len(v)-1]
	}
	for i := 0; i < len(id); i += 2 {
		if i > 0 && len(v) > 0 && v[0] == '-' {
			v = v[1:]
		}
		if len(v) < 4 {
			return id, false
		}
		if _, err := hex.Decode(id[i:], v[:4]); err != nil {
			return id, false
		}
		v = v[4:]
	}
	return id, len(v) == 0
}

func hashByteaText(v []byte) (int32, bool) {
	out := make([]byte, 0, 64)
	if digits, ok := bytes.CutPrefix(v, []byte(`\x`)); ok {
		out, err := hex.AppendDecode(out, digits)
		return hashBytes(out), err == nil
	}
	for len(v) > 0 {
		switch {
		case v[0] == 0, v[0] >= utf8.RuneSelf: // the server converts the text to its own encoding first
			return 0, false
		case v[0] != '\\':
			out, v = append(out, v[0]), v[1:]
		case len(v) >= 2 && v[1] == '\\':
			out, v = append(out, '\\'), v[2:]
		case len(v) >= 4 && v[1]-'0' < 4 && v[2]-'0' < 8 && v[3]-'0' < 8:
			out, v = append(out, (v[1]-'0')<<6|(v[2]-'0')<<3|(v[3]-'0')), v[4:]
		default:
			return 0, false
		}
	}
	return hashBytes(out), true
}

// abbreviates reports whether v, in either case, is at least the first
// shortest letters of the lower-case word.
func abbreviates(v []byte, word string, shortest int) bool {
	if len(v) < shortest || len(v) > len(word) {
		return false
	}
	for i, c := range v {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}

// parseDigits reads all of v as a decimal number. It fails before it overflows.
func parseDigits(v []byte) (n uint64, ok bool) {
	for _, c := range v {
		if !isDigit(c) || n > math.MaxInt64/10 {
			return 0, false
		}
		n = n*10 + uint64(c-'0')
	}
	return n, len(v) > 0
}

func cutSign(v []byte) (rest []byte, negative bool) {
	if len(v) > 0 && (v[0] == '-' || v[0] == '+') {
		return v[1:], v[0] == '-'
	}
	return v, false
}

// cutDigits splits v after its leading digits.
func cutDigits(v []byte) (digits, rest []byte) {
	n := 0
	for n < len(v) && isDigit(v[n]) {
		n++
	}
	return v[:n], v[n:]
}

// trimSpace trims ASCII white space only, which bytes.TrimSpace does not.
func trimSpace(v []byte) []byte {
	for len(v) > 0 && isSpace(v[0]) {
		v = v[1:]
	}
	for len(v) > 0 && isSpace(v[len(v)-1]) {
		v = v[:len(v)-1]
	}
	return v
}

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// AppendBinary appends the binary form of an integer, a uuid or text. It reports false for a value that PostgreSQL may not accept.
func AppendBinary(dst []byte, oid uint32, v []byte, isBinary bool) ([]byte, bool) {
	var size int
	switch oid {
	case pgtype.TextOID, pgtype.VarcharOID:
		return append(dst, v...), true
	case pgtype.UUIDOID:
		if id, ok := readUUID(v); !isBinary {
			return append(dst, id[:]...), ok
		}
		size = 16
	case pgtype.Int2OID:
		size = 2
	case pgtype.Int4OID:
		size = 4
	case pgtype.Int8OID:
		size = 8
	default:
		return dst, false
	}
	if isBinary {
		return append(dst, v...), len(v) == size
	}
	n, ok := readInt(v, 1<<(8*size-1)-1)
	return binary.BigEndian.AppendUint64(dst, uint64(n)<<(64-8*size))[:len(dst)+size], ok
}
