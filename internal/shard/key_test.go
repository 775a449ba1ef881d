package shard

import (
	"encoding/binary"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

func TestKnownHashes(t *testing.T) {
	for _, c := range []struct {
		typ  uint32
		text string
		want int32
	}{
		{pgtype.Int4OID, "123", -205084363},
		{pgtype.Int4OID, "0", -272711505},
		{pgtype.Int2OID, " +1\n", -1905060026},
		{pgtype.Int8OID, "2", 1134484726},
		{pgtype.Int4OID, "3", -28094569},
		{pgtype.Int8OID, "-1", 385747274},
		{pgtype.DateOID, "1997-08-08", -499701663},
		{pgtype.TextOID, "Microsoft", 76743714},
		{pgtype.VarcharOID, "a", 1075015857},
		{pgtype.BPCharOID, "hello  ", -1870292951},
	} {
		got, ok := Key{Type: c.typ, Typmod: -1}.HashText([]byte(c.text))
		require.True(t, ok, c.text)
		require.Equal(t, c.want, got, c.text)
	}
}

func TestSameHash(t *testing.T) {
	require.True(t, SameHash(pgtype.Int2OID, pgtype.Int8OID))
	require.True(t, SameHash(pgtype.VarcharOID, pgtype.TextOID))
	require.True(t, SameHash(pgtype.UUIDOID, pgtype.UUIDOID))
	require.False(t, SameHash(pgtype.BPCharOID, pgtype.TextOID))
	require.False(t, SameHash(pgtype.Int4OID, pgtype.NumericOID))
	require.False(t, SameHash(pgtype.TimestampOID, pgtype.TimestamptzOID))
}

var commonKeys = []struct {
	name string
	key  Key
	text string
}{
	{"int8", Key{Type: pgtype.Int8OID, Typmod: -1}, "1234567"},
	{"text", Key{Type: pgtype.TextOID, Typmod: -1}, "tenant-1234567"},
	{"varchar", Key{Type: pgtype.VarcharOID, Typmod: 4 + 3}, "ééé"},
	{"uuid", Key{Type: pgtype.UUIDOID, Typmod: -1}, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
	{"timestamptz", Key{Type: pgtype.TimestamptzOID, Typmod: -1}, "2024-05-06 07:08:09.123+02"},
	{"numeric", Key{Type: pgtype.NumericOID, Typmod: -1}, "12345.678"},
}

func TestCommonKeysDoNotAllocate(t *testing.T) {
	for _, c := range commonKeys {
		v, ok := []byte(c.text), false
		require.Zero(t, testing.AllocsPerRun(10, func() { _, ok = c.key.HashText(v) }), c.name)
		require.True(t, ok, c.name)
	}
}

func TestByteaBeyondASCIIIsLeftToANode(t *testing.T) {
	_, ok := Key{Type: pgtype.ByteaOID, Typmod: -1}.HashText([]byte("\xe9"))
	require.False(t, ok)
}

func BenchmarkRoute(b *testing.B) {
	m, err := NewMap(split(32))
	require.NoError(b, err)
	for _, c := range commonKeys {
		b.Run(c.name, func(b *testing.B) {
			v := []byte(c.text)
			for b.Loop() {
				hash, _ := c.key.HashText(v)
				m.Find(hash)
			}
		})
	}
}

// FuzzHash checks that no input upsets a parser or is changed by one, and that
// integers are read as strconv reads them.
func FuzzHash(f *testing.F) {
	for _, c := range commonKeys {
		f.Add(c.key.Typmod, c.text)
	}
	f.Add(int32(9<<16+2+4), "\x00\x01\x00\x00\x00\x00\x00\x02\x27\x0f")
	f.Fuzz(func(t *testing.T, typmod int32, text string) {
		v := []byte(text)
		for _, typ := range []uint32{
			pgtype.Int2OID, pgtype.OIDOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.UUIDOID,
			pgtype.ByteaOID, pgtype.BoolOID, pgtype.DateOID, pgtype.TimestamptzOID, pgtype.NumericOID, pgtype.Float8OID,
		} {
			(Key{Type: typ, Typmod: typmod}).HashText(v)
			(Key{Type: typ, Typmod: typmod}).HashBinary(v)
		}
		require.Equal(t, text, string(v))

		key := Key{Type: pgtype.Int8OID, Typmod: -1}
		hash, ok := key.HashText(v)
		n, err := strconv.ParseInt(strings.Trim(text, " \t\n\v\f\r"), 10, 64)
		require.Equal(t, err == nil, ok)
		if ok {
			want, _ := key.HashBinary(binary.BigEndian.AppendUint64(nil, uint64(n)))
			require.Equal(t, want, hash)
		}
	})
}
