package exec_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCodeOnTheHomeNodeSetsTheTransactionsTime(t *testing.T) {
	conn := connect(t, "CREATE FUNCTION began(bigint) RETURNS timestamptz LANGUAGE plpgsql AS 'BEGIN RETURN now(); END'",
		"CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.updated := now(); RETURN NEW; END'",
		"CREATE TABLE log (k int, created timestamptz DEFAULT now(), updated timestamptz)",
		"CREATE TRIGGER stamp BEFORE INSERT ON log FOR EACH ROW EXECUTE FUNCTION stamp()")
	require.Equal(t, []bool{true}, column[bool](t, conn, "INSERT INTO log SELECT count(*) FROM t RETURNING created = updated"))

	run(t, conn, "BEGIN", "DECLARE c CURSOR FOR SELECT began(k) = now() FROM (SELECT row_number() OVER () FROM t) s (k)")
	require.Equal(t, []bool{true, true}, column[bool](t, conn, "FETCH 2 FROM c"))

	run(t, conn, "ROLLBACK", "BEGIN", "DO 'BEGIN INSERT INTO log VALUES (0); END'")
	require.Equal(t, []int{1000}, column[int](t, conn, "SELECT count(*) FROM t, log WHERE log.created = now()"))
	run(t, conn, "ROLLBACK")
}
