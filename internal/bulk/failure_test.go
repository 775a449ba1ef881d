package bulk_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

// endless is more rows of t than a COPY should take. It calls midway once the nodes have had some.
type endless struct {
	rows   int
	midway func()
}

func (e *endless) Read(b []byte) (int, error) {
	out := b[:0]
	if e.rows > 5_000_000 {
		return 0, errors.New("nothing has stopped the COPY")
	}
	for len(out) < len(b)-100 {
		if e.rows++; e.rows == 50_000 {
			e.midway()
		}
		out = fmt.Appendf(out, "some text to fill the chunks\t%d\t1\n", e.rows)
	}
	return len(out), nil
}

// copies counts the nodes that are in a COPY.
func copies(t *testing.T, urls []string) (count int) {
	for _, url := range urls {
		if pgtest.Value(t, url, "SELECT count(*)::text FROM pg_stat_progress_copy") != "0" {
			count++
		}
	}
	return count
}

func requireNoCopies(t *testing.T, urls []string) {
	require.Eventually(t, func() bool { return copies(t, urls) == 0 }, 10*time.Second, 10*time.Millisecond)
}

func TestInterruptedCopyStoresNothing(t *testing.T) {
	cluster := clustertest.Shared(t, 2)
	nodes := append([]string{cluster.HomeURL}, cluster.WorkerURLs...)
	for _, setup := range [][]string{items, items[:1]} {
		p := pairOn(t, cluster, setup...)
		for _, data := range []string{"", lines(20_000, "a\t%d\t1"), "a\t1\t1\nb\t2\tx\n"} {
			failing := func() io.Reader {
				return io.MultiReader(strings.NewReader(data), iotest.ErrReader(errors.New("no disk")))
			}
			require.Equal(t, p.plain.load(t, "COPY t FROM STDIN", failing()), p.sherd.load(t, "COPY t FROM STDIN", failing()))
		}

		got := p.sherd.load(t, "COPY t FROM STDIN", &endless{midway: func() {
			// The driver sends data unasked, and a cancel request that precedes its statement is ignored.
			assert.Eventually(t, func() bool { return copies(t, nodes) > 0 }, 10*time.Second, 10*time.Millisecond)
			assert.NoError(t, p.sherd.CancelRequest(t.Context()))
		}})
		require.Equal(t, "canceling statement due to user request", got.Message)

		got = p.sherd.load(t, "COPY t FROM STDIN", io.MultiReader(strings.NewReader("a\t0\tx\n"), &endless{midway: func() {}}))
		require.Equal(t, `COPY t, line 1, column n: "x"`, got.Where)

		leaver := connect(t, p.url)
		_, err := leaver.CopyFrom(t.Context(), &endless{midway: func() { _ = leaver.Conn().Close() }}, "COPY t FROM STDIN")
		require.Error(t, err)

		requireNoCopies(t, nodes)
		p.loads("COPY t (k) FROM STDIN", lines(9, "%d"))
		p.same("SELECT count(*) FROM t")
	}
}

func TestNodeDies(t *testing.T) {
	cluster := clustertest.New(t, 2, 0)
	p := pairOn(t, cluster, items...)
	got := p.sherd.load(t, "COPY t FROM STDIN", &endless{midway: func() { cluster.KillNode(t, cluster.WorkerURLs[1]) }})
	require.NotEmpty(t, got.Code)
	cluster.StartNode(t, cluster.WorkerURLs[1])
	requireNoCopies(t, cluster.WorkerURLs)
	p.same("SELECT count(*) FROM t")
}

func TestTableChangesWhileCopyWaits(t *testing.T) {
	cluster := clustertest.Shared(t, 2)
	p := pairOn(t, cluster, items[0])
	other := connect(t, p.url)
	for _, c := range [][2]string{{items[1], "a\t%d\t1"}, {"ALTER TABLE t DROP COLUMN note", "1%d\t1"}} {
		require.Empty(t, other.run(t, "BEGIN").Message)
		require.Empty(t, other.run(t, c[0]).Message)
		done := make(chan outcome)
		go func() { done <- p.sherd.load(t, "COPY t FROM STDIN", strings.NewReader(lines(9, c[1]))) }()
		require.Eventually(t, func() bool {
			return pgtest.Value(t, cluster.HomeURL, "SELECT count(*)::text FROM pg_locks WHERE NOT granted") != "0"
		}, 10*time.Second, 10*time.Millisecond)
		require.Empty(t, other.run(t, "COMMIT").Message)
		require.Equal(t, outcome{Tag: "COPY 9"}, <-done, c[0])
	}
	require.Equal(t, `[["18"]]`, p.sherd.run(t, "SELECT count(*) FROM t").Output)
}

func TestExtendedProtocol(t *testing.T) {
	p := newPair(t, items...)
	converse := func(s *side, data string) (replies []string) {
		f := s.Frontend()
		for _, m := range []pgproto3.FrontendMessage{
			&pgproto3.Parse{Query: "COPY t (k) FROM STDIN"}, &pgproto3.Bind{}, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}, &pgproto3.Sync{},
			&pgproto3.CopyData{Data: []byte(data)}, &pgproto3.CopyDone{}, &pgproto3.Sync{},
		} {
			f.Send(m)
		}
		require.NoError(t, f.Flush())
		for {
			m, err := f.Receive()
			require.NoError(t, err)
			replies = append(replies, fmt.Sprintf("%+v", m))
			if _, ready := m.(*pgproto3.ReadyForQuery); ready {
				return replies
			}
		}
	}
	for _, data := range []string{lines(9, "%d"), "10\n11\nx\n"} {
		require.Equal(t, converse(p.plain, data), converse(p.sherd, data))
	}
	p.same("SELECT count(*) FROM t")
}
