package copyfmt

import (
	"bytes"
	"encoding/binary"

	"sherd/internal/pgerr"
)

const (
	signature = "PGCOPY\n\xff\r\n\x00"

	// BinaryHeader starts a stream in the binary format.
	BinaryHeader = signature + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	// BinaryTrailer ends one.
	BinaryTrailer = "\xff\xff"

	// A row is a count of fields, then each field's length and bytes.
	countSize, lengthSize = 2, 4
	trailerCount          = -1
	nullLength            = -1
)

// tupleScanner is the state of splitting the binary format.
type tupleScanner struct {
	phase     phase
	extension int // bytes of the header's extension area yet to skip
	field     int // fields of the current row before Splitter.pos
}

type phase uint8

const (
	inHeader phase = iota
	inExtension
	inRows
	afterTrailer
)

func int32At(b []byte) int { return int(int32(binary.BigEndian.Uint32(b))) }

// scanTuple reports whether it found a row or the header.
func (s *Splitter) scanTuple() bool {
	t, eof := &s.tuples, s.atEOF()
	switch t.phase {
	case inHeader:
		return s.scanBinaryHeader(eof)
	case inExtension:
		n := min(t.extension, len(s.buf)-s.pos)
		s.start, s.pos, t.extension = s.pos+n, s.pos+n, t.extension-n
		if t.extension > 0 {
			return eof && s.failHeader("invalid COPY file header (wrong length)")
		}
		t.phase = inRows
	case afterTrailer:
		return s.pos < len(s.buf) && s.fail(badFormat("received copy data after EOF marker"))
	}
	if s.pos == s.start {
		if len(s.buf)-s.pos < countSize {
			return false // PostgreSQL takes even half a count as the end
		}
		count := int(int16(binary.BigEndian.Uint16(s.buf[s.pos:])))
		s.pos += countSize
		if count == trailerCount {
			t.phase, s.start = afterTrailer, s.pos
			return s.scanTuple()
		}
		if count != len(s.Columns) {
			return s.fail(badFormat("row field count is %d, expected %d", count, len(s.Columns)))
		}
	}
	for ; t.field < len(s.Columns); t.field++ {
		rest, size := s.buf[s.pos:], lengthSize
		if len(rest) >= lengthSize {
			length := int32At(rest)
			if length < nullLength {
				return s.failField(badFormat("invalid field size"))
			}
			if size += max(length, 0); s.pos-s.start+size > s.limit {
				return s.failField(s.tooLong())
			}
		}
		if len(rest) < size {
			return eof && s.failField(badFormat("unexpected EOF in COPY data"))
		}
		s.pos += size
	}
	s.line++
	s.row = Row{Raw: s.buf[s.start:s.pos:s.pos], Line: s.line}
	s.start, t.field = s.pos, 0
	return true
}

func (s *Splitter) scanBinaryHeader(eof bool) bool {
	const flagsAt, lengthAt, size = len(signature), len(signature) + 4, len(BinaryHeader)
	const withOIDs = 1 << 16
	b := s.buf[s.start:]
	switch {
	case len(b) < size && !eof:
		return false
	case !bytes.HasPrefix(b, []byte(signature)):
		return s.failHeader("COPY file signature not recognized")
	case len(b) < lengthAt:
		return s.failHeader("invalid COPY file header (missing flags)")
	case int32At(b[flagsAt:])&withOIDs != 0:
		return s.failHeader("invalid COPY file header (WITH OIDS)")
	case int32At(b[flagsAt:])>>16 != 0:
		return s.failHeader("unrecognized critical flags in COPY file header")
	case len(b) < size || int32At(b[lengthAt:]) < 0:
		return s.failHeader("invalid COPY file header (missing length)")
	}
	s.tuples = tupleScanner{phase: inExtension, extension: int32At(b[lengthAt:])}
	s.row = Row{Raw: b[:size:size], Header: true}
	s.start += size
	s.pos = s.start
	return true
}

func (s *Splitter) failHeader(message string) bool {
	s.fail(badFormat("%s", message))
	s.err.Line = 0
	return false
}

func (s *Splitter) failField(err *pgerr.Error) bool {
	s.fail(err)
	s.err.Column = s.Columns[s.tuples.field].Name
	if s.tuples.field > 0 {
		s.err.Partial = Row{Raw: bytes.Clone(s.buf[s.start:s.pos]), Line: s.err.Line}
	}
	return false
}
