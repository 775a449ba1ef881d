// Package progress shows how far long work has come. It is also the client behind "sherd rebalance".
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// display shows a line that changes. A terminal has one, which is redrawn. A log gets one for each change.
type display struct {
	out   io.Writer
	shown string
}

func (d *display) show(line string) {
	if line == d.shown {
		return
	}
	if d.shown = line; isTerminal(d.out) {
		_, _ = fmt.Fprint(d.out, "\r\x1b[K\x1b[?7l", line, "\x1b[?7h")
	} else {
		_, _ = fmt.Fprintln(d.out, line)
	}
}

func (d *display) end() {
	if d.shown != "" && isTerminal(d.out) {
		_, _ = fmt.Fprintln(d.out)
	}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

func bar(share float64) string {
	const width = 24
	done := int(share * width)
	return fmt.Sprintf("[%s%s] %3.0f%%", strings.Repeat("#", done), strings.Repeat(".", width-done), 100*share)
}

// Bytes shows a count of bytes against an estimate of their total, until stop is called.
func Bytes(out io.Writer, done, total *atomic.Int64) (stop func(finished bool)) {
	d, stopping, stopped := display{out: out}, make(chan bool), make(chan struct{})
	show := func(share float64) { d.show(bar(share) + "  " + humanize.IBytes(uint64(done.Load()))) }
	go func() {
		defer close(stopped)
		defer d.end()
		for {
			select {
			case finished := <-stopping:
				if finished {
					show(1)
				}
				return
			case <-time.After(pollInterval):
				show(min(float64(done.Load())/float64(max(total.Load(), 1)), 0.99))
			}
		}
	}()
	return func(finished bool) {
		stopping <- finished
		<-stopped
	}
}
