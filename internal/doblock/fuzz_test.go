package doblock

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzScan checks that any text is cut into statements that lie in order inside it, and
// that each can be read for its variables.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		"", "BEGIN", "<<a>> DECLARE n int; BEGIN FOR r IN SELECT 1 LOOP UPDATE t SET a = r.b, c = r.* WHERE d = n; END LOOP; END a",
		"BEGIN CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END; EXCEPTION WHEN a OR b THEN ; END",
		"BEGIN EXECUTE 'x' USING a, (b, ; SELECT INTO", `CREATE TABLE t AS SELECT U&"a" . b, (c).d, e[1] ORDER BY a`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		b, err := scan(text)
		if err != nil {
			return
		}
		at := 0
		for _, s := range b.statements {
			require.True(t, at <= s.start && s.start <= s.end && s.end <= len(b.tokens))
			if at = s.end; b.command(s) == "execute" {
				b.dynamicStep(s)
			} else if _, _, err := withVariables(b.source(s)); err != nil {
				require.Contains(t, err.Error(), "SQLSTATE")
			}
		}
	})
}
