package server_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// everywhere shows the values that an expression has on the home node and on the others.
func everywhere(expression string) string {
	return "SELECT " + expression + "; SELECT DISTINCT (" + expression + ")::text || left(v, 0) FROM public.items"
}

func setting(name string) string { return everywhere("current_setting('" + name + "', true)") }

func TestSettings(t *testing.T) {
	zone, custom, who := setting("timezone"), setting("app.x"), everywhere("current_user || '/' || session_user")
	sameForAll(t, map[string]script{
		"canonical values": query("SET timezone = 'asia/tokyo'", zone, "SET datestyle = german", setting("datestyle"), "SET work_mem = 2048", setting("work_mem"), "SET TIME ZONE -7", zone, "RESET ALL", zone),
		"bad values":       query("SET timezone = 'nowhere'", "SET nope = 1", "RESET nope", "SET work_mem = 'x'", "SET port = 1", "RESET port", "SET ROLE nobody", "SHOW nope", "SHOW app.x", zone),
		"names of forms":   query("SET transaction = 1", "RESET transaction", `RESET "transaction snapshot"`, `SET "session characteristics" = 1`, zone),
		"lists":            query(`SET search_path = "a b", public, '$user'`, setting("search_path"), "SET SCHEMA 'public'", setting("search_path"), "SET search_path = ''", setting("search_path")),
		"rollback": query("BEGIN", "SET timezone = 'Asia/Tokyo'", zone, "SAVEPOINT a", "SET timezone = 'Europe/Oslo'", zone, "ROLLBACK TO a", zone, "ROLLBACK", zone,
			"SET timezone = 'Asia/Tokyo'; SELECT 1/0", zone),
		"an error undoes": query("BEGIN", "SET timezone = 'Asia/Tokyo'", "SAVEPOINT a", "SET app.x = 1", "SELECT 1/0", "ROLLBACK TO a", custom, "RELEASE a", "SELECT 1/0", "COMMIT", zone),
		"local": query("BEGIN", "SET timezone = 'Asia/Tokyo'", "SET LOCAL timezone = 'Europe/Oslo'", zone, "COMMIT", zone, "SET LOCAL timezone = 'Europe/Oslo'", zone,
			"BEGIN", "SET LOCAL timezone TO DEFAULT", zone, "SET timezone FROM CURRENT", "COMMIT", zone),
		"custom": query(custom, `SET app.x = 'it''s \ é'`, custom, "SET app.x = 007", custom, "SET App.X = MiXed", custom, "SET app.x = -1.50", custom, "SET app.x = on", custom, "SET app.x = 1, 2",
			`SET "app.1" = 'a'`, `SET "app." = 'a'`, `SET app."b c" = 'a'`, "RESET app.x", custom, "BEGIN", "SET app.y = 'a'", "ROLLBACK", setting("app.y"), "RESET app.z", setting("app.z"), `RESET "app."`),
		"an extension's": query("DO $$BEGIN END$$; SET plpgsql.variable_conflict = 'nope'", "DO $$BEGIN END$$; SET plpgsql.variable_conflict = 'USE_COLUMN'", "SHOW plpgsql.variable_conflict"),
		"set_config":     seq(run("SELECT set_config($1, $2, $3)", "app.x", "1", "f"), syncUp, query(custom, "BEGIN", "SELECT set_config('timezone', 'Asia/Tokyo', true)", zone, "COMMIT", zone)),
		"computed names": seq(query("BEGIN"), run("SELECT set_config(e ->> 0, e ->> 1, (e ->> 2)::bool) FROM json_array_elements($1) e",
			`[["App.X", "é", false], ["timezone", "Asia/Tokyo", true], ["role", "guest", true]]`), syncUp,
			query(custom, zone, who, "COMMIT", custom, zone, who, "SELECT set_config('app.' || 'x', v, false) FROM items WHERE k = 2", custom)),
		"set_limit":       query("SET client_min_messages = error", "CREATE EXTENSION IF NOT EXISTS pg_trgm", "SELECT set_limit(0.75)", everywhere("show_limit()")),
		"roles":           query("SET ROLE guest", who, "SELECT * FROM pad", "RESET ALL", who, "SET log_statement = 'all'", "SET ROLE NONE", who, "BEGIN", "SET LOCAL ROLE guest", who, "COMMIT", who),
		"authorization":   query("SET log_min_duration_statement = 12345", "SET SESSION AUTHORIZATION guest", who, setting("log_min_duration_statement"), "SET ROLE postgres", "DISCARD ALL", who),
		"role by a call":  query("SELECT set_config('role', 'guest', false)", who, "RESET ROLE", "BEGIN", "SET ROLE guest", "ROLLBACK", who),
		"characteristics": query("SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY", "DELETE FROM pad WHERE k = 1", "DELETE FROM pad", "BEGIN READ WRITE", "DELETE FROM pad WHERE k < 5", "COMMIT", "RESET ALL"),
		"defaults wait for the next transaction": query("BEGIN", "SET default_transaction_read_only = on", "DELETE FROM pad WHERE k < 5", "COMMIT", "RESET ALL",
			"SET default_transaction_isolation = 'repeatable read'; SHOW transaction_isolation", "SHOW transaction_isolation"),
		"no early snapshot": query("SET work_mem = '1234kB'", "BEGIN", "SHOW work_mem", "SET app.x = 1", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "SHOW transaction_isolation"),
		"encoding":          seq(query("SET client_encoding = latin1", "SELECT chr(233) FROM items WHERE k = 1"), run("SELECT length($1), max($1 || v) FROM items", "\xe9"), syncUp, query("SET NAMES 'utf8'")),
		"timeout":           query("SET statement_timeout = 200", "SELECT pg_sleep(60) FROM items", "RESET statement_timeout"),
		"temporary tables":  query("CREATE TEMP TABLE t AS SELECT 1 AS k", "SELECT 1/0", "SELECT v FROM t JOIN items USING (k)", "DISCARD TEMP", "TABLE t", "CREATE TEMP TABLE t ()", "DISCARD ALL", "TABLE t"),
		"held cursors":      query("DECLARE c CURSOR WITH HOLD FOR SELECT +k FROM items ORDER BY k", "FETCH 2 c", "SELECT 1/0", "FETCH 2 c", "CLOSE c", "FETCH c"),
		"seeds":             query("SELECT setseed(0.5)", "SELECT random()", "SET seed = 0.25", "SELECT random()"),
		"advisory locks":    query("BEGIN", "SELECT pg_advisory_lock(1), pg_advisory_lock(1)", "ROLLBACK", "SELECT pg_advisory_unlock(1)", "SELECT pg_advisory_unlock(1)", "SELECT pg_advisory_unlock(1)"),
	})
}

