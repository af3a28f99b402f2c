package collector

import (
	"strings"
	"unicode"
)

const maxSampleBytes = 100

// Sample returns the shape of a line, safe for terminals and logs. Each run of letters and digits becomes
// "9" if it is a number and "x" otherwise, so not even lengths survive. Punctuation stays, and anything
// else becomes "?".
func Sample(line string) string {
	var shape []byte
	inWord := false
	for _, r := range strings.TrimSpace(line[:min(len(line), 4096)]) {
		isWord := unicode.IsLetter(r) || unicode.IsDigit(r)
		switch {
		case isWord && inWord:
			if !unicode.IsDigit(r) {
				shape[len(shape)-1] = 'x'
			}
		case len(shape) == maxSampleBytes:
			return string(shape) + "..."
		case unicode.IsDigit(r):
			shape = append(shape, '9')
		case isWord:
			shape = append(shape, 'x')
		case r == '\t':
			shape = append(shape, ' ')
		case r >= ' ' && r <= '~':
			shape = append(shape, byte(r))
		default:
			shape = append(shape, '?')
		}
		inWord = isWord
	}
	return string(shape)
}
