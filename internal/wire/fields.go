package wire

import (
	"bytes"
	"encoding/binary"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// Fields takes a message body apart. Reading past its end gives zero values,
// and makes Finish fail. Slices alias the body.
type Fields struct {
	rest []byte
	bad  bool
}

// NewFields starts reading body.
func NewFields(body []byte) Fields { return Fields{rest: body} }

// Bytes takes n bytes.
func (f *Fields) Bytes(n int) []byte {
	if n < 0 || n > len(f.rest) {
		f.rest, f.bad = nil, true
		return nil
	}
	b := f.rest[:n:n]
	f.rest = f.rest[n:]
	return b
}

// Byte takes one byte.
func (f *Fields) Byte() byte {
	if b := f.Bytes(1); b != nil {
		return b[0]
	}
	return 0
}

// Uint16 takes an unsigned 16-bit integer.
func (f *Fields) Uint16() int {
	if b := f.Bytes(2); b != nil {
		return int(binary.BigEndian.Uint16(b))
	}
	return 0
}

// Int32 takes a signed 32-bit integer.
func (f *Fields) Int32() int {
	if b := f.Bytes(4); b != nil {
		return int(int32(binary.BigEndian.Uint32(b)))
	}
	return 0
}

// String takes a zero-terminated string.
func (f *Fields) String() []byte {
	s := f.Bytes(bytes.IndexByte(f.rest, 0))
	f.Bytes(1)
	return s
}

// Value takes a value behind its length. NULL is nil.
func (f *Fields) Value() []byte {
	if size := f.Int32(); size != -1 {
		return f.Bytes(size)
	}
	return nil
}

// Values takes a counted list of values, as Bind and DataRow hold, and appends
// them to dst. NULL is nil.
func (f *Fields) Values(dst [][]byte) [][]byte {
	for n := f.Uint16(); n > 0 && !f.bad; n-- {
		dst = append(dst, f.Value())
	}
	return dst
}

// Formats takes a counted list of format codes and appends them to dst.
func (f *Fields) Formats(dst Formats) Formats {
	for n := f.Uint16(); n > 0 && !f.bad; n-- {
		dst = append(dst, int16(f.Uint16()))
	}
	return dst
}

// More reports whether any of the body is left.
func (f *Fields) More() bool { return len(f.rest) > 0 }

// Finish fails unless the body was read exactly to its end.
func (f *Fields) Finish() error {
	if f.bad || len(f.rest) > 0 {
		return pgerr.New(pgerrcode.ProtocolViolation, "invalid message format")
	}
	return nil
}

// Format codes.
const (
	Text   int16 = 0
	Binary int16 = 1
)

// Formats is a list of format codes as Bind holds it: none means text, and one
// applies to every value.
type Formats []int16

// At returns the format of value i.
func (f Formats) At(i int) int16 {
	switch len(f) {
	case 0:
		return Text
	case 1:
		return f[0]
	}
	return f[i]
}

// Row appends the values of a DataRow body to dst. They alias the body.
func Row(dst [][]byte, body []byte) [][]byte {
	f := NewFields(body)
	return f.Values(dst)
}

// AppendRow appends the DataRow body that holds values.
func AppendRow(dst []byte, values [][]byte) []byte {
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(values)))
	for _, v := range values {
		dst = AppendValue(dst, v)
	}
	return dst
}

// AppendValue appends a value behind its length, which is -1 for nil.
func AppendValue(dst, value []byte) []byte {
	if value == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff)
	}
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// AppendArrayHeader appends the start of a one-dimensional array in binary format.
func AppendArrayHeader(dst []byte, element uint32, length int) []byte {
	for _, word := range []uint32{1, 0, element, uint32(length), 1} { // dimensions, flags, type, length, lower bound
		dst = binary.BigEndian.AppendUint32(dst, word)
	}
	return dst
}

// AppendArray appends a whole such array.
func AppendArray(dst []byte, element uint32, values [][]byte) []byte {
	dst = AppendArrayHeader(dst, element, len(values))
	for _, value := range values {
		dst = AppendValue(dst, value)
	}
	return dst
}

// Elements returns those of an array in binary format, whatever its dimensions. It reports whether the array is well-formed.
func Elements(array []byte) (elements [][]byte, ok bool) {
	f := NewFields(array)
	dimensions := f.Int32()
	f.Bytes(8) // flags and type
	count := min(dimensions, 1)
	for ; dimensions > 0 && !f.bad; dimensions-- {
		count = min(count*max(f.Int32(), 0), len(array))
		f.Int32() // the lower bound
	}
	for ; count > 0 && !f.bad; count-- {
		elements = append(elements, f.Value())
	}
	return elements, dimensions == 0 && f.Finish() == nil
}
