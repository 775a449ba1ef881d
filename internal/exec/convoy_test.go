package exec_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestCrowdedLookupsGetTheirOwnAnswers(t *testing.T) {
	const clients, each = 24, 300
	cluster := clustertest.Shared(t, 2)
	url := clustertest.InSchema(cluster.URL, cluster.NewSchema(t))
	pgtest.Exec(t, url,
		"CREATE TABLE t (k int PRIMARY KEY, v int, at timestamptz DEFAULT '2020-01-01 00:00+00')", "SELECT create_distributed_table('t', 'k')",
		"INSERT INTO t SELECT i, i % 10 FROM generate_series(1, 200) i",
		"CREATE TABLE huge (k int8 PRIMARY KEY)", "INSERT INTO huge VALUES (9007199254740992), (9007199254740993), (1)",
		"CREATE FUNCTION tell(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN IF b = 0 THEN RAISE NOTICE ''key %'', a; END IF; RETURN a; END'",
		"CREATE OPERATOR ### (FUNCTION = tell, LEFTARG = int, RIGHTARG = int)")
	var group errgroup.Group
	for client := range clients {
		config, err := pgx.ParseConfig(url)
		require.NoError(t, err)
		var notices []string
		config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { notices = append(notices, n.Message) }
		config.RuntimeParams["timezone"] = fmt.Sprintf("Etc/GMT-%d", 1+client%2)
		conn, err := pgx.ConnectConfig(t.Context(), config)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close(context.Background()) })
		run(t, conn, "PREPARE near(float8) AS SELECT k FROM huge WHERE k = $1")
		group.Go(func() error {
			for i := range 3 * each {
				k := (client*37+i*11)%220 + 1
				query, want := crowdedLookup(i/each, k, 1+client%2)
				notices = nil
				results, err := conn.PgConn().Exec(t.Context(), query).ReadAll()
				got := strings.Join(notices, ",")
				if err != nil {
					got += err.Error()
				} else {
					got += fmt.Sprintf("%s %s", results[0].Rows, results[0].CommandTag)
				}
				if got != want {
					return fmt.Errorf("%s: got %s, want %s", query, got, want)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}

// crowdedLookup returns a statement of some kind, and its notices and result.
func crowdedLookup(kind, k, zone int) (query, want string) {
	want = "[] SELECT 0"
	switch kind {
	case 0:
		if query = fmt.Sprintf("SELECT k, at, 90 / v FROM t WHERE k = %d", k); k <= 200 && k%10 == 0 {
			want = "ERROR: division by zero (SQLSTATE 22012)"
		} else if k <= 200 {
			want = fmt.Sprintf("[[%d 2020-01-01 0%d:00:00+0%[2]d %d]] SELECT 1", k, zone, 90/(k%10))
		}
	case 1:
		if query = fmt.Sprintf("SELECT k ### v FROM t WHERE k = %d", k); k <= 200 {
			want = fmt.Sprintf("[[%d]] SELECT 1", k)
		}
		if k <= 200 && k%10 == 0 {
			want = fmt.Sprint("key ", k, want)
		}
	default:
		if query, want = "EXECUTE near(1)", "[[1]] SELECT 1"; k%10 == 0 {
			query, want = "EXECUTE near(9007199254740992)", "[[9007199254740992] [9007199254740993]] SELECT 2"
		}
	}
	return query, want
}

func TestCrowdedLookupsAreCancelledOneByOne(t *testing.T) {
	const clients = 12
	conn := connect(t)
	var group errgroup.Group
	conns, cancelled := make([]*pgx.Conn, clients), make(chan int, clients)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for i := range conns {
		conns[i] = another(t, conn)
		group.Go(func() error {
			for ctx.Err() == nil {
				var v int
				err := conns[i].QueryRow(t.Context(), "SELECT v FROM t WHERE k = $1", 1).Scan(&v)
				if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == pgerrcode.QueryCanceled && i%2 == 0 {
					cancelled <- i
					return nil
				} else if err != nil || v != 1 {
					return fmt.Errorf("client %d: %d, %w", i, v, err)
				}
			}
			return nil
		})
	}
	run(t, conn, "BEGIN", "LOCK t")
	for i := 0; i < clients; i += 2 {
		require.Eventually(t, func() bool {
			return len(cancelled) > 0 || conns[i].PgConn().CancelRequest(t.Context()) != nil
		}, 10*time.Second, 20*time.Millisecond)
		require.Equal(t, i, <-cancelled)
	}
	stop()
	run(t, conn, "COMMIT")
	require.NoError(t, group.Wait())
}

// A node stops reading while nobody reads its rows.
func TestCrowdedLookupsWithLargeValuesEnd(t *testing.T) {
	const clients, each = 12, 12
	conn := connect(t)
	large := strings.Repeat("x", 6<<20)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var group errgroup.Group
	for range clients {
		own := another(t, conn)
		group.Go(func() error {
			for range each {
				var got string
				if err := own.QueryRow(ctx, "SELECT $1::text FROM t WHERE k = $2", large, 1).Scan(&got); err != nil || got != large {
					return fmt.Errorf("%d bytes, %w", len(got), err)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}
