package sql

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMaskLeavesNoLiteral(t *testing.T) {
	require.Equal(t, `SELECT $3, "it's" FROM t WHERE k = $2 AND v>$4`, Mask("/* hush */ SELECT 'hush',\n\t\"it's\" FROM t WHERE k = $2 AND v>7.5 -- hush", 100))
	for _, text := range []string{"'77'\n'77'", "U&'77'", "N'77'", "x'77'", "E'77\\''", "$a$77$a$", "0x77", "'77", "$$77", "date '77'"} {
		require.NotContains(t, Mask("SELECT "+text, 100), "77", text)
	}
}
