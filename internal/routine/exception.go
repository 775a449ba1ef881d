package routine

import (
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// guarded runs a block that has handlers, under a savepoint on every node.
func (f *frame) guarded(b *plpgsql.Block) (j jump, _ error) {
	f.atomic++
	undone, failure := f.runner.Try(func() (err error) {
		f.guards++
		j, err = f.completely(b.Body)
		f.guards--
		return err
	})
	if f.atomic--; !undone {
		return j, failure
	}
	e := pgerr.From(failure)
	for _, h := range b.Handlers {
		if caught, err := f.catches(h, e); err != nil {
			return nil, failure
		} else if caught {
			return f.handle(b, h, e)
		}
	}
	return nil, failure
}

func (f *frame) catches(h plpgsql.Handler, e *pgerr.Error) (bool, error) {
	// One server would not have had these, so to go on from them would give another answer than it does.
	if e.Fatal() || pgerrcode.IsConnectionException(e.Code) && e.Routine == "" || e.Code == pgerrcode.FeatureNotSupported && !isPostgres(e) {
		return false, nil
	}
	for _, condition := range h.Conditions {
		if condition == "others" {
			if e.Code != pgerrcode.QueryCanceled && e.Code != pgerrcode.AssertFailure {
				return true, nil
			}
			continue
		}
		code, err := f.conditionCode(condition)
		if class, isClass := strings.CutSuffix(code, "000"); err != nil || code == e.Code || namesakes[code] == e.Code && code != condition || isClass && strings.HasPrefix(e.Code, class) {
			return err == nil, err
		}
	}
	return false, nil
}

// namesakes holds the second code of each condition whose name has two. RAISE takes the first, and WHEN both.
var namesakes = map[string]string{"22004": "39004", "2F002": "38002", "2F003": "38003", "2F004": "38004"}

// isPostgres reports whether a refusal is PostgreSQL's or the routine's own, and not one that Sherd's SQL raises on a node, which has a hint.
func isPostgres(e *pgerr.Error) bool {
	return e.Routine != "" && (e.Routine != raisedBy || e.Hint == "" || e.File == "")
}

func (f *frame) handle(b *plpgsql.Block, h plpgsql.Handler, e *pgerr.Error) (jump, error) {
	for v, text := range map[*plpgsql.Var]string{b.State: e.Code, b.Message: e.Message} {
		if err := f.declare(v); err != nil {
			return nil, f.located(err)
		}
		f.values[v.Slot] = f.textValue(text)
	}
	outer := f.handling
	defer func() { f.handling = outer }()
	f.handling = e
	return f.completely(h.Body)
}

func (f *frame) diagnostics(s *plpgsql.Diagnostics) error {
	items := map[string]value{
		"row_count": integer(pgtype.Int8OID, f.rowCount), "pg_routine_oid": integer(pgtype.OIDOID, int64(f.Function.OID)), "pg_context": f.textValue(f.stack()),
	}
	if e := f.handling; s.Stacked && e == nil {
		return pgerr.New(pgerrcode.StackedDiagnosticsAccessedWithoutActiveHandler, "GET STACKED DIAGNOSTICS cannot be used outside an exception handler")
	} else if s.Stacked {
		context := e.Where
		if f.caller != nil {
			context += "\n" + f.caller.stack()
		}
		for item, text := range map[string]string{
			"returned_sqlstate": e.Code, "message_text": e.Message, "pg_exception_detail": e.Detail, "pg_exception_hint": e.Hint,
			"pg_exception_context": context, "column_name": e.ColumnName, "constraint_name": e.ConstraintName,
			"pg_datatype_name": e.DataTypeName, "table_name": e.TableName, "schema_name": e.SchemaName,
		} {
			items[item] = f.textValue(text)
		}
	}
	for i, item := range s.Items {
		v, known := items[item]
		if !known {
			return pgerr.New(pgerrcode.SyntaxError, "unrecognized GET DIAGNOSTICS item %q", item)
		}
		if err := f.store(s.Targets[i], v); err != nil {
			return err
		}
	}
	return nil
}
