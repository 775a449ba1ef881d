package spool

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sherd/internal/pgerr"
)

func TestReadsWhatWasWritten(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	source := rand.NewChaCha8([32]byte{})
	r, data := rand.New(source), make([]byte, inMemory*5/2)
	_, _ = source.Read(data)
	var s Spool
	defer s.Close()
	for size := 0; size < len(data); {
		n, err := s.Write(data[size:min(len(data), size+r.IntN(1<<20))])
		require.NoError(t, err)
		size += n
		require.EqualValues(t, size, s.Size())
		require.Less(t, len(s.tail), inMemory)

		offset, b := r.IntN(size+1), make([]byte, 1+r.IntN(4<<20))
		n, err = s.ReadAt(b, int64(offset))
		require.True(t, bytes.Equal(data[offset:min(size, offset+len(b))], b[:n]))
		require.Equal(t, n < len(b), errors.Is(err, io.EOF), err)
	}
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files)
}

func TestSaysWhenThereIsNoRoom(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	var s Spool
	defer s.Close()
	_, err := s.Write(make([]byte, inMemory))
	require.True(t, pgerr.Is(err, "53100"), err)
}
