package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sherd/internal/durable"
)

// Superuser is the name of every server's superuser and of its first database.
const Superuser = "postgres"

// InitOptions describes a new data folder.
type InitOptions struct {
	// Password is the superuser's password, or its SCRAM verifier, which is
	// stored as it is.
	Password string
	// Locale is the locale of the first databases. The default is Locale().
	Locale string
	// NoSync skips flushing the folder to disk.
	NoSync bool
}

// Locale returns the environment's locale if it is an installed UTF-8 one, and
// otherwise C.UTF-8.
func Locale() string {
	name := cmp.Or(os.Getenv("LC_ALL"), os.Getenv("LC_COLLATE"), os.Getenv("LANG"))
	cmd := exec.Command("locale", "charmap")
	cmd.Env = append(os.Environ(), "LC_ALL="+name)
	if out, err := cmd.Output(); name != "" && err == nil && string(bytes.TrimSpace(out)) == "UTF-8" {
		return name
	}
	return "C.UTF-8"
}

// Init creates the data folder dir, which must not exist. After a failure the
// caller removes whatever is left of it.
func (p Programs) Init(ctx context.Context, dir string, opts InitOptions) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := MakeFolder(dir); err != nil {
		return err
	}
	if opts.Locale == "" {
		opts.Locale = Locale()
	}
	// initdb wants its folder empty, so the password file lies beside it.
	passwordFile := dir + ".password"
	if err := writeFor(dir, passwordFile, opts.Password+"\n"); err != nil {
		return err
	}
	defer func() { _ = os.Remove(passwordFile) }()

	return p.runOn(ctx, dir, "initdb", nil, func(cmd *command, data string) error {
		password, err := cmd.reach(passwordFile)
		cmd.Args = append(cmd.Args, "--pgdata", data, "--username", Superuser, "--pwfile", password, "--auth", "scram-sha-256",
			"--encoding", "UTF8", "--locale", opts.Locale, "--lc-messages", "C", "--no-instructions")
		if opts.NoSync {
			cmd.Args = append(cmd.Args, "--no-sync")
		}
		return err
	})
}

// MakeFolder creates an empty data folder, for the account that will run its server.
func MakeFolder(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return handOver(dir)
}

// Create makes a data folder appear whole or not at all, in place of none or an empty one. Whoever can
// reach its server can log in with a password, also for replication.
func (p Programs) Create(ctx context.Context, dir, password string) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // replace reports a failure
		return fmt.Errorf("%s is neither empty nor a whole data folder: name a new folder inside it, or move it away", dir)
	}
	return replace(ctx, dir, func(staging string) error {
		if err := p.Init(ctx, staging, InitOptions{Password: password}); err != nil {
			return err
		}
		return appendOnce(filepath.Join(staging, "pg_hba.conf"), "\nhost all all all scram-sha-256\nhost replication all all scram-sha-256\n")
	})
}

// replace has fill make a data folder beside dir, and then puts that in its place.
func replace(ctx context.Context, dir string, fill func(staging string) error) error {
	dir, err := durable.Replaceable(dir)
	if err != nil {
		return err
	}
	staging := dir + ".new"
	defer func() { _ = os.RemoveAll(staging) }() // the next try does too
	err = cmp.Or(checkRemovable(dir), os.RemoveAll(staging))
	if err == nil {
		err = fill(staging)
	}
	if err == nil {
		err = remove(ctx, dir)
	}
	if err != nil {
		return err
	}
	return durable.Rename(staging, dir)
}

// VersionOf returns the major version of a data folder, or 0 if there is none.
func VersionOf(dir string) int {
	text, _ := os.ReadFile(filepath.Join(dir, "PG_VERSION"))
	version, _ := strconv.Atoi(string(bytes.TrimSpace(text)))
	return version
}

// Clone copies the data folder of a stopped server to dir, which must not
// exist. It is much quicker than Init, but nothing is flushed to disk and the
// copy shares the original's system identifier.
func Clone(original, dir string) error {
	return fs.WalkDir(os.DirFS(original), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(dir, name)
		if entry.IsDir() {
			err = os.Mkdir(target, 0o700)
		} else {
			err = copyFile(filepath.Join(original, name), target)
		}
		if err != nil {
			return err
		}
		return matchOwner(original, target)
	})
}

func copyFile(from, to string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = src.Close() }()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}

// Unpack writes a new file into a data folder that is being made, for the account that owns the folder.
func Unpack(dir *os.Root, name string, content io.Reader) error {
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close(), matchOwner(dir.Name(), filepath.Join(dir.Name(), name)))
}

// UnpackFolder is Unpack for a folder.
func UnpackFolder(dir *os.Root, name string) error {
	if err := dir.MkdirAll(name, 0o700); err != nil {
		return err
	}
	return matchOwner(dir.Name(), filepath.Join(dir.Name(), name))
}

// remove deletes a data folder, if there is one, once nothing is left of its server.
func remove(ctx context.Context, dir string) error {
	if err := checkRemovable(dir); err != nil {
		return err
	}
	lock, err := claim(ctx, dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(dir), lock.Close())
}

// checkRemovable protects a folder that holds anything but a server's data.
func checkRemovable(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && holdsData(dir, entries) {
		return nil
	}
	return errors.Join(fmt.Errorf("%s is not a data folder: move it away", dir), err)
}

var dataEntry = regexp.MustCompile(`^(base|global|log|lost\+found|current_logfiles|(pg_|backup_|postgresql\.|postmaster\.|sherd).*|.*\.signal)$`)

// holdsData reports whether a folder is a data folder, or what a removal has left of one.
func holdsData(dir string, entries []os.DirEntry) bool {
	if slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == "PG_VERSION" }) {
		return true
	}
	databases, _ := os.ReadDir(filepath.Join(dir, "base")) // it may be gone
	return !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !dataEntry.MatchString(e.Name()) }) &&
		!slices.ContainsFunc(databases, func(e os.DirEntry) bool { return strings.Trim(e.Name(), "0123456789") != "" && e.Name() != "pgsql_tmp" })
}
