// Package charset converts text between UTF-8 and PostgreSQL's client encodings.
//
// Inside the coordinator, SQL, names and messages are UTF-8. Node connections have the
// client's encoding, so that values pass untouched and PostgreSQL converts them. A
// client's statement is thus decoded, and encoded again on its way to a node.
package charset

import (
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgerrcode"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"

	"sherd/internal/pgerr"
)

// Charset is an encoding by PostgreSQL's own name. The zero value converts nothing.
type Charset string

// For returns the Charset for a value of client_encoding, as the server spells it.
func For(name string) Charset {
	if name == "UTF8" || name == "UNICODE" || name == "SQL_ASCII" {
		return ""
	}
	return Charset(name)
}

var tables = map[Charset]encoding.Encoding{
	"LATIN1": charmap.ISO8859_1, "LATIN2": charmap.ISO8859_2, "LATIN3": charmap.ISO8859_3, "LATIN4": charmap.ISO8859_4,
	"LATIN5": charmap.ISO8859_9, "LATIN6": charmap.ISO8859_10, "LATIN7": charmap.ISO8859_13, "LATIN8": charmap.ISO8859_14,
	"LATIN9": charmap.ISO8859_15, "LATIN10": charmap.ISO8859_16,
	"ISO_8859_5": charmap.ISO8859_5, "ISO_8859_6": charmap.ISO8859_6, "ISO_8859_7": charmap.ISO8859_7, "ISO_8859_8": charmap.ISO8859_8,
	"WIN866": charmap.CodePage866, "WIN874": charmap.Windows874, "WIN1250": charmap.Windows1250, "WIN1251": charmap.Windows1251,
	"WIN1252": charmap.Windows1252, "WIN1253": charmap.Windows1253, "WIN1254": charmap.Windows1254, "WIN1255": charmap.Windows1255,
	"WIN1256": charmap.Windows1256, "WIN1257": charmap.Windows1257, "WIN1258": charmap.Windows1258,
	"KOI8R": charmap.KOI8R, "KOI8U": charmap.KOI8U,
	"SJIS": japanese.ShiftJIS, "EUC_JP": japanese.EUCJP, "EUC_KR": korean.EUCKR, "UHC": korean.EUCKR,
	"EUC_CN": simplifiedchinese.GBK, "GBK": simplifiedchinese.GBK, "GB18030": simplifiedchinese.GB18030, "BIG5": traditionalchinese.Big5,
}

// IsASCII reports whether text reads the same in every encoding.
func IsASCII[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Decode returns text as UTF-8.
func (c Charset) Decode(text string) (string, error) {
	if c == "" || IsASCII(text) {
		return text, nil
	}
	if tables[c] == nil {
		return "", c.unsupported()
	}
	decoded, err := tables[c].NewDecoder().String(text)
	if err != nil || strings.ContainsRune(decoded, utf8.RuneError) {
		return "", c.invalid()
	}
	// The tables differ from PostgreSQL's in vendors' extensions, which does no harm if the nodes get the same bytes.
	// In SJIS, PostgreSQL too reads all spellings of a character alike.
	if again, _ := c.Encode(decoded); again != text && c != "SJIS" {
		return "", pgerr.Unsupported("the statement holds a character that has several spellings in encoding %q", c).WithHint(hint)
	}
	return decoded, nil
}

// invalid has the code that PostgreSQL most often gives. In a single-byte encoding, no byte is malformed.
func (c Charset) invalid() error {
	if _, single := tables[c].(*charmap.Charmap); single {
		return pgerr.New(pgerrcode.UntranslatableCharacter, "a character in encoding %q has no equivalent in encoding \"UTF8\"", c)
	}
	return pgerr.New(pgerrcode.CharacterNotInRepertoire, "invalid byte sequence for encoding %q", c)
}

// Encode converts text from UTF-8.
func (c Charset) Encode(text string) (string, error) {
	if c == "" || IsASCII(text) {
		return text, nil
	}
	if tables[c] == nil {
		return "", c.unsupported()
	}
	encoded, err := tables[c].NewEncoder().String(text)
	if err != nil {
		return "", pgerr.New(pgerrcode.UntranslatableCharacter, "the statement needs a name or a constant that has no equivalent in encoding %q", c).
			WithHint("Set client_encoding to UTF8.")
	}
	return encoded, nil
}

const hint = "Pass the text as a parameter, or set client_encoding to UTF8."

func (c Charset) unsupported() error {
	return pgerr.Unsupported("statement text beyond ASCII is not supported in encoding %q", c).WithHint(hint)
}

// Read is Decode for text that is only shown. What it cannot convert becomes question marks.
func (c Charset) Read(text string) string {
	decoded, err := c.Decode(text)
	if err != nil {
		return strings.ToValidUTF8(text, "?")
	}
	return decoded
}

// Show is Encode for text that is only shown. What it cannot convert becomes question marks.
func (c Charset) Show(text string) string {
	if encoded, err := c.Encode(text); err == nil {
		return encoded
	}
	var shown strings.Builder
	for _, r := range text {
		encoded, err := c.Encode(string(r))
		if err != nil {
			encoded = "?"
		}
		shown.WriteString(encoded)
	}
	return shown.String()
}
