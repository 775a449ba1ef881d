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

// keepCapabilities makes the capabilities of this thread and its children count
// whatever their user ID is. See SECBIT_NO_SETUID_FIXUP in capabilities(7).
func keepCapabilities() error {
	const noSetuidFixup = 1 << 2
	return unix.Prctl(unix.PR_SET_SECUREBITS, noSetuidFixup, 0, 0, 0)
}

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
			// PostgreSQL finds its own programs with access(2), which would
			// otherwise ignore capabilities.
			if err := keepCapabilities(); err != nil {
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

// killHolders kills the processes that inherited lock from a postmaster.
func killHolders(lock *os.File) {
	info, err := lock.Stat()
	if err != nil {
		return
	}
	found := make(chan []int)
	go func() {
		// In a container, root may inspect another account's processes only from a
		// thread that has that account's file identity, and keeps its capabilities.
		// The thread is never unlocked, so the identity dies with it.
		runtime.LockOSThread()
		if os.Geteuid() == 0 {
			_ = keepCapabilities()
			_ = unix.Setfsgid(int(owner(info).Gid))
			_ = unix.Setfsuid(int(owner(info).Uid))
		}
		found <- holders(info)
	}()
	for _, pid := range <-found {
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// holders lists the other processes that have the lock file as descriptor 3,
// which is where a postmaster gets it. It skips those that it may not inspect.
func holders(lock os.FileInfo) (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		if file, err := os.Stat(filepath.Join("/proc", entry.Name(), "fd", "3")); err == nil && os.SameFile(lock, file) {
			pids = append(pids, pid)
		}
	}
	return pids
}
