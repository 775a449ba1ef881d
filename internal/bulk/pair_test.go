package bulk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// pair is a cluster and a plain PostgreSQL, which must give the same outcome for everything.
type pair struct {
	t            *testing.T
	sherd, plain *side
	url          string // of the cluster, in the test's schema
	version      int
}

type side struct {
	*pgconn.PgConn
	notices []string
}

// outcome is what a client learns from a statement.
type outcome struct {
	Tag, Output                  string
	Code, Message, Detail, Where string
	Position                     int32
	Notices                      []string
}

func newPair(t *testing.T, setup ...string) *pair {
	return pairOn(t, clustertest.Shared(t, 2), setup...)
}

func pairOn(t *testing.T, cluster *clustertest.Cluster, setup ...string) *pair {
	p := &pair{t: t, url: clustertest.InSchema(cluster.URL, cluster.NewSchema(t))}
	p.sherd, p.plain = connect(t, p.url), connect(t, pgtest.Postgres(t))
	_, err := fmt.Sscanf(p.plain.ParameterStatus("server_version"), "%d", &p.version)
	require.NoError(t, err)
	p.must(setup...)
	return p
}

func connect(t *testing.T, url string) *side {
	config, err := pgconn.ParseConfig(url)
	require.NoError(t, err)
	s := &side{}
	config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) { s.notices = append(s.notices, n.Message) }
	s.PgConn, err = pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Conn().Close() })
	return s
}

func (s *side) outcome(t *testing.T, tag pgconn.CommandTag, output string, err error) outcome {
	o := outcome{Tag: tag.String(), Output: output, Notices: s.notices}
	s.notices = nil
	slices.Sort(o.Notices)
	if err != nil {
		e, ok := errors.AsType[*pgconn.PgError](err)
		require.True(t, ok, err)
		o = outcome{Code: e.Code, Message: e.Message, Detail: e.Detail, Where: e.Where, Position: e.Position}
	}
	return o
}

func (s *side) run(t *testing.T, sql string) outcome {
	result := s.ExecParams(t.Context(), sql, nil, nil, nil, nil).Read()
	return s.outcome(t, result.CommandTag, fmt.Sprintf("%q", result.Rows), result.Err)
}

func (s *side) load(t *testing.T, sql string, data io.Reader) outcome {
	tag, err := s.CopyFrom(t.Context(), data, sql)
	return s.outcome(t, tag, "", err)
}

func (s *side) dump(t *testing.T, sql string) outcome {
	var out bytes.Buffer
	tag, err := s.CopyTo(t.Context(), &out, sql)
	return s.outcome(t, tag, out.String(), err)
}

// must runs statements that succeed. Those that place a table run on the cluster only.
func (p *pair) must(statements ...string) {
	p.t.Helper()
	for _, sql := range statements {
		require.Empty(p.t, p.sherd.run(p.t, sql).Message, sql)
		if !strings.HasPrefix(sql, "SELECT create_") {
			require.Empty(p.t, p.plain.run(p.t, sql).Message, sql)
		}
	}
}

func distribute(table, key string) string {
	return fmt.Sprintf("SELECT create_distributed_table('%s', '%s')", table, key)
}

// same requires that a query gives the same rows.
func (p *pair) same(sql string) {
	p.t.Helper()
	want := p.plain.run(p.t, sql)
	require.Empty(p.t, want.Message, sql)
	require.Equal(p.t, want, p.sherd.run(p.t, sql), sql)
}

// load requires the same outcome of a COPY FROM, whose data the cluster gets in random chunks.
func (p *pair) load(sql, data string) outcome {
	p.t.Helper()
	want, got := p.loadBoth(sql, data)
	require.Equal(p.t, want, got, "%s\n%.300q", sql, data)
	return got
}

func (p *pair) loadBoth(sql, data string) (want, got outcome) {
	random := rand.New(rand.NewPCG(1, uint64(len(data))))
	return p.plain.load(p.t, sql, strings.NewReader(data)), p.sherd.load(p.t, sql, &chunked{data, 3 + len(data)/8, random})
}

func (p *pair) loads(sql, data string) {
	p.t.Helper()
	require.Empty(p.t, p.load(sql, data).Message, sql)
}

type chunked struct {
	rest   string
	most   int
	random *rand.Rand
}

func (c *chunked) Read(b []byte) (int, error) {
	if c.rest == "" {
		return 0, io.EOF
	}
	n := copy(b[:min(len(b), 1+c.random.IntN(c.most))], c.rest)
	c.rest = c.rest[n:]
	return n, nil
}

// lines returns the lines 1 to n, each formatted with its number.
func lines(n int, format string) string {
	var b strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&b, format+"\n", i)
	}
	return b.String()
}
