package exec_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"
)

// exchange sends messages and a Sync. It returns the first value of each row, each tag and each SQLSTATE.
func exchange(t *testing.T, conn *pgx.Conn, messages ...pgproto3.FrontendMessage) (replies []string) {
	front := conn.PgConn().Frontend()
	for _, m := range append(messages, &pgproto3.Sync{}) {
		front.Send(m)
	}
	require.NoError(t, front.Flush())
	for {
		m, err := front.Receive()
		require.NoError(t, err)
		switch m := m.(type) {
		case *pgproto3.DataRow:
			replies = append(replies, string(m.Values[0]))
		case *pgproto3.CommandComplete:
			replies = append(replies, string(m.CommandTag))
		case *pgproto3.ErrorResponse:
			replies = append(replies, m.Code)
		case *pgproto3.ReadyForQuery:
			return replies
		}
	}
}

func fetchOne(t *testing.T, conn *pgx.Conn, query string) []string {
	return exchange(t, conn, &pgproto3.Parse{Query: query}, &pgproto3.Bind{DestinationPortal: "p"}, &pgproto3.Execute{Portal: "p", MaxRows: 1})
}

func TestPortalsGoOnWithTheSessionsState(t *testing.T) {
	conn := connect(t, "CREATE FUNCTION began(int) RETURNS timestamptz LANGUAGE plpgsql AS 'BEGIN RETURN now(); END'")
	for value, between := range map[string][]string{
		"current_user = session_user":             {"SET ROLE pg_read_all_data", "SELECT count(*) FROM t", "RESET ROLE"},
		"current_setting('app.step', true) = 'b'": {"SET LOCAL app.step = b"},
		"began(k) = now()":                        {"SELECT count(*) FROM t"},
	} {
		run(t, conn, "BEGIN", "SET LOCAL app.step = a", "SELECT count(*) FROM t")
		fetchOne(t, conn, "SELECT "+value+" FROM t WHERE k < 8 AND v = k")
		run(t, conn, between...)
		require.Equal(t, []string{"t", "t", "t", "t", "t", "t", "SELECT 6"}, exchange(t, conn, &pgproto3.Execute{Portal: "p"}), value)
		run(t, conn, "ROLLBACK")
	}
}

func TestAClosedPortalLetsGoOfItsTables(t *testing.T) {
	conn := connect(t, "BEGIN")
	require.Equal(t, []string{"9"}, fetchOne(t, conn, "SELECT v FROM t WHERE v = (SELECT max(v) FROM t)"))
	exchange(t, conn, &pgproto3.Close{ObjectType: 'P', Name: "p"})
	run(t, conn, "TRUNCATE t", "COMMIT")
}

func TestAPipelineRunsUpToAStatementThatCannotBeRouted(t *testing.T) {
	conn := connect(t, "CREATE TABLE jot (k int)")
	for _, c := range []struct{ first, failing, code string }{
		{"UPDATE t SET v = 0 WHERE k = $1", "UPDATE t SET v = 0 WHERE k = $1", "22P02"},
		{"UPDATE jot SET k = 0 WHERE k = $1", "SELECT nope", "42703"},
	} {
		run(t, conn, "BEGIN", "UPDATE t SET v = 1 WHERE k = 1", "INSERT INTO jot VALUES (1)")
		var messages []pgproto3.FrontendMessage
		for _, step := range [][2]string{{c.first, "1"}, {c.failing, "x"}, {c.first, "1"}} {
			messages = append(messages, &pgproto3.Parse{Query: step[0]}, &pgproto3.Bind{Parameters: [][]byte{[]byte(step[1])}}, &pgproto3.Execute{})
		}
		require.Equal(t, []string{"UPDATE 1", c.code}, exchange(t, conn, messages...))
		run(t, conn, "ROLLBACK")
	}
}
