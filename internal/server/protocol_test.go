package server_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

// kinds holds a statement for each way of running. Each takes one integer and returns
// several rows, which are all alike where their order is open.
var kinds = map[string]string{
	"local":         "SELECT k, v FROM notes WHERE k >= $1 ORDER BY k",
	"constant":      "SELECT i, $1::int FROM generate_series(1, 5) i",
	"routed":        "SELECT k, v, n, i FROM items, generate_series(1, 5) i WHERE k = $1 ORDER BY i",
	"scatter":       "SELECT 'row', n * 0 FROM items WHERE k > $1",
	"merged":        "SELECT k, v, n FROM items WHERE k > $1 ORDER BY k DESC LIMIT 7",
	"grouped":       "SELECT k % 4, count(*), avg(n) FROM items WHERE k > $1 GROUP BY 1 ORDER BY 1",
	"joined":        "SELECT i.k, n.v FROM items i JOIN notes n ON n.k = i.k / 2 WHERE i.k > $1 ORDER BY 1",
	"routed write":  "UPDATE pad SET v = v + 1 WHERE k = $1 RETURNING k, v",
	"scatter write": "UPDATE pad SET v = v + 1 WHERE k > $1 RETURNING 'row'",
	"insert":        "INSERT INTO pad VALUES (21, $1), (22, 2), (23, 3), (24, 4), (25, 5) ON CONFLICT (k) DO UPDATE SET v = pad.v + 1 RETURNING *",
	"plain write":   "DELETE FROM pad WHERE k > $1 + 3",
	"local write":   "INSERT INTO jot SELECT generate_series(1, $1 + 2) ON CONFLICT DO NOTHING RETURNING k",
}

func literal(text string) string { return strings.ReplaceAll(text, "$1", "2") }

func TestEveryKindOfStatement(t *testing.T) {
	for kind, text := range kinds {
		t.Run(kind, func(t *testing.T) {
			prepare := parse("s", text)
			sameForAll(t, map[string]script{
				"simple": query(literal(text), literal(text)+";", "SELECT 1; "+literal(text)+"; SELECT 2"),
				"extended": seq(run(text, "2"), syncUp, run(text, null), syncUp, run(text, "x"), syncUp,
					prepare, describeStatement("s"), syncUp, call("s", "1"), call("s", "3"), syncUp,
					bindAs("", "s", inBinary, inBinary, int4(2)), describePortal(""), execute("", 0), syncUp,
					bindAs("", "s", inBinary, nil, "short"), execute("", 0), syncUp,
					query("EXECUTE s(1 + 1)", "DEALLOCATE s", "PREPARE s (int) AS "+text), call("s", "4"), run("EXECUTE s(3)")),
				"limits": seq(prepare, bind("", "s", "2"), execute("", 1, 2, 100, 1, 0), syncUp,
					bind("", "s", "2"), execute("", 2), syncUp, execute("", 2), syncUp,
					query("BEGIN"), bindAs("a", "s", nil, inBinary, "1"), execute("a", 1), syncUp, bind("b", "s", "3"), execute("b", 2), syncUp,
					query("SELECT count(*) FROM pad"), describePortal("a"), execute("a", 2), execute("b", 1), closePortal("a"), execute("b", 0), syncUp, query("COMMIT")),
				"savepoints": seq(prepare, query("BEGIN"), bind("a", "s", "1"), execute("a", 1), syncUp,
					query("SAVEPOINT x"), bind("b", "s", "2"), execute("b", 1), execute("a", 1), syncUp, query("SELECT 1/0"),
					execute("a", 1), syncUp, describePortal("a"), syncUp, query("ROLLBACK TO x"), execute("a", 1), syncUp, execute("b", 1), syncUp,
					query("ROLLBACK TO x"), bind("b", "s", "2"), execute("b", 1), syncUp, query("RELEASE x"), execute("b", 1), syncUp, query("COMMIT")),
			})
		})
	}
}

