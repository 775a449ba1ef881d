package copyfmt

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
)

// wideCharacters has valid non-ASCII characters, ending where possible in a
// byte that means something to COPY.
var wideCharacters = map[string][]string{
	"UTF8":    {"é", "表", "😀"},
	"LATIN1":  {"\xe9", "\xff"},
	"SJIS":    {"\x95\x5c", "\x83\x7c", "\xb1"},
	"BIG5":    {"\xb3\x5c", "\xa4\x7c"},
	"GBK":     {"\x81\x5c", "\x81\x7c"},
	"UHC":     {"\x81\x41", "\xb0\xa1"},
	"GB18030": {"\x81\x5c", "\x81\x7c", "\x81\x30\x86\x38"},
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

func randomOptions(r *rand.Rand, version int) Options {
	columns := []Column{{Name: "a"}, {Name: "b"}, {Name: "c"}}[:1+r.IntN(3)]
	o := NewOptions(pick(r, Text, Text, CSV, CSV, CSV, Binary), columns)
	o.Version = version
	if o.Format == Binary {
		return o
	}
	o.Header = pick(r, NoHeader, NoHeader, NoHeader, WithHeader, MatchHeader)
	o.Delimiter = pick(r, o.Delimiter, o.Delimiter, '|', 'A')
	o.Null = pick(r, o.Null, o.Null, "", `\N`, "7")
	if oneIn(r, 3) {
		o.Encoding = pick(r, "LATIN1", "SJIS", "BIG5", "GBK", "UHC", "GB18030")
	}
	if version >= 16 && oneIn(r, 3) {
		o.Default = new(pick(r, `\D`, "8"))
	}
	if o.Format == CSV {
		o.Quote = pick[byte](r, '"', '"', '"', '\'')
		o.Escape = pick(r, o.Quote, o.Quote, '\\', o.Delimiter)
		for i := range columns {
			columns[i].ForceNull, columns[i].ForceNotNull, columns[i].ForceQuote = oneIn(r, 4), oneIn(r, 4), oneIn(r, 4)
		}
	}
	return o
}

// optionsSQL spells o for COPY FROM, or else for COPY TO.
func optionsSQL(o Options, from bool) string {
	if o.Format == Binary {
		return "(format binary)"
	}
	parts := []string{"header " + []string{"false", "true", "match"}[o.Header]}
	add := func(name, value string) { parts = append(parts, name+" $$"+value+"$$") }
	add("delimiter", string(o.Delimiter))
	add("null", o.Null)
	add("encoding", o.Encoding)
	if o.Default != nil && from {
		add("default", *o.Default)
	}
	force := func(name string, has func(Column) bool) {
		if list := columnList(o.Columns, has); list != "" {
			parts = append(parts, name+" ("+list+")")
		}
	}
	if o.Format == CSV {
		add("format", "csv")
		add("quote", string(o.Quote))
		add("escape", string(o.Escape))
		force("force_null", func(c Column) bool { return from && c.ForceNull })
		force("force_not_null", func(c Column) bool { return from && c.ForceNotNull })
		force("force_quote", func(c Column) bool { return !from && c.ForceQuote })
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func columnList(columns []Column, has func(Column) bool) string {
	var names []string
	for _, c := range columns {
		if has == nil || has(c) {
			names = append(names, c.Name)
		}
	}
	return strings.Join(names, ", ")
}

// randomValue returns nil, or text that is valid in o's encoding.
func randomValue(r *rand.Rand, o Options) []byte {
	if oneIn(r, 8) {
		return nil
	}
	value := []byte{}
	for range r.IntN(4) {
		value = append(value, pick(r, "x", "7", "8", `\`, `\.`, `\N`, `\D`, "\n", "\r", "\r\n", "\t", "\v", "\x01", ",", "|", "A", `"`, "'",
			pick(r, wideCharacters[o.Encoding]...))...)
	}
	if oneIn(r, 40) {
		value = append(value, strings.Repeat("long", r.IntN(300))...)
	}
	return value
}

// randomFile returns a file in o's format. About half have faults.
func randomFile(r *rand.Rand, o Options) []byte {
	if o.Format == Binary {
		return randomBinaryFile(r, o)
	}
	d, err := newDialect(o)
	if err != nil {
		panic(err)
	}
	newline := pick(r, "\n", "\n", "\r\n", "\r")
	var pieces []string
	if o.Header != NoHeader {
		pieces = append(pieces, strings.ReplaceAll(columnList(o.Columns, nil), ", ", string(o.Delimiter)), newline)
	}
	for range r.IntN(7) {
		for i := range o.Columns {
			if i > 0 {
				pieces = append(pieces, string(o.Delimiter))
			}
			pieces = append(pieces, randomField(r, &d)...)
		}
		pieces = append(pieces, newline)
	}
	if len(pieces) > 0 && oneIn(r, 3) {
		pieces = pieces[:len(pieces)-1]
	}
	for oneIn(r, 2) {
		fault := pick(r, "\n", "\r", "\r\n", `\`, `\.`, `\.`+newline, newline+`\.`+newline, newline+`\.`, "\\.\n", "\\.\r", "\\.\r\r",
			`"`, string(o.Delimiter), "\x00")
		if o.Encoding == "UTF8" && oneIn(r, 6) {
			fault = pick(r, "\xff", "\xe8\xa1", "\x80", "\xf0")
		}
		at := pick(r, r.IntN(len(pieces)+1), r.IntN(len(pieces)+1), len(pieces))
		pieces = append(pieces[:at:at], append([]string{fault}, pieces[at:]...)...)
	}
	return []byte(strings.Join(pieces, ""))
}

func randomField(r *rand.Rand, d *dialect) []string {
	value, wide, quote := randomValue(r, d.Options), pick(r, wideCharacters[d.Encoding]...), string(d.Quote)
	view := d.charset.view(new([]byte), value)
	switch {
	case value == nil:
		return []string{d.Null}
	case oneIn(r, 3) && d.Format == CSV:
		return pick(r, []string{"x"}, []string{wide}, []string{"8"}, []string{`\D`}, []string{`\.`},
			[]string{quote, d.Null, quote}, []string{"x", quote, "\n", "\r", "\n", quote, "y"})
	case oneIn(r, 3) && d.Format == Text:
		return []string{pick(r, "8", `\D`, `\101`, `\1018`, `\501`, `\7`, `\x41f`, `\x4g`, `\xg`, `\9`, "\\\n", "\\\r", `\\.`, `\`+wide)}
	case d.Format == CSV:
		return []string{string(d.appendQuoted(nil, value, view))}
	}
	return []string{string(d.appendText(nil, value, view))}
}

func randomBinaryFile(r *rand.Rand, o Options) []byte {
	extension := pick(r, 0, 0, 3, 700)
	file := binary.BigEndian.AppendUint32([]byte(signature), pick[uint32](r, 0, 0xffff))
	file = append(binary.BigEndian.AppendUint32(file, uint32(extension)), make([]byte, extension)...)
	e := Encoder{dialect: dialect{Options: o}}
	for range r.IntN(7) {
		file = e.AppendRow(file, randomRow(r, o))
	}
	if !oneIn(r, 3) {
		file = e.AppendTrailer(file)
	}
	switch r.IntN(6) {
	case 0:
		file = file[:r.IntN(len(file))]
	case 1, 2:
		file[r.IntN(len(file))] = pick[byte](r, 0, 1, 2, 0xff, 0xfe)
	case 3:
		file = fmt.Append(file, pick(r, "x", "xy"))
	}
	return file
}

func randomRow(r *rand.Rand, o Options) [][]byte {
	values := make([][]byte, len(o.Columns))
	for i := range values {
		values[i] = randomValue(r, o)
	}
	return values
}
