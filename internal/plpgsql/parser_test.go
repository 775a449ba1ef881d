package plpgsql

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
	"sherd/internal/sql"
)

var header = Header{Name: "f", Args: []string{"a", "", "x"}, Implicit: TriggerVariables}

// corpus returns the bodies that the interpreter is tested with.
func corpus(t testing.TB) (bodies []string) {
	files, err := filepath.Glob("../routine/testdata/*.sql")
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, m := range regexp.MustCompile(`(?s)\$\$(.*?)\$\$`).FindAllStringSubmatch(string(text), -1) {
			bodies = append(bodies, m[1])
		}
	}
	require.NotEmpty(t, bodies)
	return bodies
}

// check demands of any text either an error with a SQLSTATE of its own, or a body that holds together.
func check(t *testing.T, text string) {
	asSQL := func(text string, h Header) (*Body, error) { return ParseSQL(text, h, true) }
	for _, parse := range []func(string, Header) (*Body, error){Parse, asSQL} {
		body, err := parse(text, header)
		if err != nil {
			require.NotEqual(t, pgerrcode.InternalError, pgerr.From(err).Code, "%q: %v", text, err)
			continue
		}
		require.NotNil(t, body.Block, text)
		for slot, v := range body.Vars {
			require.Equal(t, slot, v.Slot, text)
		}
		for i, s := range body.SQL {
			require.Equal(t, i, s.Index, text)
			if _, err := s.Parse(); err != nil {
				require.NotEqual(t, pgerrcode.InternalError, pgerr.From(err).Code, "%q: %v", text, err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range corpus(f) {
		f.Add(text)
	}
	f.Fuzz(check)
}

func TestMutatedBodies(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	var bodies [][]string
	for _, text := range corpus(t) {
		var words []string
		for token := range sql.Tokens(text) {
			words = append(words, text[token.Start:token.End])
		}
		bodies = append(bodies, words)
	}
	all := slices.Concat(bodies...)
	for range 3_000 {
		words := slices.Clone(bodies[r.IntN(len(bodies))])
		for edits := 1 + r.IntN(3); edits > 0 && len(words) > 0; edits-- {
			switch i := r.IntN(len(words)); r.IntN(4) {
			case 0:
				words = words[:i]
			case 1:
				words = slices.Delete(words, i, i+1)
			case 2:
				words[i] = all[r.IntN(len(all))]
			default:
				words = slices.Insert(words, i, all[r.IntN(len(all))])
			}
		}
		check(t, strings.Join(words, " "))
	}
}

func TestNestingIsBounded(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("BEGIN ", depth) + strings.Repeat("END; ", depth) }
	_, err := Parse(nested(maxNesting), header)
	require.NoError(t, err)
	_, err = Parse(nested(1_000_000), header)
	require.True(t, pgerr.Is(err, pgerrcode.StatementTooComplex), "%v", err)
}

func TestAssignmentPaths(t *testing.T) {
	for text, want := range map[string]string{
		"a := 1": "", "a.b = 1": "", "f.a.b := 1": "", "a[1] := 1": "[?]", "a.b.c := 1": ".c",
		`a[1][x:2].b[:3] := 1`: "[?][?:?].b[:?]", `a.b."C d"[(1):] := 1`: `."C d"[?:]`,
	} {
		body, err := Parse("BEGIN "+text+"; END", header)
		require.NoError(t, err, text)
		assign := body.Block.Body[0].(*Assign)
		require.Same(t, body.Vars[0], assign.Target.Var, text)
		require.Equal(t, strings.ReplaceAll(want, `"`, ""), strings.ReplaceAll(strings.Join(assign.Path, "?"), `"`, ""), text)
		require.Len(t, assign.Subscripts, strings.Count(want, "?"), text)
	}
}
