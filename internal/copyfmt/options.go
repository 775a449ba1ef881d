package copyfmt

import (
	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// Format is COPY's FORMAT option.
type Format uint8

// The formats.
const (
	Text Format = iota
	CSV
	Binary
)

// Header is COPY's HEADER option.
type Header uint8

// The values of HEADER.
const (
	NoHeader    Header = iota
	WithHeader         // the first line holds names, which COPY FROM ignores
	MatchHeader        // the first line must hold the names of Options.Columns
)

// Column is one column of the file. The Force options apply to CSV only.
type Column struct {
	Name         string
	ForceNull    bool
	ForceNotNull bool
	ForceQuote   bool
}

// Options describes a COPY file. Start from NewOptions, as the zero value lacks
// the defaults. Whether a combination of options is legal is for a node to say,
// when it is given the same ones.
type Options struct {
	Format    Format
	Delimiter byte
	Quote     byte // CSV only
	Escape    byte // CSV only; 0 means the same as Quote
	Null      string
	Default   *string // the DEFAULT marker; nil if there is none
	Header    Header
	Columns   []Column // in the order of the client's file

	// Encoding is the ENCODING option, or else client_encoding, spelled as
	// pg_encoding_to_char spells it. A SQL_ASCII database does not convert its
	// input and takes each byte as a character: for one, give "SQL_ASCII" in
	// place of a client-only encoding such as SJIS.
	Encoding string

	// Version is the major version of PostgreSQL whose rules apply. Before 18,
	// the end marker \. also counts in CSV, and after data on a line of text.
	Version int
}

// NewOptions returns PostgreSQL 18's defaults for a format, in UTF8.
func NewOptions(format Format, columns []Column) Options {
	o := Options{Format: format, Columns: columns, Encoding: "UTF8", Version: 18}
	switch format {
	case Text:
		o.Delimiter, o.Null = '\t', `\N`
	case CSV:
		o.Delimiter, o.Quote = ',', '"'
	}
	return o
}

// dialect is Options with what follows from them worked out.
type dialect struct {
	Options
	charset charset
}

func newDialect(o Options) (dialect, error) {
	if o.Format == Binary {
		return dialect{Options: o}, nil
	}
	if o.Escape == 0 {
		o.Escape = o.Quote
	}
	if o.Delimiter == 0 || o.Format == CSV && o.Quote == 0 {
		return dialect{}, pgerr.New(pgerrcode.FeatureNotSupported, "COPY delimiter and quote must each be a single one-byte character")
	}
	cs, ok := charsets[o.Encoding]
	if !ok {
		return dialect{}, pgerr.New(pgerrcode.InvalidParameterValue, "%q is not the canonical name of an encoding", o.Encoding)
	}
	return dialect{o, cs}, nil
}

// isMarker reports whether a field spelled raw would be read as NULL or DEFAULT.
func (d *dialect) isMarker(raw []byte) bool {
	return string(raw) == d.Null || d.isDefault(raw)
}

func (d *dialect) isDefault(raw []byte) bool {
	return d.Default != nil && string(raw) == *d.Default
}

func (d *dialect) column(i int) Column {
	if i < len(d.Columns) {
		return d.Columns[i]
	}
	return Column{}
}
