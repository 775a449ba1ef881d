// Package postgres runs stock PostgreSQL on this machine: it finds the
// programs, creates data folders, and runs servers as child processes.
//
// Servers listen on TCP only and authenticate with SCRAM. Under root
// they run as an unprivileged account, because PostgreSQL insists on it.
package postgres

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// The major versions of PostgreSQL that Sherd supports.
const (
	MinVersion = 15
	MaxVersion = 18
)

// Programs is one installation of PostgreSQL.
type Programs struct {
	Dir     string // absolute path of the folder that holds postgres and initdb
	Version int    // major version
}

// Path returns the path of one of the installation's programs, such as psql.
func (p Programs) Path(name string) string { return filepath.Join(p.Dir, name) }

// Find locates PostgreSQL's programs. It uses dir if that is given, or else
// SHERD_PG_BIN if that is set. Otherwise it searches PATH and then the usual
// install folders, newest version first. A non-zero version accepts only that
// major version.
func Find(dir string, version int) (Programs, error) {
	if dir = cmp.Or(dir, os.Getenv("SHERD_PG_BIN")); dir != "" {
		return inspect(dir, version)
	}
	for _, dir := range slices.Concat(filepath.SplitList(os.Getenv("PATH")), installFolders()) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if p, err := inspect(dir, version); err == nil {
			return p, nil
		}
	}
	wanted := fmt.Sprintf("%d to %d", MinVersion, MaxVersion)
	if version != 0 {
		wanted = strconv.Itoa(version)
	}
	return Programs{}, fmt.Errorf("found no PostgreSQL %s: install it, or name its bin folder with --pg-bin or SHERD_PG_BIN", wanted)
}

func installFolders() []string {
	var dirs []string
	for v := MaxVersion; v >= MinVersion; v-- {
		for _, pattern := range []string{
			"/usr/lib/postgresql/%d/bin",
			"/usr/pgsql-%d/bin",
			"/usr/libexec/postgresql%d",
			"/opt/homebrew/opt/postgresql@%d/bin",
			"/usr/local/opt/postgresql@%d/bin",
			"/Applications/Postgres.app/Contents/Versions/%d/bin",
		} {
			dirs = append(dirs, fmt.Sprintf(pattern, v))
		}
	}
	dirs = append(dirs, "/usr/local/pgsql/bin")
	if cache, err := os.UserCacheDir(); err == nil {
		// Where scripts/install-postgres puts it for a user who is not root.
		dirs = append(dirs, filepath.Join(cache, "sherd", "postgresql", "bin"))
	}
	return dirs
}

var versionLine = regexp.MustCompile(`\(PostgreSQL\) (\d{1,4})`)

func inspect(dir string, version int) (Programs, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Programs{}, err
	}
	// A link on PATH leads to the folder that has the other programs too.
	initdb, err := filepath.EvalSymlinks(filepath.Join(dir, "initdb"))
	if err != nil {
		return Programs{}, fmt.Errorf("%s does not hold PostgreSQL's server programs: %w", dir, err)
	}
	p := Programs{Dir: filepath.Dir(initdb)}
	out, err := exec.Command(p.Path("postgres"), "--version").Output()
	if err != nil {
		return Programs{}, fmt.Errorf("run %s: %w", p.Path("postgres"), err)
	}
	match := versionLine.FindSubmatch(out)
	if match == nil {
		return Programs{}, fmt.Errorf("%s reports no PostgreSQL version: %q", p.Path("postgres"), out)
	}
	p.Version, _ = strconv.Atoi(string(match[1])) // The pattern admits only a small number.
	switch {
	case p.Version < MinVersion || p.Version > MaxVersion:
		return Programs{}, fmt.Errorf("%s holds PostgreSQL %d, and Sherd needs %d to %d", dir, p.Version, MinVersion, MaxVersion)
	case version != 0 && p.Version != version:
		return Programs{}, fmt.Errorf("%s holds PostgreSQL %d, and the data needs PostgreSQL %d", dir, p.Version, version)
	}
	return p, nil
}
