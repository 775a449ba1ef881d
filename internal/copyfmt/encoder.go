package copyfmt

import "sherd/internal/wire"

// Encoder writes the output of COPY TO, byte for byte as PostgreSQL does. Its
// methods append to the caller's buffer. It is not safe for concurrent use.
//
// PostgreSQL sends each line, the header line too, as one CopyData message.
// The binary header shares a message with whatever follows it.
type Encoder struct {
	dialect
	masked []byte
}

// NewEncoder returns an Encoder. Its error is a *pgerr.Error.
func NewEncoder(o Options) (*Encoder, error) {
	d, err := newDialect(o)
	if err != nil {
		return nil, err
	}
	return &Encoder{dialect: d}, nil
}

// AppendHeader appends what precedes the rows, which may be nothing.
func (e *Encoder) AppendHeader(dst []byte) []byte {
	if e.Format == Binary {
		return append(dst, BinaryHeader...)
	}
	if e.Header == NoHeader {
		return dst
	}
	names := make([][]byte, len(e.Columns))
	for i, c := range e.Columns {
		names[i] = []byte(c.Name)
	}
	return e.appendLine(dst, names, nil)
}

// AppendRow appends a row. The values are as in a DataRow message: nil for
// NULL, in the binary wire format if the COPY is binary and else in text.
func (e *Encoder) AppendRow(dst []byte, values [][]byte) []byte {
	if e.Format == Binary {
		return wire.AppendRow(dst, values)
	}
	return e.appendLine(dst, values, e.Columns)
}

// AppendTrailer appends what follows the rows, which may be nothing.
func (e *Encoder) AppendTrailer(dst []byte) []byte {
	if e.Format == Binary {
		return append(dst, BinaryTrailer...)
	}
	return dst
}

// appendLine appends a line of text or CSV, with the ForceQuote of columns.
func (e *Encoder) appendLine(dst []byte, values [][]byte, columns []Column) []byte {
	for i, value := range values {
		if i > 0 {
			dst = append(dst, e.Delimiter)
		}
		switch view := e.charset.view(&e.masked, value); {
		case value == nil:
			dst = append(dst, e.Null...)
		case e.Format == Text:
			dst = e.appendText(dst, value, view)
		case i < len(columns) && columns[i].ForceQuote, string(value) == e.Null,
			len(values) == 1 && string(value) == endMarker, e.needsQuotes(view):
			dst = e.appendQuoted(dst, value, view)
		default:
			dst = append(dst, value...)
		}
	}
	return append(dst, '\n')
}
