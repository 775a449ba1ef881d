package admin_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestNewNodeIsLikeTheHomeNode(t *testing.T) {
	c := clustertest.New(t, 0, 1)
	conn, spareURL := pgtest.Connect(t, c.URL), c.SpareURLs[0]
	run(t, conn, `CREATE ROLE staff; CREATE ROLE guests; CREATE ROLE ann IN ROLE guests; ALTER ROLE ann SET work_mem = '5MB';
		CREATE TABLE base (a int NOT NULL DEFAULT 1 CHECK (a > 0), s text COLLATE "C"); ALTER TABLE base ALTER s SET STORAGE EXTERNAL; CREATE TABLE other (o int);
		CREATE UNLOGGED TABLE "The heir" (b text, g int GENERATED ALWAYS AS (a + 1) STORED) INHERITS (base);
		CREATE TABLE grandchild (d int) INHERITS ("The heir"); ALTER TABLE grandchild INHERIT base;
		CREATE TABLE adopted (x int, o int); ALTER TABLE adopted INHERIT other;
		ALTER TABLE base ADD c int, ADD twice int GENERATED ALWAYS AS (a * 2) STORED;
		CREATE FUNCTION advice() RETURNS text LANGUAGE sql AS 'SELECT ''
GRANT SELECT ON TABLE pg_catalog.citus_tables TO staff;
''';
		CREATE TABLE checked (n int, s varchar(5) CHECK (s IN ('a', 'b')), CHECK (n BETWEEN 1 AND 5 AND s <> '')); CREATE VIEW any_row AS SELECT EXISTS (SELECT 'x' FROM checked);
		GRANT SELECT (table_name) ON citus_tables TO staff`)
	// The server has been a node before, and its database's setting hides its own.
	pgtest.Exec(t, spareURL, `CREATE ROLE staff; CREATE ROLE ann IN ROLE staff; ALTER ROLE ann SET TimeZone = 'Asia/Tokyo';
		ALTER ROLE ann IN DATABASE postgres SET DateStyle = German; ALTER DATABASE postgres SET search_path = public`,
		"ALTER SYSTEM SET search_path = elsewhere")
	c.KillNode(t, spareURL)
	c.StartNode(t, spareURL)
	require.Contains(t, failure(t, conn, addNode(t, spareURL)).Message, `its search_path is "elsewhere"`)
	pgtest.Exec(t, spareURL, "ALTER SYSTEM RESET search_path")
	c.KillNode(t, spareURL)
	c.StartNode(t, spareURL)
	run(t, conn, "SET default_table_access_method = columnar")
	run(t, conn, addNode(t, spareURL))
	require.Equal(t, "0", value(t, conn, "SELECT count(problem) FROM sherd.check_cluster()"))

	for _, query := range []string{
		`SELECT string_agg((relname, attname, attnotnull, attstorage, attgenerated, attinhcount, attislocal, atthasdef)::text, ' ' ORDER BY relname, attnum)
		 FROM pg_attribute JOIN pg_class c ON c.oid = attrelid WHERE relnamespace = 'public'::regnamespace AND attnum > 0`,
		"SELECT string_agg((inhrelid::regclass, inhparent::regclass)::text, ' ' ORDER BY inhrelid::regclass::text, inhseqno) FROM pg_inherits",
		"SELECT advice()",
		"SELECT string_agg((setrole::regrole, setconfig)::text, ' ') FROM pg_db_role_setting",
		"SELECT string_agg(roleid::regrole::text, ' ') FROM pg_auth_members WHERE member = 'ann'::regrole",
	} {
		require.Equal(t, pgtest.Value(t, c.HomeURL, query), pgtest.Value(t, spareURL, query), query)
	}
}
