package routine

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"sherd/internal/charset"
)

// elementTypes holds the arrays that are taken apart without a node. Their text is the same under any settings.
var elementTypes = map[uint32]uint32{
	pgtype.Int2ArrayOID: pgtype.Int2OID, pgtype.Int4ArrayOID: pgtype.Int4OID, pgtype.Int8ArrayOID: pgtype.Int8OID,
	pgtype.NumericArrayOID: pgtype.NumericOID, pgtype.TextArrayOID: pgtype.TextOID, pgtype.VarcharArrayOID: pgtype.VarcharOID,
	pgtype.UUIDArrayOID: pgtype.UUIDOID, pgtype.BoolArrayOID: pgtype.BoolOID,
}

// split is an array that has been taken apart. The last few are kept, so that a loop does that once.
type split struct {
	text     []byte
	elements [][]byte
}

const maxSplits = 8

// bytewise reports whether no byte of text can be mistaken for ASCII. Some client encodings have such bytes.
func (in *Interpreter) bytewise(text []byte) bool {
	return in.runner.Charset == "" || charset.IsASCII(text)
}

// elements returns those of an array with one dimension that starts at 1. NULL has none.
func (in *Interpreter) elements(array value) ([][]byte, bool) {
	text := array.data
	if elementTypes[array.oid] == 0 || array.binary || len(text) == 0 {
		return nil, array.isNull()
	}
	if i := slices.IndexFunc(in.splits, func(s split) bool { return len(s.text) == len(text) && &s.text[0] == &text[0] }); i >= 0 {
		return in.splits[i].elements, true
	}
	elements, ok := splitArray(text)
	if !ok || !in.bytewise(text) {
		return nil, false
	}
	in.splits = slices.Insert(in.splits[:min(len(in.splits), maxSplits-1)], 0, split{text, elements})
	return elements, true
}

// element returns array[index].
func (in *Interpreter) element(array, index value) (value, bool) {
	elements, ok := in.elements(array)
	i, err := strconv.ParseInt(string(index.data), 10, 32)
	v := plain(elementTypes[array.oid], nil)
	if err == nil && 1 <= i && int(i) <= len(elements) {
		v.data = elements[i-1]
	}
	return v, ok && (err == nil || index.isNull())
}

// replaceElement returns array with one element changed, or one more at its end.
func (in *Interpreter) replaceElement(array, index, element value) (value, bool) {
	elements, ok := in.elements(array)
	i, err := strconv.Atoi(string(index.data))
	if !ok || err != nil || !isInteger(index.oid) || i < 1 || i > len(elements)+1 ||
		element.oid != elementTypes[array.oid] || element.binary || !in.bytewise(element.data) {
		return array, false
	}
	return plain(array.oid, joinArray(slices.Concat(elements[:i-1], [][]byte{element.data}, elements[min(i, len(elements)):]))), true
}

// splitArray reads an array as PostgreSQL prints it, unless it has bounds or several dimensions.
func splitArray(text []byte) (elements [][]byte, ok bool) {
	rest, opened := bytes.CutPrefix(text, []byte("{"))
	if !opened || string(rest) == "}" {
		return nil, opened
	}
	for len(rest) > 0 && rest[0] != '{' {
		element, end := []byte{}, 1
		if rest[0] == '"' {
			for ; end < len(rest)-1 && rest[end] != '"'; end++ {
				if rest[end] == '\\' {
					end++
				}
				element = append(element, rest[end])
			}
			end++
		} else if end = bytes.IndexAny(rest, ",}"); end >= 0 {
			if element = rest[:end:end]; string(element) == "NULL" {
				element = nil
			}
		}
		if elements = append(elements, element); end < 0 || end >= len(rest) || rest[end] != ',' {
			return elements, end >= 0 && end == len(rest)-1
		}
		rest = rest[end+1:]
	}
	return nil, false
}

// joinArray is the reverse of splitArray. It quotes as PostgreSQL does.
func joinArray(elements [][]byte) []byte {
	text := []byte{'{'}
	for i, element := range elements {
		if i > 0 {
			text = append(text, ',')
		}
		switch {
		case element == nil:
			text = append(text, "NULL"...)
		case len(element) > 0 && !bytes.EqualFold(element, []byte("NULL")) && !bytes.ContainsAny(element, "\"\\{}, \t\n\r\f\v"):
			text = append(text, element...)
		default:
			text = append(text, '"')
			for _, c := range element {
				if c == '"' || c == '\\' {
					text = append(text, '\\')
				}
				text = append(text, c)
			}
			text = append(text, '"')
		}
	}
	return append(text, '}')
}
