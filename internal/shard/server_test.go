package shard

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const textFormat, binaryFormat = 0, 1

// oracleSQL hashes a one-field record, which gives the field's own hash
// whether or not SQL can call the type's hash function.
const oracleSQL = "pg_catalog.hash_record(ROW(k))"

// column is a table's key column on a server.
type column struct {
	t    *testing.T
	conn *pgconn.PgConn
	key  Key
}

func newColumn(t *testing.T, conn *pgconn.PgConn, typ string) column {
	ctx := t.Context()
	require.NoError(t, conn.Exec(ctx, "DEALLOCATE ALL; DROP TABLE IF EXISTS t; CREATE TEMP TABLE t (k "+typ+")").Close())
	described, err := conn.Prepare(ctx, "", "SELECT k FROM t", nil)
	require.NoError(t, err)
	key := Key{Type: described.Fields[0].DataTypeOID, Typmod: described.Fields[0].TypeModifier}
	_, err = conn.Prepare(ctx, "store", "INSERT INTO t VALUES ($1) RETURNING "+oracleSQL+", "+key.HashSQL("k")+", k", nil)
	require.NoError(t, err)
	return column{t, conn, key}
}

// check stores v, requires that Go and HashSQL agree with the server, and
// returns whether Go knew the hash and the stored value in the binary format.
func (c column) check(v []byte, format int16) (ok bool, stored []byte) {
	hash, ok := c.key.HashText(v)
	if format == binaryFormat {
		hash, ok = c.key.HashBinary(v)
	}
	result := c.conn.ExecPrepared(c.t.Context(), "store", [][]byte{v}, []int16{format},
		[]int16{textFormat, textFormat, binaryFormat}).Read()
	if result.Err != nil {
		require.False(c.t, ok, "%q: %v", v, result.Err)
		return false, nil
	}
	row := result.Rows[0]
	require.Equal(c.t, string(row[0]), string(row[1]), "HashSQL of %q", v)
	if ok {
		require.Equal(c.t, string(row[0]), fmt.Sprint(hash), "%q", v)
	}
	return ok, row[2]
}

func TestHashesMatchServer(t *testing.T) {
	conn := pgtest.Connect(t, pgtest.Postgres(t)).PgConn()
	require.NoError(t, conn.Exec(t.Context(), "SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kathmandu'").Close())
	const rounds = 300
	for _, family := range families {
		for _, typ := range family.types {
			t.Run(typ, func(t *testing.T) {
				c := newColumn(t, conn, typ)
				r := rand.New(rand.NewPCG(uint64(c.key.Type), uint64(c.key.Typmod)))
				var knownText, knownBinary int
				for range rounds {
					text := []byte(family.spell(r))
					c.check(mutate(r, text, " +-.:0159aefTx_\\{"), textFormat)
					ok, stored := c.check(text, textFormat)
					if ok {
						knownText++
					}
					if stored == nil {
						continue
					}
					if ok, _ := c.check(stored, binaryFormat); ok {
						knownBinary++
					}
					if family.anyBytes {
						c.check(mutate(r, stored, "\x00\x01\x02\x27\x40\x7f\x80\xc0\xd0\xff"), binaryFormat)
					} else {
						c.check(text, binaryFormat)
					}
				}
				require.Greater(t, knownBinary, rounds/10)
				if c.key.Type != pgtype.Float4OID && c.key.Type != pgtype.Float8OID {
					require.Greater(t, knownText, rounds/10)
				}
			})
		}
	}
}

func TestHashSQLForAnyType(t *testing.T) {
	url := pgtest.Postgres(t)
	pgtest.Exec(t, url, "CREATE EXTENSION citext", "CREATE TYPE pair AS (a int, b text)", "CREATE TYPE mood AS ENUM ('ok')",
		"CREATE DOMAIN id AS int8", "CREATE DOMAIN flag AS bool", "CREATE DOMAIN day AS date", "CREATE DOMAIN code AS varchar(3)",
		"CREATE DOMAIN ids AS int[]")
	conn := pgtest.Connect(t, url).PgConn()
	for typ, values := range map[string][]string{
		"citext": {"Abc", "abc"}, "pair": {"(1,x)", "(,)"}, "mood": {"ok"}, "id": {"-5"}, "flag": {"t"}, "day": {"infinity"},
		"code": {"ab"}, "ids": {"{1,2}", "{}"}, "int[]": {"{}", "{1}", "{{1,NULL},{3,4}}"}, "int4range": {"[1,5)", "empty"},
		`"char"`: {"x"}, "time": {"01:02"}, "timetz": {"01:02+03"}, "interval": {"1 day"}, "inet": {"10.0.0.1"},
		"cidr": {"10.0.0.0/8"}, "macaddr": {"08:00:2b:01:02:03"}, "jsonb": {`{"a":1}`}, "bytea": {""}, "timestamptz": {"now"},
	} {
		t.Run(typ, func(t *testing.T) {
			c := newColumn(t, conn, typ)
			for _, v := range values {
				_, stored := c.check([]byte(v), textFormat)
				require.NotNil(t, stored, v)
			}
			result := conn.ExecPrepared(t.Context(), "store", [][]byte{nil}, nil, nil).Read()
			require.NoError(t, result.Err)
			require.Nil(t, result.Rows[0][1])
			require.EqualValues(t, pgtype.Int4OID, result.FieldDescriptions[1].DataTypeOID)
			require.NoError(t, conn.Exec(t.Context(), "CREATE INDEX ON t (("+c.key.HashSQL("k")+"))").Close())
		})
	}
}

func TestHashSQLWrapsAround(t *testing.T) {
	// The array of this date hashes to the bottom of int4, so 31 less is at the top.
	const days = 19638163
	require.Greater(t, HashInt(days), int32(1<<31-1-31))
	c := newColumn(t, pgtest.Connect(t, pgtest.Postgres(t)).PgConn(), "date")
	ok, _ := c.check([]byte{days >> 24, days >> 16 & 0xff, days >> 8 & 0xff, days & 0xff}, binaryFormat)
	require.True(t, ok)
}
