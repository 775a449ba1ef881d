package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	lockFile = "sherd.lock"
	pidFile  = "postmaster.pid"

	pollInterval = 5 * time.Millisecond
	// leftoverGrace is how long an earlier server's processes get to end by
	// themselves, and leftoverLimit how long they may outlast being killed.
	leftoverGrace = 3 * time.Second
	leftoverLimit = time.Minute
)

// claim takes a data folder over from whatever is left of an earlier server.
//
// It returns a locked file for the next postmaster to inherit. Every process of
// that server then shares the lock, so a free lock proves that all of them are
// gone. PostgreSQL's own test, whether the process in postmaster.pid exists,
// mistakes a zombie or a reused process ID for a live server.
func claim(ctx context.Context, dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	// Base backups read every file, so the server's account must own this one.
	err = matchOwner(dir, lock.Name())
	if err == nil {
		err = acquire(ctx, lock, leftoverGrace)
	}
	if err == nil {
		err = removeStalePID(dir, lock)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// acquire waits for the lock, and kills its holders once grace has passed.
func acquire(ctx context.Context, lock *os.File, grace time.Duration) error {
	for start := time.Now(); ; {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		switch waited := time.Since(start); {
		case waited > leftoverLimit:
			return fmt.Errorf("processes of an earlier PostgreSQL server still use %s: stop them first", filepath.Dir(lock.Name()))
		case waited > grace:
			killHolders(lock)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(4 * pollInterval):
		}
	}
}

// recordPID notes in the lock file which postmaster inherited it.
func recordPID(lock *os.File, pid int) error {
	_, err := lock.WriteAt(fmt.Appendf(nil, "%10d\n", pid), 0)
	return err
}

// removeStalePID removes postmaster.pid if it names the postmaster that last held
// the lock, or nothing at all. A server started by other means keeps its file.
func removeStalePID(dir string, lock *os.File) error {
	recorded, err := io.ReadAll(lock)
	if err != nil {
		return err
	}
	if pid, _ := readPIDFile(dir); pid != 0 && strconv.Itoa(pid) != strings.TrimSpace(string(recorded)) {
		return nil
	}
	return os.RemoveAll(filepath.Join(dir, pidFile))
}

// readPIDFile returns what postmaster.pid says, or zero values.
func readPIDFile(dir string) (pid int, status string) {
	const statusLine = 7
	text, _ := os.ReadFile(filepath.Join(dir, pidFile))
	lines := strings.Split(string(text), "\n")
	pid, _ = strconv.Atoi(lines[0])
	if len(lines) > statusLine {
		status = strings.TrimSpace(lines[statusLine])
	}
	return pid, status
}
