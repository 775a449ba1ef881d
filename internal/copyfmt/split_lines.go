package copyfmt

import (
	"bytes"
	"strings"

	"sherd/internal/pgerr"
)

const endMarker = `\.`

// maxQuoted is more of a line than an error's context shows.
const maxQuoted = 256

// lineScanner is the state of splitting text or CSV.
type lineScanner struct {
	newline string // "\n", "\r\n" or "\r", fixed by the end of the first line
	next    lookahead
	lineState
}

// lineState is what is known of the current row up to Splitter.pos.
type lineState struct {
	inQuote, special, multiline bool
	embedded                    int64 // lines counted within quotes
}

// lookahead caches how far the view is free of each byte that matters, so that
// a byte which is rare in the stream is not searched for once per row.
type lookahead struct{ lf, cr, special, escape int }

// seek returns the index of the first c in view[from:], or len(view), given
// that there is none before known.
func seek(view []byte, c byte, from, known int) int {
	from = max(from, known)
	if from == len(view) || view[from] == c {
		return from
	}
	if i := bytes.IndexByte(view[from:], c); i >= 0 {
		return from + i
	}
	return len(view)
}

func isNewline(c byte) bool { return c == '\n' || c == '\r' }

// counted is the byte that PostgreSQL counts as a line within quotes.
func (l *lineScanner) counted() byte {
	if l.newline == "\n" {
		return '\n'
	}
	return '\r'
}

// scanLine reports whether it found a row. Where a byte's meaning depends on
// bytes yet to come, it leaves pos at that byte.
func (s *Splitter) scanLine() bool {
	l, view, eof, csv := &s.lines, s.view, s.atEOF(), s.Format == CSV
	special := byte('\\')
	if csv {
		special = s.Quote
		if s.Version < 18 && s.pos == s.start && s.pos < len(view) && view[s.pos] == '\\' {
			if decided, found := s.scanMarker(eof); decided {
				return found
			}
		}
	}
	next := &l.next
	for {
		next.lf = seek(view, '\n', s.pos, next.lf)
		next.cr = seek(view, '\r', s.pos, next.cr)
		next.special = seek(view, special, s.pos, next.special)
		stop := min(next.lf, next.cr)
		if csv && s.Escape == s.Quote && next.special < stop {
			// Every quote toggles, so only their number matters.
			odd := bytes.Count(view[next.special:stop], []byte{s.Quote})%2 == 1
			l.special, l.inQuote, next.special = true, l.inQuote != odd, stop
		}
		s.pos = min(stop, next.special, s.seekEscape())
		if s.pos == len(view) {
			return eof && s.lastRow(s.pos)
		}
		c, after := view[s.pos], view[s.pos+1:]
		if len(after) == 0 && !eof && s.looksAhead(c) {
			return false
		}
		switch {
		case isNewline(c) && !l.inQuote:
			return s.endLine(c, after)
		case isNewline(c):
			l.multiline = true
			if c == l.counted() {
				l.embedded++
			}
		case !csv:
			if decided, found := s.scanMarker(eof); decided {
				return found
			}
			l.special = true
			s.pos += min(len(after), 1)
		case c == s.Quote:
			l.special, l.inQuote = true, !l.inQuote
		case len(after) > 0 && (after[0] == s.Quote || after[0] == s.Escape):
			s.pos++
		}
		s.pos++
	}
}

// seekEscape finds the next CSV escape, where one has a meaning of its own.
func (s *Splitter) seekEscape() int {
	if !s.lines.inQuote || s.Escape == s.Quote {
		return len(s.view)
	}
	s.lines.next.escape = seek(s.view, s.Escape, s.pos, s.lines.next.escape)
	return s.lines.next.escape
}

// looksAhead reports whether PostgreSQL reads the byte after c before it acts
// on c. That decides the line on which an invalid byte is reported.
func (s *Splitter) looksAhead(c byte) bool {
	switch {
	case c == '\n':
		return false
	case s.Format == CSV:
		return c != s.Quote
	}
	return c != '\r' || len(s.lines.newline) != 1
}

// endLine handles an unquoted newline byte at pos.
func (s *Splitter) endLine(c byte, after []byte) bool {
	l := &s.lines
	newline := "\n"
	if c == '\r' {
		newline = "\r"
		if len(l.newline) != 1 && len(after) > 0 && after[0] == '\n' {
			newline = "\r\n"
		}
	}
	if l.newline == "" {
		l.newline = newline
	}
	if len(newline) != len(l.newline) || c != l.newline[0] {
		return s.fail(s.strayNewline(c))
	}
	return s.emitLine(s.pos+len(newline), len(newline))
}

