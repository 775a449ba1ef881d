package server_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPipelines(t *testing.T) {
	each := func(text string, keys ...int) (s script) {
		for _, k := range keys {
			s = seq(s, run(text, strconv.Itoa(k)))
		}
		return s
	}
	const bump, read = "UPDATE pad SET v = v + 1 WHERE k = $1 RETURNING v", "SELECT 6 / (v + k - 3) FROM pad WHERE k = $1"
	const lockTimeouts = "SELECT DISTINCT current_setting('lock_timeout') || left(v, 0) FROM items"
	distribute := func(table string) string {
		return "DO $$BEGIN PERFORM create_distributed_table('" + table + "', 'k'); EXCEPTION WHEN undefined_function THEN END$$"
	}
	sameForAll(t, map[string]script{
		"reads fail in order": seq(each(read, 1, 2, 4, 3, 5, 3, 6), syncUp, call("", "1")),
		"later messages leave no trace": seq(each(read, 1, 3), run("SELECT 'later'"), parse("s", "SELECT 1"), syncUp, call("", "1"), syncUp, call("s"), syncUp,
			parse("s", "SELECT 2"), each(read, 1, 3), closeStatement("s"), query("SELECT 3"), syncUp, call("s")),
		"an earlier error wins":  seq(each(read, 1, 3), run("SELECT nope"), syncUp, each(read, 1, 2), run("SELECT nope"), syncUp, each(read, 3, 1), call("", "1", "2")),
		"reads see the writes":   seq(each(bump, 1, 1, 2), each(read, 1, 2, 4), each(bump, 2), run("SELECT sum(v) FROM pad"), each(read, 2, 1)),
		"a portal runs once":     seq(each(bump, 1, 1), execute("", 0), each(read, 1, 2), execute("", 0)),
		"notices stay in place":  each("SELECT shout(k) FROM pad WHERE k = $1", 1, 1, 2, 2, 1),
		"a savepoint takes them": seq(query("BEGIN"), each(bump, 1, 2), run("SAVEPOINT a"), each(bump, 1, 2), each("UPDATE pad SET v = -1 WHERE k = $1", 2, 2), syncUp, query("ROLLBACK TO a", "COMMIT")),
		"settings apply in turn": seq(each(read, 1), run("SELECT set_config('app.x', 'a', true)"), each("SELECT current_setting('app.x') FROM pad WHERE k = $1", 1, 2)),
		"large rows and values": seq(each("SELECT md5(repeat('x', k)), repeat('y', 200000) FROM pad WHERE k = $1", 1, 2, 3, 4, 5, 6),
			parse("", "SELECT repeat($1, 20) FROM pad WHERE k = 1"), slices.Repeat(call("", strings.Repeat("z", 9000)), 40)),
		"writes to every node": seq(query("SET lock_timeout = '7s'"), each(bump, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2), run(lockTimeouts), syncUp,
			query("RESET lock_timeout"), each(bump, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2), run(lockTimeouts), syncUp,
			each("UPDATE pad SET v = 6 - k WHERE k = $1 RETURNING v", 1, 2, 3, 4, 5, 6, 1, 2, 8, 7, 1), syncUp,
			each("UPDATE pad SET v = shout(v + 1) WHERE k = $1", 1, 2, 3, 4, 5, 6, 7, 8, 1, 2), syncUp,
			each("UPDATE pad SET v = v + 1 WHERE k = $1 RETURNING repeat('x', 150000)", 1, 2, 3, 4, 5, 6, 7, 8, 1, 2)),
		"sequences and the time": seq(
			query("CREATE TABLE log (k int, id serial, at timestamptz DEFAULT now())", distribute("log"), "CREATE TABLE own (k int, id serial)"),
			each("INSERT INTO log (k) VALUES ($1) RETURNING id", 1, 1, 1, 2, 2, 1), run("SELECT lastval()"),
			each("INSERT INTO own VALUES ($1) RETURNING id", 1, 2, 3), run("SELECT lastval(), currval('log_id_seq')"),
			each("UPDATE log SET at = now() WHERE k = $1", 2), each("SELECT DISTINCT at = now() FROM log WHERE k = $1", 1, 2), syncUp,
			each("UPDATE log SET at = now() WHERE k = $1", 1, 2), syncUp, query("SELECT count(DISTINCT at) FROM log", "DROP TABLE log, own")),
	})
	for seed := range *seeds / 4 {
		r := rand.New(rand.NewPCG(seed, 1))
		texts := []string{bump, bump, bump, read, "SELECT v FROM pad WHERE k = $1", "SELECT v FROM pad WHERE k = $1 FOR UPDATE", "SELECT v FROM notes WHERE k = $1",
			"INSERT INTO jot VALUES ($1) ON CONFLICT DO NOTHING", "DELETE FROM pad WHERE k = $1 AND v > 1", "SELECT sum(v) FROM pad WHERE k IN ($1, 2)"}
		others := []script{syncUp, flush, run("BEGIN"), run("COMMIT"), run("ROLLBACK")}
		var messages script
		for range 60 {
			if messages = seq(messages, each(texts[r.IntN(len(texts))], 1+r.IntN(5))); r.IntN(5) == 0 {
				messages = seq(messages, others[r.IntN(len(others))])
			}
		}
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { same(t, messages) })
	}
}

func TestAPipelineWaitsForItsLocksInTurn(t *testing.T) {
	onBoth(t, func(t *testing.T, s *side) {
		holder, p := s.connect(t), s.connect(t)
		holder.send(resetScript)
		holder.answer()
		holder.ask("BEGIN; UPDATE pad SET v = 1 WHERE k = 1")
		messages := run("UPDATE pad SET v = v + shout(1) WHERE k = 1")
		for k := 2; k <= 8; k++ {
			messages = seq(messages, run("UPDATE pad SET v = v + 1 WHERE k = $1 RETURNING v", strconv.Itoa(k)))
		}
		p.send(messages, syncUp)
		p.until("Notice")
		require.Empty(t, holder.ask("UPDATE pad SET v = 5 WHERE k > 1; COMMIT"))
		require.Equal(t, "6,6,6,6,6,6,6", p.answer())
	})
}

func TestPipelinesThatAgreeOnAnOrderDoNotDeadlock(t *testing.T) {
	sherd, _ := sides(t)
	peers := []*peer{sherd.connect(t), sherd.connect(t), sherd.connect(t)}
	peers[0].send(resetScript)
	peers[0].answer()
	messages := parse("", "UPDATE pad SET v = v + 1 WHERE k = $1")
	for k := 1; k <= 8; k++ {
		messages = seq(messages, call("", strconv.Itoa(k)))
	}
	const rounds = 30
	for _, p := range peers {
		p.send(slices.Repeat(seq(messages, syncUp), rounds))
	}
	for _, p := range slices.Repeat(peers, rounds) {
		require.Empty(t, p.answer())
	}
	require.Equal(t, strconv.Itoa(len(peers)*rounds), peers[0].ask("SELECT DISTINCT v FROM pad"))
}
