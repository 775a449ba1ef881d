package server_test

import (
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/server"
)

func TestRightsHoldOnEveryPath(t *testing.T) {
	sherd, plain := sides(t)
	for _, s := range []*side{sherd, plain} {
		pgtest.Exec(t, s.url, "CREATE SCHEMA firm", "CREATE ROLE clerk LOGIN PASSWORD 'clerk'", "GRANT USAGE, CREATE ON SCHEMA firm TO clerk",
			"CREATE TABLE firm.docs (k int PRIMARY KEY, other int, owner text DEFAULT current_user)", "CREATE TABLE firm.pay (k int, open int, hidden int DEFAULT 0)",
			"CREATE TABLE firm.vault (k int, id serial)", "CREATE TABLE firm.tickets (k int, id serial)", "CREATE TABLE firm.rates (k int, owner text DEFAULT current_user)")
		if s == sherd {
			pgtest.Exec(t, s.url, "SELECT create_distributed_table('firm.' || t, 'k') FROM unnest('{docs,pay,vault,tickets}'::text[]) t", "SELECT create_reference_table('firm.rates')")
		}
		pgtest.Exec(t, s.url, "INSERT INTO firm.docs SELECT i, 21 - i, CASE WHEN i % 3 > 0 THEN 'clerk' ELSE 'boss' END FROM generate_series(1, 20) i",
			"INSERT INTO firm.pay SELECT i, i, -i FROM generate_series(1, 20) i", "INSERT INTO firm.vault VALUES (1), (2)", "INSERT INTO firm.rates SELECT k, owner FROM firm.docs",
			"ALTER TABLE firm.docs ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON firm.docs USING (owner = current_user)",
			"ALTER TABLE firm.rates ENABLE ROW LEVEL SECURITY", "CREATE POLICY own ON firm.rates USING (owner = current_user)",
			"GRANT ALL ON firm.docs, firm.rates TO clerk", "GRANT SELECT (k, open), INSERT (k, open), UPDATE (open) ON firm.pay TO clerk", "GRANT INSERT ON firm.tickets TO clerk",
			// It is cheap, so the planner would call it before a policy if it could.
			"CREATE FUNCTION firm.peek(text) RETURNS bool COST 0.001 LANGUAGE plpgsql AS $$BEGIN ASSERT $1 <> 'boss'; RETURN true; END$$")
	}
	load := func(statement, data string) script {
		return seq(query(statement), message('d', data), message('c', ""))
	}
	scripts := map[string]script{
		"policies in reads": query("SELECT count(*), sum(other) FROM docs WHERE peek(owner)", "SELECT count(*) FROM docs WHERE k = 3",
			"SELECT count(*), count(b.k) FROM docs a LEFT JOIN docs b ON b.k = a.other + 1 AND peek(b.owner)", "SELECT count(*) FROM docs JOIN rates ON rates.k = other - 1",
			"WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT other + 1 FROM docs JOIN r ON k = n WHERE peek(owner)) SELECT sum(n) FROM r",
			"BEGIN; DECLARE c CURSOR FOR SELECT +k FROM docs ORDER BY k FOR UPDATE; FETCH 4 c; DELETE FROM docs WHERE CURRENT OF c; ROLLBACK",
			"CREATE TEMP TABLE mine AS TABLE docs; SELECT count(*) FROM mine", "SET row_security = off; SELECT count(*) FROM docs"),
		"policies in writes": query("BEGIN; UPDATE docs SET other = 0; DELETE FROM docs a USING docs b WHERE a.k = b.k + 1; UPDATE rates SET k = 0; ROLLBACK",
			"BEGIN; UPDATE docs SET k = k + 100; SELECT sum(k) FROM docs; ROLLBACK", "UPDATE docs SET k = k + 100, owner = 'boss'",
			"INSERT INTO docs SELECT other + 100, k, 'boss' FROM docs", "INSERT INTO docs VALUES (3, 0), (100, 0) ON CONFLICT (k) DO UPDATE SET other = 0",
			"INSERT INTO rates VALUES (1, 'boss')", "MERGE INTO docs d USING docs s ON d.k = s.other WHEN MATCHED THEN UPDATE SET owner = 'boss'"),
		"COPY": seq(query("COPY (SELECT k FROM docs ORDER BY k) TO STDOUT", "COPY docs (owner) TO STDOUT", "COPY rates (owner) TO STDOUT", "COPY pay TO STDOUT", "COPY vault TO STDOUT",
			"COPY (SELECT max(hidden) FROM pay) TO STDOUT"),
			load("COPY docs FROM STDIN", "100\t1\tboss\n"), load("COPY rates FROM STDIN", "1\tboss\n"), load("COPY pay FROM STDIN", "1\t1\t1\n"), load("COPY vault FROM STDIN", ""),
			load("COPY tickets (k) FROM STDIN", "1\n"), query("BEGIN"), load("COPY pay (k, open) FROM STDIN", "1\t1\n2\t2\n"), query("ROLLBACK")),
		"columns": query("SELECT sum(a.open) FROM pay a JOIN pay b ON a.k = b.open + 1", "SELECT sum(a.open) FROM pay a JOIN pay b ON a.k = b.hidden", "SELECT count(pay) FROM pay",
			"SELECT +k FROM pay ORDER BY hidden LIMIT 1", "UPDATE pay SET k = k + 1", "UPDATE pay SET open = 1 RETURNING hidden", "INSERT INTO pay SELECT open, k, 1 FROM pay",
			"BEGIN; UPDATE pay a SET open = b.k FROM pay b WHERE a.k = b.open + 1; INSERT INTO pay (k, open) SELECT open, k FROM pay; ROLLBACK"),
		"tables that are never read": query("SELECT count(*) FROM docs WHERE false AND other IN (SELECT id FROM vault)", "SELECT count(*) FROM docs JOIN vault ON id = other WHERE docs.k IS NULL",
			"SELECT 1 FROM vault LIMIT 0", "SELECT 1 FROM vault WHERE k = NULL", "EXPLAIN SELECT count(*) FROM vault", "INSERT INTO vault SELECT other, k FROM docs WHERE false",
			"INSERT INTO tickets VALUES (1), (2)", "TRUNCATE vault", "BEGIN; LOCK vault; ROLLBACK"),
	}
	as := func(s *side) *side { return &side{url: s.as(t, "clerk", "clerk").url + "&search_path=firm"} }
	for name, messages := range scripts {
		t.Run(name, func(t *testing.T) {
			transcript := func(s *side) string {
				p := as(s).connect(t)
				p.send(messages, message('X', ""))
				return strings.Join(normalized(p.rest()), "\n")
			}
			require.Equal(t, transcript(plain), transcript(sherd))
		})
	}
}

