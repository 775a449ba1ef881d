package server_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// texts shows an expression list without the origins of its columns.
func texts(list, from string) string { return "SELECT (" + list + ")::text FROM " + from }

func TestViewsOfTheSession(t *testing.T) {
	statements := texts("p.name, statement, parameter_types, from_sql, generic_plans, custom_plans, prepare_time <= clock_timestamp(), to_jsonb(p) -> 'result_types'",
		"pg_prepared_statements p ORDER BY 1")
	cursors := texts("name, statement, is_holdable, is_binary", "pg_catalog.pg_cursors ORDER BY 1")
	channels := "SELECT pg_listening_channels(); SELECT pg_listening_channels FROM pg_listening_channels(); SELECT count(c) FROM pg_listening_channels() c"
	sameForAll(t, map[string]script{
		"prepared statements": seq(query(statements, "PREPARE a (mood) AS SELECT m, 'it''s \\' FROM moods WHERE m = $1;", "SELECT 1; PREPARE b AS DELETE FROM pad", "EXECUTE b"),
			parse("c", kinds["routed"]), call("c", "1"), parse("list", statements), call("list"), syncUp, query("DEALLOCATE a"), call("list"), syncUp,
			run("SELECT name || v FROM pg_prepared_statements, items WHERE k = $1 ORDER BY 1", "1"), syncUp,
			query("WITH pg_prepared_statements AS (SELECT 1) TABLE pg_prepared_statements", "COPY (SELECT name FROM pg_prepared_statements ORDER BY 1) TO STDOUT",
				"DISCARD ALL", "SELECT count(*) FROM pg_prepared_statements")),
		"cursors": seq(query(cursors, "BEGIN", "DECLARE a BINARY CURSOR WITH HOLD FOR SELECT * FROM items", "DECLARE b CURSOR FOR SELECT * FROM pad FOR UPDATE"),
			open("p", kinds["scatter"], "1"), execute("p", 1), syncUp, query(cursors), run(cursors), syncUp, query("COMMIT", cursors, "CLOSE a", cursors)),
		"channels": query(channels, "LISTEN z", "LISTEN a", "BEGIN", "LISTEN b", channels, "COMMIT", channels, "UNLISTEN *", channels),
		"pg_settings": seq(query("UPDATE pg_settings SET setting = 'Asia/Tokyo' WHERE name = 'TimeZone'", setting("timezone"),
			"BEGIN", "UPDATE pg_settings s SET setting = s.setting::int + 1 WHERE s.name = 'geqo_effort'", setting("geqo_effort"), "ROLLBACK", setting("geqo_effort"),
			"UPDATE pg_settings SET setting = 'x' WHERE name = 'work_mem'", "UPDATE pg_settings SET setting = DEFAULT WHERE name = 'TimeZone'", setting("timezone")),
			run("UPDATE pg_settings SET setting = $1 WHERE name = $2", "5000", "work_mem"), syncUp, query(setting("work_mem"))),
	})
	sherd, _ := sides(t)
	p := sherd.connect(t)
	require.Equal(t, "P0004", p.ask("DO $$BEGIN ASSERT EXISTS (SELECT FROM pg_prepared_statements); END$$"))
	require.Equal(t, "P0004", p.ask("DO $$BEGIN ASSERT EXISTS (SELECT pg_listening_channels()); END$$"))
}

