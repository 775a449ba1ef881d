package differential

import (
	"cmp"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

type config struct {
	seed               uint64
	first, count, show int
	skips              string
	match              *regexp.Regexp
	trace              bool
}

// compare runs count statements on each cluster, unless the environment says otherwise.
func compare(t *testing.T, count int) {
	env := func(name, otherwise string) string { return cmp.Or(os.Getenv("SHERD_DIFF_"+name), otherwise) }
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		require.NoError(t, err)
		return n
	}
	match, err := regexp.Compile(env("MATCH", ""))
	require.NoError(t, err)
	cfg := config{
		seed: uint64(number(env("SEED", "1"))), first: number(env("FIRST", "0")), count: number(env("COUNT", strconv.Itoa(count))),
		show: number(env("SHOW", "15")), skips: env("SKIP", ""), match: match, trace: env("TRACE", "") != "",
	}
	for workers := range strings.SplitSeq(env("WORKERS", "1,2,3"), ",") {
		t.Run("workers="+workers, func(t *testing.T) { newRun(t, cfg, number(workers)).all() })
	}
}

func TestRandomStatements(t *testing.T) { compare(t, 150) }
