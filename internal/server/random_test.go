package server_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var seeds = flag.Uint64("seeds", 80, "how many random scripts to play")

func TestRandomScripts(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { same(t, randomScript(rand.New(rand.NewPCG(seed, 0)))) })
	}
}

var (
	randomQueries = slices.Sorted(maps.Values(kinds))
	randomReads   = slices.DeleteFunc(slices.Clone(randomQueries), func(text string) bool { return !strings.HasPrefix(text, "SELECT") })
	randomOthers  = []string{
		"BEGIN", "BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "ROLLBACK", "SAVEPOINT x", "SAVEPOINT x", "ROLLBACK TO x", "ROLLBACK TO x", "RELEASE x", "",
		"SET timezone = 'Asia/Tokyo'", "SET app.x = 1", "RESET ALL", "SHOW timezone", "SELECT DISTINCT current_setting('app.x', true) || left(v, 0) FROM items",
		"SELECT sum(v) FROM pad", "SELECT nope", "UPDATE pad SET v = -1 WHERE k = 1", "DEALLOCATE ALL",
	}
)

// randomScript mostly makes sense, so that it gets somewhere before an error.
//
// A write with a row limit is followed by Sync: until then, PostgreSQL hides
// its work from the transaction's own next statement.
func randomScript(r *rand.Rand) script {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	key := func() string { return pick("1", "2", "3", "4") }
	messages := seq(parse("read", pick(randomReads...)), parse("any", pick(randomQueries...)), syncUp)
	if r.IntN(2) == 0 {
		messages = seq(messages, query("BEGIN", "SAVEPOINT x"))
	}
	for range 30 {
		portal, statement := pick("p", "q"), pick("read", "any")
		choices := []script{
			syncUp, syncUp, syncUp, flush,
			run(pick(randomOthers...)), seq(syncUp, query(pick(randomOthers...))), seq(run(pick(randomOthers...)), syncUp),
			seq(syncUp, query(literal(pick(randomQueries...)))), seq(syncUp, query(pick(randomOthers...)+";"+literal(pick(randomQueries...)))),
			run(pick(randomQueries...), key()), call(statement, key()),
			seq(closeStatement("read"), parse("read", pick(randomReads...))),
			seq(closeStatement("any"), parse("any", pick(randomQueries...))),
			seq(closePortal(portal), bind(portal, "read", key())),
			seq(closePortal(portal), bindAs(portal, "read", nil, inBinary, key()), execute(portal, 1)),
			seq(closePortal(portal), bind(portal, "any", key()), execute(portal, 1), syncUp),
			execute(portal, r.Uint32N(4)), execute(portal, r.Uint32N(4)),
			describePortal(portal), describeStatement(statement),
		}
		messages = seq(messages, choices[r.IntN(len(choices))])
	}
	return messages
}