func TestCurrentOf(t *testing.T) {
	const bump = "UPDATE pad SET v = v + 1 WHERE CURRENT OF c"
	declare := query("BEGIN", "DECLARE c CURSOR FOR SELECT +k FROM pad ORDER BY k FOR UPDATE")
	sameForAll(t, map[string]script{
		"every node": seq(declare, query("FETCH c", bump, bump+" RETURNING v", "MOVE 2 c", "DELETE FROM pad p WHERE CURRENT OF c RETURNING p.k", bump,
			"FETCH 3 c", bump, "FETCH c", bump, "COMMIT")),
		"no row":    seq(declare, query("SAVEPOINT a", bump, "ROLLBACK TO a", "FETCH ALL c", bump, "ROLLBACK TO a", "FETCH BACKWARD 1 c")),
		"no cursor": seq(query(bump), declare, query("CLOSE c", bump, "ROLLBACK"), declare, query("COMMIT", bump)),
		"prepared": seq(parse("w", "UPDATE pad SET v = $1 WHERE CURRENT OF c"), declare, describePortal("c"), execute("c", 2), call("w", "7"),
			run("FETCH c"), call("w", "8"), run("COMMIT")),
		"formats": seq(query("BEGIN"), run("DECLARE c CURSOR FOR SELECT +k, +v FROM pad WHERE k = $1 FOR SHARE", "3"),
			parse("", "FETCH c"), bindAs("", "", nil, []int16{1, 0}), describePortal(""), execute("", 0), run(bump), run("COMMIT")),
		"joins": query("BEGIN", "DECLARE c CURSOR FOR SELECT i.v || '' FROM items i JOIN pad p USING (k) ORDER BY k DESC FOR UPDATE OF p", "FETCH 2 c", bump, "COMMIT",
			"BEGIN", "DECLARE c CURSOR FOR SELECT +a.k FROM pad a JOIN pad b USING (k) WHERE k = 1 FOR UPDATE", "FETCH c", bump),
		"not allowed": query("BEGIN", "DECLARE c SCROLL CURSOR FOR SELECT * FROM pad FOR UPDATE"),
		"partitions": query("CREATE TABLE parts (k int, n int) PARTITION BY LIST (n); CREATE TABLE part1 PARTITION OF parts FOR VALUES IN (1); CREATE TABLE part2 PARTITION OF parts DEFAULT",
			"SET client_min_messages = error; DO $$BEGIN PERFORM create_distributed_table('parts', 'k'); EXCEPTION WHEN undefined_function THEN END$$",
			"INSERT INTO parts VALUES (1, 1), (1, 2)", "BEGIN", "DECLARE c CURSOR FOR SELECT +n FROM parts ORDER BY n FOR UPDATE", "FETCH 2 c",
			"DELETE FROM parts WHERE CURRENT OF c RETURNING n", "COMMIT", "DROP TABLE parts"),
	})
}

func TestClientEncodings(t *testing.T) {
	// In Shift JIS, the second byte of the first word is a backslash.
	for encoding, words := range map[string][2]string{
		"latin1": {"\xe9t\xe9", "\xc3\xa9"}, "win1251": {"\xe4\xe0", "\xed\xe5\xf2"}, "sjis": {"\x95\x5c", "\x93\xfa\x96\x7b"}, "gb18030": {"\xd6\xd0", "\x81\x30\x81\x35"},
	} {
		spelled := func(statements ...string) script {
			for i := range statements {
				statements[i] = strings.NewReplacer("<a>", words[0], "<b>", words[1]).Replace(statements[i])
			}
			return query(statements...)
		}
		t.Run(encoding, func(t *testing.T) {
			same(t, query("SET client_encoding = "+encoding), spelled(
				`CREATE TABLE "<a>" (id serial, "<b>" text PRIMARY KEY, d text DEFAULT '<a>')`,
				`DO $$BEGIN PERFORM create_distributed_table('"<a>"', '<b>'); EXCEPTION WHEN undefined_function THEN END$$`,
				`INSERT INTO "<a>" ("<b>") VALUES ('<a>'), ('<b>'), ('<a><a>'), ('<a><b>'), ('<b><a>'), ($$<b><b>$$) -- <a>`,
				`SELECT currval('"<a>_id_seq"')`, `INSERT INTO "<a>" ("<b>") VALUES ('<a>')`,
				`SELECT d, length("<b>") FROM "<a>" WHERE "<b>" = '<a>'`, `SELECT d, length("<b>") FROM "<a>" WHERE "<b>" = '<b>'`,
				`SELECT x."<b>" || '<a>' AS "<a>" FROM "<a>" x JOIN "<a>" y ON x.id = y.id + 1 WHERE y."<b>" IN ('<a>', '<b><a>') ORDER BY x.id`,
				`ALTER TABLE "<a>" ADD "<a>" text DEFAULT '<b>'`, `SELECT '<a>', "<a><b>" FROM "<a>"`, `DEALLOCATE "<a>"`,
				`COPY "<a>" ("<b>") FROM STDIN (NULL '<a>')`), message('d', words[1]+"x\n"), message('c', ""), spelled(
				`COPY (SELECT "<b>", NULL FROM "<a>" ORDER BY id) TO STDOUT (NULL '<b>', HEADER)`,
				`LISTEN "<a>"; NOTIFY "<a>", '<b>'`, `SET app.x = '<a>'`, "SET client_encoding = utf8", setting("app.x"),
				"SET client_encoding = "+encoding, `TRUNCATE "<a>"`, `DROP TABLE "<a>"`),
				run("SELECT $1 || '"+words[0]+"' FROM items WHERE k = 1", words[1]))
		})
	}
	sherd, _ := sides(t)
	p := sherd.connect(t)
	p.ask("SET client_encoding = sjis")
	require.Equal(t, "22021", p.ask("SELECT '\x95'"))
	p.ask("SET client_encoding = johab")
	require.Equal(t, "0A000", p.ask("SELECT '\x88\x61'"))
}

