package txn_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// tagOf runs statements, as one pipeline if there are several, and returns the tag of the first that starts with verb.
func tagOf(t *testing.T, conn *pgx.Conn, script, verb string) string {
	t.Helper()
	var results []*pgconn.Result
	var err error
	if statement, data, copies := strings.Cut(script, "\n"); copies {
		tag, err := conn.PgConn().CopyFrom(t.Context(), strings.NewReader(data), statement)
		require.NoError(t, err)
		return tag.String()
	} else if strings.Contains(script, ";") {
		var batch pgconn.Batch
		for sql := range strings.SplitSeq(script, ";") {
			batch.ExecParams(sql, nil, nil, nil, nil)
		}
		results, err = conn.PgConn().ExecBatch(t.Context(), &batch).ReadAll()
	} else {
		results, err = conn.PgConn().Exec(t.Context(), script).ReadAll()
	}
	require.NoError(t, err)
	for _, result := range results {
		if tag := result.CommandTag.String(); strings.HasPrefix(tag, verb) {
			return tag
		}
	}
	return ""
}

// A commit has freed its lock on one worker, and its new row :new is not yet visible on another.
func (r *rig) handoverToWrites(t *testing.T) {
	pgtest.Exec(t, r.URL, `
		CREATE TABLE boxes (account int, n int, v int, PRIMARY KEY (account, n));
		CREATE TABLE notes (account int, box int DEFAULT 1, v int, FOREIGN KEY (account, box) REFERENCES boxes, PRIMARY KEY (account));
		CREATE TABLE tallied (account int PRIMARY KEY);
		CREATE TABLE policed (account int);
		CREATE TABLE stamped (account int PRIMARY KEY, at timestamptz);
		SELECT create_distributed_table(t::regclass, 'account') FROM unnest('{boxes, notes, tallied, policed, stamped}'::text[]) t;
		CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN IF EXISTS (SELECT FROM boxes WHERE account = NEW.account AND n = 1) THEN RETURN NEW; END IF; RETURN NULL; END $$;
		CREATE TRIGGER tally BEFORE INSERT ON tallied FOR EACH ROW EXECUTE FUNCTION tally();
		CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.at := clock_timestamp(); RETURN NEW; END $$;
		CREATE TRIGGER stamp BEFORE UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION stamp();
		ALTER TABLE policed ENABLE ROW LEVEL SECURITY;
		CREATE POLICY boxed ON policed USING (EXISTS (SELECT FROM boxes WHERE boxes.account = policed.account AND n = 1));
		GRANT ALL ON boxes, notes, tallied, policed, stamped TO teller`)
	locked, other := r.ids[0][0], r.ids[1][0]
	fill := strings.NewReplacer(":new", fmt.Sprintf("account = %d AND n = 1", other), ":other", fmt.Sprint(other), ":locked", fmt.Sprint(locked)).Replace
	const update = "UPDATE boxes SET v = 1 WHERE :new"
	writer, follower := r.connect(t), r.connect(t)
	last(t, writer, fill("INSERT INTO boxes VALUES (:other, 0); INSERT INTO stamped VALUES (:other)"))
	lock := add(locked, 0)
	for _, c := range []struct {
		lock, write, want string
		unhindered        bool
	}{
		{lock: lock, write: update, want: "UPDATE 1"},
		{lock: lock, write: "DELETE FROM boxes WHERE :new RETURNING v", want: "DELETE 1"},
		{lock: lock, write: "DELETE FROM boxes WHERE account = :other AND n > 0", want: "DELETE 1"},
		{lock: lock, write: "UPDATE boxes SET v = 1 WHERE account = :other AND n IN (0, 1)", want: "UPDATE 2"},
		{lock: lock, write: "UPDATE boxes SET v = 1 WHERE account = :other AND n = 2", want: "UPDATE 0"},
		{lock: lock, write: "INSERT INTO notes VALUES (:other)", want: "INSERT 0 1"},
		{lock: lock, write: "COPY notes (account) FROM STDIN\n:other", want: "COPY 1"},
		{lock: "INSERT INTO notes VALUES (:other, 0);" + lock, write: "UPDATE notes SET box = 1 WHERE account = :other", want: "UPDATE 1"},
		{lock: lock, write: "INSERT INTO tallied VALUES (:other)", want: "INSERT 0 1"},
		{lock: lock, write: "INSERT INTO policed VALUES (:other)", want: "INSERT 0 1"},
		{lock: lock, write: update + "; DELETE FROM boxes WHERE account = :other AND n = 0", want: "UPDATE 1"},
		{lock: "SELECT 1", write: "INSERT INTO boxes VALUES (:locked, 0);" + update, want: "UPDATE 1"},
		{lock: lock + " AND branch < 0", write: update, want: "UPDATE 1"},
		{lock: "INSERT INTO accounts VALUES (:locked, 0, 0) ON CONFLICT DO NOTHING", write: "SELECT FROM boxes WHERE :new", want: "SELECT 1"},
		{lock: lock, write: add(other, 0), want: "UPDATE 1", unhindered: true},
		{lock: lock, write: "UPDATE stamped SET at = NULL WHERE account = :other", want: "UPDATE 1", unhindered: true},
		{lock: lock, write: entry(other, 0), want: "INSERT 0 1", unhindered: true},
	} {
		t.Log(c.lock, c.write)
		last(t, writer, fill("BEGIN; INSERT INTO boxes VALUES (:other, 1);"+lock))
		held, release := hold(t, r.proxies[1], saying("COMMIT PREPARED"))
		committed := later(writer, "COMMIT")
		<-held
		last(t, follower, fill("BEGIN;"+c.lock))
		if !c.unhindered {
			time.AfterFunc(100*time.Millisecond, release)
		}
		begun := time.Now()
		verb, _, _ := strings.Cut(c.want, " ")
		require.Equal(t, c.want, tagOf(t, follower, fill(c.write), verb))
		require.Less(t, time.Since(begun), 1500*time.Millisecond, "it has waited until the commit was in doubt")
		release()
		require.NoError(t, <-committed)
		last(t, follower, "ROLLBACK; DELETE FROM boxes WHERE n = 1")
	}
}

func (r *rig) waiverAtCommit(t *testing.T) {
	pgtest.Exec(t, r.URL, "ALTER TABLE accounts ADD CONSTRAINT known CHECK (branch >= 0) NOT VALID")
	const waive = "BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SELECT sherd.waive_checks(cluster, 'accounts') FROM sherd.identity;"
	worker := r.workers[0]
	requireCode(t, "55000", try(worker, waive+"COMMIT"))
	requireCode(t, "55000", try(worker, waive+"PREPARE TRANSACTION 'waived'"))
	run(t, worker, waive+"SELECT sherd.reinstate_checks(); COMMIT")
	requireCode(t, "23514", try(worker, "UPDATE accounts SET branch = -1"))
}
