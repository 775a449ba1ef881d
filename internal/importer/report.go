package importer

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const progressEvery = 5 * time.Second

// reporter writes whole lines, so that a log reads as a terminal does. It is safe for concurrent use.
type reporter struct {
	mu   sync.Mutex
	out  io.Writer
	last time.Time
}

func (r *reporter) say(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = time.Now()
	_, _ = fmt.Fprintf(r.out, format+"\n", args...) // An import does not fail for want of a listener.
}

// progress is say, unless something has just been said.
func (r *reporter) progress(format string, args ...any) {
	r.mu.Lock()
	due := time.Since(r.last) >= progressEvery
	r.mu.Unlock()
	if due {
		r.say("  "+format, args...)
	}
}

func since(start time.Time) time.Duration { return time.Since(start).Round(time.Millisecond) }

// some lists the first few names.
func some(names []string) string {
	const shown = 10
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
