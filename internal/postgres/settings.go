package postgres

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Settings maps PostgreSQL's configuration parameters to their values.
type Settings map[string]string

const settingsFile = "sherd.conf"

var settingEscaper = strings.NewReplacer(`\`, `\\`, `'`, `''`, "\n", `\n`)

// write stores the settings in a file that postgresql.conf includes. Unlike
// command-line options, they then yield to ALTER SYSTEM.
func (s Settings) write(dir string) error {
	var text strings.Builder
	text.WriteString("# Sherd rewrites this file at every start. Change settings with ALTER SYSTEM.\n")
	for _, name := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(&text, "%s = '%s'\n", name, settingEscaper.Replace(s[name]))
	}
	if err := writeFor(dir, filepath.Join(dir, settingsFile), text.String()); err != nil {
		return err
	}

	const include = "\ninclude '" + settingsFile + "'\n"
	path := filepath.Join(dir, "postgresql.conf")
	current, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(current), include) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(include)
	return errors.Join(err, f.Close())
}
