package vector

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"sherd/internal/wire"
)

// There are more groups than a worker finds again, and no memory for those that it sets aside.
func TestGroupsSpill(t *testing.T) {
	defer func(words int64) { heldWords = words }(heldWords)
	heldWords = 0
	text, number := &Expr{Op: Column, Type: pgtype.TextOID}, &Expr{Op: Column, Type: pgtype.Int4OID, Index: 1}
	program := Program{Terms: []Term{{Key, text}, {Sum, number}, {CountDistinct, number}}, Types: []uint32{pgtype.TextOID, pgtype.Int8OID, pgtype.Int8OID}}
	run, r := program.Start(nil, 2), rand.New(rand.NewPCG(1, 2))
	defer run.Close()
	want, got, seen := map[string][2]int64{}, map[string][2]int64{}, map[[2]int64]bool{}
	for batch := range 8 {
		const rows = 50_000
		keys, values := NewBuilder(pgtype.TextOID), NewBuilder(pgtype.Int4OID)
		for range rows {
			k, n := r.Int64N(60_000), r.Int64N(9)-4
			name := fmt.Sprintf("%0*d", k%30, k)
			keys.Add([]byte(name))
			values.Add(binary.BigEndian.AppendUint32(nil, uint32(n)))
			want[name], seen[[2]int64{k, n}] = [2]int64{want[name][0] + n, want[name][1] + bit(!seen[[2]int64{k, n}])}, true
		}
		_, err := run.Workers()[batch%2].Take(Loaded(rows, []Vector{keys.Vector(), values.Vector()}))
		require.NoError(t, err)
	}
	require.Positive(t, run.Workers()[0].partial.store.Size())
	var mu sync.Mutex
	require.NoError(t, run.Finish(func(bodies []byte) error {
		mu.Lock()
		defer mu.Unlock()
		for f := wire.NewFields(bodies); f.More(); {
			row := f.Values(nil)
			old := got[string(row[0])]
			got[string(row[0])] = [2]int64{readInt(row[1]), old[1] + readInt(row[2])}
		}
		return nil
	}))
	require.Equal(t, want, got)
}
