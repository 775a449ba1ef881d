package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
)

// pieces reads in pieces of random sizes.
type pieces struct {
	io.Reader
	rand *rand.Rand
}

func (p pieces) Read(b []byte) (int, error) {
	return p.Reader.Read(b[:min(len(b), 1+p.rand.IntN(1<<p.rand.IntN(20)))])
}

func TestMessagesSurviveAnySplit(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		var stream bytes.Buffer
		w, bodies := NewWriter(&stream), make([][]byte, 40)
		for i := range bodies {
			bodies[i] = bytes.Repeat([]byte{byte(i)}, r.IntN(1<<r.IntN(20)))
			require.NoError(t, w.Relay(byte(i), bodies[i]))
		}
		require.NoError(t, w.Flush())
		reader := NewReader(pieces{&stream, r}, 16, nil)
		for i, want := range bodies {
			kind, body, err := reader.Next()
			require.NoError(t, err)
			if r.IntN(2) == 0 {
				reader.Unread(body)
				require.Equal(t, kind, reader.Peek())
				kind, body, err = reader.Next()
				require.NoError(t, err)
			}
			require.Equal(t, byte(i), kind)
			require.True(t, bytes.Equal(want, body))
			reader.Shrink()
		}
		_, _, err := reader.Next()
		require.ErrorIs(t, err, io.EOF)
	}
}

func TestAClaimedLengthTakesNoMemory(t *testing.T) {
	r := NewReader(strings.NewReader("Q\x3f\xff\xff\xf0"+strings.Repeat("x", 100)), 16, nil)
	_, _, err := r.Next()
	require.ErrorIs(t, err, io.EOF)
	require.Less(t, len(r.buf), 1024)
}

func TestRelayingDoesNotAllocate(t *testing.T) {
	message, source := []byte("D\x00\x00\x00\x07abc"), bytes.NewReader(nil)
	r, w := NewReader(source, 64, nil), NewWriter(io.Discard)
	var failure error
	require.Zero(t, testing.AllocsPerRun(100, func() {
		source.Reset(message)
		kind, body, err := r.Next()
		failure = errors.Join(failure, err, w.Relay(kind, body), w.Flush())
	}))
	require.NoError(t, failure)
}

func TestAWriteFailureSticks(t *testing.T) {
	closed, sink := io.Pipe()
	require.NoError(t, closed.Close())
	w := NewWriter(sink)
	w.Message('Z', nil)
	require.ErrorIs(t, w.Flush(), io.ErrClosedPipe)
	require.ErrorIs(t, w.Relay('D', nil), io.ErrClosedPipe)
}

// The messages that are read, written again, are the start of the input.
func FuzzReader(f *testing.F) {
	for _, seed := range []string{"S\x00\x00\x00\x04Q\x00\x00\x00\x06a\x00", "Q\x00\x00\x00\x03", "Q\xff\xff\xff\xff", "\x00\x00\x00\x00\x04", "Q\x00\x00\x00\x09a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		limit := func(kind byte) int { return int(kind)*4 - 1 }
		r := NewReader(iotest.DataErrReader(iotest.HalfReader(bytes.NewReader(input))), 8, limit)
		var again bytes.Buffer
		w := NewWriter(&again)
		for {
			kind, body, err := r.Next()
			if err != nil {
				require.True(t, errors.Is(err, io.EOF) || pgerr.From(err).Fatal(), err)
				break
			}
			require.LessOrEqual(t, len(body), limit(kind))
			w.Message(kind, body)
		}
		require.NoError(t, w.Flush())
		require.True(t, bytes.HasPrefix(input, again.Bytes()))
	})
}

// A body that is accepted as a Bind is the one that pgproto3 writes for those fields.
func FuzzFields(f *testing.F) {
	f.Add([]byte("p\x00s\x00\x00\x01\x00\x01\x00\x03\x00\x00\x00\x01a\xff\xff\xff\xff\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x00\xff\xff\x7f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, body []byte) {
		fields := NewFields(body)
		bind := pgproto3.Bind{
			DestinationPortal: string(fields.String()), PreparedStatement: string(fields.String()),
			ParameterFormatCodes: fields.Formats(nil), Parameters: fields.Values(nil), ResultFormatCodes: fields.Formats(nil),
		}
		if fields.Finish() != nil {
			return
		}
		message, err := bind.Encode(nil)
		require.NoError(t, err)
		require.Equal(t, body, message[headerSize:])
		require.Equal(t, bind.Parameters, Row(nil, AppendRow(nil, bind.Parameters)))
	})
}
