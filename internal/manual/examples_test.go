package manual

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/clustertest"
	"sherd/internal/pgtest"
)

func TestMain(m *testing.M) { clustertest.Main(m) }

// pages returns the text of each page, by its path.
func pages(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	texts := map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../CHANGELOG.md") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts[path] = string(text)
	}
	return texts
}

// assumed is what a page's examples take the reader to have.
var assumed = map[string]string{
	"analytics.md": `CREATE TABLE inbox (site int, at timestamptz); CREATE TABLE events (LIKE inbox); CREATE TABLE daily (site int, day date, views int, PRIMARY KEY (site, day));
		SELECT create_distributed_table(t, 'site') FROM unnest('{inbox,events,daily}'::regclass[]) t;
		CREATE AGGREGATE product(numeric) (sfunc = numeric_mul, stype = numeric);
		CREATE FUNCTION widen(r int4range, i int) RETURNS int4range RETURN range_merge(r, int4range(i, i + 1));
		CREATE FUNCTION width(r int4range) RETURNS int RETURN upper(r) - lower(r);
		CREATE AGGREGATE bounds(int) (sfunc = widen, stype = int4range, initcond = 'empty');
		CREATE AGGREGATE spread(int) (sfunc = widen, stype = int4range, initcond = 'empty', finalfunc = width);
		CREATE AGGREGATE range_merge_agg(int4range) (sfunc = range_merge, stype = int4range);`,
	"ddl.md": "CREATE TABLE tasks (k int, points int); SELECT create_distributed_table('tasks', 'k');",
	"moves.md": `CREATE TABLE shops (id int PRIMARY KEY); CREATE TABLE orders (shop int NOT NULL REFERENCES shops);
		CREATE TABLE t AS SELECT generate_series(1, 100) k; SELECT create_distributed_table('t', 'k', shard_count => 4);`,
}

var (
	example      = regexp.MustCompile("(?s)```sql\n(.*?)```(?:\n```text\n(.*?)```)?")
	trailingGaps = regexp.MustCompile(`(?m) +$`)
)

// Each page has a database and a psql session of its own. An example that is followed by its output must print that.
func TestExamples(t *testing.T) {
	c := clustertest.New(t, 2, 1)
	address := func(node string) string {
		u, err := url.Parse(node)
		require.NoError(t, err)
		return fmt.Sprintf("'%s', %s", u.Hostname(), u.Port())
	}
	fitted := strings.NewReplacer("'db1', 5432", address(c.WorkerURLs[0]), "'db4', 5432", address(c.SpareURLs[0]), "1000000)", "20000)")
	for path, text := range pages(t) {
		name, examples := filepath.Base(path), example.FindAllStringSubmatch(text, -1)
		if examples == nil || name == "dashboard.md" { // package conformance runs that one under load
			continue
		}
		t.Run(name, func(t *testing.T) {
			pgtest.Exec(t, c.URL, `CREATE DATABASE "`+name+`"`)
			script := `\c ` + name + "\n" + assumed[name]
			for _, e := range examples {
				script += "\n\\echo ====\n" + fitted.Replace(e[1])
			}
			psql := exec.CommandContext(t.Context(), pgtest.Programs(t).Path("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", c.URL)
			psql.Stdin = strings.NewReader(script)
			output, err := psql.CombinedOutput()
			require.NoError(t, err, "%s", output)
			for i, printed := range strings.Split(trailingGaps.ReplaceAllString(string(output), ""), "====\n")[1:] {
				if want := examples[i][2]; want != "" {
					require.Equal(t, want+"\n", printed, examples[i][1])
				}
			}
		})
	}
}

func TestLinks(t *testing.T) {
	texts, heading, unsaid := pages(t), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	reached := map[string]bool{"../../README.md": true}
	for path, text := range texts {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(path), link[1])
			}
			require.FileExists(t, target, path)
			reached[target] = reached[target] || path == "../../README.md"
			anchors := []string{""}
			for _, h := range heading.FindAllStringSubmatch(texts[target], -1) {
				anchors = append(anchors, strings.ReplaceAll(unsaid.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
			}
			require.Contains(t, anchors, link[2], "%s links to %s", path, target)
		}
	}
	for path := range texts {
		require.True(t, reached[path], "the README does not lead to %s", path)
	}
}
