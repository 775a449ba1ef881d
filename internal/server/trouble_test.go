package server_test

import (
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMalformedMessages(t *testing.T) {
	begin := query("BEGIN", "UPDATE pad SET v = 1")
	scripts := map[string]script{
		"Query without an end":   message('Q', "SELECT 1"),
		"Query with a tail":      message('Q', "SELECT 1\x00x"),
		"empty Parse":            message('P', ""),
		"Parse short of types":   message('P', "\x00SELECT 1\x00\x00\x02\x00\x00\x00\x17"),
		"Bind short of a value":  seq(parse("", "SELECT $1::int"), message('B', "\x00\x00\x00\x00\x00\x01\x7f\xff\xff\xff1")),
		"Bind with a bad length": seq(parse("", "SELECT $1::int"), message('B', "\x00\x00\x00\x00\x00\x01\xff\xff\xff\xfe\x00\x00")),
		"Describe of no kind":    message('D', "X\x00"),
		"Close of no kind":       message('C', "X\x00"),
		"short Execute":          message('E', "\x00\x00"),
		"Sync with a body":       message('S', "x"),
		"Flush with a body":      message('H', "x"),
		"stray COPY messages":    seq(message('d', "1\t1\n"), message('c', ""), message('f', "no\x00")),
		"unknown kind":           message('?', ""),
		"password after login":   message('p', "x\x00"),
	}
	for name, messages := range scripts {
		scripts[name] = seq(begin, messages)
	}
	sameForAll(t, scripts)
}

func TestExcessHarmsNobodyElse(t *testing.T) {
	sherd, _ := sides(t)
	bystander := sherd.connect(t)
	bystander.ask("BEGIN; SELECT count(*) FROM items")
	for _, header := range []string{"Q" + int4(1<<30+9), "S" + int4(20000), "Q" + int4(3), "B" + int4(1<<31)} {
		p := sherd.connect(t)
		_, err := io.WriteString(p.Conn, header)
		require.NoError(t, err)
		require.Equal(t, []string{"Error FATAL 08P01"}, p.rest())
	}
	const depth = 200_000
	p := sherd.connect(t)
	for _, text := range []string{
		"SELECT " + strings.Repeat("(", depth) + "1" + strings.Repeat(")", depth),
		"SELECT k" + strings.Repeat(" + 1", depth) + " FROM items",
		"SELECT " + strings.Repeat("NOT ", depth) + "true",
		"SELECT 1" + strings.Repeat(" UNION SELECT 1", depth),
		"EXPLAIN SELECT k" + strings.Repeat("::int", depth) + " FROM items",
	} {
		require.Equal(t, "54001", p.ask(text), text[:30])
		p.send(run(text), syncUp)
		require.Equal(t, "54001", p.answer(), text[:30])
	}
	p.send(run("SELECT length($1) FROM items WHERE k = 1", strings.Repeat("x", 5<<20)), syncUp)
	require.Equal(t, strconv.Itoa(5<<20), p.answer())
	require.Equal(t, "12", bystander.ask("SELECT count(*) FROM items; COMMIT"))
}

func TestCancel(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		holder, p := s.connect(t), s.connect(t)
		holder.send(resetScript)
		holder.answer()
		require.Equal(t, "8", holder.ask("BEGIN; SELECT v + 8 FROM pad WHERE k = 8 FOR UPDATE"))
		for _, messages := range []script{
			query("SELECT pg_sleep(600)"),
			query("SELECT pg_sleep(600) FROM items WHERE k = 1"),
			query("SELECT count(pg_sleep(600)) FROM items"),
			query("UPDATE pad SET v = 1 WHERE k = 8"),
			query("UPDATE pad SET v = 1"),
			query("ALTER TABLE pad ADD never int"),
			seq(run("UPDATE pad SET v = 1 WHERE k < 8"), open("", "SELECT pg_sleep(600) FROM items"), execute("", 1), syncUp),
		} {
			p.send(messages)
			answer := make(chan string)
			go func() { defer close(answer); answer <- p.answer() }()
			// Like PostgreSQL's, a cancel that comes before its statement is lost.
			for waiting := true; waiting; {
				select {
				case code := <-answer:
					require.Equal(t, "57014", code, "%+v", messages[0])
					waiting = false
				case <-time.After(50 * time.Millisecond):
					p.cancel(p.SecretKey)
				}
			}
			require.Equal(t, "0", p.ask("SELECT sum(v) FROM pad"))
		}

		p.cancel(p.SecretKey)
		p.send(query("UPDATE pad SET v = shout(1) WHERE k = 8 RETURNING v"))
		p.until("Notice")
		p.cancel([]byte{p.SecretKey[0] + 1, p.SecretKey[1], p.SecretKey[2], p.SecretKey[3]})
		holder.ask("COMMIT")
		require.Equal(t, "1", p.answer(), "neither an early cancel nor one with the wrong key counts")
	})
}

func TestAVanishedClientFreesItsLocks(t *testing.T) {
	write := query("BEGIN; UPDATE pad SET v = 1; SELECT pg_advisory_lock(7)")
	onBoth(t, func(t *testing.T, s *side) {
		other := s.connect(t)
		other.send(resetScript)
		other.answer()
		for last, messages := range map[string]script{
			"Ready":           write,
			"Row [\"x":        seq(write, query("SELECT repeat('x', 1000), generate_series(1, 1e9) FROM items")),
			"PortalSuspended": seq(run("UPDATE pad SET v = 1"), open("", "TABLE items"), execute("", 1), flush),
			"CopyIn":          seq(write, query("COPY pad FROM STDIN"), message('d', "20\t1\n21")),
		} {
			p := s.connect(t)
			p.send(messages)
			p.until(last)
			require.NoError(t, p.Conn.Close())
			require.Equal(t, "0", other.ask("DO $$BEGIN PERFORM pg_advisory_xact_lock(7); END$$; LOCK pad, items; SELECT sum(v) FROM pad"), last)
		}
	})
}

func TestMoreClientsThanNodeConnections(t *testing.T) {
	sherd, _ := sides(t)
	admin := sherd.connect(t)
	admin.send(resetScript)
	admin.answer()
	limit, err := strconv.Atoi(admin.ask("SHOW max_connections"))
	require.NoError(t, err)
	clients := make([]*peer, limit+20)
	for i := range clients {
		clients[i] = sherd.connect(t)
	}
	for i, p := range clients {
		p.send(query("BEGIN; INSERT INTO pad VALUES (" + strconv.Itoa(100+i) + ", 1), (" + strconv.Itoa(-i) + ", 1); COMMIT"))
	}
	for _, p := range clients {
		require.Empty(t, p.answer())
	}
	require.Equal(t, strconv.Itoa(2*len(clients)), admin.ask("SELECT sum(v) FROM pad"))
}
