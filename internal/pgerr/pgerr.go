// Package pgerr is Sherd's one error type: an error that carries a SQLSTATE and
// reaches the client as an ErrorResponse.
package pgerr

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"
)

// Error has the fields of an ErrorResponse or a NoticeResponse.
type Error pgproto3.ErrorResponse

// New returns an error of severity ERROR. Codes are the constants of
// github.com/jackc/pgerrcode.
func New(code, format string, args ...any) *Error {
	return &Error{
		Severity:            "ERROR",
		SeverityUnlocalized: "ERROR",
		Code:                code,
		Message:             fmt.Sprintf(format, args...),
	}
}

// Unsupported returns the 0A000 refusal of something that Sherd cannot do right.
func Unsupported(format string, args ...any) *Error {
	return New("0A000", format, args...)
}

// From returns the Error in err's chain, or err's text as an internal error.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return New("XX000", "%s", err)
}

// Is reports whether err carries the SQLSTATE code.
func Is(err error, code string) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s (SQLSTATE %s)", e.Message, e.Code)
}

// WithHint sets the hint and returns e.
func (e *Error) WithHint(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

// WithDetail sets the detail and returns e.
func (e *Error) WithDetail(format string, args ...any) *Error {
	e.Detail = fmt.Sprintf(format, args...)
	return e
}

// WithSeverity sets the severity, such as FATAL or WARNING, and returns e.
func (e *Error) WithSeverity(severity string) *Error {
	e.Severity, e.SeverityUnlocalized = severity, severity
	return e
}

// Fatal reports whether the error ends the connection that it is sent on.
func (e *Error) Fatal() bool {
	return e.SeverityUnlocalized == "FATAL" || e.SeverityUnlocalized == "PANIC"
}

// Convert returns a copy of e in which convert has been applied to all that may be beyond ASCII.
func (e *Error) Convert(convert func(string) string) *Error {
	c := *e
	for _, text := range []*string{
		&c.Message, &c.Detail, &c.Hint, &c.InternalQuery, &c.Where, &c.SchemaName, &c.TableName, &c.ColumnName, &c.DataTypeName, &c.ConstraintName,
	} {
		*text = convert(*text)
	}
	return &c
}

// KeepPosition drops the position of an error in the text that was sent, unless the client's is the same up to there.
func KeepPosition(err error, sent, client string) error {
	if e, ok := errors.AsType[*Error](err); ok && sent != client {
		runes := []rune(sent)
		if !strings.HasPrefix(client, string(runes[:min(int(e.Position), len(runes))])) {
			e.Position = 0
		}
	}
	return err
}

// Shift gives an error its position in the client's text, where before stands in place of instead.
func Shift(err error, before, instead string) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Position > 0 {
		e.Position += int32(utf8.RuneCountInString(before) - utf8.RuneCountInString(instead))
	}
	return err
}
