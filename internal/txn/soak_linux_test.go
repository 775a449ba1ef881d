//go:build soak

package txn_test

import (
	"cmp"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// TestBankSoak takes SHERD_SOAK_FAULTS and SHERD_SOAK_SEED from the environment.
func TestBankSoak(t *testing.T) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("SHERD_SOAK_FAULTS"), "1000"))
	require.NoError(t, err)
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SHERD_SOAK_SEED"), strconv.FormatInt(time.Now().Unix(), 10)), 10, 64)
	require.NoError(t, err)
	t.Log("seed", seed)
	s := newStage(t, seed)
	s.longFaults = 4
	s.play(count)
	require.GreaterOrEqual(t, s.outages.worked, count/len(faults)/2)
}
