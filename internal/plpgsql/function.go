package plpgsql

import (
	"strings"

	"sherd/internal/catalog"
)

// Result is the name of the variable that has a polymorphic function's result type.
const Result = "$0"

// TriggerVariables are what a trigger function has besides its own, in the order of their slots.
var TriggerVariables = []string{
	"new", "old", "tg_name", "tg_when", "tg_level", "tg_op", "tg_relid", "tg_relname", "tg_table_name", "tg_table_schema", "tg_nargs", "tg_argv",
}

const recordOID, triggerOID = 2249, 2279

// ParseFunction parses a routine for which Readable holds. It also returns the index in
// f.Args of each of the body's arguments, which take its first slots.
func ParseFunction(f *catalog.Function) (body *Body, args []int, err error) {
	h := Header{Name: f.Name, Implicit: []string{Result}}
	returns := !f.IsProcedure() && f.Returns.SQL != "void"
	for i, a := range f.Args {
		if returns = returns || a.IsOutput(); a.IsInput() || f.Language != "sql" {
			h.Args, args = append(h.Args, a.Name), append(args, i)
		}
	}
	if f.Returns.OID == triggerOID {
		h.Implicit = TriggerVariables
	}
	for _, clause := range f.Config {
		if value, is := strings.CutPrefix(clause, ConflictSetting+"="); is {
			h.Conflict = conflictOf(value)
		}
	}
	if f.Language == "sql" {
		body, err = ParseSQL(f.Body, h, returns)
	} else {
		body, err = Parse(f.Body, h)
	}
	for slot, i := range args {
		body.Vars[slot].builtin = catalog.Builtin(f.Args[i].Type.Base) && !f.Args[i].Type.Pseudo
	}
	return body, args, err
}

// IsTriggerRow reports whether v, a variable of a trigger function, is NEW or OLD.
func (v *Var) IsTriggerRow() bool { return v.Slot < 2 }
