package reference_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func (p *pair) newSession() *pgx.Conn {
	return pgtest.Connect(p.t, clustertest.InSchema(p.cluster.URL, p.schema))
}

func TestWritersWaitOnlyForRows(t *testing.T) {
	p := newPair(t, `CREATE TABLE r (id int PRIMARY KEY, n int); INSERT INTO r VALUES (1, 0), (2, 0); CREATE TABLE r2 (n int);
		CREATE ROLE editor; GRANT USAGE ON SCHEMA @schema TO editor; GRANT SELECT, UPDATE ON r TO editor; GRANT INSERT ON r2 TO editor`)
	other := p.newSession()
	require.Equal(t, "SET", outcome(t, other, "SET ROLE editor; SET lock_timeout = '300ms'"))
	p.run("SET ROLE editor; BEGIN; UPDATE r SET n = 1 WHERE id = 1; INSERT INTO r2 VALUES (1)")
	require.Equal(t, pgerrcode.LockNotAvailable, outcome(t, other, "UPDATE r SET n = 2 WHERE id = 1"))
	const beside = "SET lock_timeout = '20s'; UPDATE r SET n = 2 WHERE id = 2; INSERT INTO r2 VALUES (1)"
	require.Equal(t, outcome(t, p.oracle, beside), outcome(t, other, beside))
	p.run("COMMIT")
	p.requireSame("both writers")
}

func TestConcurrentWritersKeepCopiesEqual(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int PRIMARY KEY, n bigint); INSERT INTO r VALUES (1, 0)")
	var writers errgroup.Group
	for range 4 {
		conn := p.newSession()
		writers.Go(func() (err error) {
			for i := 0; i < 25 && err == nil; i++ {
				_, err = conn.Exec(t.Context(), "UPDATE r SET n = n + 1")
			}
			return err
		})
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, "UPDATE 1", outcome(t, p.plain, "UPDATE r SET n = 100"))
	p.requireSame("the writers")
}

func TestRandomConcurrentWritersKeepCopiesEqual(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int PRIMARY KEY, u int UNIQUE, n int DEFAULT 0); CREATE TABLE r2 (a int, b int)")
	forms := []string{
		"INSERT INTO r VALUES (%d, %d) ON CONFLICT (id) DO UPDATE SET n = r.n + 1",
		"UPDATE r SET id = %d WHERE id = %d",
		"UPDATE r SET u = %d WHERE id = %d",
		"DELETE FROM r WHERE id = %[1]d; INSERT INTO r VALUES (%[1]d, %[2]d)",
		"DELETE FROM r WHERE id = %d AND u <> %d",
		"INSERT INTO r2 SELECT %d / 3, %d / 3 FROM generate_series(1, 2)",
		"DELETE FROM r2 WHERE ctid = (SELECT ctid FROM r2 WHERE a < %d AND b < %d ORDER BY random() LIMIT 1)",
		"UPDATE r2 SET a = %d / 3 WHERE b = %d",
	}
	ordinary := []string{pgerrcode.UniqueViolation, pgerrcode.DeadlockDetected}
	var writers errgroup.Group
	for seed := range uint64(6) {
		conn, random := p.newSession(), rand.New(rand.NewPCG(seed, 1))
		writers.Go(func() error {
			for range 60 {
				statement := fmt.Sprintf(forms[random.IntN(len(forms))], random.IntN(5), random.IntN(5))
				_, err := conn.Exec(t.Context(), statement)
				if e, ok := errors.AsType[*pgconn.PgError](err); err != nil && (!ok || !slices.Contains(ordinary, e.Code)) {
					return fmt.Errorf("%s: %w", statement, err)
				}
			}
			return nil
		})
	}
	require.NoError(t, writers.Wait())
	for _, table := range p.tables {
		query := "SELECT ROW(t.*)::text FROM " + table + " t"
		for _, worker := range p.nodes[1:] {
			require.ElementsMatch(t, column(t, p.nodes[0], query), column(t, worker, query), table)
		}
	}
}

func TestForUpdateKeepsChildrenOut(t *testing.T) {
	p := newPair(t, "CREATE TABLE r (id int PRIMARY KEY); INSERT INTO r VALUES (1), (2); CREATE TABLE d (k int, id int REFERENCES r)")
	other := p.newSession()
	require.Equal(t, "SET", outcome(t, other, "SET lock_timeout = '100ms'"))
	for lock, want := range map[string]string{
		"SELECT * FROM r WHERE id = 1 FOR UPDATE":                                         pgerrcode.LockNotAvailable,
		"SELECT now(), * FROM r a, r b WHERE b.id = 1 ORDER BY 2 LIMIT 1 FOR UPDATE OF b": pgerrcode.LockNotAvailable,
		"SELECT * FROM r WHERE id = 1 FOR NO KEY UPDATE":                                  "INSERT 0 1",
		"SELECT * FROM r WHERE id = 2 FOR UPDATE":                                         "INSERT 0 1",
	} {
		p.run("BEGIN; " + lock)
		for k := range 4 {
			require.Equal(t, want, outcome(t, other, fmt.Sprintf("INSERT INTO d VALUES (%d, 1)", k)), lock)
		}
		p.run("COMMIT")
	}
	require.Equal(t, "INSERT 0 1", outcome(t, other, "RESET lock_timeout; BEGIN; INSERT INTO d VALUES (1, 2)"))
	require.Equal(t, pgerrcode.LockNotAvailable, outcome(t, p.sherd, "SELECT FROM r WHERE id = 2 FOR UPDATE NOWAIT"))
	require.Equal(t, "ROLLBACK", outcome(t, other, "ROLLBACK"))
}
