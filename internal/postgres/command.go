package postgres

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// command is a program that is to run as the owner of a data folder.
type command struct {
	*exec.Cmd
	// opened holds the files that reach has opened for it.
	opened []*os.File
}

// command prepares a program to work on the data folder dir. The child has a process
// group of its own, so that Ctrl-C reaches only the parent, which then stops things in order.
func (p Programs) command(ctx context.Context, dir, name string) (*command, error) {
	cmd := &command{Cmd: exec.CommandContext(ctx, p.Path(name))}
	cmd.Dir = "/"
	// PGPORT and the like would override settings, and SHERD_HOME holds a password.
	// libpq fails if it cannot look for certificates in HOME, which may be another account's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "HOME=") || strings.HasPrefix(v, "PG") || strings.HasPrefix(v, "SHERD_")
	})
	cmd.Env = append(cmd.Env, "LC_ALL=C")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() != 0 {
		return cmd, nil
	}
	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	cmd.SysProcAttr.Credential = owner(info)
	closed, err := closedFolder(cmd.Path, owner(info))
	if closed != "" {
		err = fmt.Errorf("PostgreSQL cannot run as root, and its own account cannot enter %s to reach %s: "+
			"install it where other users can reach it, or run Sherd as an ordinary user", closed, cmd.Path)
	}
	return cmd, err
}

// runOn runs a program on the data folder dir to its end. prepare gets the path by which the program can use the folder.
func (p Programs) runOn(ctx context.Context, dir, name string, input io.Reader, prepare func(cmd *command, data string) error) error {
	cmd, err := p.command(ctx, dir, name)
	if err != nil {
		return err
	}
	defer cmd.close()
	data, err := cmd.reach(dir)
	if err == nil {
		err = prepare(cmd, data)
	}
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = input, &stderr
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	exited, err := spawn(cmd.Cmd)
	if err == nil {
		err = <-exited
	}
	if err != nil {
		return fmt.Errorf("%s in %s: %w\n%s", name, dir, cmp.Or(ctx.Err(), err), strings.TrimSpace(stderr.String()))
	}
	return nil
}

// reach returns a path by which the program can use a file or a folder that it owns. If
// the way there is closed to it, it inherits a descriptor, which opens nothing else.
func (c *command) reach(path string) (string, error) {
	if c.SysProcAttr.Credential == nil {
		return path, nil
	}
	closed, err := closedFolder(path, c.SysProcAttr.Credential)
	if closed == "" {
		return path, err
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("PostgreSQL cannot run as root, and its own account cannot enter %s: "+
			"use a folder that other users can reach, or run Sherd as an ordinary user", closed)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	c.opened, c.ExtraFiles = append(c.opened, file), append(c.ExtraFiles, file)
	return "/proc/self/fd/" + strconv.Itoa(syscall.Stderr+len(c.ExtraFiles)), nil
}

// close gives up the parent's copies of the descriptors.
func (c *command) close() {
	for _, file := range c.opened {
		_ = file.Close()
	}
}
