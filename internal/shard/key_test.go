package shard

import (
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
		got, ok := Key{c.typ, -1}.HashText([]byte(c.text))
		require.True(t, ok, c.text)
		require.Equal(t, c.want, got, c.text)
	}
}
