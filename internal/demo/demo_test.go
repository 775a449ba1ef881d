package demo_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/demo"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// run returns the paragraphs that the demo prints, with the plans apart.
func run(t *testing.T, url string) (text, plans []string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, demo.Run(t.Context(), url, &out))
	for paragraph := range strings.SplitSeq(out.String(), "\n\n") {
		if strings.Contains(paragraph, "EXPLAIN says") {
			plans = append(plans, strings.ToLower(paragraph))
		} else {
			text = append(text, paragraph)
		}
	}
	return text, plans
}

func TestDemo(t *testing.T) {
	plain := pgtest.Postgres(t)
	pgtest.Exec(t, plain,
		"CREATE FUNCTION pg_catalog.create_reference_table(regclass) RETURNS void LANGUAGE sql AS ''",
		"CREATE FUNCTION pg_catalog.create_distributed_table(regclass, text, colocate_with text = '') RETURNS void LANGUAGE sql AS ''")
	want, _ := run(t, plain)

	c := clustertest.Shared(t, 2)
	got, _ := run(t, c.URL)
	require.Equal(t, want, got)

	pgtest.Exec(t, c.URL, "CREATE TABLE "+demo.Schema+".mine (id int)")
	got, plans := run(t, c.URL)
	require.Equal(t, want, got)
	require.Equal(t, "100000", pgtest.Value(t, c.URL, "SELECT count(*) FROM "+demo.Schema+".orders"))
	require.Equal(t, "0", pgtest.Value(t, c.URL, "SELECT count(*) FROM "+demo.Schema+".mine"))

	require.Len(t, plans, 2)
	require.Contains(t, plans[0], "routed")
	require.Contains(t, plans[1], "scatter")
}
