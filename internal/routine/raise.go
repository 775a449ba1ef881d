package routine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// raisedBy stands where PostgreSQL names the C function that has raised an error.
const raisedBy = "exec_stmt_raise"

func (f *frame) raise(s *plpgsql.Raise) error {
	if s.Level == "" && f.handling != nil {
		return f.handling
	} else if s.Level == "" {
		return f.located(pgerr.New(pgerrcode.StackedDiagnosticsAccessedWithoutActiveHandler, "RAISE without parameters cannot be used outside an exception handler"))
	}
	e, err := f.report(s)
	switch {
	case err != nil:
		return f.located(err)
	case s.Level == "exception":
		e.Code = cmp.Or(e.Code, pgerrcode.RaiseException)
		return f.located(e.WithSeverity("ERROR"))
	case s.Level == "warning":
		e.Code = cmp.Or(e.Code, pgerrcode.Warning)
	}
	e.Code, e.Where = cmp.Or(e.Code, pgerrcode.SuccessfulCompletion), f.stack()
	f.host.Notify(e.WithSeverity(strings.ToUpper(s.Level)))
	return nil
}

// report evaluates what a RAISE says.
func (f *frame) report(s *plpgsql.Raise) (e *pgerr.Error, err error) {
	e = &pgerr.Error{Routine: raisedBy}
	condition := s.Condition
	if s.Format != nil {
		if e.Message, err = f.format(*s.Format, s.Args); err != nil {
			return nil, err
		}
	}
	fields := map[string]*string{
		"errcode": &condition, "message": &e.Message, "detail": &e.Detail, "hint": &e.Hint, "column": &e.ColumnName,
		"constraint": &e.ConstraintName, "datatype": &e.DataTypeName, "table": &e.TableName, "schema": &e.SchemaName,
	}
	for _, option := range s.Options {
		text, given, err := f.text(option.Value)
		switch field := fields[option.Name]; {
		case err != nil:
			return nil, err
		case !given:
			return nil, pgerr.New(pgerrcode.NullValueNotAllowedDataException, "RAISE statement option cannot be null")
		case field == nil || *field != "":
			return nil, pgerr.New(pgerrcode.SyntaxError, "RAISE option already specified: %s", strings.ToUpper(option.Name))
		default:
			*field = text
		}
	}
	if condition != "" {
		e.Code, err = f.conditionCode(condition)
	}
	if s.Format == nil && !slices.ContainsFunc(s.Options, func(o plpgsql.Option) bool { return o.Name == "message" }) {
		e.Message = cmp.Or(condition, map[bool]string{true: pgerrcode.RaiseException, false: pgerrcode.SuccessfulCompletion}[s.Level == "exception"])
	}
	return e, err
}

func (f *frame) format(format string, args []*plpgsql.SQL) (string, error) {
	var message strings.Builder
	for {
		before, after, found := strings.Cut(format, "%")
		if message.WriteString(before); !found {
			return message.String(), nil
		}
		if format, found = strings.CutPrefix(after, "%"); found {
			message.WriteByte('%')
			continue
		}
		text, given, err := f.text(args[0])
		if err != nil {
			return "", err
		}
		if args = args[1:]; !given {
			text = "<NULL>"
		}
		message.WriteString(text)
	}
}

var (
	sqlstate       = regexp.MustCompile(`^[0-9A-Z]{5}$`)
	conditionCodes sync.Map
)

func (f *frame) conditionCode(condition string) (string, error) {
	if sqlstate.MatchString(condition) {
		return condition, nil
	}
	if code, known := conditionCodes.Load(condition); known {
		return code.(string), nil
	}
	found, err := f.ask("SELECT sherd.condition_code($1)", f.textValue(condition))
	if err != nil {
		return "", err
	}
	conditionCodes.Store(condition, string(found.data))
	return string(found.data), nil
}

func (f *frame) assert(s *plpgsql.Assert) error {
	if f.host.Setting("plpgsql.check_asserts") == "off" {
		return nil
	}
	holds, err := f.test(s.Condition)
	if holds || err != nil {
		return err
	}
	message, given := "", false
	if s.Message != nil {
		if message, given, err = f.text(s.Message); err != nil {
			return err
		}
	}
	if !given {
		message = "assertion failed"
	}
	return pgerr.New(pgerrcode.AssertFailure, "%s", message)
}
