package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDistributionAsWindowsSavesIt(t *testing.T) {
	file := filepath.Join(t.TempDir(), "keys.sql")
	for _, saved := range []string{"--é", "\ufeff--é", "\xff\xfe-\x00-\x00\xe9\x00"} {
		require.NoError(t, os.WriteFile(file, []byte(saved), 0o600))
		text, err := readDistribution(file)
		require.NoError(t, err)
		require.Equal(t, "--é", text)
	}
}