func TestSimpleQueries(t *testing.T) {
	sameForAll(t, map[string]script{
		"empty":      query("", ";", " ; ; ", "-- nothing", "/* nothing */ ;", "; SELECT 1;; SELECT 2;"),
		"no columns": seq(query("SELECT", "SELECT FROM items", "SELECT FROM items WHERE k = 1"), run("SELECT FROM items ORDER BY k LIMIT 2")),
		"positions": query("SELECT nope FROM items", "SELECT 'é'; SELECT k, nope FROM items WHERE k = 1", "SELECT 1; SELEC 2",
			"/* ü */ SELECT * FROM items WHERE k = 1", "/* üü */ SELECT * FROM items WHERE k = 'x'", "SELECT 1 FROM items WHERE k > '1'",
			"SELECT * FROM  items WHERE k > 'x'", "PREPARE p AS SELECT nope", "EXPLAIN SELECT nope FROM items", "SELECT 'open",
			"BEGIN; DECLARE c CURSOR FOR SELECT nope FROM items", "ROLLBACK", "SELECT $1", "SELECT * FROM items WHERE k = $1", "EXPLAIN SELECT * FROM items WHERE k = $1", "COPY (SELECT $2::int) TO STDOUT"),
		"explain": query("EXPLAIN (COSTS off) CREATE TABLE never AS SELECT * FROM notes", "EXPLAIN (COSTS off) DECLARE c CURSOR FOR SELECT * FROM notes",
			"EXPLAIN (COSTS off) SELECT * INTO never FROM notes", "EXPLAIN (GENERIC_PLAN, COSTS off) SELECT * FROM notes WHERE v = 'a'"),
		"one transaction":      query("UPDATE pad SET v = 1; INSERT INTO jot VALUES (1); UPDATE pad SET v = 1 / (v - 1) WHERE k = 3"),
		"commit in the middle": query("UPDATE pad SET v = 1; COMMIT; UPDATE pad SET v = 2; SELECT 1/0", "UPDATE pad SET v = 3; ROLLBACK; DELETE FROM pad WHERE k = 1"),
		"begin in the middle":  query("UPDATE pad SET v = 1; BEGIN; INSERT INTO jot VALUES (1)", "ROLLBACK", "BEGIN; SELECT 1/0; ROLLBACK", "SELEC", "", "SELECT 1", "COMMIT"),
		"blocks are required":  query("SAVEPOINT a", "SELECT 1; SAVEPOINT a", "RELEASE a", "ROLLBACK TO a", "COMMIT AND CHAIN", "COMMIT", "ROLLBACK", "LOCK pad", "SELECT 1; LOCK pad"),
		"blocks are forbidden": query("SELECT 1; VACUUM pad", "VACUUM pad; SELECT 1", "BEGIN", "DISCARD ALL", "END", "SELECT 1; DISCARD ALL"),
		"chains": query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", "BEGIN", "COMMIT AND CHAIN", "SHOW transaction_isolation",
			"DELETE FROM pad", "ROLLBACK AND CHAIN", "SHOW transaction_read_only", "COMMIT", "SHOW transaction_read_only"),
		"late modes": query("BEGIN", "SELECT * FROM items WHERE k = 1", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "ROLLBACK",
			"BEGIN", "SET transaction_read_only = on", "DELETE FROM pad", "ROLLBACK", "SET TRANSACTION READ ONLY", "DELETE FROM pad WHERE k = 1"),
		"failing commit": query("INSERT INTO late VALUES (1, 1), (1, 1)", "INSERT INTO late VALUES (1, 1), (2, 1), (3, 1), (3, 1)",
			"BEGIN; SET timezone = 'Asia/Tokyo'; UPDATE pad SET v = 1; INSERT INTO late VALUES (1, 1), (1, 1)", "COMMIT", "SHOW timezone"),
		"rows before an error": query("SELECT 6 / (3 - i) FROM items, generate_series(1, 5) i WHERE k = 1", "SELECT 6 / (3 - i) FROM generate_series(1, 5) i"),
		"notices": query("SELECT shout(k) FROM items WHERE k = 1", "SELECT count(shout(k)) FROM items", "DO $$BEGIN RAISE WARNING 'w'; END$$",
			"DROP TABLE IF EXISTS nope", "SET client_min_messages = error", "SELECT count(shout(k)) FROM items", "COMMIT", "SET LOCAL work_mem = '1MB'"),
		"bad encoding": query("SELECT 'a\xff'", "SELECT * FROM items WHERE k = 1 AND v = 'a'", "SELECT * FROM items WHERE k = 1 AND v = '\xc3('", "SET application_name = '\xff'"),
		"prepare with a domain": query("BEGIN", "CREATE DOMAIN positive AS int CHECK (VALUE > 0)", "PREPARE p (positive) AS SELECT v FROM items WHERE k = $1",
			"PREPARE q (positive) AS SELECT sum(k + $1) FROM items", "EXECUTE p(1)", "EXECUTE q(1)", "EXECUTE p(-1)", "ROLLBACK"),
		"prepare with a type to infer":  query("PREPARE p (unknown) AS SELECT v FROM items WHERE k = $1", "EXECUTE p(1)"),
		"execute with assignment casts": query("PREPARE p (int, text, int8[]) AS SELECT $1, $2, $3", "EXECUTE p(1.5, true, ARRAY[1])"),
		"prepare with pseudo-types":     query("PREPARE p (unknown, record, varchar(2), int[]) AS SELECT $1, $2 IS NULL, $3, $4", "EXECUTE p('a', NULL, 'abc', '{1}')"),
		"prepare": query("PREPARE p (int, text) AS SELECT $2, v FROM items WHERE k = $1", "EXECUTE p(1, 'a')", "EXECUTE p(1)", "EXECUTE p(2.4, 5)", "EXECUTE nope",
			"PREPARE p AS SELECT 1", "DEALLOCATE nope", "DEALLOCATE ALL", "EXECUTE p(1, 'a')"),
	})
}

