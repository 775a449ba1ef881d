package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestImportAndRestoreHaveTheirOwnVariables(t *testing.T) {
	t.Setenv("SHERD_FROM", "database")
	for _, archive := range []string{"", "folder"} {
		t.Setenv("SHERD_RESTORE_FROM", archive)
		for name, want := range map[string]string{"import": "database", "restore": archive} {
			cmd, _, err := rootCommand().Find([]string{name})
			require.NoError(t, err)
			require.NoError(t, readEnvironment(cmd.Flags()))
			require.Equal(t, want, cmd.Flag("from").Value.String(), name)
		}
	}
}
