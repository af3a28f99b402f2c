// Package termtext prepares text for terminals: it makes text from logs inert, and wraps it.
package termtext

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Clean shows, as escapes such as \x1b and \u202e, whatever a terminal would act on or hide: control characters,
// line breaks, format characters such as bidi overrides, and invalid UTF-8. Cleaning twice changes nothing more.
func Clean(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isActive) {
		return text
	}
	var clean strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case size == 1 && (r == utf8.RuneError || isActive(r)):
			fmt.Fprintf(&clean, `\x%02x`, text[0])
		case !isActive(r):
			clean.WriteString(text[:size])
		case r <= 0xffff:
			fmt.Fprintf(&clean, `\u%04x`, r)
		default:
			fmt.Fprintf(&clean, `\U%08x`, r)
		}
		text = text[size:]
	}
	return clean.String()
}

// CleanLines is [Clean] for text whose line breaks are levee's own, such as a list of errors.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

// CleanJSON escapes what encoding/json leaves raw and a terminal would act on. The JSON keeps its meaning.
func CleanJSON(encoded []byte) []byte {
	needsEscape := func(r rune) bool { return r > '~' && isActive(r) }
	if !bytes.ContainsFunc(encoded, needsEscape) {
		return encoded
	}
	clean := make([]byte, 0, len(encoded)+16)
	for _, r := range string(encoded) {
		if !needsEscape(r) {
			clean = utf8.AppendRune(clean, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			clean = fmt.Appendf(clean, `\u%04x`, unit)
		}
	}
	return clean
}

func isActive(r rune) bool { return !unicode.IsGraphic(r) }
