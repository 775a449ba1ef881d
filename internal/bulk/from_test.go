package bulk_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

var items = []string{"CREATE TABLE t (note text, k int PRIMARY KEY, n int CHECK (n >= 0) DEFAULT 7)", distribute("t", "k")}

func TestOptionsAndTheirErrors(t *testing.T) {
	p := newPair(t, items...)
	for _, c := range [][2]string{
		{"t FROM STDIN", "a\\tb\t1\t2\n\\N\t\\062\t\\N\nc\t3\t3"},
		{"t FROM STDIN", ""},
		{"t FROM STDIN", "a\t1\t1\n\\.\nignored"},
		{"t FROM STDIN", "a\t1\t1\r\nb\t2\t2\nc\t3\t3\n"},
		{"t FROM STDIN", "a\t1\t1\nb\n"},
		{"t FROM STDIN", "a\t1\t1\nb\t\\N\t1\n"},
		{"t FROM STDIN", "a\t1\t1\nb\ttwo\t1\nc\t3\tx\n"},
		{"t FROM STDIN", "a\t1\t1\nb\t2\t1\nc\t1\t1\n"},
		{"t FROM STDIN", "a\t1\t1\nb\xff\t2\t1\n"},
		{"t FROM STDIN", "a\t 1 \t1\nb\t+2\t1\nb\t0x10\t1\n"},
		{"t (k, note) FROM STDIN CSV HEADER", "x,y\n1,\"a\nb\"\n2,\n3,\"\"\n"},
		{"t (k, note) FROM STDIN (FORMAT csv, HEADER match)", "k,note\n1,a\n2,b\n"},
		{"t (k, note) FROM STDIN (FORMAT csv, HEADER 'match')", "k,other\n1,a\n"},
		{"t (k, note) FROM STDIN (FORMAT csv, HEADER match)", ""},
		{"t (k, note) FROM STDIN (HEADER match, FORMAT nope)", ""},
		{"t (k, note) FROM STDIN (FORMAT csv, HEADER 0, DELIMITER ';', NULL '-', QUOTE '~', ESCAPE '\\', FORCE_NULL (note))", "~1~;~-~\n2;~a\\~;~\n"},
		{"t (k, note) FROM STDIN CSV FORCE NOT NULL note", "1,\n2,\n"},
		{"t (k, note) FROM STDIN (FORMAT csv, FORCE_NOT_NULL *)", "1,\n2,\n"},
		{"t (k, note) FROM STDIN CSV", "1,\"a\n\nb\"\n2,\"c\n"},
		{"t (k, n) FROM STDIN CSV WHERE k > 1 -- keep", "1,1\n,2\n2,2\n3,3\n6,6\n"},
		{"t (k, n) FROM STDIN CSV WHERE nope", ""},
		{"t (k, n) FROM STDIN (FORMAT csv, DEFAULT 'd')", "1,d\n2,3\n3,d\n"},
		{"t (k, n) FROM STDIN (FORMAT csv, ON_ERROR ignore)", "1,x\nx,3\n3,3\n4,y\n5,5\n6,z\n99999999999,1\n"},
		{"t (k, n) FROM STDIN (FORMAT csv, ON_ERROR ignore, LOG_VERBOSITY silent)", "1,x\n2,2\n"},
		{"t (k, n) FROM STDIN (FORMAT csv, ON_ERROR ignore, LOG_VERBOSITY verbose)", "1,x\n2,2\n6,y\n7,7\n"},
		{"t (k, n) FROM STDIN (FORMAT csv, ON_ERROR ignore, REJECT_LIMIT 1)", "1,x\n2,2\n6,y\n7,7\n"},
		{"t (k, note) FROM STDIN (ENCODING 'latin-1')", "1\t\xe9\n2\t\xfc\n"},
		{"t (k, note) FROM STDIN (ENCODING 'win1252', HEADER)", "\x81\n1\ta\n"},
		{"t (k, note) FROM STDIN (ENCODING 'latin1', NULL 'é')", "1\t\xe9\n\xe9\t\xfc\n"},
		{"t (note, k) FROM STDIN (ENCODING 'sjis')", "\x95\x5c\t1\n\x95\x5c\t2\n\x95\x5c\t3\n"},
		{"t (note) FROM STDIN", "a\n"},
		{"t (k, k) FROM STDIN", ""},
		{"t (nope) FROM STDIN", ""},
		{"t FROM STDIN (QUOTE 'x')", ""},
		{"t FROM STDIN (FREEZE)", ""},
		{"t FROM STDIN (FORMAT csv, FORMAT csv)", ""},
		{"t FROM STDIN (FORMAT binary)", "PGCOPY"},
		{"nope FROM STDIN", ""},
	} {
		p.load("COPY "+c[0], c[1])
		p.same("SELECT * FROM t ORDER BY k")
		p.must("DELETE FROM t")
	}
}

