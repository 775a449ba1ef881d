package routine_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

const definers = `
CREATE ROLE keeper; CREATE ROLE auditor; CREATE ROLE caller LOGIN PASSWORD 'x';
CREATE SCHEMA vault AUTHORIZATION keeper; CREATE SCHEMA api; GRANT ALL ON SCHEMA api TO PUBLIC; SET search_path = api;
CREATE TABLE vault.t (k int, id serial, who text DEFAULT current_user); ALTER TABLE vault.t OWNER TO keeper;
CREATE TABLE audit (k int, what text); ALTER TABLE audit OWNER TO auditor;
CREATE TABLE own (k int); GRANT ALL ON own TO caller;
DO $$ BEGIN PERFORM create_distributed_table(x, 'k') FROM unnest('{vault.t,audit,own}'::regclass[]) x; EXCEPTION WHEN undefined_function THEN END $$;
INSERT INTO vault.t (k) SELECT generate_series(1, 10); INSERT INTO own SELECT generate_series(1, 10);
SET ROLE auditor;
CREATE FUNCTION note(text) RETURNS bigint SECURITY DEFINER SET search_path = api LANGUAGE sql AS $$
  INSERT INTO audit SELECT k, $1 || current_user FROM generate_series(1, 6) k; SELECT count(*) FROM audit $$;
REVOKE ALL ON FUNCTION note FROM PUBLIC; GRANT EXECUTE ON FUNCTION note TO keeper;
SET ROLE keeper;
CREATE FUNCTION total() RETURNS text STABLE SECURITY DEFINER SET search_path = vault LANGUAGE sql AS $$
  SELECT concat_ws(' ', sum(id), min(current_user::text), session_user) FROM t $$;
CREATE FUNCTION fill(n int) RETURNS text SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
  BEGIN INSERT INTO vault.t (k) VALUES (1), (6); PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN END;
  PERFORM api.note('fill');
  INSERT INTO vault.t (k) SELECT generate_series(1, 6);
  RETURN (SELECT count(*) / n || max(who) FROM vault.t);
END $$;
CREATE FUNCTION run(text) RETURNS void SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN EXECUTE $1; END $$;
RESET ROLE`

// callers returns a way to log in as a role that has no right on the tables, on plain PostgreSQL and on a cluster.
func callers(t *testing.T) (logins [2]func() *session) {
	for i, admin := range []string{pgtest.Server(t), clustertest.New(t, 2, 0).URL} {
		require.NotContains(t, connect(t, admin).run(t, definers), "ERROR")
		u, err := url.Parse(clustertest.InSchema(admin, "api"))
		require.NoError(t, err)
		u.User = url.UserPassword("caller", "x")
		logins[i] = func() *session { return connect(t, u.String()) }
	}
	return logins
}

func TestSecurityDefiner(t *testing.T) {
	logins := callers(t)
	native, interpreted := logins[0](), logins[1]()
	for _, statement := range []string{
		"SELECT total(), current_user",
		"SELECT fill(1)",
		"SELECT count(*) FROM vault.t -- error",
		"SELECT note('x') -- error",
		"SET ROLE keeper -- error",
		"BEGIN", "SELECT fill(2), total()", "SELECT DISTINCT current_user FROM own", "SAVEPOINT s", "SELECT fill(0) -- error", "ROLLBACK TO s",
		"SELECT DISTINCT current_user, pg_has_role('keeper', 'MEMBER') FROM own", "SET ROLE keeper -- error", "ROLLBACK",
		"DO $$ BEGIN PERFORM fill(0); EXCEPTION WHEN others THEN RAISE NOTICE '%', (SELECT min(current_user::text) FROM own); END $$",
		"SELECT run('RESET ROLE') -- error",
		"SELECT run('SELECT set_config(''role'', ''none'', true)') -- error",
		"SELECT run('RESET ALL; CREATE TABLE vault.made (k int)')",
		"SELECT tableowner FROM pg_tables WHERE tablename = 'made'",
		"CREATE FUNCTION sneak() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', current_user; RETURN NULL; END $$",
		"CREATE CONSTRAINT TRIGGER sneak AFTER INSERT ON own INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION sneak()",
		"INSERT INTO own VALUES (1); SELECT total()",
		"SELECT count(*) FROM pg_auth_members WHERE member = 'caller'::regrole",
	} {
		want := native.run(t, statement)
		require.Equal(t, strings.HasSuffix(statement, "-- error"), strings.Contains(want, "ERROR"), "%s: %s", statement, want)
		require.Equal(t, want, interpreted.run(t, statement), statement)
	}

	t.Run("sessions do not wait for each other", func(t *testing.T) {
		other := logins[1]()
		require.NotContains(t, interpreted.run(t, "BEGIN; SELECT total()"), "ERROR")
		require.NotContains(t, other.run(t, "SET lock_timeout = '5s'; SELECT total()"), "ERROR")
		require.NotContains(t, interpreted.run(t, "COMMIT"), "ERROR")
	})

	t.Run("an open portal keeps the caller's rights", func(t *testing.T) {
		interpreted.run(t, "BEGIN")
		front := interpreted.conn.Frontend()
		fetch := func(rows uint32) (users []string) {
			front.Send(&pgproto3.Execute{Portal: "p", MaxRows: rows})
			front.Send(&pgproto3.Sync{})
			require.NoError(t, front.Flush())
			for {
				m, err := interpreted.conn.ReceiveMessage(t.Context())
				require.NoError(t, err)
				switch m := m.(type) {
				case *pgproto3.DataRow:
					users = append(users, string(m.Values[0]))
				case *pgproto3.ReadyForQuery:
					return users
				}
			}
		}
		front.Send(&pgproto3.Parse{Query: "SELECT current_user FROM own"})
		front.Send(&pgproto3.Bind{DestinationPortal: "p"})
		require.Equal(t, []string{"caller"}, fetch(1))
		require.Contains(t, interpreted.run(t, "SELECT total()"), "keeper caller")
		require.Equal(t, strings.Repeat("caller", 10), strings.Join(fetch(0), ""))
		interpreted.run(t, "ROLLBACK")
	})

	t.Run("the secret stays one", func(t *testing.T) {
		interpreted.run(t, "SET log_parameter_max_length_on_error = -1; SET debug_print_plan = on; SET client_min_messages = log")
		require.NotContains(t, interpreted.run(t, "SELECT total()"), ":consttype 2950") // a uuid
		require.Contains(t, interpreted.run(t, "RESET ALL; BEGIN READ ONLY; SELECT total()"), "ERROR 0A000 a read-only transaction")
	})
}
