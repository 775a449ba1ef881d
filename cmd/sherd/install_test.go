package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgtest"
)

func TestThePackageRunsTheQuickStart(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip("this is no Debian")
	}
	out, root, elsewhere := t.TempDir(), t.TempDir(), t.TempDir()
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.Env = elsewhere, append(os.Environ(), "VERSION=1.2.3", "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
		return cmd
	}
	run := func(name string, args ...string) string {
		t.Helper()
		p := launch(t, command(name, args...))
		require.Zero(t, p.wait(), p.output())
		return p.output()
	}
	script, err := filepath.Abs("../../scripts/dist")
	require.NoError(t, err)
	built := regexp.MustCompile(`(?m)^/.*$`).FindAllString(run(script, out), -1)
	require.Len(t, built, 2)
	if strings.HasSuffix(built[0], ".deb") {
		built[0], built[1] = built[1], built[0]
	}
	require.Contains(t, run("tar", "-tzf", built[0]), "/bin/sherd\n")
	require.NoError(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o755))
	run("dpkg", "--root", root, "--log", "/dev/null", "--force-not-root", "--force-depends", "--install", built[1])

	installed, doc := filepath.Join(root, "usr/bin/sherd"), filepath.Join(root, "usr/share/doc/sherd")
	require.Contains(t, run(installed, "version"), "sherd 1.2.3 ")
	require.Contains(t, read(t, root, "usr/share/bash-completion/completions/sherd"), "__start_sherd")
	require.Contains(t, read(t, root, "usr/lib/systemd/system/sherd.service"), "ExecStart=/usr/bin/sherd serve")
	for file, sub := range map[string]string{"coordinator.env": "serve", "node.env": "node"} {
		help := run(installed, sub, "--help")
		for _, name := range regexp.MustCompile(`(?m)^#SHERD_(\w+)=`).FindAllStringSubmatch(read(t, root, "etc/sherd", file), -1) {
			require.Regexp(t, "SHERD_"+name[1]+"|--"+strings.ToLower(strings.ReplaceAll(name[1], "_", "-"))+" ", help)
		}
	}
	for _, module := range regexp.MustCompile(`(?m)^===== (.*/.*) =====\n\n(.?)`).FindAllStringSubmatch(read(t, doc, "LICENCES.txt"), -1) {
		require.Contains(t, read(t, doc, "docs/licences.md"), "`"+module[1]+"`")
	}

	up := launch(t, command(installed, "up", "--port", "0"))
	up.awaitOutput(`(Sherd is ready)`)
	quickStart := regexp.MustCompile("(?s)```sql\n(.*?)```").FindStringSubmatch(read(t, doc, "README.md"))[1]
	output := run(pgtest.Programs(t).Path("psql"), "-X", "-v", "ON_ERROR_STOP=1", "-c", quickStart, strings.TrimSpace(read(t, elsewhere, ".sherd/url")))
	require.Contains(t, output, "49957000")
	require.Contains(t, output, "Sherd: scatter")
	require.Contains(t, run(installed, "check"), "Every row is on its owner")
	require.Zero(t, up.end(syscall.SIGTERM))
}
