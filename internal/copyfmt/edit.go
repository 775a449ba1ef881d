package copyfmt

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"sherd/internal/pgerr"
	"sherd/internal/wire"
)

// Prepend returns the row with values (nil is NULL) as extra fields. They go
// first, so list their columns first in the nodes' COPY, and without FORCE_NULL
// or FORCE_NOT_NULL. A row with too few or too many fields then fails just as it
// would have; at the end, an extra value would stand in for a missing one.
//
// The new row is valid until the next edit returns. Since its fields have moved,
// read and Replace them first. The error, a *pgerr.Error, is for a value that
// the options leave no way to spell, such as an empty string in text when the
// NULL marker is empty.
func (p *Parser) Prepend(row Row, values [][]byte) (Row, error) {
	out, rest := p.spare[:0], row.Raw
	if p.Format == Binary {
		out = binary.BigEndian.AppendUint16(out, binary.BigEndian.Uint16(rest)+uint16(len(values)))
		rest = rest[countSize:]
	}
	for _, value := range values {
		var err error
		if out, err = p.appendExact(out, value, Column{}); err != nil {
			return Row{}, err
		}
		if p.Format != Binary {
			out = append(out, p.Delimiter)
		}
	}
	return p.finishEdit(row, append(out, rest...)), nil
}

// Replace returns the row with value (nil is NULL) in place of field i, which
// is typically a DEFAULT marker. A row that lacks the field is returned as it
// is. The new row's lifetime and the error are as for Prepend.
func (p *Parser) Replace(row Row, i int, value []byte) (Row, error) {
	start, end, ok := p.locate(p.charset.view(&p.masked, row.content()), row.plain, i)
	if !ok {
		return row, nil
	}
	out, err := p.appendExact(append(p.spare[:0], row.Raw[:start]...), value, p.column(i))
	if err != nil {
		return Row{}, err
	}
	if out = append(out, row.Raw[end:]...); len(out) == 0 {
		// A last row with neither bytes nor a newline would be no row at all.
		return Row{}, unspellable(value)
	}
	return p.finishEdit(row, out), nil
}

// finishEdit swaps the buffers, so that one edit's row can be the next one's input.
func (p *Parser) finishEdit(row Row, raw []byte) Row {
	p.edited, p.spare = raw, p.edited
	row.Raw, row.plain = raw, false
	row.multiline = p.Format == CSV &&
		(bytes.IndexByte(row.content(), '\n') >= 0 || bytes.IndexByte(row.content(), '\r') >= 0)
	return row
}

// appendExact appends a field that reads back as value. COPY TO's spelling will
// not do, since it lets a value pass for the NULL or DEFAULT marker.
func (p *Parser) appendExact(dst, value []byte, column Column) ([]byte, error) {
	if p.Format == Binary {
		return wire.AppendValue(dst, value), nil
	}
	view := p.charset.view(&p.masked, value)
	if p.Format == CSV {
		// Each Force option swaps the meaning of one spelling of the NULL marker.
		switch isNull := value == nil; {
		case isNull && !column.ForceNotNull, !isNull && column.ForceNull && column.ForceNotNull && string(value) == p.Null:
			return append(dst, p.Null...), nil
		case isNull && column.ForceNull:
			return p.appendExact(dst, []byte(p.Null), Column{})
		case isNull, column.ForceNull && string(value) == p.Null:
			return nil, unspellable(value)
		}
		return p.appendQuoted(dst, value, view), nil
	}
	if value == nil {
		return append(dst, p.Null...), nil
	}
	start := len(dst)
	if dst = p.appendText(dst, value, view); !p.isMarker(dst[start:]) {
		return dst, nil
	}
	if len(value) > 0 && value[0] < 0x80 {
		for _, escape := range []string{`\%03o`, `\x%02x`} {
			dst = p.appendText(fmt.Appendf(dst[:start], escape, value[0]), value[1:], view[1:])
			if !p.isMarker(dst[start:]) {
				return dst, nil
			}
		}
	}
	return nil, unspellable(value)
}

func unspellable(value []byte) error {
	what := "NULL"
	if value != nil {
		what = fmt.Sprintf("%q", value)
	}
	return pgerr.Unsupported("cannot add the value %s to a row of this COPY", what).
		WithHint("Use other NULL and DEFAULT markers, or give the column's values in the data.")
}
