package postgres

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// secbitNoSetuidFixup is SECBIT_NO_SETUID_FIXUP of capabilities(7).
const secbitNoSetuidFixup = 1 << 2

// allowPassage lets a child pass through folders that are closed to its
// account, with the weakest capability at hand. Docker's default set has only
// the stronger one.
func allowPassage(attr *syscall.SysProcAttr) error {
	var sets [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]); err != nil {
		return err
	}
	if sets[0].Effective&(1<<unix.CAP_SETPCAP) == 0 {
		return errors.New("this process lacks CAP_SETPCAP")
	}
	for _, capability := range []uintptr{unix.CAP_DAC_READ_SEARCH, unix.CAP_DAC_OVERRIDE} {
		if sets[0].Permitted&(1<<capability) != 0 {
			attr.AmbientCaps = []uintptr{capability}
			return nil
		}
	}
	return errors.New("this process lacks CAP_DAC_READ_SEARCH and CAP_DAC_OVERRIDE")
}

// spawn starts cmd and returns a channel that yields the result of its Wait.
// The child gets SIGINT if this process dies.
func spawn(cmd *exec.Cmd) (<-chan error, error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGINT
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		// The death signal follows the parent thread, so that must outlive the
		// child. It is never unlocked, so that its secure bits die with it.
		runtime.LockOSThread()
		if len(cmd.SysProcAttr.AmbientCaps) > 0 {
			// Without this bit access(2) ignores capabilities, and PostgreSQL
			// finds its own programs with access(2).
			if err := unix.Prctl(unix.PR_SET_SECUREBITS, secbitNoSetuidFixup, 0, 0, 0); err != nil {
				started <- fmt.Errorf("let PostgreSQL's account reach a folder that is closed to it: %w", err)
				return
			}
		}
		err := cmd.Start()
		started <- err
		if err == nil {
			exited <- cmd.Wait()
		}
	}()
	return exited, <-started
}

// killHolders kills the processes that inherited lock from a postmaster. It
// skips those that it may not inspect.
func killHolders(lock *os.File) {
	want, err := lock.Stat()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		// The lock is the postmaster's only extra file, so it is descriptor 3.
		if got, err := os.Stat(filepath.Join("/proc", entry.Name(), "fd", "3")); err == nil && os.SameFile(want, got) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}
