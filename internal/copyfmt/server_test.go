package copyfmt

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

const columnDefault = "default"

// server is a plain PostgreSQL with a table to load.
type server struct {
	t       *testing.T
	conn    *pgconn.PgConn
	version int
}

func newServer(t *testing.T) *server {
	s := &server{t: t, conn: pgtest.Connect(t, pgtest.Postgres(t)).PgConn()}
	s.query(fmt.Sprintf(`CREATE TEMP TABLE t (n serial, extra text,
		a text DEFAULT '%[1]s', b text DEFAULT '%[1]s', c text DEFAULT '%[1]s')`, columnDefault))
	_, err := fmt.Sscanf(s.conn.ParameterStatus("server_version"), "%d", &s.version)
	require.NoError(t, err)
	return s
}

func (s *server) query(sql string) {
	require.NoError(s.t, s.conn.Exec(s.t.Context(), sql).Close())
}

// fault is what a client learns of a failed COPY.
type fault struct {
	Code, Message, Hint string
	Line                int64
}

var lineInContext = regexp.MustCompile(`^COPY t, line (\d+)`)

// load runs one COPY and returns the rows of extra and o's columns, in o's encoding.
func (s *server) load(o Options, withExtra bool, file []byte) ([][][]byte, *fault) {
	columns := columnList(o.Columns, nil)
	if withExtra {
		columns = "extra, " + columns
	}
	_, err := s.conn.CopyFrom(s.t.Context(), bytes.NewReader(file), "COPY t ("+columns+") FROM STDIN "+optionsSQL(o, true))
	if err != nil {
		var e *pgconn.PgError
		require.ErrorAs(s.t, err, &e)
		f := &fault{Code: e.Code, Message: e.Message, Hint: e.Hint}
		if m := lineInContext.FindStringSubmatch(e.Where); m != nil {
			f.Line, _ = strconv.ParseInt(m[1], 10, 64)
		}
		return nil, f
	}
	list := regexp.MustCompile(`\w+`).ReplaceAllString(columns, "convert_to($0, '"+o.Encoding+"')")
	result := s.conn.ExecParams(s.t.Context(), "WITH d AS (DELETE FROM t RETURNING *) SELECT "+list+" FROM d ORDER BY n",
		nil, nil, nil, []int16{1}).Read()
	require.NoError(s.t, result.Err)
	return result.Rows, nil
}

// node is what a coordinator keeps for each node.
type node struct {
	options Options
	input   []byte
	lines   int64
	sent    []sentRow
	rows    []int // the client's rows that it got
}

type sentRow struct{ nodeLine, clientLine int64 }

func (n *node) send(row Row) {
	n.input = append(n.input, row.Raw...)
	n.lines += row.NodeLines(n.lines == 0)
	n.sent = append(n.sent, sentRow{n.lines, row.Line})
}

func (n *node) clientLine(line int64) int64 {
	sent := n.sent[slices.IndexFunc(n.sent, func(r sentRow) bool { return r.nodeLine >= line })]
	return sent.clientLine - (sent.nodeLine - line)
}

