package copyfmt

import (
	"bytes"
	"math/bits"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"

	"sherd/internal/pgerr"
)

// charset is what framing needs to know of an encoding.
type charset uint8

const (
	asciiSafe charset = iota // a byte below 0x80 is always an ASCII character
	unicode                  // the same, and it is validated here
	// In the rest, the later bytes of a character can look like ASCII.
	doubleByte // GB18030's four-byte characters pass as two pairs
	shiftJIS
	shiftJIS2004
	johab
)

var charsets = func() map[string]charset {
	m := map[string]charset{
		"UTF8": unicode, "SJIS": shiftJIS, "SHIFT_JIS_2004": shiftJIS2004, "JOHAB": johab,
		"BIG5": doubleByte, "GBK": doubleByte, "UHC": doubleByte, "GB18030": doubleByte,
	}
	for name := range strings.FieldsSeq(`SQL_ASCII EUC_JP EUC_CN EUC_KR EUC_TW EUC_JIS_2004 MULE_INTERNAL
		LATIN1 LATIN2 LATIN3 LATIN4 LATIN5 LATIN6 LATIN7 LATIN8 LATIN9 LATIN10 KOI8R KOI8U
		WIN866 WIN874 WIN1250 WIN1251 WIN1252 WIN1253 WIN1254 WIN1255 WIN1256 WIN1257 WIN1258
		ISO_8859_5 ISO_8859_6 ISO_8859_7 ISO_8859_8`) {
		m[name] = asciiSafe
	}
	return m
}()

func (c charset) embedsASCII() bool { return c >= doubleByte }

// width is the length of the character that starts with lead.
func (c charset) width(lead byte) int {
	switch {
	case lead < 0x80, c == asciiSafe, (c == shiftJIS || c == shiftJIS2004) && 0xa1 <= lead && lead <= 0xdf:
		return 1
	case c == unicode:
		if n := bits.LeadingZeros8(^lead); n <= utf8.UTFMax {
			return n
		}
		return 1
	case c == johab && lead == 0x8f:
		return 3
	}
	return 2
}

// readable returns the length of b's longest prefix of whole characters that
// are not known to be invalid, and keep their meaning when converted.
func (c charset) readable(b []byte) int {
	if i := bytes.IndexByte(b, 0); i >= 0 {
		b = b[:i]
	}
	n := 0
	switch c {
	case asciiSafe:
		return len(b)
	case unicode:
		// All but the last character, which a chunk's end may have cut.
		last := max(len(b)-1, 0)
		for last > 0 && !utf8.RuneStart(b[last]) {
			last--
		}
		if utf8.Valid(b[:last]) {
			n = last
		}
	}
	for n < len(b) {
		end := n + c.width(b[n])
		if end > len(b) || c == unicode && !utf8.Valid(b[n:end]) || c.becomesASCII(b[n:end]) {
			break
		}
		n = end
	}
	return n
}

// becomesASCII reports whether PostgreSQL converts the non-ASCII character to
// an ASCII one, a backslash or a tilde, which may then frame rows or fields.
func (c charset) becomesASCII(char []byte) bool {
	return c == shiftJIS2004 && (string(char) == "\x81\x5f" || string(char) == "\x81\xb0")
}

// appendMasked appends b with a high bit on each byte that continues a
// character, so that the copy can be searched for ASCII byte by byte.
func (c charset) appendMasked(dst, b []byte) []byte {
	i := len(dst)
	dst = append(dst, b...)
	for i < len(dst) {
		end := min(i+c.width(dst[i]), len(dst))
		for i++; i < end; i++ {
			dst[i] |= 0x80
		}
	}
	return dst
}

// view returns b, or if b's encoding needs it, a masked copy kept in scratch.
func (c charset) view(scratch *[]byte, b []byte) []byte {
	if !c.embedsASCII() {
		return b
	}
	*scratch = c.appendMasked((*scratch)[:0], b)
	return *scratch
}

// invalidBytes is the error for the character at the start of b.
func (d *dialect) invalidBytes(b []byte) *pgerr.Error {
	b = b[:min(d.charset.width(b[0]), len(b))]
	if d.charset.becomesASCII(b) {
		return pgerr.Unsupported(`COPY cannot route the character % #x of encoding "%s", which converts to ASCII`, b, d.Encoding).
			WithHint("Convert the data to UTF8.")
	}
	return pgerr.New(pgerrcode.CharacterNotInRepertoire,
		`invalid byte sequence for encoding "%s": % #x`, d.Encoding, b)
}