func TestExtendedQueries(t *testing.T) {
	bump := func(k int) script { return run("UPDATE pad SET v = v + 1 WHERE k = $1", strconv.Itoa(k)) }
	everyNode := seq(bump(1), bump(2), bump(3), bump(4), bump(5), bump(6), run("INSERT INTO jot VALUES (1)"))
	sameForAll(t, map[string]script{
		"an error drops all up to Sync": seq(parse("s", "SELECT 1"), parse("", "SELEC"), closeStatement("s"), query("SELECT 2"), flush, run("SELECT 3"), syncUp, call("s")),
		"a pipeline commits as one":     seq(everyNode, syncUp, syncUp),
		"a pipeline fails as one":       seq(everyNode, run("UPDATE pad SET v = -1 WHERE k = 7"), bump(8), syncUp, bump(8)),
		"a pipeline fails at Parse":     seq(everyNode, run("SELECT nope"), syncUp),
		"control in a pipeline": seq(bump(1), run("BEGIN"), bump(2), syncUp, run("ROLLBACK"), bump(3), run("COMMIT"), bump(4), run("SELECT 1/0"), syncUp,
			run("BEGIN"), run("SAVEPOINT a"), bump(5), run("ROLLBACK TO a"), bump(6), run("COMMIT")),
		"a pipeline is no block": seq(run("SAVEPOINT a"), syncUp, run("SET LOCAL work_mem = '1MB'"), run("SHOW work_mem"), syncUp,
			run("LOCK pad"), run("SELECT 1"), syncUp, run("DECLARE c CURSOR FOR SELECT 1"), run("SELECT 1"), syncUp),
		"vacuum in a pipeline": seq(run("VACUUM pad"), bump(1), syncUp, bump(2), run("VACUUM pad"), syncUp),
		"names are apart":      seq(query("BEGIN"), parse("x", "SELECT 1"), bind("x", "x"), closePortal("x"), call("x"), bind("x", "x"), closeStatement("x"), execute("x", 0), call("x")),
		"duplicate names":      seq(parse("s", "SELECT 1"), parse("s", "SELECT 2"), syncUp, bind("p", "s"), bind("p", "s"), syncUp, call("s")),
		"missing names": seq(bind("", ""), syncUp, bind("", "s"), syncUp, execute("", 0), syncUp, execute("p", 0), syncUp, describeStatement(""), syncUp,
			describeStatement("s"), syncUp, describePortal(""), syncUp, describePortal("p"), syncUp, closePortal("p"), closeStatement("s")),
		"the unnamed statement": seq(parse("", "SELECT 1"), syncUp, call(""), syncUp, query("SELECT 2"), call(""), syncUp,
			open("p", "SELECT 3"), parse("", "SELECT 4"), execute("p", 0), syncUp, parse("", "SELEC"), syncUp, call("")),
		"empty statements":   seq(parse("", ""), describeStatement(""), call(""), execute("", 1), run("-- nothing"), run(";"), syncUp, query("BEGIN", "SELECT 1/0"), run("")),
		"several statements": seq(run("SELECT 1; SELECT 2"), syncUp, run("SELECT 1;")),
		"wrong counts": seq(parse("s", kinds["routed"]), call("s"), syncUp, call("s", "1", "2"), syncUp, bindAs("", "s", []int16{0, 0}, nil, "1"), syncUp,
			bindAs("", "s", nil, []int16{0, 1}, "1"), syncUp, bindAs("", "s", []int16{2}, nil, "1"), syncUp),
		"declared types": seq(parse("a", "SELECT v, $1 FROM items WHERE k = $1", pgtype.Int8OID), parse("b", "SELECT v, $1 FROM items WHERE k = $1", pgtype.Int2OID),
			parse("c", "SELECT v FROM items WHERE k = $1", pgtype.NumericOID, pgtype.TextOID), parse("d", "SELECT v FROM items WHERE k = $2", pgtype.BoolOID, 0),
			describeStatement("a"), describeStatement("b"), describeStatement("c"), describeStatement("d"),
			call("a", "3"), call("b", "4"), call("c", "5.0", "spare"), call("d", "t", "6"), bindAs("", "a", inBinary, nil, int4(0, 7)), execute("", 0), syncUp,
			parse("", "SELECT $2::int"), syncUp, parse("", "SET work_mem = '1MB'", pgtype.Int4OID), describeStatement(""), call("", "1")),
		"a failed block": seq(parse("s", "SELECT 1"), parse("w", "DELETE FROM pad"), parse("r", "ROLLBACK"), query("BEGIN"), bind("p", "s"), bind("q", "w"), syncUp, query("SELECT 1/0"),
			parse("", "SELECT 1"), syncUp, parse("", "SELEC"), syncUp, bind("", "s"), syncUp, describeStatement("s"), syncUp, describeStatement("w"), syncUp,
			describePortal("p"), syncUp, execute("p", 0), syncUp, execute("q", 0), syncUp, closeStatement("s"), call("r")),
		"a portal runs once": seq(open("", "UPDATE pad SET v = v + 1"), execute("", 0, 0), syncUp, open("", "SET work_mem = '1MB'"), execute("", 0, 0), syncUp,
			open("", "SHOW work_mem"), execute("", 1, 1, 0), syncUp, open("", "BEGIN"), execute("", 0, 0)),
		"a portal fails half way": seq(query("BEGIN"), open("p", "SELECT 6 / (3 - i) FROM items, generate_series(1, 5) i WHERE k = 1"), execute("p", 1), syncUp,
			query("SAVEPOINT a"), execute("p", 5), syncUp, query("ROLLBACK TO a"), execute("p", 1), syncUp),
		"a portal starts in a savepoint": seq(query("BEGIN"), open("p", kinds["scatter"], "1"), syncUp, query("SAVEPOINT a"), execute("p", 1), syncUp, query("RELEASE a"), execute("p", 1), syncUp),
		"a portal keeps its snapshot": seq(query("BEGIN"), open("p", "SELECT v FROM pad"), execute("p", 1), open("q", "SELECT sum(v) FROM pad"), open("r", "SELECT v FROM pad WHERE k = 1"),
			open("s", "SELECT v FROM pad"), syncUp, query("UPDATE pad SET v = 9"), execute("p", 0), execute("q", 0), execute("r", 0), execute("s", 3, 0)),
		"cursors are portals": seq(query("BEGIN", "DECLARE c CURSOR FOR SELECT +k FROM items ORDER BY k"), describePortal("c"), execute("c", 2), run("FETCH 2 FROM c"), execute("c", 0),
			closePortal("c"), syncUp, query("FETCH c", "ROLLBACK")),
		"portals are cursors": seq(query("BEGIN"), open("p", kinds["merged"], "1"), execute("p", 1), syncUp, query("CLOSE p"), open("p", "SELECT 1"), syncUp, query("CLOSE ALL"), execute("p", 1)),
		"cursor parameters": seq(query("BEGIN"), run("DECLARE c CURSOR FOR SELECT +k FROM items WHERE k > $1 ORDER BY k", "9"),
			parse("", "FETCH ALL FROM c"), bindAs("", "", nil, inBinary), describePortal(""), execute("", 1, 0)),
		"binary cursors": query("BEGIN", "DECLARE c BINARY CURSOR FOR SELECT +k FROM items ORDER BY k", "FETCH 2 FROM c"),
		"discard all":    seq(parse("s", "SELECT 1"), run("DISCARD ALL"), syncUp, call("s"), syncUp, parse("s", kinds["routed"]), call("s", "1")),
		"copy": seq(run("COPY pad FROM STDIN"), syncUp, script{&pgproto3.CopyData{Data: []byte("11\t1\n1")}, &pgproto3.CopyData{Data: []byte("2\t2\n")}, &pgproto3.CopyDone{}}, syncUp,
			query("COPY pad FROM STDIN"), script{&pgproto3.CopyData{Data: []byte("13\t1\n")}, &pgproto3.CopyFail{Message: "no"}, &pgproto3.CopyDone{}},
			run("COPY (SELECT * FROM pad ORDER BY k) TO STDOUT")),
	})
}

