package sql

import (
	"sync/atomic"

	pg "github.com/pganalyze/pg_query_go/v6"
)

var parses atomic.Uint64

// Parses counts this process's calls of Parse. The hot path makes none.
func Parses() uint64 { return parses.Load() }

// Statement is one statement of a text. The locations in Tree are byte offsets
// in the whole text.
type Statement struct {
	Tree *pg.Node
	// Start and End span the statement and the comments and white space around
	// it, without the semicolon.
	Start, End int
}

// Parse parses text by PostgreSQL 17's grammar and 18's table clauses, leaving out empty statements.
// Its errors are *pgerr.Error, with PostgreSQL's code, message and position.
func Parse(text string) ([]Statement, error) {
	parses.Add(1)
	if !validText(text) {
		return nil, encodingError(text)
	}
	if err := checkTokens(text, MaxDepth); err != nil {
		return nil, err
	}
	raws, err := parseMeasured(text)
	if err != nil {
		if raws, err = parseNewer(text, err); err != nil {
			return nil, err
		}
	}
	statements := make([]Statement, len(raws))
	for i, raw := range raws {
		start, end := span(raw, text)
		statements[i] = Statement{raw.Stmt, start, end}
	}
	return statements, nil
}

func span(raw *pg.RawStmt, text string) (start, end int) {
	if raw.StmtLen == 0 {
		return int(raw.StmtLocation), len(text)
	}
	return int(raw.StmtLocation), int(raw.StmtLocation + raw.StmtLen)
}

// parseMeasured parses a text whose depth and size are known to be safe.
func parseMeasured(text string) ([]*pg.RawStmt, error) {
	encoded, err := pg.ParseToJSON(text)
	if err != nil {
		return nil, grammarError(err)
	}
	result, err := readTree(encoded)
	return result.GetStmts(), err
}
