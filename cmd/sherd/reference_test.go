package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write docs/commands.md anew")

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	var page strings.Builder
	flags := func(set *pflag.FlagSet) {
		if set.HasAvailableFlags() {
			page.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
		}
		set.VisitAll(func(f *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(f)
			initial := f.DefValue
			if initial == "false" || initial == "[]" || initial == "0" {
				initial = ""
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.TrimSpace("--"+f.Name+" "+value), initial, usage)
		})
	}
	root := rootCommand()
	page.WriteString("# Commands\n\n`sherd COMMAND --help` says more. Any flag can be set in the environment: `SHERD_LOG_LEVEL` is `--log-level`. Every command takes these:\n")
	flags(root.PersistentFlags())
	var describe func(*cobra.Command)
	describe = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			fmt.Fprintf(&page, "\n## %s\n\n%s.\n", strings.TrimSuffix(cmd.UseLine(), " [flags]"), cmd.Short)
			flags(cmd.LocalFlags())
			describe(cmd)
		}
	}
	describe(root)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	require.Equal(t, page.String(), read(t, path), "run this test with -update")
}
