package copyfmt

import (
	"bytes"
	"iter"
)

// Kind says what a field holds.
type Kind uint8

// The kinds of field.
const (
	Missing Kind = iota // the row has too few fields
	Value
	Null
	Default // the DEFAULT marker
)

// Field is one decoded field of a row.
type Field struct {
	// Value is what the column's input function gets, or in the binary format
	// its receive function, before any conversion to the server's encoding. It
	// is nil unless Kind is Value, and never nil if it is. It must not be
	// modified, and is valid as long as the row, until the next field is read.
	Value []byte

	Kind Kind

	// ServerBytes says that octal or hex escapes put non-ASCII bytes in Value.
	// Unlike the rest of Value, those are already in the server's encoding.
	ServerBytes bool
}

// Parser reads and edits the fields of rows. It reuses its buffers, so it
// allocates only while they grow. It is not safe for concurrent use.
type Parser struct {
	dialect
	masked, value []byte
	edited, spare []byte
}

// NewParser returns a Parser for the rows of a Splitter with the same options.
// Its error is a *pgerr.Error.
func NewParser(o Options) (*Parser, error) {
	d, err := newDialect(o)
	if err != nil {
		return nil, err
	}
	return &Parser{dialect: d}, nil
}

// Field returns the row's field i, counted from 0. It reads no further than
// that field, so it does not notice if the row has too many.
func (p *Parser) Field(row Row, i int) Field {
	view := p.charset.view(&p.masked, row.content())
	start, end, ok := p.locate(view, row.plain, i)
	if !ok {
		return Field{}
	}
	return p.decode(row.Raw[start:end], view[start:end], row.plain, i)
}

// Fields yields all of the row's fields in one pass. Make no other use of the
// Parser meanwhile.
func (p *Parser) Fields(row Row) iter.Seq2[int, Field] {
	return func(yield func(int, Field) bool) {
		view := p.charset.view(&p.masked, row.content())
		start, end, ok := p.locate(view, row.plain, 0)
		for i := 0; ok && yield(i, p.decode(row.Raw[start:end], view[start:end], row.plain, i)); i++ {
			start, end, ok = p.following(view, row.plain, end)
		}
	}
}

// locate returns the bounds of field i as spelled: without its delimiter, but
// with its length word.
func (p *Parser) locate(view []byte, plain bool, i int) (start, end int, ok bool) {
	end = -1
	if p.Format == Binary {
		end = countSize
	}
	for ok = true; ok && i >= 0; i-- {
		start, end, ok = p.following(view, plain, end)
	}
	return start, end, ok
}

// following returns the bounds of the field after the one that ends at previous.
func (p *Parser) following(view []byte, plain bool, previous int) (start, end int, ok bool) {
	if previous >= len(view) {
		return 0, 0, false
	}
	if p.Format == Binary {
		return previous, previous + lengthSize + max(int32At(view[previous:]), 0), true
	}
	start = previous + 1
	switch rest := view[start:]; {
	case plain:
		if end = bytes.IndexByte(rest, p.Delimiter); end < 0 {
			end = len(rest)
		}
	case p.Format == CSV:
		end = p.csvFieldLength(rest)
	default:
		end = p.textFieldLength(rest)
	}
	return start, start + end, true
}

// decode decodes column i's field, which is spelled raw.
func (p *Parser) decode(raw, view []byte, plain bool, i int) Field {
	switch {
	case p.Format == CSV:
		return p.decodeCSV(raw, view, plain, p.column(i))
	case p.Format == Text:
		return p.decodeText(raw, view, plain)
	case int32At(raw) == nullLength:
		return Field{Kind: Null}
	}
	return Field{Kind: Value, Value: raw[lengthSize:]}
}

// scratch returns the empty, non-nil buffer for a decoded value.
func (p *Parser) scratch(size int) []byte {
	if cap(p.value) <= size {
		p.value = make([]byte, 0, 2*size+1)
	}
	return p.value
}
