package routine_test

import (
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestUnreadRowsLeaveNoWrites(t *testing.T) {
	t.Parallel()
	c := clustertest.New(t, 2, 0)
	pgtest.Exec(t, c.URL, tables, "SELECT create_distributed_table('t', 'k'), create_distributed_table('log', 'k')",
		"CREATE FUNCTION note(int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log (k) VALUES ($1); RETURN $1; END $$",
		"CREATE FUNCTION bump(int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (0, $1 + 1); RETURN $1; END $$",
		"CREATE FUNCTION size(int) RETURNS int LANGUAGE sql AS 'SELECT count(*) + $1 FROM t'")
	loop := func(query, body string) string {
		return "DO $$ DECLARE x int; BEGIN FOR x IN " + query + " LOOP " + body + "; END LOOP; END $$"
	}
	const rows = " FROM generate_series(1, 8) i"
	const refused = -1
	s := connect(t, c.URL)
	for statement, written := range map[string]int{
		"DECLARE c CURSOR FOR SELECT note(i)" + rows + "; FETCH 2 FROM c": refused,
		"DECLARE c CURSOR FOR SELECT bump(i)" + rows + "; FETCH 2 FROM c": refused,
		"DECLARE c CURSOR FOR SELECT size(i)" + rows + "; FETCH 2 FROM c": 0,
		"DECLARE c CURSOR FOR SELECT * FROM note(1); FETCH 2 FROM c":      1,

		loop("SELECT note(i)"+rows, "EXIT"):                                    refused,
		loop("SELECT bump(i)"+rows, "RETURN"):                                  refused,
		loop("SELECT note(i)"+rows, "EXIT WHEN x = 8"):                         8,
		loop("SELECT size(i)"+rows, "EXIT"):                                    0,
		loop("INSERT INTO loc (n) SELECT note(i)"+rows+" RETURNING n", "EXIT"): 8,
	} {
		got := s.run(t, statement)
		if written == refused {
			require.Contains(t, got, "ERROR 0A000", statement)
		} else {
			require.NotContains(t, got, "ERROR", statement)
		}
		require.Contains(t, s.run(t, "DELETE FROM log"), "DELETE "+strconv.Itoa(max(written, 0))+"\n", statement)
	}

	front := pgtest.Connect(t, c.URL).PgConn().Frontend()
	for limit, want := range map[uint32]string{2: "0A000 0", 8: " 8", 9: " 8"} {
		front.Send(&pgproto3.Parse{Query: "SELECT note(i)" + rows})
		front.Send(&pgproto3.Bind{})
		front.Send(&pgproto3.Execute{MaxRows: limit})
		front.Send(&pgproto3.Sync{})
		require.NoError(t, front.Flush())
		code := ""
		for ready := false; !ready; {
			m, err := front.Receive()
			require.NoError(t, err)
			if e, failed := m.(*pgproto3.ErrorResponse); failed {
				code = e.Code
			}
			_, ready = m.(*pgproto3.ReadyForQuery)
		}
		require.Equal(t, want, code+" "+pgtest.Value(t, c.URL, "WITH d AS (DELETE FROM log RETURNING k) SELECT count(*) FROM d"), "limit %d", limit)
	}
}

// PostgreSQL runs these. Sherd cannot give the same answer, and no handler may hide that.
func TestRefusalsPassHandlers(t *testing.T) {
	t.Parallel()
	cluster := clustertest.Shared(t, 2)
	s := connect(t, clustertest.InSchema(cluster.URL, cluster.NewSchema(t)))
	require.NotContains(t, s.run(t, tables+"; SELECT create_distributed_table('t', 'k')"), "ERROR")
	s.run(t, "CREATE FUNCTION keep(int) RETURNS int LANGUAGE sql AS 'INSERT INTO loc (n) VALUES ($1) RETURNING n'")
	for body, want := range map[string]string{
		"FOR r IN SELECT nextval('loc_id_seq') FROM generate_series(1, 5) LOOP EXIT; END LOOP":             "for each row",
		"FOR r IN SELECT keep(i) FROM generate_series(1, 5) i LOOP EXIT; END LOOP":                         "for each row",
		"DECLARE c refcursor; BEGIN OPEN c FOR DELETE FROM t RETURNING id; END":                            "only for a query",
		"SELECT ARRAY[ROW(1, 2)] AS a INTO r; PERFORM to_json(r)":                                          "whose fields are not known",
		"SELECT (SELECT ROW(1, 2)) AS a INTO r; EXECUTE 'SELECT to_json($1)' USING r":                      "whose fields are not known",
		"SELECT 'abs(int)'::regprocedure::regproc AS p INTO r; PERFORM r.p::regprocedure":                  "whose name is ambiguous",
		"FOR r IN SELECT nextval('loc_id_seq') / (3 - i) FROM generate_series(1, 5) i LOOP EXIT; END LOOP": "fails on a later row",
	} {
		got := s.run(t, "DO $$ DECLARE r record; BEGIN PERFORM FROM t; "+body+"; EXCEPTION WHEN others THEN END $$")
		require.Contains(t, got, "ERROR 0A000", body)
		require.Contains(t, got, want, body)
	}
}
