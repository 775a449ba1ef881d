package exec_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestColumnsChangeAfterASnapshot(t *testing.T) {
	const (
		add     = "ALTER TABLE r ADD x int DEFAULT 1"
		changed = "were changed after the transaction took its snapshot (SQLSTATE 40001)"
	)
	for name, c := range map[string]struct{ layout, before, change, statement, want, fails string }{
		"sorted read":        {layout: "by k", change: add, statement: "SELECT r::text FROM (SELECT * FROM r ORDER BY x, v LIMIT 1) r", want: "(1,1,0,1)"},
		"columnar read":      {layout: "columnar", change: add, statement: "SELECT sum(x)::text FROM r", fails: "was altered after the transaction took its snapshot"},
		"renamed column":     {layout: "by k", change: "ALTER TABLE r RENAME k TO key", statement: "SELECT count(*)::text FROM r WHERE key = 1", want: "10"},
		"insert":             {layout: "by k", change: add, statement: "INSERT INTO r VALUES (1, 0, 0, 7), (2, 0, 0, 7), (3, 0, 0, 7) RETURNING x::text", want: "7"},
		"new serial":         {layout: "by k", change: "CREATE SEQUENCE s START 5; ALTER TABLE r ALTER n SET DEFAULT nextval('s')", statement: "INSERT INTO r VALUES (1, 0) RETURNING n::text", want: "5"},
		"local insert":       {layout: "local", change: add, statement: "INSERT INTO r VALUES (1, 0, 0, 7) RETURNING x::text", want: "7"},
		"reference write":    {layout: "reference", change: add, statement: "UPDATE r SET x = 7 RETURNING x::text", fails: changed},
		"dropped, reference": {layout: "reference", change: "ALTER TABLE r DROP n", statement: "UPDATE r SET v = 7 RETURNING v::text", fails: changed},
		"new keys":           {layout: "by k", change: add, statement: "UPDATE r SET k = k + 1, x = 7 RETURNING x::text", fails: changed},
		"pinned session":     {layout: "by k", before: "CREATE TEMP TABLE scratch ()", change: add, statement: "SELECT min(x)::text FROM r", fails: changed},
		"undone change":      {layout: "reference", change: "BEGIN; ALTER TABLE r DROP n; ROLLBACK", statement: "UPDATE r SET n = 7 RETURNING n::text", want: "7"},
	} {
		t.Run(name, func(t *testing.T) {
			url, _ := newSchema(t)
			pgtest.Exec(t, url, create("r", c.layout))
			conn := pgtest.Connect(t, url)
			run(t, conn, c.before, "BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT")
			pgtest.Exec(t, url, c.change)
			rows, _ := conn.Query(t.Context(), c.statement)
			got, err := pgx.CollectRows(rows, pgx.RowTo[string])
			if c.fails != "" {
				require.ErrorContains(t, err, c.fails)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got[0])
		})
	}
}
