package sql

import (
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
)

var newerDefinitions = []string{
	"CREATE TABLE t (a int, b int GENERATED ALWAYS AS ((a) * 2), c int GENERATED ALWAYS AS (a) VIRTUAL, d int GENERATED ALWAYS AS (a) STORED)",
	`CREATE UNLOGGED TABLE t (NOT NULL a, CONSTRAINT n NOT NULL "é" NO INHERIT, enforced int CONSTRAINT m NOT NULL DEFAULT 1) INHERITS (base)`,
	"CREATE TABLE t (a int NOT NULL NO INHERIT CHECK (a > 0 AND NOT enforced) NOT ENFORCED, b int REFERENCES s.u ENFORCED)",
	"CREATE TABLE t (period daterange, PRIMARY KEY (k, period WITHOUT OVERLAPS), FOREIGN KEY (k, PERIOD period) REFERENCES u (k, PERIOD p))",
	"ALTER TABLE t ADD CONSTRAINT n NOT NULL v NOT VALID, ADD NOT NULL w, ADD enforced int",
	"ALTER TABLE t ALTER CONSTRAINT c NOT ENFORCED, ALTER CONSTRAINT d ENFORCED, ALTER CONSTRAINT e NO INHERIT, ALTER CONSTRAINT f INHERIT",
	"CREATE FOREIGN TABLE t (a int, NOT NULL a, b int GENERATED ALWAYS AS (a)) SERVER s",
	"VACUUM (ANALYZE) u, ONLY t (a), ONLY (s.only) (a), v *",
	"ANALYZE ONLY t",
}

func TestNewerDefinitions(t *testing.T) {
	for _, text := range newerDefinitions {
		statements, err := Parse("CREATE TABLE plain (a int NOT NULL);" + text + "; SELECT NOT enforced -- end")
		require.NoError(t, err, text)
		require.Len(t, statements, 3)
		require.Equal(t, len(text), statements[1].End-statements[1].Start)
		for i, s := range statements {
			_, err := Deparse(Clone(s.Tree))
			require.Equal(t, i == 1, pgerr.Is(err, "0A000"), text)
		}
	}
	for text, position := range map[string]int32{"CREATE TABLE t (NOT NULL a, b)": 30, "CREATE TABLE t AS SELECT (1 WITHOUT OVERLAPS)": 29} {
		_, err := Parse(text)
		require.Equal(t, "42601", pgerr.From(err).Code)
		require.Equal(t, position, pgerr.From(err).Position)
	}
}

func FuzzNewerDefinitions(f *testing.F) {
	for _, text := range newerDefinitions {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		statements, _ := Parse(text)
		for _, s := range statements {
			if !hasStandIns(s.Tree) {
				_, err := parseMeasured(text[s.Start:s.End])
				require.NoError(t, err)
			}
		}
	})
}