func TestAQueryEndsAPipeline(t *testing.T) {
	if pgtest.Programs(t).Version >= 18 {
		t.Skip("this PostgreSQL leaves the pipeline's transaction open")
	}
	bump := run("UPDATE pad SET v = v + 1")
	same(t, bump, query("SELECT sum(v) FROM pad"), bump, query("SELECT 1/0"))
}

func TestDescribe(t *testing.T) {
	var messages script
	for _, text := range []string{
		"BEGIN", "COMMIT", "SET work_mem = '1MB'", "SHOW work_mem", "SHOW ALL", "DISCARD ALL", "VACUUM pad", "CREATE TABLE never (k int)", "DEALLOCATE ALL",
		"EXPLAIN SELECT * FROM items WHERE k = $1", "EXPLAIN (FORMAT json) DELETE FROM pad", "PREPARE q AS SELECT 1", "EXECUTE p(1)", "EXECUTE nope", "FETCH nope",
		"COPY items TO STDOUT", "DECLARE c CURSOR FOR SELECT * FROM items WHERE k = $1", "CREATE TABLE never AS SELECT * FROM items WHERE k = $1",
		"DO $$BEGIN END$$", "NOTIFY c", "LISTEN c", "TABLE moods", "VALUES (1, $1)", "SELECT * FROM moods WHERE m = $1 AND ms = $2",
		"INSERT INTO pad VALUES ($1, $2)", "WITH d AS (DELETE FROM pad RETURNING k) SELECT max(k) FROM d",
	} {
		messages = seq(messages, parse("", text), describeStatement(""), syncUp)
	}
	same(t, query("PREPARE p (int) AS SELECT * FROM items WHERE k = $1"), messages)
}

