// Package ram says how much memory there is, for whatever sizes itself by that.
package ram

import (
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// Size returns the bytes that the machine has, or that its control group allows. It returns 0 if they are unknown.
var Size = sync.OnceValue(func() int64 {
	size, _ := memlimit.FromSystem()
	if limit, err := memlimit.FromCgroup(); err == nil {
		size = min(size, limit)
	}
	return int64(size)
})
