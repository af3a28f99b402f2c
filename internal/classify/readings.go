package classify

import (
	"path"
	"strings"
)

// Readings gives the two ways in which servers understand a path, so that no spelling dodges a route.
//
// The literal one only decodes the escapes that mean nothing, as in /%6Cogin. The resolved one decodes them all,
// takes backslashes for slashes, and drops ;parameters, a #fragment and dot segments.
// An ordinary path is both, and costs no allocation.
func Readings(raw string) (literal, resolved string) {
	if isPlain(raw) {
		return raw, raw
	}
	decoded, _, _ := strings.Cut(raw, "#")
	decoded = strings.ReplaceAll(unescape(decoded, func(byte) bool { return true }), `\`, "/")
	segments := strings.Split(decoded, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return unescape(raw, isUnreserved), path.Clean("/" + strings.Join(segments, "/"))
}

// isPlain lets doubled slashes pass, because routes are compared segment by segment.
func isPlain(path string) bool {
	for i := range len(path) {
		switch path[i] {
		case '%', '\\', ';', '#':
			return false
		case '.':
			if (i == 0 || path[i-1] == '/') && (i+1 == len(path) || path[i+1] == '.' || path[i+1] == '/') {
				return false
			}
		}
	}
	return true
}

// unescape decodes the wanted bytes, and leaves a broken escape as it is.
func unescape(text string, wanted func(byte) bool) string {
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if high, low := hexDigit(text[i+1]), hexDigit(text[i+2]); high >= 0 && low >= 0 && wanted(byte(high<<4|low)) {
				c, i = byte(high<<4|low), i+2
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}

func hexDigit(c byte) int {
	switch {
	case c >= '0' && c <= '9':
		return int(c - '0')
	case c|0x20 >= 'a' && c|0x20 <= 'f':
		return int(c|0x20-'a') + 10
	}
	return -1
}

func isUnreserved(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

// scriptEndings are those of programs to which servers hand the rest of the path, as PATH_INFO.
var scriptEndings = [...]string{"php", "cgi", "pl", "aspx", "ashx", "asmx", "cfm"}

// Script gives the path of the program that a longer path runs, as /login.php/x runs /login.php, or else nothing.
func Script(path string) string {
	for rest := path; ; {
		dot := strings.IndexByte(rest, '.')
		if dot < 0 {
			return ""
		}
		rest = rest[dot+1:]
		for _, ending := range scriptEndings {
			if len(rest) > len(ending) && rest[len(ending)] == '/' && strings.EqualFold(rest[:len(ending)], ending) {
				return path[:len(path)-len(rest)+len(ending)]
			}
		}
	}
}
