package chunk

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"sherd/internal/vector"
)

func randomVector(r *rand.Rand, rows int) (vector.Vector, uint32) {
	oid := []uint32{pgtype.Int8OID, pgtype.TextOID}[r.IntN(2)]
	b, shift, nulls, kind := vector.NewBuilder(oid), r.IntN(65), r.IntN(3), r.IntN(3)
	var n uint64
	for i := range rows {
		if kind == 0 {
			n += r.Uint64() >> shift
		} else if kind == 1 || i%50 == 0 {
			n = r.Uint64()>>shift - 5
		}
		switch {
		case r.IntN(2) < nulls:
			b.Add(nil)
		case oid == pgtype.TextOID:
			b.Add(fmt.Appendf([]byte{}, "%.*x", n%3*4, n))
		default:
			b.Add(binary.BigEndian.AppendUint64(nil, n))
		}
	}
	return b.Vector(), oid
}

func values(v vector.Vector, oid uint32) (all []byte) {
	for i := range v.Ints {
		all = vector.NewEncoder(&v, oid).Append(all, i)
	}
	return all
}

func TestFewValuesFarApartComeBack(t *testing.T) {
	for rows := 2; rows < 140; rows++ {
		for _, width := range []int{0, 1, 8, 24} {
			v := vector.Vector{Ints: make([]int64, rows)}
			for i := range v.Ints {
				v.Ints[i] = int64(i) * 25_200_000_000
			}
			v.Ints[rows%2] = math.MaxInt64 >> width
			got, err := Decode(Encode(v, 3), rows, &vector.Scratch{})
			require.NoError(t, err)
			require.Equal(t, v.Ints, got.Ints)
		}
	}
}

func TestValuesComeBack(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		rows := 1 + r.IntN(1<<r.IntN(14))
		v, oid := randomVector(r, rows)
		stored := Encode(v, r.IntN(4))
		got, expanded, err := Expand(stored, rows, &vector.Scratch{})
		require.NoError(t, err)
		require.Equal(t, values(v, oid), values(got, oid))
		got, err = Decode(expanded, rows, &vector.Scratch{})
		require.NoError(t, err)
		require.Equal(t, values(v, oid), values(got, oid))

		stored[r.IntN(len(stored))] ^= 1 << r.IntN(8)
		_, err = Decode(stored, rows, &vector.Scratch{})
		require.Error(t, err)
	}
}

// Stored chunks must stay readable.
func TestFormatOneIsRead(t *testing.T) {
	b := vector.NewBuilder(pgtype.TextOID)
	for _, value := range [][]byte{[]byte("ab"), nil, {}, []byte("ab")} {
		b.Add(value)
	}
	want := b.Vector()
	stored, err := hex.DecodeString("018431f0650403000002010101020002010101040200040201010202026162")
	require.NoError(t, err)
	got, err := Decode(stored, 4, &vector.Scratch{})
	require.NoError(t, err)
	require.Equal(t, values(want, pgtype.TextOID), values(got, pgtype.TextOID))
}

// The checksum is made right, so that the rest is reached.
func FuzzDecode(f *testing.F) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 40 {
		v, _ := randomVector(r, 300)
		f.Add(Encode(v, 3))
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		if len(stored) >= headerSize {
			binary.LittleEndian.PutUint32(stored[1:], crc32.Checksum(stored[headerSize:], castagnoli))
		}
		if v, err := Decode(stored, 300, &vector.Scratch{}); err == nil {
			require.Len(t, v.Ints, 300)
		}
	})
}