func TestAnonymousRecordsInBinary(t *testing.T) {
	for _, text := range []string{
		"SELECT (k, m, ms) FROM moods WHERE k = 1", "SELECT (k, m, ms) FROM moods WHERE k = 2",
		"SELECT ARRAY[(m, (m, ms)::pair, ROW(ms, NULL::mood)), NULL], NULL::record FROM moods WHERE k = 3",
		"SELECT ROW(enum_first(m)) FROM moods", "UPDATE moods SET m = m RETURNING ROW(enum_first(m), ms)", "SELECT ROW('sad'::mood, ROW())",
	} {
		t.Run(text, func(t *testing.T) {
			same(t, parse("", text), bindAs("", "", nil, inBinary), execute("", 0), bindAs("", "", nil, inBinary), execute("", 3, 0))
		})
	}
}

func TestFunctionCalls(t *testing.T) {
	const int4pl, int4div, generateSeries = 177, 154, 1067
	invoke := func(function uint32, args ...string) script {
		call := &pgproto3.FunctionCall{Function: function, ArgFormatCodes: []uint16{1}, ResultFormatCode: pgtype.BinaryFormatCode}
		for _, arg := range args {
			call.Arguments = append(call.Arguments, []byte(arg))
		}
		return script{call}
	}
	same(t, invoke(int4pl, int4(1), int4(2)), invoke(1), invoke(int4pl, int4(1)), query("BEGIN"), invoke(int4div, int4(1), int4(0)), invoke(int4pl, int4(1), int4(2)))
	sherd, _ := sides(t)
	p := sherd.connect(t)
	p.send(invoke(generateSeries, int4(1), int4(2)))
	require.Equal(t, "0A000", p.answer())
}

func TestTimeoutsCoverTheSession(t *testing.T) {
	// Each key sleeps on its own node, while the other node waits.
	const nap = "SELECT count(pg_sleep(0.3)) FROM items WHERE k = "
	const twoNaps = "SELECT count(pg_sleep(0.3)) FROM items WHERE k = 1 AND v <> (SELECT max(pg_sleep(0.3)::text) FROM items WHERE k = 2)"
	onBoth(t, func(t *testing.T, s *side) {
		t.Run("work elsewhere is not idleness", func(t *testing.T) {
			t.Parallel()
			p := s.connect(t)
			require.Equal(t, "12,1,1,1,1,12", p.ask("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 250; SELECT count(*) FROM items;"+
				nap+"1;"+nap+"2;"+nap+"2;"+nap+"2; SELECT count(*) FROM items; COMMIT"))
		})
		ends := func(name, code string, messages script) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				p := s.connect(t)
				p.send(messages)
				lines := p.rest()
				require.Contains(t, lines[len(lines)-1], "Error FATAL "+code)
			})
		}
		ends("idle in a transaction", "25P03", query("SET idle_in_transaction_session_timeout = 50", "BEGIN"))
		ends("idle in a failed one", "25P03", query("SET idle_in_transaction_session_timeout = '0.1s'", "BEGIN; SELECT 1/0"))
		ends("idle", "57P05", query("SET idle_session_timeout = 50"))
		if pgtest.Programs(t).Version >= 17 {
			ends("a long transaction", "25P04", query("SET transaction_timeout = 500", "BEGIN", nap+"1", nap+"2"))
			ends("a waiting transaction", "25P04", query("BEGIN", "SET transaction_timeout = 100"))
		}
		t.Run("a statement of several stages", func(t *testing.T) {
			t.Parallel()
			p := s.connect(t)
			p.send(query("SET statement_timeout = 500; " + twoNaps))
			require.Contains(t, strings.Join(p.until("Ready"), "\n"), "57014 canceling statement due to statement timeout")
			require.Equal(t, "12", p.ask("SELECT count(*) FROM items"))
		})
	})
}
