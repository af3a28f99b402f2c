package scan

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Word takes the text before the first space off s.
func Word(s string) (word, rest string) {
	// Fields are short, so a loop beats a call to the vector search.
	i := 0
	for ; i+8 <= len(s); i += 8 {
		if spaces := Matches(Load(s[i:i+8]), ' '); spaces != 0 {
			i += First(spaces)
			return s[:i], s[i+1:]
		}
	}
	for ; i < len(s); i++ {
		if s[i] == ' ' {
			return s[:i], s[i+1:]
		}
	}
	return s, ""
}

// SkipSpace removes leading spaces and tabs.
func SkipSpace(s string) string {
	for s != "" && (s[0] == ' ' || s[0] == '\t') {
		s = s[1:]
	}
	return s
}

// ClosingQuote returns the index of the first quote that no backslash escapes, or -1.
func ClosingQuote(s string) int {
	for from := 0; ; {
		i := strings.IndexByte(s[from:], '"')
		if i < 0 {
			return -1
		}
		if i += from; !IsEscaped(s, i) {
			return i
		}
		from = i + 1
	}
}

// IsEscaped reports whether an odd number of backslashes comes before s[i].
func IsEscaped(s string, i int) bool {
	run := i
	for run > 0 && s[run-1] == '\\' {
		run--
	}
	return (i-run)%2 != 0
}

// ValidUTF8 replaces invalid bytes, so that no later stage has to care.
func ValidUTF8(s string) string {
	if isASCII(s) || utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// chunkBytes is how much memory an Unescaper takes at a time.
const chunkBytes = 16 << 10

// Unescaper writes its results one after another into chunks, to spare an allocation for each. It never reuses
// a chunk, so they stay valid. The zero value is ready, and must not be copied once used.
type Unescaper struct{ chunk strings.Builder }

// begin makes room for a result, and returns where it starts.
func (u *Unescaper) begin(size int) int {
	if u.chunk.Cap()-u.chunk.Len() < size {
		u.chunk.Reset()
		u.chunk.Grow(max(size, chunkBytes))
	}
	return u.chunk.Len()
}

// Unescape undoes the backslash escapes of nginx, Apache and JSON, which do not conflict.
// An unknown escape stays as it is.
func (u *Unescaper) Unescape(s string) string {
	i := strings.IndexByte(s, '\\')
	if i < 0 {
		return s
	}
	b, start := &u.chunk, u.begin(len(s))
	for ; i >= 0; i = strings.IndexByte(s, '\\') {
		b.WriteString(s[:i])
		s = s[i+writeEscape(b, s[i:]):]
	}
	b.WriteString(s)
	return ValidUTF8(b.String()[start:])
}

// escaped gives the byte that each letter stands for after a backslash.
var escaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'n': '\n', 't': '\t', 'r': '\r', 'b': '\b', 'f': '\f', 'v': '\v'}

// writeEscape writes what the escape at the start of s stands for, and returns its length.
func writeEscape(b *strings.Builder, s string) int {
	if len(s) > 1 && escaped[s[1]] != 0 {
		b.WriteByte(escaped[s[1]])
		return 2
	}
	if c, ok := hexAfter(s, `\x`, 2); ok {
		b.WriteByte(byte(c))
		return 4
	}
	r, ok := hexAfter(s, `\u`, 4)
	if !ok {
		b.WriteByte('\\')
		return 1
	}
	if low, ok := hexAfter(s[6:], `\u`, 4); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
		b.WriteRune(utf16.DecodeRune(r, low))
		return 12
	}
	b.WriteRune(r)
	return 6
}

// UnescapeHex undoes escapes made of a mark and two hex digits: "%" in URLs, "#" in HAProxy.
func (u *Unescaper) UnescapeHex(s, mark string) string {
	i := strings.Index(s, mark)
	if i < 0 {
		return s
	}
	b, start := &u.chunk, u.begin(len(s))
	for ; i >= 0; i = strings.Index(s, mark) {
		b.WriteString(s[:i])
		if c, ok := hexAfter(s[i:], mark, 2); ok {
			b.WriteByte(byte(c))
			i += 2
		} else {
			b.WriteString(mark)
		}
		s = s[i+len(mark):]
	}
	b.WriteString(s)
	return ValidUTF8(b.String()[start:])
}

func hexAfter(s, prefix string, digits int) (value rune, ok bool) {
	if s, ok = strings.CutPrefix(s, prefix); !ok || len(s) < digits {
		return 0, false
	}
	for i := range digits {
		switch c := s[i]; {
		case IsDigit(c):
			value = value<<4 | rune(c-'0')
		case c|0x20 >= 'a' && c|0x20 <= 'f':
			value = value<<4 | rune(c|0x20-'a'+10)
		default:
			return 0, false
		}
	}
	return value, true
}
