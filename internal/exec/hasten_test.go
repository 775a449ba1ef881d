package exec_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

// Code that catches errors must not be shown a lock time-out that the client has not set.
func TestCodeInBatchesWaitsForLocks(t *testing.T) {
	conn := connect(t, "CREATE TABLE log (k int)", "SELECT create_distributed_table('log', 'k')",
		`CREATE FUNCTION bump(key int) RETURNS void LANGUAGE plpgsql AS $$
		 BEGIN UPDATE t SET v = v + 1 WHERE k = key; EXCEPTION WHEN OTHERS THEN END $$`,
		`CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$
		 BEGIN UPDATE t SET v = v + 1 WHERE k = NEW.k; RETURN NEW; EXCEPTION WHEN OTHERS THEN RETURN NEW; END $$`,
		"CREATE TRIGGER tally AFTER INSERT ON log FOR EACH ROW EXECUTE FUNCTION tally()")
	other := another(t, conn)
	schema := column[string](t, conn, "SELECT current_schema()::text")[0]
	for _, statement := range []string{"SELECT bump($1)", "SELECT " + schema + `."bump" ($1)`, "INSERT INTO log VALUES ($1)"} {
		run(t, other, "UPDATE t SET v = 0", "BEGIN", "UPDATE t SET v = v WHERE k = 6")
		var batch pgx.Batch
		for range 3 { // keys 1 and 6 are on different workers
			batch.Queue(statement, 1)
			batch.Queue(statement, 6)
		}
		done := blockedIn(t, func() (pgconn.CommandTag, error) {
			return pgconn.CommandTag{}, conn.SendBatch(t.Context(), &batch).Close()
		})
		run(t, other, "SELECT pg_sleep(0.1)", "COMMIT")
		require.NoError(t, (<-done).err, statement)
		require.Equal(t, []int{3, 3}, column[int](t, conn, "SELECT v FROM t WHERE k IN (1, 6)"), statement)
	}
}

func TestOnlyBatchesWithoutRoutinesAreHastened(t *testing.T) {
	const guarded = " LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 1; EXCEPTION /* any */ WHEN OTHERS THEN RETURN 0; END'"
	// Another test's operator would count, whatever its schema.
	conn := connectTo(t, clustertest.New(t, 2, 0), "CREATE FUNCTION one(int) RETURNS int"+guarded, "CREATE FUNCTION of_row(t) RETURNS int"+guarded,
		"CREATE FUNCTION of_record(record) RETURNS int"+guarded, "CREATE FUNCTION of_date(date) RETURNS int"+guarded)
	// An attempt runs behind a savepoint, so its rows have another xmin than the transaction's earlier ones.
	hastened := func(value string) bool {
		const xmin = "SELECT xmin::text FROM t WHERE k = 1"
		run(t, conn, "BEGIN", "UPDATE t SET v = 0 WHERE k = 1")
		defer run(t, conn, "ROLLBACK")
		before := column[string](t, conn, xmin)[0]
		var batch pgx.Batch
		for _, key := range []int{1, 6, 1, 6, 1, 6} {
			batch.Queue("UPDATE t SET v = "+value+" WHERE k = $1", key)
		}
		require.NoError(t, conn.SendBatch(t.Context(), &batch).Close(), value)
		return column[string](t, conn, xmin)[0] != before
	}
	for _, c := range []struct{ create, value, drop string }{
		{value: "one(v)"},
		{value: "t.of_row"},
		{value: "(v).one"},
		{value: `(SELECT e.of_record FROM json_each('{"a": 1}') e)`},
		{"CREATE VIEW ones AS SELECT one(1) AS n", "(SELECT n FROM ones)", "DROP VIEW ones"},
		{"ALTER TABLE t ALTER v SET DEFAULT one(1)", "DEFAULT", "ALTER TABLE t ALTER v DROP DEFAULT"},
		{"CREATE OPERATOR !! (FUNCTION = one, RIGHTARG = int)", "!! v", "DROP OPERATOR !! (NONE, int)"},
		{"CREATE CAST (date AS int) WITH FUNCTION of_date AS ASSIGNMENT", "date '2020-01-01'", "DROP CAST (date AS int)"},
		{"CREATE DOMAIN checked AS int CHECK (one(VALUE) = 1)", "checked(v)", "DROP DOMAIN checked"},
		{"CREATE INDEX by_one ON t (one(v))", "v + 1", "DROP INDEX by_one"},
	} {
		require.True(t, hastened("abs(v) + (random() * 0)::int"), c.value)
		run(t, conn, c.create)
		require.False(t, hastened(c.value), c.value)
		run(t, conn, c.drop)
	}
}