// Each node has its own OID for an enum, and a binary array holds that of its elements.
func TestBinaryEnums(t *testing.T) {
	array := int4(1, 0, moodOID, 2, 1, 4) + "glad" + int4(3) + "sad"
	for _, text := range []string{
		"SELECT m, ms, $1::mood, $2::mood[] FROM moods WHERE k = 1",
		"SELECT m, ms FROM moods WHERE k = 2 AND m >= $1 AND ms = $2",
		"SELECT m, ms FROM moods WHERE m = $1 AND ms = $2",
		"SELECT (m, ms)::pair, ARRAY[(m, $2)::pair, NULL], NULL::pair FROM moods WHERE m = $1",
		"SELECT k, ms FROM moods WHERE m > $1 AND m = ANY ($2) ORDER BY k",
		"SELECT max(m), array_agg(m ORDER BY k) FROM moods WHERE m >= $1 AND ms = $2",
		"UPDATE moods SET ms = $2 WHERE m = $1 RETURNING m, ms",
		"INSERT INTO moods VALUES (1, $1, $2), (2, $1, $2), (3, $1, $2) ON CONFLICT (k) DO UPDATE SET ms = excluded.ms RETURNING *",
	} {
		t.Run(text, func(t *testing.T) {
			var messages script
			for _, types := range [][]uint32{nil, {moodOID, moodsOID}} {
				messages = seq(messages, parse("", text, types...), describeStatement(""), call("", "fine", "{glad,sad}"),
					bindAs("", "", inBinary, inBinary, "fine", array), describePortal(""), execute("", 0),
					bindAs("", "", []int16{0, 1}, inBinary, "fine", array), execute("", 1, 0), syncUp)
			}
			same(t, messages)
		})
	}
}

