package routine

import (
	"slices"

	"sherd/internal/catalog"
	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// A regclass or the like travels as a name, since each node has its own OIDs. A name lasts only
// until the search path or the catalog changes, so the home node's OID is kept beside it.

// aliasTypes holds the names of those types, and of their arrays.
var aliasTypes = map[uint32]string{
	24: "regproc", 1008: "regproc[]", 2202: "regprocedure", 2207: "regprocedure[]", 2203: "regoper", 2208: "regoper[]",
	2204: "regoperator", 2209: "regoperator[]", 2205: "regclass", 2210: "regclass[]", 2206: "regtype", 2211: "regtype[]",
	3734: "regconfig", 3735: "regconfig[]", 3769: "regdictionary", 3770: "regdictionary[]", 4089: "regnamespace", 4090: "regnamespace[]",
	4096: "regrole", 4097: "regrole[]", 4191: "regcollation", 4192: "regcollation[]",
}

// aliasCast returns what follows a parameter of such a type, so that the home node reads it and its OID is the one that clients see.
func aliasCast(oid uint32) string {
	if name := aliasTypes[oid]; name != "" {
		return "::pg_catalog." + name
	}
	return ""
}

// object is what such a value means.
type object struct {
	// number is the text of its OID or OIDs. It is nil if the name cannot be read back, as that of an overloaded regproc cannot.
	number []byte
	// name is its text while names mean what they do in scope.
	name  []byte
	scope *catalog.Scope
}

type objectName struct {
	typeOID uint32
	text    string
}

// objects is a set of names, each with nil until it is identified.
type objects map[objectName]*object

func (o *objects) note(typeOID uint32, text []byte) {
	if text == nil || aliasTypes[typeOID] == "" {
		return
	}
	if *o == nil {
		*o = objects{}
	}
	(*o)[objectName{typeOID, string(text)}] = nil
}

func (o objects) of(v value) *object {
	if o == nil || v.data == nil || aliasTypes[v.oid] == "" {
		return nil
	}
	return o[objectName{v.oid, string(v.data)}]
}

// noteRow notes the names in a row of the result.
func (r *rows) noteRow(body []byte) {
	if r.shape != nil && slices.ContainsFunc(r.shape.types, func(t catalog.Type) bool { return aliasTypes[t.Base] != "" }) {
		for i, text := range wire.Row(nil, body) {
			r.objects.note(r.shape.types[i].Base, text)
		}
	}
}

// identify looks up the names, before anything can change what they mean.
func (f *frame) identify(names objects) error {
	if len(names) == 0 {
		return nil
	}
	schema, err := f.schema()
	byType := map[uint32][]*object{}
	for name, known := range names {
		if known == nil {
			names[name] = &object{name: []byte(name.text), scope: schema.Scope}
			byType[name.typeOID] = append(byType[name.typeOID], names[name])
		}
	}
	for typeOID, list := range byType {
		if err == nil {
			err = f.number(typeOID, list)
		}
	}
	return err
}

func (f *frame) identifyFields(fields []value) error {
	var names objects
	for _, field := range fields {
		names.note(field.oid, field.data)
	}
	err := f.identify(names)
	for i, field := range fields {
		fields[i].object = names.of(field)
	}
	return err
}

// number finds the OIDs of objects of one type. A name that cannot be read fails the query, so it halves the list then.
func (f *frame) number(typeOID uint32, list []*object) error {
	name, oid := aliasTypes[typeOID], "oid"
	if name[len(name)-1] == ']' {
		oid = "oid[]"
	}
	names := make([]string, len(list))
	for i, o := range list {
		names[i] = f.runner.Charset.Read(string(o.name))
	}
	// Unlike text, a bpchar is cast by the type's input function, which takes a number too.
	query := "SELECT name" + aliasCast(typeOID) + "::pg_catalog." + oid + " FROM pg_catalog.unnest($1::pg_catalog.bpchar[]) name"
	left := list
	err := f.attempt(func() error {
		r, err := f.runText(query, []value{f.textValue(catalog.ArrayLiteral(names))}, true)
		defer r.close()
		if err != nil {
			return err
		}
		return r.each(func(fields []value) (_ bool, err error) {
			left[0].number, err = f.portable(fields[0])
			left = left[1:]
			return true, err
		})
	})
	if half := len(left) / 2; err == nil && half > 0 {
		if err = f.number(typeOID, left[:half]); err == nil {
			err = f.number(typeOID, left[half:])
		}
	}
	return err
}

// renamed returns v with the names that its objects have now.
func (f *frame) renamed(v value) (value, error) {
	if !v.hasObjects() {
		return v, nil
	}
	schema, err := f.schema()
	if err != nil {
		return v, err
	}
	return v.mapped(func(v value) (value, error) {
		o := v.object
		if o == nil || o.number == nil {
			return v, nil
		}
		if o.scope != schema.Scope {
			name, err := f.ask("SELECT pg_catalog.concat($1"+aliasCast(v.oid)+")", plain(v.oid, o.number))
			if err != nil {
				return v, err
			}
			o.name, o.scope = name.data, schema.Scope
		}
		v.data = o.name
		return v, nil
	})
}

// qualified returns v with names that hold under any search path.
func (f *frame) qualified(v value) (_ value, err error) {
	if v.hasObjects() {
		err = f.host.With(map[string]string{"search_path": "pg_catalog"}, func() (err error) {
			v, err = f.renamed(v)
			return err
		})
	}
	return v, err
}

func (v value) hasObjects() bool {
	return v.object != nil || v.row != nil && slices.ContainsFunc(v.row.fields, value.hasObjects)
}

// checkReadable refuses a parameter that no node could read.
func (v value) checkReadable() error {
	if v.object == nil || v.object.number != nil {
		return nil
	}
	return pgerr.Unsupported("a routine that spans nodes cannot pass on a %s whose name is ambiguous or out of the role's reach", aliasTypes[v.oid]).
		WithHint("Keep it as an oid.")
}