func (s *Splitter) strayNewline(c byte) *pgerr.Error {
	name, escape := "newline", `\n`
	if c == '\r' {
		name, escape = "carriage return", `\r`
	}
	if s.Format == CSV {
		return badFormat("unquoted %s found in data", name).WithHint("Use quoted CSV field to represent %s.", name)
	}
	return badFormat("literal %s found in data", name).WithHint(`Use "%s" to represent %s.`, escape, name)
}

// scanMarker checks for the end marker at the backslash at pos. If it is
// decided, scanLine must return found. Otherwise the backslash is data.
func (s *Splitter) scanMarker(eof bool) (decided, found bool) {
	rest, newline := s.view[s.pos:], s.lines.newline
	if len(rest) < len(endMarker) {
		return !eof, false
	}
	if rest[1] != '.' {
		return false, false
	}
	rest = rest[len(endMarker):]
	halfNewline := false
	if newline == "\r\n" {
		if halfNewline = len(rest) == 0 || rest[0] != '\r'; !halfNewline {
			rest = rest[1:]
		}
	}
	if len(rest) == 0 && !eof {
		return true, false
	}
	endsLine := len(rest) > 0 && isNewline(rest[0])
	switch {
	case s.Format == CSV && (!endsLine || halfNewline):
		return false, false
	case endsLine && (halfNewline || newline != "" && rest[0] != newline[len(newline)-1]):
		return true, s.fail(badFormat("end-of-copy marker does not match previous newline style"))
	case s.Version >= 18 && (!endsLine || s.pos > s.start):
		return true, s.fail(badFormat("end-of-copy marker is not alone on its line"))
	case !endsLine:
		return true, s.fail(badFormat("end-of-copy marker corrupt"))
	}
	return true, s.lastRow(s.pos)
}

// lastRow ends the data at end. What comes before is a row, unless it is empty.
func (s *Splitter) lastRow(end int) bool {
	s.ended = true
	header := s.line == 0 && s.Header != NoHeader
	switch {
	case s.lines.inQuote && (!header || s.Header == MatchHeader):
		return s.failLine(badFormat("unterminated CSV quoted field"), s.buf[s.start:end])
	case end == s.start && !header:
		return false
	}
	return s.emitLine(end, 0)
}

// emitLine makes a row of the bytes before end, the last newline of which end it.
func (s *Splitter) emitLine(end, newline int) bool {
	if end-s.start > s.limit {
		return s.fail(s.tooLong())
	}
	l, row := &s.lines, &s.row
	row.Raw, row.Line = s.buf[s.start:end:end], s.line+1+l.embedded
	row.Header = s.line == 0 && s.Header != NoHeader
	row.newline, row.plain, row.multiline, row.counted = uint8(newline), !l.special, l.multiline, l.counted()
	if row.Header && s.Header == MatchHeader {
		if err := s.matchHeader(*row); err != nil {
			return s.failLine(err, row.content())
		}
	}
	if newline > 0 && string(row.content()) == endMarker {
		s.disguiseMarker()
	}
	s.start, s.pos, s.line, l.lineState = end, end, row.Line, lineState{}
	return true
}

func (s *Splitter) failLine(err *pgerr.Error, text []byte) bool {
	s.fail(err)
	s.err.Text = append([]byte{}, text[:min(len(text), maxQuoted)]...)
	return false
}

// disguiseMarker respells the CSV row \. of PostgreSQL 18, at which a node of
// an earlier version would silently stop. Empty quotes keep its value, unless
// the options give those two characters a meaning.
func (s *Splitter) disguiseMarker() {
	if !s.isMarker(s.row.content()) && !strings.ContainsAny(endMarker, string([]byte{s.Delimiter, s.Quote})) {
		s.row.Raw, s.row.plain = append([]byte{s.Quote, s.Quote}, s.row.Raw...), false
	}
}

func (s *Splitter) matchHeader(row Row) *pgerr.Error {
	p := Parser{dialect: s.dialect}
	p.Columns, p.Default = nil, nil // these options do not apply to names
	var mismatch *pgerr.Error
	count := 0
	for i, f := range p.Fields(row) {
		count++
		if mismatch != nil || i >= len(s.Columns) {
			continue
		}
		const prefix = "column name mismatch in header line field %d: "
		if want := s.Columns[i].Name; f.Kind == Null {
			mismatch = badFormat(prefix+`got null value ("%s"), expected "%s"`, count, s.Null, want)
		} else if string(f.Value) != want {
			mismatch = badFormat(prefix+`got "%s", expected "%s"`, count, f.Value, want)
		}
	}
	if count != len(s.Columns) {
		return badFormat("wrong number of fields in header line: got %d, expected %d", count, len(s.Columns))
	}
	return mismatch
}
