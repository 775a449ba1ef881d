package txn_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// last runs each statement of a script by itself, and returns the last value that any has given.
func last(t *testing.T, conn *pgx.Conn, script string) (value string) {
	t.Helper()
	for sql := range strings.SplitSeq(script, ";") {
		results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
		require.NoError(t, err, sql)
		for _, row := range results[0].Rows {
			value = string(row[0])
		}
	}
	return value
}

// onWorkers is a query for a parameter's values on all workers.
func onWorkers(name string) string {
	return "SELECT string_agg(DISTINCT current_setting(left('" + name + "', 99 + id)), '/') FROM accounts"
}

func TestStateFollowsTheTransaction(t *testing.T) {
	r := newRig(t)
	t.Run("privileged settings", r.privilegedSettings)
	t.Run("before the snapshot", r.beforeTheSnapshot)
	t.Run("default modes", r.defaultModes)
	t.Run("handover", r.handover)
	t.Run("handover to writes", r.handoverToWrites)
	t.Run("waiver", r.waiverAtCommit)
	t.Run("lost advisory lock", r.lostAdvisoryLock)
	t.Run("commit", r.stateAtCommit)
}

func (r *rig) privilegedSettings(t *testing.T) {
	const replica = "SET session_replication_role = replica"
	shown := onWorkers("session_replication_role")
	pgtest.Exec(t, r.URL, fmt.Sprintf(`CREATE ROLE chief SUPERUSER;
		CREATE FUNCTION in_body() RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN SET LOCAL session_replication_role = replica; RETURN (%[1]s); END $$;
		CREATE FUNCTION in_clause() RETURNS text LANGUAGE plpgsql SECURITY DEFINER %[2]s AS $$ BEGIN RETURN (%[1]s); END $$;
		CREATE FUNCTION as_caller() RETURNS text LANGUAGE plpgsql %[2]s AS $$ BEGIN RETURN (%[1]s); END $$;
		CREATE FUNCTION at_home() RETURNS void LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN %[2]s; END $$`, shown, replica))
	check := func(script, want string) {
		t.Helper()
		require.Equal(t, want, last(t, r.connect(t), script), script)
		require.Equal(t, "origin", last(t, r.connect(t), shown), "the next client, after "+script)
	}
	check("SELECT in_body()", "replica")
	check("SELECT in_body();"+shown, "origin")
	check("BEGIN; SELECT in_body();"+shown+"; COMMIT", "replica")
	check("SELECT in_clause()", "replica")
	check("BEGIN; SELECT in_clause();"+shown+"; COMMIT", "origin")
	check("SELECT at_home();"+shown, "replica")
	check("SELECT at_home(); RESET ALL;"+shown, "origin")
	requireCode(t, "42501", try(r.connect(t), "SELECT as_caller()"))
	requireCode(t, "42501", try(r.connect(t), replica))

	pgtest.Exec(t, r.URL, "GRANT chief TO teller")
	check("SET ROLE chief;"+replica+";"+shown, "replica")
	check("SET ROLE chief;"+replica+"; SET ROLE NONE;"+shown, "replica")
	check("SET ROLE chief; SELECT set_config('session_replication_role', 'replica', false);"+shown, "replica")
	check("SET ROLE chief; BEGIN;"+replica+";"+shown+"; ROLLBACK;"+shown, "origin")
}

func (r *rig) beforeTheSnapshot(t *testing.T) {
	const repeatable = "; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ;"
	for script, want := range map[string]string{
		"SET LOCAL work_mem = '6MB'; LOCK accounts" + repeatable + onWorkers("work_mem"):                                            "6MB",
		"SET LOCAL app.x = 'a''b'; SHOW transaction_isolation" + repeatable + onWorkers("app.x"):                                    "a'b",
		`LOCK accounts; SET LOCAL search_path = "A b", public; SHOW work_mem; LOCK entries` + repeatable + onWorkers("search_path"): `"A b", public`,
	} {
		require.Equal(t, want, last(t, r.connect(t), "BEGIN;"+script+"; COMMIT"), script)
	}

	// The schema change leaves no name cached.
	pgtest.Exec(t, r.URL, "CREATE VIEW listed AS TABLE accounts; GRANT ALL ON listed TO teller")
	reader := r.connect(t)
	last(t, reader, "BEGIN ISOLATION LEVEL REPEATABLE READ; LOCK accounts IN SHARE MODE; SET LOCAL lock_timeout = '1min'")
	last(t, reader, "LOCK branches IN ACCESS SHARE MODE")
	run(t, r.connect(t), "INSERT INTO entries SELECT i, 0, 0 FROM generate_series(1, 9) i")
	require.Equal(t, "9", last(t, reader, "LOCK entries; SELECT count(*) FROM entries; DELETE FROM entries; COMMIT"))
	last(t, reader, "BEGIN; LOCK accounts; LOCK listed; COMMIT")
}