func TestPreparedStatementsAfterDDL(t *testing.T) {
	sherd, _ := sides(t)
	both := func(statement string) {
		for _, s := range []*side{sherd, plain} {
			require.Empty(t, s.connect(t).ask(statement))
		}
	}
	both("CREATE TABLE shifting (k int, a int); INSERT INTO shifting SELECT i, i FROM generate_series(1, 8) i")
	sherd.connect(t).ask("SELECT create_distributed_table('shifting', 'k')")
	all := seq(call("star", "1"), syncUp, call("star", "2"), syncUp, call("named", "1"), syncUp, call("sum"), syncUp, describeStatement("star"), syncUp)
	prepare := seq(parse("star", "SELECT * FROM shifting WHERE k = $1"), parse("named", "SELECT a FROM shifting WHERE k = $1"), parse("sum", "SELECT sum(a) FROM shifting"))
	same(t, prepare, all, query("ALTER TABLE shifting ADD b int"), all, query("DEALLOCATE ALL"), prepare, all,
		query("BEGIN", "ALTER TABLE shifting ALTER a TYPE bigint"), call("named", "1"), syncUp, query("ROLLBACK"), all,
		query("ALTER TABLE shifting ALTER a TYPE bigint"), all, query("DEALLOCATE ALL"), prepare, all, query("DROP TABLE shifting"), all)
}

func TestParametersKeepTheirTypesAfterDDL(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		p := s.connect(t)
		require.Empty(t, p.ask("SET timezone = 'Asia/Tokyo'; CREATE TABLE retyped (k int, a int, at timestamp)"))
		if s == sherd {
			p.ask("SELECT create_distributed_table('retyped', 'k')")
		}
		p.send(parse("add", "INSERT INTO retyped VALUES (1, $1, $2)"), parse("find", "SELECT at::text FROM retyped WHERE a = $1"), syncUp)
		require.Empty(t, p.answer())
		require.Empty(t, p.ask("ALTER TABLE retyped ALTER a TYPE bigint, ALTER at TYPE timestamptz"))
		p.send(bindAs("", "add", inBinary, nil, int4(7), int4(0, 0)), execute("", 0), bindAs("", "find", inBinary, nil, int4(7)), execute("", 0), syncUp)
		require.Equal(t, "2000-01-01 00:00:00+09", p.answer())
		require.Equal(t, "2000-01-01 00:00:00+09", p.ask("EXECUTE find(7)"))
		require.Empty(t, p.ask("DROP TABLE retyped"))
	})
}

func TestRepliesDoNotWaitForSync(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		p := s.connect(t)
		p.send(open("", "SELECT k FROM items"), execute("", 5), flush)
		rows := p.until("PortalSuspended")[2:7]
		p.send(execute("", 0), flush)
		rows = append(rows, p.until("Complete SELECT 7")[:7]...)
		for k := 1; k <= 12; k++ {
			require.Contains(t, rows, `Row ["`+strconv.Itoa(k)+`"]`)
		}
		p.send(parse("", "SELECT nope"))
		require.Contains(t, p.until("Error")[0], "42703")
	})
}

func TestLongPipeline(t *testing.T) {
	const length = 3000
	onBoth(t, func(t *testing.T, s *side) {
		p := s.connect(t)
		messages := parse("s", "SELECT v FROM items WHERE k = $1")
		var want []string
		for i := range length {
			messages = append(messages, seq(bind("", "s", strconv.Itoa(i%12+1)), execute("", 0))...)
			want = append(want, "v"+strconv.Itoa(i%12+1))
		}
		p.send(messages, syncUp)
		require.Equal(t, strings.Join(want, ","), p.answer())
	})
}
