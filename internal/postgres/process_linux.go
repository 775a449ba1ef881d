package postgres

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// spawn starts cmd and returns a channel that yields the result of its Wait.
// The child gets SIGINT if this process dies.
func spawn(cmd *exec.Cmd) (<-chan error, error) {
	cmd.SysProcAttr.Pdeathsig = syscall.SIGINT
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		// The death signal follows the parent thread, so that must outlive the child.
		runtime.LockOSThread()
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
		// thread that has that account's file identity.
		// The thread is never unlocked, so the identity dies with it.
		runtime.LockOSThread()
		if os.Geteuid() == 0 {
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
