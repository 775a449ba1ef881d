package vector

import "github.com/jackc/pgx/v5/pgtype"

// Builder makes a Vector of values as a node sends them.
type Builder struct {
	oid     uint32
	v       Vector
	values  int // that are not NULL
	strings *dictionary
}

// NewBuilder returns an empty Builder for a type.
func NewBuilder(oid uint32) *Builder {
	b := &Builder{oid: oid}
	if isString(oid) {
		b.strings = &dictionary{}
	}
	return b
}

// Add appends a value, which is nil for NULL. It returns about how many bytes that takes.
func (b *Builder) Add(value []byte) int {
	var n int64
	size := 8
	if value == nil && b.v.Nulls == nil {
		b.v.Nulls = make([]bool, len(b.v.Ints), cap(b.v.Ints))
	}
	if value != nil && b.oid == pgtype.NumericOID && b.strings == nil {
		n = b.numeric(value)
	}
	switch {
	case value == nil:
	case b.strings != nil:
		var added bool
		if n, added = b.strings.find(value); added {
			size += len(value) + 20
		}
	case b.oid != pgtype.NumericOID:
		n = readInt(value)
	}
	if b.v.Ints = append(b.v.Ints, n); b.v.Nulls != nil {
		b.v.Nulls = append(b.v.Nulls, value == nil)
	}
	if value != nil {
		b.values++
	}
	return size
}

// numeric reads one that has the scale of the others. For any other, it turns them all into strings.
func (b *Builder) numeric(value []byte) int64 {
	if n, scale, ok := readNumeric(value); ok && (b.values == 0 || scale == b.v.Scale) {
		b.v.Scale = scale
		return n
	}
	b.strings = &dictionary{}
	for i, n := range b.v.Ints {
		if !b.v.IsNull(i) {
			b.v.Ints[i], _ = b.strings.find(appendNumeric(nil, n>>63, uint64(n), b.v.Scale))
		}
	}
	b.v.Scale = 0
	return 0
}

// Vector returns the values. The Builder is then spent.
func (b *Builder) Vector() Vector {
	if b.strings != nil {
		if b.values == 0 {
			b.strings.add(nil) // for the NULLs to point to
		}
		b.v.Dict = &b.strings.Strings
	}
	b.v.Measure()
	return b.v
}

// Of returns a Vector of these values.
func Of(oid uint32, values ...[]byte) Vector {
	b := NewBuilder(oid)
	for _, value := range values {
		b.Add(value)
	}
	return b.Vector()
}
