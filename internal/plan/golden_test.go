package plan_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) { clustertest.Main(m) }

const (
	separator = "\n----\n"
	prefix    = "EXPLAIN "
)

// TestGoldenPlans checks testdata/*.plans, which hold statements and their plans: the
// tier, each stage's generated SQL, and how many nodes run it.
func TestGoldenPlans(t *testing.T) {
	conn := clustertest.Shared(t, 2).Connect(t)
	schema, err := os.ReadFile("testdata/schema.sql")
	require.NoError(t, err)
	for statement := range strings.SplitSeq(string(schema), ";\n") {
		_, err = conn.Exec(t.Context(), statement)
		require.NoError(t, err)
	}
	var own string
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT current_schema()").Scan(&own))

	files, err := filepath.Glob("testdata/*.plans")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			require.NoError(t, err)
			var got []string
			for entry := range strings.SplitSeq(strings.TrimSpace(string(want)), "\n\n") {
				statement, _, _ := strings.Cut(entry, separator)
				got = append(got, statement+separator+strings.ReplaceAll(outline(t, conn, statement), own+".", ""))
			}
			text := strings.Join(got, "\n\n") + "\n"
			if *update {
				require.NoError(t, os.WriteFile(file, []byte(text), 0o644))
				return
			}
			require.Equal(t, string(want), text)
		})
	}
}

// outline returns EXPLAIN's lines without the nodes' own plans, or the refusal.
func outline(t *testing.T, conn *pgx.Conn, statement string) string {
	rows, _ := conn.Query(t.Context(), prefix+statement, pgx.QueryExecModeSimpleProtocol)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code + " " + refusal.Message
	}
	require.NoError(t, err)
	if !strings.HasPrefix(lines[0], "Sherd: ") {
		return "PostgreSQL's own plan"
	}
	var kept []string
	nodes := 0
	endStage := func() {
		if nodes > 0 {
			kept, nodes = append(kept, fmt.Sprintf("    nodes: %d", nodes)), 0
		}
	}
	for _, line := range lines {
		switch text := strings.TrimSpace(line); {
		case strings.HasPrefix(text, "Node "):
			nodes++
		case strings.HasPrefix(line, "Sherd: "), strings.HasPrefix(line, "  Input "), strings.HasPrefix(line, "  Result: "):
			endStage()
			kept = append(kept, line)
		case strings.HasPrefix(text, "Query: "):
			kept = append(kept, "    "+strings.TrimPrefix(text, "Query: "))
		}
	}
	endStage()
	return strings.Join(kept, "\n")
}
