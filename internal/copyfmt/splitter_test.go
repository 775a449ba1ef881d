package copyfmt

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
)

var twoColumns = []Column{{Name: "a"}, {Name: "b"}}

func split(t testing.TB, o Options, file []byte, chunkSize func() int) ([]Row, *Error) {
	s, err := NewSplitter(o)
	require.NoError(t, err)
	return drain(s, file, chunkSize)
}

// drain feeds the file in chunks, and wipes each one once the Splitter is done with it.
func drain(s *Splitter, file []byte, chunkSize func() int) (rows []Row, err *Error) {
	for closed := false; !closed; {
		chunk := bytes.Clone(file[:min(chunkSize(), len(file))])
		if closed = len(file) == 0; closed {
			s.Close()
		} else {
			s.Feed(chunk)
		}
		for s.Next() {
			row := s.Row()
			row.Raw = bytes.Clone(row.Raw)
			rows = append(rows, row)
		}
		clear(chunk)
		file = file[len(chunk):]
	}
	return rows, s.Err()
}

func every(n int) func() int { return func() int { return n } }

func TestRowsAliasTheChunk(t *testing.T) {
	s, err := NewSplitter(NewOptions(CSV, twoColumns))
	require.NoError(t, err)
	s.Feed([]byte("1,"))
	require.False(t, s.Next())
	chunk := []byte("x\n2,y\n")
	s.Feed(chunk)
	require.True(t, s.Next())
	require.Equal(t, "1,x\n", string(s.Row().Raw))
	require.True(t, s.Next())
	require.Same(t, &chunk[2], &s.Row().Raw[0])
}

// Rescanning the row for each chunk would take hours.
func TestHugeRowInTinyChunks(t *testing.T) {
	for _, encoding := range []string{"UTF8", "SJIS"} {
		for _, format := range []Format{Text, CSV, Binary} {
			o := NewOptions(format, twoColumns)
			o.Encoding = encoding
			e, err := NewEncoder(o)
			require.NoError(t, err)
			row := e.AppendRow(nil, [][]byte{nil, bytes.Repeat([]byte("some \"text\"\n"), 400_000)})
			rows, splitErr := split(t, o, append(e.AppendHeader(nil), row...), every(7))
			require.Nil(t, splitErr)
			require.True(t, bytes.Equal(row, rows[len(rows)-1].Raw))
		}
	}
}

func TestRowOverTheLimit(t *testing.T) {
	const limit = 1000
	for _, chunkSize := range []int{1, 300, 1 << 20} {
		for _, end := range []string{"", "\n"} {
			s, err := NewSplitter(NewOptions(Text, twoColumns))
			require.NoError(t, err)
			s.limit = limit
			rows, splitErr := drain(s, []byte(strings.Repeat("x", limit-1)+"\n"+strings.Repeat("x", 9*limit)+end), every(chunkSize))
			require.Len(t, rows, 1)
			require.True(t, pgerr.Is(splitErr, pgerrcode.ProgramLimitExceeded))
			require.EqualValues(t, 2, splitErr.Line)
			require.Less(t, len(s.own), 2*limit)
		}
	}
}

func TestOversizedBinaryFieldIsRefusedAtOnce(t *testing.T) {
	s, err := NewSplitter(NewOptions(Binary, twoColumns))
	require.NoError(t, err)
	s.Feed([]byte(BinaryHeader + "\x00\x02\x40\x00\x00\x00"))
	require.True(t, s.Next())
	require.False(t, s.Next())
	require.Equal(t, pgerrcode.ProgramLimitExceeded, s.Err().Err.Code)
	require.Equal(t, "a", s.Err().Column)
}

func TestMarkerAsDataIsSafeForOlderNodes(t *testing.T) {
	o := NewOptions(CSV, twoColumns[:1])
	rows, splitErr := split(t, o, []byte("\\.\n"), every(9))
	require.Nil(t, splitErr)
	o.Version = 15
	rows, splitErr = split(t, o, rows[0].Raw, every(9))
	require.Nil(t, splitErr)
	p, err := NewParser(o)
	require.NoError(t, err)
	require.Equal(t, `\.`, string(p.Field(rows[0], 0).Value))
}

func TestCharacterThatConvertsToBackslashIsRefused(t *testing.T) {
	o := NewOptions(Text, twoColumns)
	o.Encoding = "SHIFT_JIS_2004"
	rows, splitErr := split(t, o, []byte("\x95\x81_\tx\n\x81\x5f\tx\ty\n"), every(1))
	require.Len(t, rows, 1)
	require.Equal(t, pgerrcode.FeatureNotSupported, splitErr.Err.Code)
	require.EqualValues(t, 2, splitErr.Line)
}

func TestRefusedOptions(t *testing.T) {
	for code, change := range map[string]func(*Options){
		pgerrcode.FeatureNotSupported:   func(o *Options) { o.Quote = '\n' },
		pgerrcode.InvalidParameterValue: func(o *Options) { o.Encoding = "shift-jis" },
	} {
		o := NewOptions(CSV, twoColumns)
		change(&o)
		_, err := NewSplitter(o)
		require.True(t, pgerr.Is(err, code), err)
	}
}

// FuzzSplitter checks that chunking changes nothing, and that a row reads the
// same alone as in its stream.
func FuzzSplitter(f *testing.F) {
	options := func(seed uint64) (*rand.Rand, Options) {
		r := rand.New(rand.NewPCG(seed, 3))
		return r, randomOptions(r, pick(r, 15, 17, 18))
	}
	for seed := range uint64(100) {
		f.Add(seed, randomFile(options(seed)))
	}
	f.Fuzz(func(t *testing.T, seed uint64, file []byte) {
		r, o := options(seed)
		rows, wholeErr := split(t, o, file, every(len(file)))
		chunked, chunkedErr := split(t, o, file, func() int { return r.IntN(pick(r, 3, 400)) })
		require.Equal(t, rows, chunked)
		require.Equal(t, wholeErr, chunkedErr)

		p, err := NewParser(o)
		require.NoError(t, err)
		e, err := NewEncoder(o)
		require.NoError(t, err)
		o.Header, e.Header = NoHeader, NoHeader
		for _, row := range rows {
			if row.Header {
				continue
			}
			alone, splitErr := split(t, o, append(e.AppendHeader(nil), row.Raw...), every(len(file)+2))
			require.Nil(t, splitErr)
			last := alone[len(alone)-1]
			require.Equal(t, row.content(), last.content())
			if !p.charset.embedsASCII() {
				require.Equal(t, row.NodeLines(true), last.Line)
			}
			fields := allFields(p, row)
			require.Equal(t, fields[len(fields)-1], p.Field(last, len(fields)-1))
			require.Equal(t, Missing, p.Field(row, len(fields)).Kind)
		}
	})
}

func allFields(p *Parser, row Row) (fields []Field) {
	for _, f := range p.Fields(row) {
		f.Value = bytes.Clone(f.Value)
		fields = append(fields, f)
	}
	return fields
}
