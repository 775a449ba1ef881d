package exec_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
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
