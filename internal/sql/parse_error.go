package sql

import (
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"github.com/pganalyze/pg_query_go/v6/parser"

	"sherd/internal/pgerr"
)

// grammarCodes recovers from a message the SQLSTATE that pg_query drops. The
// first match wins, and the rest are syntax errors.
var grammarCodes = []struct {
	message *regexp.Regexp
	code    string
}{
	{regexp.MustCompile(` at or near "| at end of input$|^(improper|unrecognized (role|row))`), pgerrcode.SyntaxError},
	{regexp.MustCompile(`^frame (start|end)`), pgerrcode.WindowingError},
	{regexp.MustCompile(`^invalid Unicode escape$`), pgerrcode.InvalidEscapeSequence},
	{regexp.MustCompile(`^invalid byte sequence`), pgerrcode.CharacterNotInRepertoire},
	{regexp.MustCompile(`^role name .* is reserved|cannot be used as a role name`), pgerrcode.ReservedName},
	{regexp.MustCompile(`for hash partition provided more than once`), pgerrcode.DuplicateObject},
	{regexp.MustCompile(`^(precision for type float|column number must|unrecognized (JSON encoding|partitioning strategy))`),
		pgerrcode.InvalidParameterValue},
	{regexp.MustCompile(`not (yet )?implemented|no longer (supported|required)$|constraints cannot be marked|not supported on|` +
		`^(aggregates cannot have output|an ordered-set aggregate with|CREATE SCHEMA IF NOT EXISTS|CREATE OR REPLACE CONSTRAINT|` +
		`current database cannot|a column list with|only string constants)`), pgerrcode.FeatureNotSupported},
}

func grammarError(err error) *pgerr.Error {
	cause, ok := errors.AsType[*parser.Error](err)
	if !ok {
		return pgerr.From(err)
	}
	if strings.HasPrefix(cause.Message, "memory exhausted") {
		return tooDeep() // the grammar's own stack is full
	}
	result := pgerr.New(pgerrcode.SyntaxError, "%s", cause.Message)
	result.Position = int32(cause.Cursorpos)
	for _, c := range grammarCodes {
		if c.message.MatchString(cause.Message) {
			result.Code = c.code
			break
		}
	}
	if result.Code == pgerrcode.InvalidEscapeSequence && cause.Funcname == "str_udeescape" { // of U&'', not of E''
		result.Code = pgerrcode.SyntaxError
	}
	return result
}

// encodingError describes the first bad character of a text that is not valid.
func encodingError(text string) *pgerr.Error {
	for {
		r, size := utf8.DecodeRuneInString(text)
		if r == 0 || r == utf8.RuneError && size <= 1 {
			break
		}
		text = text[size:]
	}
	// PostgreSQL shows as many bytes as the first one announces.
	size := bits.LeadingZeros8(^text[0])
	if size < 2 || size > utf8.UTFMax {
		size = 1
	}
	return pgerr.New(pgerrcode.CharacterNotInRepertoire, `invalid byte sequence for encoding "UTF8": %s`,
		fmt.Sprintf("% #x", text[:min(size, len(text))]))
}