// route deals the file's rows to two nodes as the package comment says. It
// requires that the nodes store what the Parser read, and returns that.
func (s *server) route(r *rand.Rand, o Options, file []byte) ([][][]byte, *fault) {
	p, err := NewParser(o)
	require.NoError(s.t, err)
	nodes := [2]node{}
	for i := range nodes {
		nodes[i].options = o
		nodes[i].options.Header = NoHeader
		if o.Format == Binary {
			nodes[i].input = []byte(BinaryHeader)
		}
	}
	withExtra := oneIn(r, 3)
	var parsed, stored [][][]byte
	send := func(n *node, row Row) (extra [][]byte) {
		if withExtra {
			extra = [][]byte{randomValue(r, o)}
			if len(extra[0]) == 0 && o.Null == "" {
				extra[0] = nil
			}
			row, err = p.Prepend(row, extra)
			require.NoError(s.t, err)
		}
		n.send(row)
		return extra
	}
	rows, splitErr := split(s.t, o, file, func() int { return 1 + r.IntN(pick(r, 2, 10, 1000)) })
	for _, row := range rows {
		if row.Header {
			continue
		}
		var values [][]byte
		for i := range o.Columns {
			f := p.Field(row, i)
			if f.Kind == Default {
				f.Value = []byte(columnDefault)
			}
			values = append(values, bytes.Clone(f.Value))
		}
		kept := slices.Clone(values)
		if i, value := r.IntN(len(values)), randomValue(r, o); oneIn(r, 4) && o.Format != Binary && !p.Field(row, i).ServerBytes &&
			!bytes.ContainsAny(values[i], "\x00") {
			if edited, err := p.Replace(row, i, value); err == nil {
				row, kept[i] = edited, value
			}
		}
		n := &nodes[r.IntN(len(nodes))]
		n.rows = append(n.rows, len(parsed))
		parsed, stored = append(parsed, values), append(stored, append(send(n, row), kept...))
	}
	var first *fault
	if splitErr != nil {
		first = &fault{splitErr.Err.Code, splitErr.Err.Message, splitErr.Err.Hint, splitErr.Line}
		if splitErr.Partial.Raw != nil {
			send(&nodes[0], splitErr.Partial)
		}
	}
	for _, n := range nodes {
		got, f := s.load(n.options, withExtra, n.input)
		if f != nil {
			f.Line = n.clientLine(f.Line)
			if first == nil || f.Line < first.Line || f.Line == first.Line && f.Code != pgerrcode.BadCopyFileFormat {
				first = f
			}
			continue
		}
		var want [][][]byte
		for _, i := range n.rows {
			want = append(want, stored[i])
		}
		require.Equal(s.t, want, got, "%s %q as %q", optionsSQL(o, true), file, n.input)
	}
	if first != nil {
		return nil, first
	}
	return parsed, nil
}

func TestRoutedCopyMatchesOneServer(t *testing.T) {
	s := newServer(t)
	outcomes := map[string]int{}
	for seed := range uint64(2500) {
		r := rand.New(rand.NewPCG(seed, 1))
		o := randomOptions(r, s.version)
		file := randomFile(r, o)
		wantRows, wantFault := s.load(o, false, file)
		gotRows, gotFault := s.route(r, o, file)
		about := fmt.Sprintf("seed %d: %s %q", seed, optionsSQL(o, true), file)
		require.Equal(t, wantFault, gotFault, about)
		require.Equal(t, wantRows, gotRows, about)
		if wantFault == nil {
			outcomes["loaded"]++
		} else {
			outcomes[wantFault.Code]++
		}
		if seed%200 == 0 {
			s.query("TRUNCATE t")
		}
	}
	require.Greater(t, outcomes["loaded"], 800)
	require.Greater(t, outcomes[pgerrcode.BadCopyFileFormat], 400)
	require.Greater(t, outcomes[pgerrcode.CharacterNotInRepertoire], 50)
}

func TestEncoderMatchesServer(t *testing.T) {
	s := newServer(t)
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 2))
		o := randomOptions(r, s.version)
		o.Header = min(o.Header, WithHeader)
		e, err := NewEncoder(o)
		require.NoError(t, err)
		got, query := e.AppendHeader(nil), "SELECT "+columnList(o.Columns, nil)+" FROM t WHERE false"
		for range r.IntN(5) {
			values := randomRow(r, o)
			got = e.AppendRow(got, values)
			separator := " UNION ALL SELECT "
			for _, v := range values {
				if query += separator; v == nil {
					query += "NULL"
				} else {
					query += fmt.Sprintf(`convert_from('\x%x', '%s')`, v, o.Encoding)
				}
				separator = ", "
			}
		}
		var want bytes.Buffer
		_, err = s.conn.CopyTo(t.Context(), &want, "COPY ("+query+") TO STDOUT "+optionsSQL(o, false))
		require.NoError(t, err)
		require.Equal(t, want.String(), string(e.AppendTrailer(got)), "seed %d: %s", seed, optionsSQL(o, false))
	}
}
