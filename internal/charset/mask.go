package charset

import (
	"slices"
	"unicode/utf8"
)

// ClientOnly reports whether the second byte of a character can be that of an ASCII one, so that no server has the encoding.
func (c Charset) ClientOnly() bool {
	return slices.Contains([]Charset{"SJIS", "SHIFT_JIS_2004", "BIG5", "GBK", "UHC", "GB18030", "JOHAB"}, c)
}

// maskOffset takes a byte to a rune beyond ASCII.
const maskOffset = 0x100

// Mask returns text in a form whose ASCII bytes are all characters of their own. Unmask is the reverse.
func (c Charset) Mask(text []byte) []byte {
	if !c.ClientOnly() || IsASCII(text) {
		return text
	}
	var masked []byte
	second := false
	for _, b := range text {
		if !second && b < utf8.RuneSelf {
			masked = append(masked, b)
			continue
		}
		kana := (c == "SJIS" || c == "SHIFT_JIS_2004") && 0xa1 <= b && b <= 0xdf
		masked, second = utf8.AppendRune(masked, maskOffset+rune(b)), !second && !kana
	}
	return masked
}

// Unmask returns the text that Mask was given, or its part.
func (c Charset) Unmask(masked []byte) []byte {
	if !c.ClientOnly() || IsASCII(masked) {
		return masked
	}
	var text []byte
	for _, r := range string(masked) {
		text = append(text, byte(r%maskOffset))
	}
	return text
}
