package server_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// schema is what both sides hold. Tests only read items, notes and moods. Each script
// starts with pad, which is distributed, and jot, which is local, as resetScript leaves them.
var schema = []string{
	"CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad')",
	"CREATE TYPE pair AS (m mood, ms mood[])",
	"CREATE TABLE items (k int PRIMARY KEY, v text, n numeric(6, 2))",
	"CREATE TABLE moods (k int PRIMARY KEY, m mood, ms mood[])",
	"CREATE TABLE pad (k int PRIMARY KEY, v int CHECK (v >= 0))",
	"CREATE TABLE late (k int, v int, UNIQUE (k, v) DEFERRABLE INITIALLY DEFERRED)",
	"CREATE TABLE notes (k int PRIMARY KEY, v text)",
	"CREATE TABLE jot (k int PRIMARY KEY)",
	"CREATE FUNCTION shout(int) RETURNS int LANGUAGE plpgsql AS $$BEGIN RAISE NOTICE 'heard'; RETURN $1; END$$",
	"SELECT create_distributed_table('items', 'k')",
	"SELECT create_distributed_table('moods', 'k')",
	"SELECT create_distributed_table('pad', 'k')",
	"SELECT create_distributed_table('late', 'k')",
	"INSERT INTO items SELECT i, 'v' || i, i * 1.5 FROM generate_series(1, 12) i",
	"INSERT INTO moods SELECT i, (enum_range(NULL::mood))[i % 3 + 1], '{glad,sad}' FROM generate_series(1, 8) i",
	"INSERT INTO notes SELECT i, 'n' || i FROM generate_series(1, 5) i",
	"CREATE ROLE guest",
	"GRANT SELECT ON items TO guest",
}

// Stand-ins for OIDs, which each side has its own values of.
const (
	moodOID  uint32 = 0x7f7e7d01
	moodsOID uint32 = 0x7f7e7d02
	pairOID  uint32 = 0x7f7e7d03
	pairsOID uint32 = 0x7f7e7d04
)

// side is the coordinator, or the plain server that it must resemble.
type side struct {
	url  string
	oids map[uint32]uint32 // by stand-in
}

var (
	setUp        sync.Once
	sherd, plain *side
)

func cluster(t testing.TB) *clustertest.Cluster { return clustertest.Shared(t, 2) }

func sides(t testing.TB) (coordinator, postgres *side) {
	setUp.Do(func() { sherd, plain = newSide(t, cluster(t).URL, true), newSide(t, pgtest.Postgres(t), false) })
	require.NotNil(t, plain, "the set-up failed")
	return sherd, plain
}

func newSide(t testing.TB, url string, distributed bool) *side {
	for _, statement := range schema {
		if distributed || !strings.Contains(statement, "create_distributed_table") {
			pgtest.Exec(t, url, statement)
		}
	}
	s := &side{url: url, oids: map[uint32]uint32{}}
	for standIn, name := range map[uint32]string{moodOID: "mood", moodsOID: "mood[]", pairOID: "pair", pairsOID: "pair[]"} {
		oid, err := strconv.ParseUint(pgtest.Value(t, url, "SELECT '"+name+"'::regtype::oid"), 10, 32)
		require.NoError(t, err)
		s.oids[standIn] = uint32(oid)
	}
	return s
}

// onBoth runs a test on plain PostgreSQL, which shows that it asks for the right thing, and on the coordinator.
func onBoth(t *testing.T, test func(t *testing.T, s *side)) {
	sherd, plain := sides(t)
	t.Run("postgres", func(t *testing.T) { test(t, plain) })
	t.Run("sherd", func(t *testing.T) { test(t, sherd) })
}