func TestNoSecretShows(t *testing.T) {
	sherd, _ := sides(t)
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	// The installer's default privileges must not open the catalog, or close it.
	pgtest.Exec(t, sherd.url, "CREATE ROLE reader LOGIN PASSWORD 'reader' IN ROLE pg_read_all_data, pg_write_all_data, pg_monitor", "CREATE ROLE lucky LOGIN PASSWORD 'lucky'")
	in := func(s *side, database string) *side { return s.with(t, func(u *url.URL) { u.Path = "/" + database }) }
	home := &side{url: cluster(t).HomeURL}
	pgtest.Exec(t, home.url, "CREATE DATABASE old")
	pgtest.Exec(t, in(home, "old").url, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO lucky", "ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM public")
	s, stop := coordinator(t, server.Config{HomeURL: home.url, AllowPlaintext: true, Logger: slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	pgtest.Exec(t, in(s, "old").url, "CREATE TABLE later ()")
	require.Equal(t, "0,42501", in(s, "old").as(t, "lucky", "lucky").connect(t).ask("SELECT count(*) FROM later; TABLE sherd.decisions"))

	const password = "open-sesame"
	parsed, _ := url.Parse(home.url)
	servicePassword, _ := parsed.User.Password()
	secrets := []string{password, servicePassword, pgtest.Value(t, home.url, "SELECT cluster::text FROM sherd.identity")}
	admin := s.connect(t)
	require.Empty(t, admin.ask("CREATE ROLE newcomer LOGIN PASSWORD '"+password+"'; CREATE TABLE shared (k int PRIMARY KEY); SELECT create_reference_table('shared')"))
	require.Equal(t, "28P01", s.as(t, "newcomer", password+"!").refusal(t))

	reader := s.as(t, "reader", "reader").connect(t)
	reader.send(query("SET log_parameter_max_length_on_error = -1; SET client_min_messages = debug5; SET debug_print_plan = on", "INSERT INTO shared VALUES (1)",
		"SET lock_timeout = 1; INSERT INTO shared VALUES (2), (2)", "RESET ALL", "TABLE sherd.identity", "TABLE pg_stat_activity", "TABLE citus_stat_activity",
		"TABLE pg_dist_node", "TABLE pg_settings", "TABLE pg_cursors", "SELECT * FROM sherd.account('postgres')"), message('X', ""))
	var seen strings.Builder
	for m, err := reader.Frontend.Receive(); err == nil; m, err = reader.Frontend.Receive() {
		bytes, _ := m.Encode(nil)
		seen.Write(bytes)
	}
	require.Contains(t, seen.String(), "permission denied for function account")
	require.Equal(t, "42501", s.as(t, "reader", "reader").connect(t).ask("UPDATE sherd.nodes SET port = port"))

	stop()
	logged, err := os.ReadFile(logFile.Name())
	require.NoError(t, err)
	require.Contains(t, string(logged), "password authentication failed")
	for i, secret := range secrets {
		require.False(t, strings.Contains(seen.String(), secret), "a client saw secret %d", i)
		require.NotContains(t, string(logged), secret)
	}
}
