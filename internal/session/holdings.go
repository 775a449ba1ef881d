package session

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/ram"
)

// A session's named statements and portals live in the coordinator, which other sessions need too.
const (
	maxNamed = 100_000
	// namedOverhead is roughly what one takes beside its text or its parameters.
	namedOverhead = 1024
)

var maxNamedBytes = ram.Share(8, 2<<30)

// holdings is no less than the bytes that they take.
type holdings int

// admit counts one more beside those that there are. recount is called only near the limit.
func (h *holdings) admit(count, size int, recount func() int) error {
	if size += namedOverhead; int(*h)+size > maxNamedBytes {
		*h = holdings(recount())
	}
	if count >= maxNamed || int(*h)+size > maxNamedBytes {
		return pgerr.New(pgerrcode.ProgramLimitExceeded, "the session has too many prepared statements and portals").
			WithDetail("It may have %d, of %d MB in all.", maxNamed, maxNamedBytes>>20).WithHint("Close or deallocate some.")
	}
	*h += holdings(size)
	return nil
}

func (s *Session) holdings() (size int) {
	for _, p := range s.prepared {
		size += namedOverhead + len(p.Text)
	}
	for _, p := range s.portals {
		size += namedOverhead + len(p.message)
	}
	return size
}
