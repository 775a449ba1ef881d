package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is set by the linker for a package. Otherwise Go's own, from the commit, is used.
var version string

func fullVersion() string {
	build, _ := debug.ReadBuildInfo() // every build has modules
	return fmt.Sprintf("%s (%s, %s/%s)", cmp.Or(version, build.Main.Version), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(cmd *cobra.Command, _ []string) { cmd.Println("sherd", fullVersion()) },
	}
}
