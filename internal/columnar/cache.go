package columnar

import (
	"math"
	"slices"
	"sync"
	"time"

	"sherd/internal/chunk"
	"sherd/internal/ram"
	"sherd/internal/vector"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// cacheSize bounds the bytes of chunks that the coordinator keeps.
func cacheSize() int { return int(ram.Size() / 16) }

// cache keeps the columns that have been scanned last. A chunk never changes, so nothing in it can be
// stale. The nodes still say which chunks a statement sees, and whether it may.
type cache struct {
	mu      sync.Mutex
	columns *simplelru.LRU[cacheKey, *cachedColumn]
	size    int
}

type cacheKey struct{ edition, column string }

type cachedColumn struct {
	chunks map[uuid.UUID][]byte
	size   int
	// used holds those that have been added or read since it was swept.
	used  map[uuid.UUID]bool
	swept time.Time
}

// sweepInterval is how long a chunk may go unread in a column that gains others. It may well have been deleted.
const sweepInterval = 5 * time.Minute

const chunkOverhead = 100

// sweep returns the bytes that it has freed.
func (c *cachedColumn) sweep() (freed int) {
	for id, data := range c.chunks {
		if !c.used[id] {
			delete(c.chunks, id)
			freed += len(data) + chunkOverhead
		}
	}
	c.size, c.used, c.swept = c.size-freed, map[uuid.UUID]bool{}, time.Now()
	return freed
}

var shared = newCache()

func newCache() *cache {
	c := &cache{}
	c.columns, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, column *cachedColumn) { c.size -= column.size }) // the size is valid
	return c
}

// find returns the chunks of which it has all these columns.
func (c *cache) find(keys []cacheKey) map[uuid.UUID][][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	var columns []*cachedColumn
	for _, key := range keys {
		if column, ok := c.columns.Get(key); ok {
			columns = append(columns, column)
		}
	}
	if len(keys) == 0 || len(columns) < len(keys) {
		return nil
	}
	found := map[uuid.UUID][][]byte{}
	for id := range columns[0].chunks {
		data := make([][]byte, len(columns))
		for i, column := range columns {
			data[i] = column.chunks[id]
		}
		if !slices.ContainsFunc(data, func(d []byte) bool { return d == nil }) {
			found[id] = data
		}
	}
	return found
}

// add prefers the larger form of a chunk, which is the expanded one. It makes room by dropping whole columns.
func (c *cache) add(keys []cacheKey, id uuid.UUID, data [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, key := range keys {
		column, ok := c.columns.Get(key)
		if !ok {
			column = &cachedColumn{chunks: map[uuid.UUID][]byte{}}
			c.columns.Add(key, column)
		}
		if time.Since(column.swept) > sweepInterval {
			c.size -= column.sweep()
		}
		column.used[id] = true
		old, known := column.chunks[id]
		more := len(data[i]) - len(old)
		if !known {
			more += chunkOverhead
		}
		if len(data[i]) > len(old) {
			column.chunks[id], column.size, c.size = data[i], column.size+more, c.size+more
		}
	}
	for c.size > cacheSize() {
		c.columns.RemoveOldest()
	}
}

// use notes that a chunk is read, and reports whether its column is small enough to be kept without compression.
func (c *cache) use(key cacheKey, id uuid.UUID) (mayExpand bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	column, ok := c.columns.Peek(key)
	if ok {
		column.used[id] = true
	}
	return ok && column.size < cacheSize()/3
}

// decode is chunk.Decode for data that has come through the cache.
func (c *cache) decode(key cacheKey, id uuid.UUID, data []byte, rows int, scratch *vector.Scratch) (vector.Vector, error) {
	if !c.use(key, id) {
		return chunk.Decode(data, rows, scratch)
	}
	v, expanded, err := chunk.Expand(data, rows, scratch)
	if len(expanded) > len(data) {
		c.add([]cacheKey{key}, id, [][]byte{expanded})
	}
	return v, err
}