func TestASettingIsNotChangedUnderAStatementsFeet(t *testing.T) {
	sherd, _ := sides(t)
	p := sherd.connect(t)
	const set, read = "set_config('app.x', 'v1', true)", "FROM items WHERE v = current_setting('app.x', true)"
	for _, text := range []string{
		"WITH s AS (SELECT " + set + ") SELECT k FROM s, (SELECT k " + read + ") i", "SELECT " + set + ", (SELECT k " + read + ")",
		"SELECT k FROM " + set + ", (SELECT k " + read + ") i", "SELECT k " + read + " AND " + set + " IS NOT NULL",
	} {
		require.Equal(t, "0A000", p.ask(text), text)
	}
	require.Equal(t, "v2", p.ask("SELECT set_config('app.x', (SELECT v FROM items WHERE k = 2), true)"))
}

func TestStartUpSettings(t *testing.T) {
	sherd, plain := sides(t)
	options := "&application_name=mine&options=" + strings.ReplaceAll(url.QueryEscape(`-c timezone=asia/tokyo --app.x=a\ b -cwork_mem=2048`), "+", "%20")
	messages := query(setting("app.x"), setting("work_mem"), "SET timezone = 'UTC'", "SET app.x = 'c'", "RESET timezone", "RESET ALL", setting("app.x"), setting("timezone"))
	a, b := &side{url: plain.url + options}, &side{url: sherd.url + options}
	require.Equal(t, a.connect(t).ParameterStatuses, b.connect(t).ParameterStatuses)
	require.Equal(t, a.transcript(t, messages), b.transcript(t, messages))
}

