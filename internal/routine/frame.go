package routine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/catalog"
	"sherd/internal/exec"
	"sherd/internal/pgerr"
	"sherd/internal/plpgsql"
)

// frame is one run of a program.
type frame struct {
	*Interpreter
	*program
	caller *frame
	// passed holds the objects that the arguments name.
	passed objects

	// values and kinds hold the variables by slot. A kind is nil until its declaration is reached.
	values []value
	kinds  []*kind
	at     plpgsql.Place
	// rowCount is ROW_COUNT, and handling the error of the innermost running handler.
	rowCount int64
	handling *pgerr.Error

	batch batch
	// prefetches says that PostgreSQL would fetch the rows of a FOR in groups, as it does where no COMMIT can come.
	prefetches bool
	// guards counts the running blocks that have handlers.
	guards int

	// These are set for a trigger. NEW and OLD have the fields of rowShape even where they are NULL.
	fired    *exec.Fired
	table    *catalog.Relation
	rowShape *shape

	// emit takes a row of the result. returned says that RETURN has been reached, and gave that the result is out.
	emit           func(row [][]byte) error
	returned, gave bool
	// result is the value of RETURN. It is converted once every block is left, so no handler catches an error of that.
	result *value
}

// provide gives the first variables their types, and leaves them NULL.
func (f *frame) provide(types []catalog.Type) (err error) {
	f.values, f.kinds = make([]value, len(f.body.Vars)), make([]*kind, len(f.body.Vars))
	for slot, t := range types {
		if f.kinds[slot], err = f.kindOf(t); err != nil {
			return err
		}
		f.values[slot] = null(t)
	}
	f.setFound(false)
	f.kinds[f.body.Found.Slot], err = f.builtin(pgtype.BoolOID)
	return err
}

func (f *frame) setFound(found bool) { f.values[f.body.Found.Slot] = booleans[found] }

// call runs the body of a function or a procedure.
func (f *frame) call(args [][]byte, emit func([][]byte) error) error {
	f.emit = emit
	types := make([]catalog.Type, len(f.args), len(f.args)+1)
	for slot, i := range f.args {
		types[slot] = f.collated(f.Args[i])
	}
	if len(f.Results) == 1 {
		types = append(types, f.collated(f.Results[0].Type))
	}
	if err := f.provide(types); err != nil {
		return err
	}
	for slot, i := range f.args {
		if !f.Function.Args[i].IsInput() || args[i] == nil {
			continue
		}
		f.values[slot].data = args[i]
		var err error
		if f.values[slot].object = f.passed.of(f.values[slot]); f.kinds[slot].shape != nil {
			f.values[slot], err = f.expand(f.values[slot], nil)
		} else if fields := f.Fields[i]; fields != nil {
			f.values[slot], err = shapeOf(fields).split(args[i], f.runner.Charset)
		}
		if err != nil {
			return err
		}
	}
	if _, err := f.statement(f.body.Block); err != nil {
		return err
	}
	return f.finish()
}

// context returns the line that names the frame in an error's context.
func (f *frame) context() string {
	if f.Function.Language == "sql" {
		return fmt.Sprintf("SQL function %q statement %d", f.Function.Name, f.at.Line)
	}
	return fmt.Sprintf("PL/pgSQL function %s line %d at %s", f.Function.Signature, f.at.Line, f.at.Kind)
}

// stack returns the context of the running statement.
func (f *frame) stack() string {
	if f.caller == nil {
		return f.context()
	}
	return f.context() + "\n" + f.caller.stack()
}

// declare starts a variable afresh.
func (f *frame) declare(v *plpgsql.Var) (err error) {
	k := anything
	if v.Type.SQL != "" || v.Type.Like != nil || v.Type.Column != nil {
		if k, err = f.declaredKind(v); err != nil {
			return err
		}
	}
	f.kinds[v.Slot], f.values[v.Slot] = k, null(k.Type)
	initial := f.values[v.Slot]
	switch {
	case v.Cursor != nil && strings.HasPrefix(f.host.Setting("server_version"), "15"): // later versions leave it NULL
		initial = f.textValue(v.Name)
		initial.oid = k.Base
	case v.Default != nil:
		if initial, err = f.evaluate(v.Default); err != nil {
			return err
		}
	case k.OID == k.Base: // a domain may forbid NULL
		return nil
	}
	return f.store(plpgsql.Ref{Var: v}, initial)
}

