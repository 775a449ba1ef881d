package server_test

import (
	"errors"
	"io"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
	"sherd/internal/scram"
)

func (s *side) as(t testing.TB, role, password string) *side {
	return s.with(t, func(u *url.URL) { u.User = url.UserPassword(role, password) })
}

// refusal returns the SQLSTATE with which a login fails.
func (s *side) refusal(t testing.TB) string {
	t.Helper()
	_, err := pgconn.Connect(t.Context(), s.url)
	e, ok := errors.AsType[*pgconn.PgError](err)
	require.True(t, ok, "%v", err)
	require.Equal(t, "FATAL", e.Severity)
	return e.Code
}

func TestLogin(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		pgtest.Exec(t, s.url, "CREATE ROLE ann LOGIN PASSWORD 'sécret' IN ROLE guest", "CREATE ROLE blank LOGIN")
		ann, who := s.as(t, "ann", "sécret"), everywhere("session_user || '/' || current_setting('is_superuser')")
		first := ann.connect(t)
		require.Equal(t, "ann/off,ann/off", first.ask(who))
		for _, statement := range []string{"TABLE pad", "SET ROLE postgres", "SET SESSION AUTHORIZATION postgres", "SELECT set_config('role', 'postgres', false)"} {
			require.Equal(t, "42501", first.ask(statement), statement)
		}

		// Pooled connections of the role exist by now, and must not let anyone in.
		require.Equal(t, "28P01", s.as(t, "ann", "wrong").refusal(t))
		require.Equal(t, "28P01", s.as(t, "nobody", "wrong").refusal(t))
		require.Equal(t, "28P01", s.as(t, "blank", "wrong").refusal(t))
		require.Equal(t, "3D000", ann.with(t, func(u *url.URL) { u.Path = "/nowhere" }).refusal(t))
		require.Equal(t, "55000", ann.with(t, func(u *url.URL) { u.Path = "/template0" }).refusal(t))
		require.Equal(t, "42704", (&side{url: ann.url + "&nope=1"}).refusal(t))
		require.Equal(t, "42501", (&side{url: ann.url + "&log_statement=none"}).refusal(t))
		require.Equal(t, "42501", (&side{url: ann.url + "&role=postgres"}).refusal(t))
		database := pgtest.Value(t, s.url, "SELECT current_database()")
		for _, c := range []struct{ do, code, undo string }{
			{"ALTER ROLE ann NOLOGIN", "28000", "ALTER ROLE ann LOGIN"},
			{"ALTER ROLE ann VALID UNTIL '2001-01-01'", "28P01", "ALTER ROLE ann VALID UNTIL 'infinity'"},
			{"REVOKE CONNECT ON DATABASE " + database + " FROM public", "42501", "GRANT CONNECT ON DATABASE " + database + " TO public"},
			{"ALTER ROLE ann CONNECTION LIMIT 0", "53300", "ALTER ROLE ann CONNECTION LIMIT -1"},
		} {
			pgtest.Exec(t, s.url, c.do)
			require.Equal(t, c.code, ann.refusal(t), c.do)
			pgtest.Exec(t, s.url, c.undo)
			require.Equal(t, "ann/off,ann/off", ann.connect(t).ask(who), c.undo)
		}

		require.Empty(t, first.ask("ALTER ROLE ann PASSWORD 'new'"))
		require.Equal(t, "28P01", ann.refusal(t))
		require.Equal(t, "ann/off,ann/off", first.ask(who), "a session outlives its password")
		pgtest.Exec(t, s.url, "ALTER ROLE ann SET work_mem = '3MB'")
		require.Equal(t, "3MB,3MB", s.as(t, "ann", "new").connect(t).ask(setting("work_mem")))
	})
}

func TestASessionNeverBecomesAnotherRole(t *testing.T) {
	sherd, _ := sides(t)
	for _, removal := range []string{"DROP ROLE heir", "ALTER ROLE heir RENAME TO former"} {
		pgtest.Exec(t, sherd.url, "CREATE ROLE heir LOGIN PASSWORD 'old'")
		old := sherd.as(t, "heir", "old").connect(t)
		pgtest.Exec(t, sherd.url, removal, "CREATE ROLE heir LOGIN SUPERUSER PASSWORD 'new'")
		require.Equal(t, "12", sherd.as(t, "heir", "new").connect(t).ask("SELECT count(*) FROM items"))
		old.send(query("SELECT count(*) FROM items"))
		require.Contains(t, strings.Join(old.rest(), " "), "28P01", removal)
		pgtest.Exec(t, sherd.url, "DROP ROLE IF EXISTS heir, former")
	}
}

// psql's \password sends a verifier, from which the coordinator learns no keys.
func TestASessionOutlivesAHashedPassword(t *testing.T) {
	verifier, _, err := scram.NewVerifier("new")
	require.NoError(t, err)
	onBoth(t, func(t *testing.T, s *side) {
		pgtest.Exec(t, s.url, "CREATE ROLE hasty LOGIN PASSWORD 'old' IN ROLE guest")
		p := s.as(t, "hasty", "old").connect(t)
		require.Equal(t, "12", p.ask("SELECT count(*) FROM items"))
		require.Empty(t, p.ask("ALTER ROLE hasty PASSWORD '"+verifier.String()+"'"))
		require.Equal(t, "12", p.ask("SELECT count(*) FROM items"))
		require.Equal(t, "28P01", s.as(t, "hasty", "old").refusal(t))
	})
}

func TestStartUpPackets(t *testing.T) {
	startup := func(version uint32, body string) string { return int4(uint32(8+len(body)), version) + body }
	onBoth(t, func(t *testing.T, s *side) {
		exchange := func(packet string) *peer {
			socket := s.dial(t)
			_, err := io.WriteString(socket, packet)
			require.NoError(t, err)
			return &peer{&pgconn.HijackedConn{Conn: socket, Frontend: pgproto3.NewFrontend(socket, socket)}, t, s}
		}
		for packet, code := range map[string]string{
			startup(3<<16, "\x00"):                     "28000",
			startup(4<<16, "user\x00postgres\x00\x00"): "0A000",
			startup(3<<16, "user\x00postgres\x00"):     "08P01",
		} {
			require.Equal(t, code, exchange(packet).answer())
		}
		for _, packet := range []string{int4(3), int4(1 << 30), "GET / HTTP/1.1\r\n\r\n"} {
			require.NotContains(t, exchange(packet).rest(), "AuthenticationSASL")
		}
		p := exchange(startup(3<<16|9, "user\x00postgres\x00_pq_.new\x001\x00\x00"))
		require.Equal(t, []string{"NegotiateProtocolVersion", "AuthenticationSASL"}, p.until("Auth"))
		p.send(query("SELECT 1"))
		require.Equal(t, "08P01", p.answer(), "a query before the password")
	})
}
