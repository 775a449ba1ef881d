package columnar

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
)

func TestTheCacheLetsGoOfChunksThatAreNoLongerRead(t *testing.T) {
	c, keys, kept := newCache(), []cacheKey{{"edition", "column"}}, uuid.New()
	c.add(keys, kept, [][]byte{make([]byte, 900)})
	for range 10 {
		column, _ := c.columns.Peek(keys[0])
		column.swept = time.Now().Add(-2 * sweepInterval)
		c.use(keys[0], kept)
		c.add(keys, uuid.New(), [][]byte{make([]byte, 900)})
	}
	require.Contains(t, c.find(keys), kept)
	require.Len(t, c.find(keys), 3)
	require.Equal(t, 3*(900+chunkOverhead), c.size)
}