// shapeAt returns the fields that a variable has now, or nil.
func (f *frame) shapeAt(v *plpgsql.Var) *shape {
	if r := f.values[v.Slot].row; r != nil {
		return r.shape
	}
	if f.fired != nil && v.IsTriggerRow() {
		return f.rowShape
	}
	if k := f.kinds[v.Slot]; k != nil {
		return k.shape
	}
	return nil
}

// field returns the shape that r's field belongs to, and its place there.
func (f *frame) field(r plpgsql.Ref) (*shape, int, error) {
	s := f.shapeAt(r.Var)
	switch {
	case s == nil && f.values[r.Var.Slot].data != nil:
		return nil, 0, pgerr.Unsupported("the fields of record %q are not known, since it has come from an expression", r.Var.Name).
			WithHint("Assign it with SELECT * INTO.")
	case s == nil:
		return nil, 0, notAssigned(r.Var)
	}
	for i, name := range s.names {
		if name == r.Field {
			if r.Nth--; r.Nth < 0 {
				return s, i, nil
			}
		}
	}
	return nil, 0, pgerr.New(pgerrcode.UndefinedColumn, "record %q has no field %q", r.Var.Name, r.Field)
}

func notAssigned(v *plpgsql.Var) error {
	return pgerr.New(pgerrcode.ObjectNotInPrerequisiteState, "record %q is not assigned yet", v.Name).
		WithDetail("The tuple structure of a not-yet-assigned record is indeterminate.")
}

func (f *frame) kindAt(r plpgsql.Ref) (*kind, error) {
	if r.Field == "" {
		return cmp.Or(f.kinds[r.Var.Slot], anything), nil
	}
	s, i, err := f.field(r)
	if err != nil {
		return nil, err
	}
	return f.kindOf(s.types[i])
}

func (f *frame) load(r plpgsql.Ref) (value, error) {
	if err := f.await(r.Var); err != nil {
		return value{}, err
	}
	whole := f.values[r.Var.Slot]
	if r.Field == "" {
		return f.renamed(whole)
	}
	s, i, err := f.field(r)
	switch {
	case err != nil:
		return value{}, err
	case whole.row == nil:
		return null(s.types[i]), nil
	}
	return f.renamed(whole.row.fields[i])
}

// store assigns v to a variable or a field.
func (f *frame) store(r plpgsql.Ref, v value) error {
	k, err := f.kindAt(r)
	if err == nil {
		v, err = f.coerce(v, k)
	}
	if err != nil {
		return err
	}
	return f.put(r, v)
}

// put is store for a value of the right type.
func (f *frame) put(r plpgsql.Ref, v value) error {
	if err := f.await(r.Var); err != nil {
		return err
	}
	v, err := f.durable(v)
	if err != nil {
		return err
	}
	slot := r.Var.Slot
	if r.Field == "" {
		if r.Var.NotNull && v.isNull() {
			return pgerr.New(pgerrcode.NullValueNotAllowedDataException, "null value cannot be assigned to variable %q declared NOT NULL", r.Var.Name)
		}
		f.values[slot] = v
		return nil
	}
	s, i, err := f.field(r)
	if err != nil {
		return err
	}
	var fields []value
	if old := f.values[slot].row; old != nil {
		fields = slices.Clone(old.fields)
	}
	changed := s.of(fields)
	if changed.row.fields[i] = v; v.oid != pgtype.RecordOID {
		changed.row.fields[i], err = f.flatten(v)
	}
	if err == nil {
		err = f.checkDomain(changed, f.kinds[slot])
	}
	if err == nil {
		f.values[slot] = changed
	}
	return err
}

// storeRow assigns a query's row, which is nil if there was none, to one variable that holds rows or to a list of others.
func (f *frame) storeRow(targets []plpgsql.Ref, s *shape, fields []value) error {
	kinds, types := make([]*kind, len(targets)), make([]catalog.Type, len(targets))
	for i, target := range targets {
		var err error
		if kinds[i], err = f.kindAt(target); err != nil {
			return err
		}
		types[i] = kinds[i].Type
	}
	wanted, whole := &shape{types: types}, len(targets) == 1 && targets[0].Field == "" && kinds[0].holdsRows()
	if whole {
		wanted = cmp.Or(kinds[0].shape, s)
	}
	if fields != nil && len(fields) != len(wanted.types) {
		if err := f.checkFieldCount(len(wanted.types) - len(fields)); err != nil {
			return err
		}
	}
	if whole {
		return f.store(targets[0], s.of(fields))
	}
	converted, err := f.fill(wanted, s.of(fields).row.fields)
	for i := 0; err == nil && i < len(targets); i++ {
		err = f.put(targets[i], converted.row.fields[i])
	}
	return err
}
