package bulk

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"

	"sherd/internal/catalog"
	"sherd/internal/charset"
	"sherd/internal/copyfmt"
	"sherd/internal/pgerr"
)

// A fault's rank says when one PostgreSQL would have met it: twice the line being read, or odd between lines.
const (
	atOnce = 0
	atEnd  = math.MaxInt64
	// insertBatch is how many rows PostgreSQL reads before it updates indexes.
	insertBatch = 1000
)

// firstFault picks the error for the client from the coordinator's, if it has one, and the nodes'.
func (l *loader) firstFault(cause error) error {
	var first error
	var firstRank, firstLine, line int64
	consider := func(err error, rank int64) {
		if first == nil || rank < firstRank || rank == firstRank && line < firstLine {
			first, firstRank, firstLine = err, rank, line
		}
	}
	fault, faulty := errors.AsType[*copyfmt.Error](cause)
	switch {
	case faulty:
		if fault.Line > 0 {
			fault.Err.Where = l.context(fault.Line, fault.Column) + l.quoted(fault.Text)
		}
		consider(fault.Err, 2*fault.Line)
	case isCopyFail(cause):
		if l.crew.gaveUp.Load() && l.anyFailed() && !strings.HasPrefix(pgerr.From(cause).Message, "COPY") {
			break // the coordinator's own cancel
		}
		pgerr.From(cause).Where = l.context(l.line+1, "")
		consider(cause, 2*(l.line+1))
	case cause != nil:
		return cause
	}
	for _, t := range l.targets {
		if t.err == nil || pgerr.Is(t.err, pgerrcode.QueryCanceled) && (cause != nil || l.crew.gaveUp.Load() && l.anyFailed()) {
			continue
		}
		e := pgerr.From(t.err)
		e.Position = 0
		line = l.relocate(t, e)
		switch {
		case t.conn.Broken(), line == 0 && t.early:
			consider(e, atOnce)
		case line == 0:
			consider(l.explain(e), atEnd)
		case faulty && line == fault.Line:
			if e.Code != pgerrcode.BadCopyFileFormat {
				consider(e, 2*line-1) // a field before the one that is cut off
			}
		case (e.Code == pgerrcode.UniqueViolation || e.Code == pgerrcode.ExclusionViolation) && !l.table.Triggers:
			consider(e, 2*((line+insertBatch-1)/insertBatch*insertBatch)+1)
		default:
			consider(e, 2*line)
		}
	}
	return first
}

// anyFailed reports whether a node has an error other than being cancelled.
func (l *loader) anyFailed() bool {
	for _, t := range l.targets {
		if t.err != nil && !pgerr.Is(t.err, pgerrcode.QueryCanceled) {
			return true
		}
	}
	return false
}

// explain completes the error of a guard, which fires after the last row.
func (l *loader) explain(e *pgerr.Error) *pgerr.Error {
	switch {
	case e.ConstraintName == "sherd_key_owned" && l.outdated():
		return catalog.Stale(l.table.Name)
	case e.ConstraintName == "sherd_key_not_null" && l.nullKey > 0 && l.stmt.WhereClause == nil && !l.table.Triggers && !l.ignoresErrors():
		e.Where = l.context(l.nullKey, "")
	}
	return e
}

func (l *loader) context(line int64, column string) string {
	where := fmt.Sprintf("COPY %s, line %d", l.stmt.Relation.Relname, line)
	if column != "" {
		where += ", column " + column
	}
	return where
}

// quoted shows a line as PostgreSQL's context does, if the client can read it as it is.
func (l *loader) quoted(line []byte) string {
	const shown = 100
	if line == nil || !charset.IsASCII(line) && l.file != "UTF8" {
		return ""
	}
	if len(line) <= shown {
		return `: "` + string(line) + `"`
	}
	return `: "` + strings.ToValidUTF8(string(line[:shown]), "") + `..."`
}

// lineNumber matches what follows the table in COPY's context, whatever lc_messages calls a line.
var lineNumber = regexp.MustCompile(`^,\s\D*(\d+)`)

// relocate rewrites the context of a node's error or notice for the client's file. It returns the line, or 0.
func (l *loader) relocate(t *target, e *pgerr.Error) int64 {
	lead := "COPY " + l.stmt.Relation.Relname
	at := strings.Index("\n"+e.Where, "\n"+lead+",")
	if at < 0 {
		return 0
	}
	at += len(lead)
	match := lineNumber.FindStringSubmatchIndex(e.Where[at:])
	if match == nil {
		return 0
	}
	before, rest := e.Where[:at+match[2]], e.Where[at+match[3]:]
	line, _ := strconv.ParseInt(e.Where[at+match[2]:at+match[3]], 10, 64)
	line = t.lines.clientLine(line)
	if text, quoted := strings.CutPrefix(rest, `: "`); quoted {
		rest = `: "` + l.withoutAdded(text)
	}
	e.Where = before + strconv.FormatInt(line, 10) + rest
	return line
}

// withoutAdded drops the coordinator's own fields from a line that a node quotes.
func (l *loader) withoutAdded(line string) string {
	o := &l.options
	csv, quoted, left := o.Format == copyfmt.CSV, false, l.added
	for i := 0; i < len(line) && left > 0; i++ {
		switch c := line[i]; {
		case !csv && c == '\\', quoted && c == o.Escape && c != o.Quote:
			i++
		case csv && c == o.Quote:
			quoted = !quoted
		case c == o.Delimiter && !quoted:
			if left--; left == 0 {
				return line[i+1:]
			}
		}
	}
	return line
}

var number = regexp.MustCompile(`\d+`)

// notice passes on a node's notice, except for its count of skipped rows, which is only a part.
func (l *loader) notice(t *target, body []byte) {
	var notice pgproto3.ErrorResponse
	if notice.Decode(body) != nil {
		return
	}
	if notice.Routine == "CopyFrom" && l.ignoresErrors() {
		count, _ := strconv.ParseInt(number.FindString(notice.Message), 10, 64)
		l.skipped.Add(count)
		return
	}
	l.relocate(t, (*pgerr.Error)(&notice))
	t.onNotice(noticeBody((*pgerr.Error)(&notice)))
}

func noticeBody(notice *pgerr.Error) []byte {
	const headerSize = 5
	message, _ := (*pgproto3.NoticeResponse)(notice).Encode(nil) // it has fitted in a message before
	return message[min(headerSize, len(message)):]
}

func (l *loader) reportSkipped() error {
	rows := "rows were"
	switch l.skipped.Load() {
	case 0:
		return nil
	case 1:
		rows = "row was"
	}
	notice := pgerr.New(pgerrcode.SuccessfulCompletion, "%d %s skipped due to data type incompatibility", l.skipped.Load(), rows)
	return l.client.Send('N', noticeBody(notice.WithSeverity("NOTICE")))
}