func (r *rig) defaultModes(t *testing.T) {
	level := onWorkers("transaction_isolation")
	conn := r.connect(t)
	require.Equal(t, "read committed", last(t, conn, "BEGIN; SAVEPOINT a; SET default_transaction_isolation = 'repeatable read';"+level+"; ROLLBACK"))
	last(t, conn, "BEGIN; SAVEPOINT a; SET default_transaction_read_only = on; RELEASE a; UPDATE accounts SET balance = 0; ROLLBACK")

	pgtest.Exec(t, r.URL, "ALTER ROLE teller SET default_transaction_isolation = 'repeatable read'")
	newer := r.connect(t)
	require.Equal(t, "read committed", last(t, conn, "BEGIN;"+level+"; COMMIT"))
	pgtest.Exec(t, r.URL, "ALTER ROLE teller RESET default_transaction_isolation")
	require.Equal(t, "repeatable read", last(t, newer, "BEGIN;"+level+"; COMMIT"))
}

// handover delays the last round of a commit, whose lock another transaction has already got.
func (r *rig) handover(t *testing.T) {
	locked, other := r.ids[0][0], r.ids[1][0]
	for _, lock := range []string{fmt.Sprintf("SELECT 1 FROM accounts WHERE id = %d FOR UPDATE", locked), add(locked, 0), "SELECT pg_advisory_xact_lock(1)"} {
		writer, reader := r.connect(t), r.connect(t)
		read := fmt.Sprintf("SELECT balance FROM accounts WHERE id = %d", other)
		want := last(t, writer, "BEGIN;"+add(other, 1)+";"+add(locked, -1)+";"+read)
		if strings.Contains(lock, "advisory") {
			last(t, writer, lock+"; SELECT pg_current_xact_id()")
		}
		held, release := hold(t, r.proxies[1], saying("COMMIT PREPARED"))
		committed := later(writer, "COMMIT")
		<-held
		last(t, reader, "BEGIN;"+lock)
		time.AfterFunc(100*time.Millisecond, release)
		require.Equal(t, want, last(t, reader, read+"; COMMIT"), lock)
		require.NoError(t, <-committed)
	}
}

func (r *rig) lostAdvisoryLock(t *testing.T) {
	write := fmt.Sprintf("UPDATE accounts SET branch = 8 WHERE id = %d", r.ids[2][0])
	for before, after := range map[string]string{add(r.ids[2][0], 0): add(r.ids[2][0], 0), "BEGIN;" + write: "COMMIT"} {
		conn := r.connect(t)
		last(t, conn, "SELECT pg_advisory_lock(7);"+before)
		pgtest.Exec(t, r.HomeURL, "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks WHERE (locktype, classid, objid) = ('advisory', 0, 7)")
		requireCode(t, "57P01", try(conn, after))
	}
	require.Zero(t, r.everywhere(t, "SELECT count(*) FROM accounts WHERE branch = 8"))
}

func (r *rig) stateAtCommit(t *testing.T) {
	conn := r.connect(t)
	last(t, conn, "BEGIN; UPDATE accounts SET branch = 9 WHERE id = 1; DECLARE c CURSOR WITH HOLD FOR SELECT 1 / (i - 5) FROM generate_series(1, 9) i")
	requireCode(t, "22012", try(conn, "COMMIT"))
	require.Equal(t, "1", last(t, conn, "SELECT branch FROM accounts WHERE id = 1"))

	last(t, conn, "SET synchronous_commit = off; BEGIN;"+add(r.ids[0][0], 0)+"; SET LOCAL synchronous_commit = remote_write")
	held, release := hold(t, r.proxies[0], saying("remote_write"))
	committed := later(conn, "COMMIT")
	select {
	case <-held:
		release()
		require.NoError(t, <-committed)
	case <-committed:
		t.Fatal("the worker has not been asked for a durable commit")
	}

	pgtest.Exec(t, r.URL, `CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '%', current_setting('app.x'); END $$;
		CREATE CONSTRAINT TRIGGER tell AFTER INSERT ON entries INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION tell()`)
	for _, end := range []string{"COMMIT", "SET CONSTRAINTS ALL IMMEDIATE"} {
		last(t, conn, "BEGIN; SET LOCAL app.x = early; INSERT INTO entries VALUES (1, 1, 1); SET LOCAL app.x = late")
		require.Equal(t, "late", requireCode(t, "P0001", try(conn, end)))
		run(t, conn, "ROLLBACK")
	}
}