func TestStateStaysWithItsSession(t *testing.T) {
	view := everywhere("concat_ws('|', current_user, session_user, current_setting('timezone'), current_setting('work_mem'), "+
		"coalesce(current_setting('app.secret', true), 'unset'))") + "; SELECT to_regclass('mine'), (SELECT count(*) FROM pg_cursors WHERE name = 'held')"
	onBoth(t, func(t *testing.T, s *side) {
		other := s.connect(t)
		other.ask(`CREATE VIEW sets AS SELECT set_config('timezone', 'Asia/Tokyo', false);
			CREATE FUNCTION sets() RETURNS bool LANGUAGE plpgsql STABLE AS $$BEGIN RETURN set_config('app.secret', 'x', false) = 'x'; END$$;
			CREATE TABLE sets_too AS SELECT 1; GRANT SELECT ON sets_too TO guest;
			ALTER TABLE sets_too ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON sets_too USING (sets() AND set_config('work_mem', '1MB', false) <> '')`)
		defer other.ask("DROP VIEW sets; DROP TABLE sets_too; DROP FUNCTION sets")
		clean := other.ask(view)
		for _, change := range []string{
			"SET ROLE guest", "SET SESSION AUTHORIZATION guest", "SET timezone = 'Asia/Tokyo'", "SET app.secret = 'x'", "SELECT set_config('app.secret', 'x', false)",
			"SELECT set_config('work_mem', '1MB', false)", "DO $$BEGIN SET work_mem = '1MB'; END$$", "BEGIN; SET LOCAL app.secret = 'x'", "CREATE TEMP TABLE mine ()",
			"DECLARE held CURSOR WITH HOLD FOR SELECT 1", "SELECT set_config('app.' || 'secret', 'x', false)",
			"TABLE sets", "SET ROLE guest; TABLE sets_too; RESET ROLE",
		} {
			p := s.connect(t)
			p.ask(change)
			require.NotEqual(t, clean, p.ask(view), change)
			p.ask("COMMIT")
			require.Equal(t, clean, other.ask(view), change)
			require.NoError(t, p.Conn.Close())
			require.Equal(t, clean, s.connect(t).ask(view), change)
		}
	})
}

func TestDatabasesAreApart(t *testing.T) {
	sherd, _ := sides(t)
	pgtest.Exec(t, sherd.url, "CREATE DATABASE second")
	second := sherd.with(t, func(u *url.URL) { u.Path = "/second" })
	pgtest.Exec(t, second.url, "CREATE TABLE items (v int, k int)", "SELECT create_distributed_table('items', 'v')", "INSERT INTO items SELECT i, 1 FROM generate_series(1, 9) i")
	a, b := sherd.connect(t), second.connect(t)
	for range 2 {
		require.Equal(t, "1", a.ask("SELECT count(*) FROM items WHERE k = 1"))
		require.Equal(t, "9", b.ask("SELECT count(*) FROM items WHERE k = 1"))
	}
}

func (s *side) with(t testing.TB, edit func(*url.URL)) *side {
	u, err := url.Parse(s.url)
	require.NoError(t, err)
	edit(u)
	return &side{url: u.String(), oids: s.oids}
}

func TestSettingsDoNotFixTheSnapshot(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		a, b := s.connect(t), s.connect(t)
		a.send(resetScript)
		a.answer()
		a.ask("SET work_mem = '1235kB'")
		a.ask("BEGIN ISOLATION LEVEL REPEATABLE READ")
		a.ask("LOCK items")
		b.ask("UPDATE pad SET v = 1")
		require.Equal(t, "8", a.ask("SELECT sum(v) FROM pad"))
		a.ask("COMMIT")
	})
}

// A back end that has seen a custom parameter cannot serve a session that has not.
func TestCustomSettingsDoNotUseUpConnections(t *testing.T) {
	sherd, _ := sides(t)
	backends := map[string]bool{}
	for range 20 {
		p := sherd.connect(t)
		backends[p.ask("SELECT pid FROM pg_stat_activity WHERE pid = pg_backend_pid()")] = true
		require.Equal(t, "a,a", p.ask("SET app.visitor = 'a';"+setting("app.visitor")))
	}
	require.Less(t, len(backends), 5)
}

func TestOwnSettingsDoNotUseUpConnections(t *testing.T) {
	conn := clustertest.New(t, 1, 0).Connect(t)
	_, err := conn.Exec(t.Context(), "CREATE TABLE t (k int); SELECT create_distributed_table('t', 'k')")
	require.NoError(t, err)
	backends := map[string]bool{}
	for range 20 {
		results, err := conn.PgConn().Exec(t.Context(), "TRUNCATE t; SELECT pg_backend_pid()").ReadAll()
		require.NoError(t, err)
		backends[string(results[1].Rows[0][0])] = true
	}
	require.Less(t, len(backends), 5)
}
