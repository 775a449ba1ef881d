package sql

import (
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgerrcode"
	pg "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"sherd/internal/pgerr"
)

// The library's protobuf output costs several times its parsing, because it
// tests each of a Node's 270 members for every node, twice. Its JSON output is
// cheap, and regular enough for this small reader: no white space, no nulls.

// jsonObject maps the keys of a message to its fields.
type jsonObject map[string]*jsonField

type jsonField struct {
	index   int          // in the struct
	wrapper reflect.Type // the struct around a oneof member
	object  jsonObject   // for a message or a list of them
	enum    map[string]int64
}

var parseResultObject = sync.OnceValue(func() jsonObject {
	return describe(new(pg.ParseResult), map[reflect.Type]jsonObject{})
})

// describe uses the empty message m as scratch space.
func describe(m proto.Message, known map[reflect.Type]jsonObject) jsonObject {
	v := reflect.ValueOf(m).Elem()
	if object, ok := known[v.Type()]; ok {
		return object
	}
	object := jsonObject{}
	known[v.Type()] = object
	indexes := map[protoreflect.Name]int{}
	for i := range v.NumField() {
		tag := v.Type().Field(i).Tag
		name, _, _ := strings.Cut(tag.Get("json")+tag.Get("protobuf_oneof"), ",")
		indexes[protoreflect.Name(name)] = i
	}
	message := m.ProtoReflect()
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		d := fields.Get(i)
		f, value := &jsonField{index: indexes[d.Name()]}, message.NewField(d)
		if oneof := d.ContainingOneof(); oneof != nil {
			message.Set(d, value)
			f.index = indexes[oneof.Name()]
			f.wrapper = v.Field(f.index).Elem().Type().Elem()
		}
		if d.IsList() {
			value = value.List().NewElement()
		}
		if d.Message() != nil {
			f.object = describe(value.Message().New().Interface(), known)
		} else if d.Enum() != nil {
			f.enum = map[string]int64{}
			for values, j := d.Enum().Values(), 0; j < values.Len(); j++ {
				f.enum[string(values.Get(j).Name())] = int64(values.Get(j).Number())
			}
		}
		object[d.JSONName()] = f
	}
	return object
}

// readTree decodes the output of pg.ParseToJSON.
func readTree(text string) (*pg.ParseResult, error) {
	result, r := new(pg.ParseResult), jsonReader{text: text}
	if !r.object(reflect.ValueOf(result).Elem(), parseResultObject()) {
		return nil, pgerr.New(pgerrcode.InternalError, "cannot read the parse tree at %.40q", text[r.i:])
	}
	return result, nil
}

// jsonReader's methods report false for text that they do not understand.
type jsonReader struct {
	text string
	i    int
}

func (r *jsonReader) eat(c byte) bool {
	if at(r.text, r.i) != c {
		return false
	}
	r.i++
	return true
}

func (r *jsonReader) object(v reflect.Value, object jsonObject) bool {
	if !r.eat('{') {
		return false
	}
	for !r.eat('}') {
		f := object[r.name()]
		if f == nil || !r.eat(':') {
			return false
		}
		target := v.Field(f.index)
		if f.wrapper != nil {
			wrapper := reflect.New(f.wrapper)
			target.Set(wrapper)
			target = wrapper.Elem().Field(0)
		}
		if !r.value(target, f) {
			return false
		}
		r.eat(',')
	}
	return true
}

func (r *jsonReader) value(v reflect.Value, f *jsonField) bool {
	switch v.Kind() {
	case reflect.Pointer:
		message := reflect.New(v.Type().Elem())
		v.Set(message)
		return r.object(message.Elem(), f.object)
	case reflect.Slice:
		ok := r.eat('[')
		for n := 0; ok && !r.eat(']'); n++ {
			v.Grow(1)
			v.SetLen(n + 1)
			ok = r.value(v.Index(n), f)
			r.eat(',')
		}
		return ok
	case reflect.String:
		s, ok := r.string()
		v.SetString(s)
		return ok
	case reflect.Bool:
		word := r.bare()
		v.SetBool(word == "true")
		return word == "true" || word == "false"
	}
	if f.enum != nil {
		n, ok := f.enum[r.name()]
		v.SetInt(n)
		return ok
	}
	n, err := strconv.ParseInt(r.bare(), 10, 64)
	if v.CanUint() {
		v.SetUint(uint64(n))
	} else if v.CanInt() {
		v.SetInt(n)
	}
	return err == nil
}

// bare reads a number, true or false.
func (r *jsonReader) bare() string {
	start := r.i
	r.eat('-')
	r.i = skip(r.text, r.i, identPart)
	return r.text[start:r.i]
}

// name reads a string that has no escapes.
func (r *jsonReader) name() string {
	r.eat('"')
	name, _, _ := strings.Cut(r.text[r.i:], `"`)
	r.i += len(name)
	r.eat('"')
	return name
}

// string returns a copy, so that a name kept from a tree does not pin the JSON.
func (r *jsonReader) string() (string, bool) {
	start := r.i
	if s := r.name(); !strings.Contains(s, `\`) {
		return strings.Clone(s), true
	}
	for r.i = start + 1; r.i < len(r.text)-1 && r.text[r.i] != '"'; r.i++ {
		if r.text[r.i] == '\\' {
			r.i++
		}
	}
	r.eat('"')
	// Each escape that the library writes means the same in Go.
	s, err := strconv.Unquote(r.text[start:r.i])
	return s, err == nil
}
