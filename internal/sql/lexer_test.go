package sql

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"
	"github.com/stretchr/testify/require"
)

var lexerSeeds = []string{
	"a1$b é _x", "1. .5 1e3 1.e-3 1..2 0x1F 0o17 0b1 0x_1 1_000 1.5.5", "1a", "1e+", "0x", "1_", "0b12", "1._1", "$1 $12a $ $a",
	"a=-1 a@-1 <=> +-+ *--x\n */*c*/ :: := => .. !=", "/* a /* b */ c */ d", "/*/ a", `"a""b" "" "x`, `U&"d\0061t" u&"!0061" UESCAPE '!'`,
	"'a''b' 'a'\n'b' 'a' 'b' 'a'/**/\n'b'", `E'a\'b\\' e'\101\x41\xg\u00e9\ud83d\ude00\q\v'`, "E'\\1'\n'1'", `E'\0'`, `E'\ud83d'`,
	`U&'\0061\+01F600\\' U&'\d83d\de00'`, "B'1''0' X'f'\n'f' N'a''b'", "$$a$$ $t$ $$ $t$ $a1$x$a1$", "$t$ x", "a \\ {",
}

func randomText(r *rand.Rand) string {
	parts := strings.Split(`'|'|''|"|E'|U&|u&'|N|B|x|e|$|$$|$a$|\|\u0041|\0041|\x4|0|1|9|_|.|-|+|*|/|<|=|@|%|:|;|(|a|é|now| | | |/*|*/|--|2147483648|UESCAPE '!'|!|`+"\n", "|")
	var text strings.Builder
	for range 1 + r.IntN(8) {
		text.WriteString(parts[r.IntN(len(parts))])
	}
	return text.String()
}

// libraryQuirks matches where the library's scanner differs from PostgreSQL's
// (junk after a parameter, a comment in a continued string), or leaves a token
// in several parts.
var libraryQuirks = regexp.MustCompile(`(?is)\$[0-9]+[^0-9 ]|'\s*--|uescape|\bn'|[0-9$]n'`)

func checkLexer(t *testing.T, text string) {
	tokens := slices.Collect(Tokens(text))
	end, invalid := 0, false
	for _, token := range tokens {
		require.True(t, end <= token.Start && token.Start < token.End && token.End <= len(text), "%q", text)
		end = token.End
		token.Name(text)
		value, ok := token.Value(text)
		raw := text[token.Start:token.End]
		invalid = invalid || token.Kind == Invalid || token.Kind == String && !ok || token.Kind == Operator && len(raw) > maxNameLen
		if !validText(raw) || strings.Contains(raw, "--") {
			continue
		}
		if token.Kind == String && !strings.ContainsAny(raw[:1], "bBxXnN") {
			statements, err := Parse("SELECT " + raw)
			require.Equal(t, err == nil, ok, "%q", raw)
			if ok {
				target := statements[0].Tree.GetSelectStmt().TargetList[0].GetResTarget()
				require.Equal(t, target.Val.GetAConst().GetSval().Sval, value, "%q", raw)
			}
		} else if token.Kind == Word || token.Kind == QuotedIdent {
			var name string
			if statements, err := Parse("SELECT 1 AS " + raw); err == nil {
				name = statements[0].Tree.GetSelectStmt().TargetList[0].GetResTarget().Name
			}
			require.Equal(t, name, token.Name(text), "%q", raw)
		}
	}
	if !validText(text) || libraryQuirks.MatchString(text) {
		return
	}
	scanned, err := pg.Scan(text)
	if err != nil {
		require.True(t, invalid, "%q: %v", text, err)
		return
	}
	want := slices.DeleteFunc(scanned.Tokens, func(s *pg.ScanToken) bool {
		return s.Token == pg.Token_SQL_COMMENT || s.Token == pg.Token_C_COMMENT
	})
	require.Len(t, tokens, len(want), "%q", text)
	for i, token := range tokens {
		require.Equal(t, int(want[i].Start), token.Start, "%q", text)
		// The library's end of a U& token is not reliable.
		if want[i].Token != pg.Token_UIDENT && want[i].Token != pg.Token_USCONST {
			require.Equal(t, int(want[i].End), token.End, "%q", text)
		}
		require.False(t, token.Kind == Invalid && token.End > token.Start+1, "%q", text)
	}
}

func FuzzLexer(f *testing.F) {
	for _, text := range append(corpus(f), lexerSeeds...) {
		f.Add(text)
	}
	f.Fuzz(checkLexer)
}

func TestLexerOnRandomText(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 50_000 {
		checkLexer(t, randomText(r))
	}
	checkLexer(t, strings.Repeat("É", 40)+` "`+strings.Repeat("A", 70)+`"`)
}

func TestTokenKinds(t *testing.T) {
	for kind, texts := range map[TokenKind][]string{
		Word:        {"a", "é$1", "e"},
		QuotedIdent: {`"a"`, `U&"a" /**/ uescape '!'`},
		String:      {"N'a'", "X'f'", "'a' -- c\n -- d\n 'b'", "U&'a' UESCAPE $$!$$", "$a$ $a$"},
		Number:      {"1.", ".5", "1e-3", "0xF", "1_0"},
		Param:       {"$12"},
		Operator:    {"=", "=>", "@-", "*"},
		Punct:       {"::", ":=", "..", ".", ";", "["},
		Invalid:     {"'a b", `"a b`, `""`, "/* a", "$a$ b", "1a", "1e+", "0x", "$1a", "\\", "\x00"},
	} {
		for _, text := range texts {
			require.Equal(t, []Token{{kind, 0, len(text)}}, slices.Collect(Tokens(text)), "%q", text)
		}
	}
}

func TestLexerIsLinear(t *testing.T) {
	for _, piece := range []string{"+", "U&'a' ", "U&'a' UESCAPE ", "/*"} {
		text := strings.Repeat(piece, 1_000_000)
		end := 0
		for token := range Tokens(text) {
			end = token.End
		}
		require.Equal(t, len(strings.TrimSpace(text)), end)
	}
}
