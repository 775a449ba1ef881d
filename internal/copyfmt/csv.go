package copyfmt

import "bytes"

func (d *dialect) csvFieldLength(view []byte) int {
	inQuote := false
	for i := 0; i < len(view); i++ {
		switch c := view[i]; {
		case inQuote && d.escapesNext(view, i):
			i++
		case c == d.Quote:
			inQuote = !inQuote
		case c == d.Delimiter && !inQuote:
			return i
		}
	}
	return len(view)
}

// escapesNext reports whether view[i], within quotes, makes the next byte literal.
func (d *dialect) escapesNext(view []byte, i int) bool {
	return view[i] == d.Escape && i+1 < len(view) && (view[i+1] == d.Escape || view[i+1] == d.Quote)
}

func (p *Parser) decodeCSV(raw, view []byte, plain bool, column Column) Field {
	if plain || bytes.IndexByte(view, p.Quote) < 0 {
		switch {
		case string(raw) == p.Null && !column.ForceNotNull:
			return Field{Kind: Null}
		case p.isDefault(raw):
			return Field{Kind: Default}
		}
		return Field{Kind: Value, Value: raw}
	}
	value, inQuote := p.scratch(len(raw)), false
	for i := 0; i < len(view); i++ {
		if inQuote && p.escapesNext(view, i) {
			i++
		} else if view[i] == p.Quote {
			inQuote = !inQuote
			continue
		}
		value = append(value, raw[i])
	}
	if column.ForceNull && string(value) == p.Null {
		return Field{Kind: Null}
	}
	return Field{Kind: Value, Value: value}
}

// needsQuotes reports whether COPY TO quotes a value for the bytes in it.
func (d *dialect) needsQuotes(view []byte) bool {
	for _, c := range view {
		if c == d.Delimiter || c == d.Quote || isNewline(c) {
			return true
		}
	}
	return false
}

// appendQuoted appends value, whose view is given, within quotes.
func (d *dialect) appendQuoted(dst, value, view []byte) []byte {
	dst = append(dst, d.Quote)
	from := 0
	for i, c := range view {
		if c == d.Quote || c == d.Escape {
			dst = append(append(dst, value[from:i]...), d.Escape)
			from = i
		}
	}
	return append(append(dst, value[from:]...), d.Quote)
}
