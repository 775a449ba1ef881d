//go:build !linux

package postgres

import (
	"os"
	"os/exec"
)

// spawn starts cmd and returns a channel that yields the result of its Wait.
func spawn(cmd *exec.Cmd) (<-chan error, error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	return exited, nil
}

// killHolders does nothing: without /proc the holders are unknown.
func killHolders(*os.File) {}
