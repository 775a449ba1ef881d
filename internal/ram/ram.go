// Package ram says how much memory there is, for whatever sizes itself by that.
package ram

import (
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Size returns the bytes that the machine has, or that its control group or GOMEMLIMIT allows. It returns 0 if they are unknown.
var Size = sync.OnceValue(func() int64 {
	size, _ := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil {
		size = min(size, limit)
	}
	return min(int64(size), debug.SetMemoryLimit(-1))
})

// Share returns one in each parts of Size, and at most limit.
func Share(parts, limit int) int {
	if Size() == 0 {
		return limit
	}
	return int(min(Size()/int64(parts), int64(limit)))
}

// ballast is never written, so it takes no memory. It counts as live, and so lets that much more garbage gather between collections.
var ballast []byte //nolint:unused // holding it is its use

// Confine has the garbage collector rest while the heap is small, and work harder before the process outgrows Size.
// A quarter is left for the parser, which is C.
func Confine() {
	ballast = make([]byte, Share(64, 32<<20))
	if Size() > 0 {
		debug.SetMemoryLimit(Size() / 4 * 3)
	}
}
