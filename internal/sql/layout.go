package sql

import (
	"reflect"
	"strings"
	"sync"

	pg "github.com/pganalyze/pg_query_go/v6"
)

// layout lists by role the field indexes of a tree struct: a message, or the
// wrapper of a oneof member.
type layout struct {
	children  []int // pointers, oneofs and lists of pointers, in field order
	values    []int // scalars and lists of scalars, other than locations
	locations []int
	enums     []int // a subset of values
}

var (
	layouts  sync.Map // pointer type to *layout
	nodeType = reflect.TypeFor[*pg.Node]()
)

func layoutOf(pointer reflect.Type) *layout {
	if l, ok := layouts.Load(pointer); ok {
		return l.(*layout)
	}
	l := new(layout)
	for i := range pointer.Elem().NumField() {
		f := pointer.Elem().Field(i)
		switch kind := f.Type.Kind(); {
		case !f.IsExported():
		case kind == reflect.Pointer, kind == reflect.Interface,
			kind == reflect.Slice && f.Type.Elem().Kind() == reflect.Pointer:
			l.children = append(l.children, i)
		case kind == reflect.Int32 && (strings.HasSuffix(f.Name, "Location") || f.Name == "StmtLen"):
			l.locations = append(l.locations, i)
		default:
			l.values = append(l.values, i)
			if kind == reflect.Int32 && f.Type.PkgPath() != "" {
				l.enums = append(l.enums, i)
			}
		}
	}
	layouts.Store(pointer, l)
	return l
}