func TestHostileFiles(t *testing.T) {
	p := newPair(t, "CREATE TABLE t (a text, k text NOT NULL, b text)", distribute("t", "k"))
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"a", "b", "é", "7", " ", `\\`, `\t`, `\101`, `""`, `"x,` + "\n" + `y"`, `\N`}
	faults := []string{`"`, `\`, "\r", "\n", ",", "\t", `\.`, "\xc3", "\x00", "\n\\.\n"}
	accepted := 0
	for range 300 {
		format, delimiter := "text", "\t"
		if random.IntN(2) == 0 {
			format, delimiter = "csv", ","
		}
		newline := []string{"\n", "\n", "\r\n", "\r"}[random.IntN(4)]
		var file strings.Builder
		for range random.IntN(8) {
			for _, end := range []string{delimiter, delimiter, newline} {
				for range 1 + random.IntN(2) {
					if piece := pieces[random.IntN(len(pieces))]; format == "csv" || !strings.Contains(piece, "\n") {
						file.WriteString(piece)
					}
				}
				if random.IntN(15) == 0 {
					file.WriteString(faults[random.IntN(len(faults))])
				}
				file.WriteString(end)
			}
		}
		want, got := p.loadBoth(fmt.Sprintf("COPY t FROM STDIN (FORMAT %s, HEADER %t)", format, random.IntN(3) == 0), file.String())
		got.Where = strings.Replace(got.Where, `: """\."`, `: "\."`, 1) // see copyfmt's disguiseMarker
		require.Equal(t, want, got, "%s %q", format, file.String())
		if want.Code == "" {
			accepted++
		}
	}
	require.Greater(t, accepted, 50)
	p.same(`SELECT * FROM t ORDER BY a, k, b`)
}

func TestErrorsNameTheClientsLine(t *testing.T) {
	p := newPair(t, items...)
	good := lines(40_000, "\"two\nlines\",%d,1")
	spoil := func(file string, k int, with string) string {
		return strings.Replace(file, fmt.Sprintf(",%d,1\n", k), with+"\n", 1)
	}
	for _, k := range []int{1, 2, 3, 19_999, 40_000} {
		require.Contains(t, p.load("COPY t FROM STDIN CSV", spoil(good, k, fmt.Sprintf(",%d,-1", k))).Where, "COPY t, line")
	}
	for k := 30_000; k < 30_004; k++ {
		p.load("COPY t FROM STDIN CSV", spoil(spoil(good, k+1, fmt.Sprintf(",%d,x", k+1)), k, fmt.Sprintf(",%d,y", k)))
	}
	p.load("COPY t FROM STDIN CSV", spoil(good, 20_000, ",5,1"))
	p.load("COPY t FROM STDIN CSV", spoil(good, 39_990, ",1,x")+`"open`)
	p.same("SELECT count(*) FROM t")
	p.loads("COPY t FROM STDIN CSV", good)
	p.same("SELECT count(*), sum(k) FROM t")
}

func TestKeysOfEveryKind(t *testing.T) {
	p := newPair(t, "CREATE TYPE mood AS ENUM ('sad', 'ok', 'süß')", "CREATE DOMAIN code AS varchar(3) CHECK (VALUE <> 'no')", "SET TimeZone = 'Asia/Kolkata'")
	for i, c := range [][3]string{
		{"float8", lines(50, "%d.5e1"), "x"},
		{"timestamptz(0)", lines(28, "2024-02-%d 10:00:00.6"), "2024-02-31"},
		{"date", lines(28, "Feb %d, 2024"), "someday"},
		{"numeric(5,1)", lines(50, "%d.26"), "1e9"},
		{"interval", lines(50, "%d days"), "long"},
		{"inet", lines(50, "10.0.0.%d"), "10.0.0.256"},
		{"mood", "sad\nok\ns\xfc\xdf\n", "\xfc"},
		{"code", lines(50, "\xe9%d  "), "no"},
		{"text", lines(20_000, "\xe9%d") + "\\303\\251\n", "\\377"},
	} {
		table := fmt.Sprintf("t%d", i)
		p.must("CREATE TABLE "+table+" (k "+c[0]+")", distribute(table, "k"))
		load := "COPY " + table + " FROM STDIN (ENCODING 'latin1')"
		p.loads(load, c[1])
		require.NotEmpty(t, p.load(load, c[1]+c[2]+"\n"+c[1]).Code)
		p.loads("COPY "+table+" FROM STDIN BINARY", p.plain.dump(t, "COPY "+table+" TO STDOUT BINARY").Output)
		p.same("SELECT k FROM " + table + " ORDER BY k")
	}
	p.must("SET client_encoding = latin1")
	p.loads("COPY t8 FROM STDIN", lines(50, "\xfc%d"))
	p.loads("COPY t6 FROM STDIN BINARY", p.plain.dump(t, "COPY t6 TO STDOUT BINARY").Output)
	p.same("SELECT count(DISTINCT k) FROM t8")
}

func TestDamagedBinaryFiles(t *testing.T) {
	p := newPair(t, items...)
	file := p.plain.dump(t, "COPY (SELECT 'ab', i, i FROM generate_series(1, 3) i) TO STDOUT BINARY").Output
	for at := range len(file) {
		for _, damaged := range []string{file[:at], file[:at] + "\x05" + file[at+1:]} {
			p.must("BEGIN")
			p.load("COPY t FROM STDIN BINARY", damaged)
			p.must("ROLLBACK")
		}
	}
}

func TestDefaults(t *testing.T) {
	for _, workers := range []int{0, 2} {
		p := pairOn(t, clustertest.Shared(t, workers), "SET DateStyle = SQL", "SET TimeZone = 'Asia/Kolkata'",
			`CREATE TABLE t (id serial, other bigint GENERATED ALWAYS AS IDENTITY (START 100), note text NOT NULL,
				at timestamptz DEFAULT now(), day date DEFAULT current_date, twice int GENERATED ALWAYS AS (id * 2) STORED)`,
			distribute("t", "id"),
			"CREATE TABLE u (k uuid DEFAULT gen_random_uuid(), n int)", distribute("u", "k"),
			"CREATE TABLE v (k text DEFAULT 'é,\"', n int)", distribute("v", "k"),
			"CREATE TEMP TABLE l (id serial, at timestamptz DEFAULT now(), n int)",
			"CREATE TABLE r (n int PRIMARY KEY, at timestamptz DEFAULT now())", "SELECT create_reference_table('r')",
			"BEGIN", "INSERT INTO v (n) VALUES (0)")
		p.loads("COPY t (note) FROM STDIN CSV HEADER", lines(20_000, "note %d"))
		p.same("SELECT lastval(), currval('t_id_seq')")
		p.loads("COPY t (note) FROM STDIN BINARY", p.plain.dump(t, "COPY (VALUES ('a'), ('b'), ('c')) TO STDOUT BINARY").Output)
		if p.version >= 16 {
			p.loads("COPY t (note, id, at) FROM STDIN (DEFAULT 'd')", "a\td\td\nb\t-1\td\nc\td\td\n")
		}
		p.loads("COPY l (n) FROM STDIN", lines(5, "%d"))
		p.loads("COPY r (n) FROM STDIN", lines(5, "%d"))
		p.same("SELECT n, r.at = t.at FROM r JOIN t ON id = n ORDER BY n")
		p.same("SELECT id, other, note, at = now(), day = current_date, twice FROM t ORDER BY id")
		p.same("SELECT id, n, at = now(), lastval() FROM l ORDER BY id")
		p.must("COMMIT")
		p.load("COPY t (note) FROM STDIN CSV", "a\nb,c\n")
		p.load("COPY t (note) FROM STDIN", "a\nb\tc\n")
		p.loads("COPY u (n) FROM STDIN", lines(20_000, "%d"))
		p.same("SELECT count(DISTINCT k), sum(n) FROM u")
		p.loads("COPY v (n) FROM STDIN (FORMAT csv, ENCODING 'latin1')", lines(5, "%d"))
		p.same("SELECT * FROM v ORDER BY n")
	}
}

func TestHomeNodeGivesDefaultsAndTakesRows(t *testing.T) {
	p := newPair(t, append(items, "CREATE SEQUENCE s",
		"CREATE TABLE l (at timestamptz DEFAULT now() + nextval('s') * interval '1s', n int, pad text)",
		"BEGIN", "INSERT INTO t (k, note) VALUES (1, now())")...)
	p.loads("COPY l (n, pad) FROM STDIN CSV", lines(30_000, "%d,some text to fill the chunks"))
	p.same("SELECT count(*) FROM l, t WHERE at = note::timestamptz + l.n * interval '1s'")
	p.load("COPY l (n, pad) FROM STDIN CSV", lines(30_000, "%d,a")+"x,a\n")
}

func TestTriggersAndForeignKeys(t *testing.T) {
	p := newPair(t, append(items,
		"CREATE TABLE child (k int, n int)", distribute("child", "k"), "ALTER TABLE child ADD FOREIGN KEY (k) REFERENCES t",
		`CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', 100 / NEW.n; RETURN NEW; END $$`,
		"CREATE TRIGGER tell BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tell()")...)
	p.loads("COPY t (k, n) FROM STDIN CSV", lines(5000, "%[1]d,%[1]d"))
	p.load("COPY t (k, n) FROM STDIN CSV", lines(9, "-%d,1")+"0,0\n")
	p.load("COPY child FROM STDIN CSV", lines(9, "%d,1")+"0,0\n")
	for k := range 4 {
		p.load("COPY child FROM STDIN CSV", fmt.Sprintf("0,0\n%d,x\n", k))
	}
	got := p.sherd.load(t, "COPY child FROM STDIN CSV", strings.NewReader("1,1\n2,2\n,3\n"))
	require.Equal(t, []string{"0A000", "COPY child, line 3"}, []string{got.Code, got.Where})
}

func TestStatementTriggersFireOnce(t *testing.T) {
	p := newPair(t, "CREATE TABLE t (k int)", distribute("t", "k"), "CREATE TABLE log (id serial, what text)",
		`CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO log (what) SELECT TG_WHEN || count(*) FROM t; RETURN NULL; END $$`,
		`CREATE FUNCTION total() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO log (what) SELECT sum(k) FROM added; RETURN NULL; END $$`,
		"CREATE TRIGGER note BEFORE INSERT ON t EXECUTE FUNCTION note()",
		"CREATE TRIGGER total AFTER INSERT ON t REFERENCING NEW TABLE AS added EXECUTE FUNCTION total()")
	p.loads("COPY t FROM STDIN", lines(9, "%d"))
	p.must("DROP TRIGGER note ON t")
	p.loads("COPY t FROM STDIN", lines(20, "%d"))
	p.loads("COPY t FROM STDIN", "")
	p.loads("COPY t FROM STDIN (FORMAT binary)", p.plain.dump(t, "COPY (SELECT 1 WHERE false) TO STDOUT (FORMAT binary)").Output)
	p.load("COPY t FROM STDIN", "x\n")
	p.load("COPY t FROM STDIN CSV", `"`)
	p.must("BEGIN", "INSERT INTO t VALUES (1)")
	p.loads("COPY t FROM STDIN", lines(5, "%d"))
	p.must("COMMIT")
	p.same("SELECT what FROM log ORDER BY id")
}

func TestStatementTriggersFireOnceWhenCopyStartsAgain(t *testing.T) {
	p := newPair(t, "CREATE TABLE t (k int)", distribute("t", "k"), "CREATE TABLE log (id serial)",
		"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_advisory_xact_lock(77); INSERT INTO log DEFAULT VALUES; RETURN NULL; END $$",
		"CREATE TRIGGER note BEFORE INSERT ON t EXECUTE FUNCTION note()")
	other, done := connect(t, p.url), make(chan outcome)
	require.Empty(t, other.run(t, "SELECT pg_advisory_lock(77)").Message)
	go func() { done <- p.sherd.load(t, "COPY t FROM STDIN", strings.NewReader(lines(9, "%d"))) }()
	require.Eventually(t, func() bool {
		return pgtest.Value(t, p.url, "SELECT count(*)::text FROM pg_locks WHERE objid = 77 AND NOT granted") != "0"
	}, 10*time.Second, 10*time.Millisecond)
	require.Empty(t, other.run(t, "CREATE TABLE meanwhile ()").Message)
	require.Empty(t, other.run(t, "SELECT pg_advisory_unlock(77)").Message)
	require.Equal(t, outcome{Tag: "COPY 9"}, <-done)
	require.Equal(t, `[["1"]]`, p.sherd.run(t, "SELECT count(*) FROM log").Output)
}

func TestOtherTables(t *testing.T) {
	p := newPair(t, append(items,
		"CREATE TABLE r (id serial PRIMARY KEY, name text)", "SELECT create_reference_table('r')",
		"CREATE TEMP TABLE tmp (id serial, n int)",
		"CREATE TABLE parts (k int, n int) PARTITION BY RANGE (n)",
		"CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10)", distribute("parts", "k"),
		"CREATE VIEW w AS SELECT * FROM t")...)
	p.loads("COPY t (k) FROM STDIN", lines(9, "%d"))
	p.loads("COPY r (name) FROM STDIN", lines(9, "name %d"))
	p.same("SELECT currval('r_id_seq')")
	p.same("SELECT k, name FROM t JOIN r ON id = k ORDER BY k")
	p.loads("COPY tmp (n) FROM STDIN", lines(50_000, "%d"))
	p.same("SELECT lastval(), sum(n) FROM tmp")
	p.load("COPY tmp (n) FROM STDIN", "x\n"+lines(500_000, "%d"))
	p.loads("COPY parts FROM STDIN CSV", lines(9, "%d,1"))
	p.loads("COPY low FROM STDIN CSV", lines(9, "%d,2"))
	p.load("COPY parts FROM STDIN CSV", lines(12, "%[1]d,%[1]d"))
	p.same("SELECT * FROM parts ORDER BY 1, 2")
	p.load("COPY w FROM STDIN", "")
	require.Equal(t, "0A000", p.sherd.run(t, "COPY t TO '/dev/null'").Code)
	p.same("COPY t FROM '/dev/null'")
	p.load("COPY t FROM '/no/such/file'", "")
	p.same("COPY r FROM '/dev/null'")
}

func TestTransactions(t *testing.T) {
	p := newPair(t, items...)
	p.must("BEGIN", "TRUNCATE t")
	p.loads("COPY t (k) FROM STDIN (FREEZE on)", lines(9, "%d"))
	p.must("SAVEPOINT s")
	p.load("COPY t (k) FROM STDIN", lines(9, "1%d")+"3\n")
	p.must("ROLLBACK TO s")
	p.load("COPY t (nope) FROM STDIN", "")
	p.must("ROLLBACK TO s")
	p.loads("COPY t (k) FROM STDIN", lines(9, "2%d"))
	p.must("COMMIT", "BEGIN")
	p.loads("COPY t (k) FROM STDIN", lines(9, "3%d"))
	p.must("ROLLBACK", "BEGIN READ ONLY")
	p.load("COPY t (k) FROM STDIN", "")
	p.must("ROLLBACK", "BEGIN ISOLATION LEVEL SERIALIZABLE")
	p.loads("COPY t (k) FROM STDIN", "100\n")
	p.must("COMMIT")
	p.same("SELECT * FROM t ORDER BY k")
}
