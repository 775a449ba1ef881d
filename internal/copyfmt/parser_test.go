package copyfmt

import (
	"fmt"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
)

func parseRow(t *testing.T, o Options, line string) (*Parser, Row) {
	rows, splitErr := split(t, o, []byte(line), every(len(line)))
	require.Nil(t, splitErr)
	p, err := NewParser(o)
	require.NoError(t, err)
	return p, rows[0]
}

func TestEscapedBytesAreInServerEncoding(t *testing.T) {
	p, row := parseRow(t, NewOptions(Text, twoColumns), "\\303\\xa9\t\\é\n")
	require.Equal(t, []Field{{[]byte("é"), Value, true}, {[]byte("é"), Value, false}}, allFields(p, row))
}

func TestUnspellableValue(t *testing.T) {
	o := NewOptions(Text, twoColumns)
	o.Null = ""
	p, row := parseRow(t, o, "1\t2\n")
	_, err := p.Prepend(row, [][]byte{{}})
	require.True(t, pgerr.Is(err, pgerrcode.FeatureNotSupported), err)
}

// sampleFile returns rows of about 60 bytes whose second field is a key.
func sampleFile(t testing.TB, format Format, quoted bool, rows int) (Options, []byte) {
	o := NewOptions(format, make([]Column, 5))
	for i := range o.Columns {
		o.Columns[i].ForceQuote = quoted
	}
	e, err := NewEncoder(o)
	require.NoError(t, err)
	var file []byte
	for i := range rows {
		file = e.AppendRow(file, [][]byte{fmt.Append(nil, i), fmt.Append(nil, i*7919%100_000),
			[]byte("2024-05-06 07:08:09"), []byte("a short description"), fmt.Append(nil, i%977, ".50")})
	}
	return o, file
}

// router returns a function that passes more rows through one Splitter and
// Parser, and copies them to buffers by key.
func router(t testing.TB, o Options) func(file []byte) {
	s, err := NewSplitter(o)
	require.NoError(t, err)
	p, err := NewParser(o)
	require.NoError(t, err)
	if o.Format == Binary {
		s.Feed([]byte(BinaryHeader))
		require.True(t, s.Next())
		require.False(t, s.Next())
	}
	var out [4][]byte
	return func(file []byte) {
		for len(file) > 0 {
			n := min(len(file), 64<<10)
			s.Feed(file[:n])
			for file = file[n:]; s.Next(); {
				row := s.Row()
				key := p.Field(row, 1).Value
				i := key[len(key)-1] % 4
				out[i] = append(out[i], row.Raw...)
			}
			for i := range out {
				out[i] = out[i][:0]
			}
		}
		if s.Err() != nil {
			t.Fatal(s.Err())
		}
	}
}

var samples = []struct {
	name   string
	format Format
	quoted bool
}{{"text", Text, false}, {"csv", CSV, false}, {"quoted csv", CSV, true}, {"binary", Binary, false}}

func TestRoutingDoesNotAllocate(t *testing.T) {
	for _, sample := range samples {
		o, file := sampleFile(t, sample.format, sample.quoted, 5000)
		route := router(t, o)
		require.Zero(t, testing.AllocsPerRun(3, func() { route(file) }), sample.name)
	}
}

func BenchmarkRoute(b *testing.B) {
	const rows = 100_000
	for _, sample := range samples {
		b.Run(sample.name, func(b *testing.B) {
			o, file := sampleFile(b, sample.format, sample.quoted, rows)
			route := router(b, o)
			b.SetBytes(int64(len(file)))
			for b.Loop() {
				route(file)
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
