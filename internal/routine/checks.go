package routine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// extra returns the setting, extra_errors or extra_warnings, that turns on one of PL/pgSQL's optional checks, or "".
func (f *frame) extra(check string) string {
	for _, setting := range []string{"extra_errors", "extra_warnings"} {
		if slices.ContainsFunc(strings.Split(f.host.Setting("plpgsql."+setting), ","), func(name string) bool {
			name = strings.ToLower(strings.TrimSpace(name))
			return name == check || name == "all"
		}) {
			return setting
		}
	}
	return ""
}

// complain returns e as an error, or sends it as a warning, as setting says.
func (f *frame) complain(setting string, e *pgerr.Error) error {
	if setting == "extra_errors" {
		return e
	}
	e.Where = f.stack()
	f.host.Notify(e.WithSeverity("WARNING"))
	return nil
}

// checkOneRow takes the result of a statement with INTO that has more. With strict, that is always an error.
func (f *frame) checkOneRow(static, strict bool) error {
	e := pgerr.New(pgerrcode.TooManyRows, "query returned more than one row")
	setting := map[bool]string{true: "extra_errors"}[strict]
	if static {
		e, setting = e.WithHint("Make sure the query returns a single row, or use LIMIT 1."), cmp.Or(setting, f.extra("too_many_rows"))
	}
	if setting == "" {
		return nil
	}
	return f.complain(setting, e)
}

// checkFieldCount takes a row that has more or fewer values than it is stored in. Each missing one is a fault.
func (f *frame) checkFieldCount(missing int) (err error) {
	setting := f.extra("strict_multi_assignment")
	for i := 0; setting != "" && err == nil && i < max(missing, 1); i++ {
		err = f.complain(setting, pgerr.New(pgerrcode.DatatypeMismatch, "number of source and target fields in assignment does not match").
			WithDetail("strict_multi_assignment check of %s is active.", setting).WithHint("Make sure the query returns the exact list of columns."))
	}
	return err
}
