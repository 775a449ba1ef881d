package conformance

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	headerLine = regexp.MustCompile(`^-- case: (.*?)\s*((?:\[[a-z-]+\]\s*)*)$`)
	flagName   = regexp.MustCompile(`[a-z-]+`)
	errorLine  = regexp.MustCompile(`(?m)^(?:psql:.*?: )?(?:ERROR|FATAL):  (\w{5})$`)
	// lasting matches whatever could outlast a statement.
	lasting = regexp.MustCompile(`(?i)\b(insert|update|delete|merge|truncate|copy|create|alter|drop|into|call|do|set|set_config|begin|prepare|declare|nextval|grant|analyze)\b|\\|-- cluster`)
)

type testCase struct {
	name  string
	flags []string
	lines []string
}

// readCases returns a file's setup, and its cases.
func readCases(t *testing.T, path string) (testCase, []testCase) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	cases := []testCase{{name: "setup"}}
	for line := range strings.SplitSeq(string(text), "\n") {
		if header := headerLine.FindStringSubmatch(line); header != nil {
			flags := flagName.FindAllString(header[2], -1)
			require.Subset(t, []string{"unordered", "error", "may-refuse", "all-tiers"}, flags, line)
			cases = append(cases, testCase{name: header[1], flags: flags})
		} else {
			last := &cases[len(cases)-1]
			last.lines = append(last.lines, line)
		}
	}
	return cases[0], cases[1:]
}

func (c testCase) has(flag string) bool { return slices.Contains(c.flags, flag) }

func (c testCase) onlyReads() bool { return !slices.ContainsFunc(c.lines, lasting.MatchString) }

func (c testCase) script(onCluster bool) string {
	var script strings.Builder
	for _, line := range c.lines {
		if !strings.HasSuffix(strings.TrimSpace(line), "-- cluster") {
			script.WriteString(line + "\n")
		} else if onCluster {
			script.WriteString("\\o /dev/null\n" + line + "\n\\o\n")
		}
	}
	return script.String()
}

// judge fails unless the cluster's output is PostgreSQL's, or a refusal that the case allows.
func (c testCase) judge(t *testing.T, want, got string) {
	t.Helper()
	expected := errorCodes(want)
	require.Equal(t, c.has("error"), len(expected) > 0, "the [error] flag does not match PostgreSQL's output:\n%s", want)
	for _, code := range errorCodes(got) {
		if i := slices.Index(expected, code); i >= 0 {
			expected = slices.Delete(expected, i, i+1)
		} else if code == "0A000" && c.has("may-refuse") {
			t.Skip("refused")
		} else {
			break
		}
	}
	if want, got = c.arrange(want), c.arrange(got); want != got {
		require.Equal(t, want, got, c.script(true))
	}
}

func (c testCase) arrange(output string) string {
	lines := strings.Split(errorLine.ReplaceAllString(output, "ERROR:  $1"), "\n")
	if c.has("unordered") {
		slices.Sort(lines)
	}
	return strings.Join(lines, "\n")
}

func errorCodes(output string) (codes []string) {
	for _, match := range errorLine.FindAllStringSubmatch(output, -1) {
		codes = append(codes, match[1])
	}
	return codes
}
