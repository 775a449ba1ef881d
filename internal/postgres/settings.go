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
	// A running server may read it at any moment.
	path := filepath.Join(dir, settingsFile)
	if err := writeFor(dir, path+".new", text.String()); err != nil {
		return err
	}
	if err := os.Rename(path+".new", path); err != nil {
		return err
	}

	return appendOnce(filepath.Join(dir, "postgresql.conf"), "\ninclude '"+settingsFile+"'\n")
}

// With returns s with other settings added.
func (s Settings) With(other Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	maps.Copy(merged, other)
	return merged
}

// appendOnce adds lines to a file that does not have them.
func appendOnce(path, lines string) error {
	current, err := os.ReadFile(path)
	if err != nil || strings.Contains(string(current), lines) {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(lines)
	return errors.Join(err, f.Close())
}
