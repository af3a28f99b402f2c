package termtext

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Wrap breaks cleaned text between words into lines of at most the given columns. The first line begins with lead,
// and the others with as many spaces. A word that cannot fit has a line to itself, so that it can still be copied.
func Wrap(lead, text string, columns int) string {
	var out strings.Builder
	out.WriteString(lead)
	margin := Width(lead)
	used := margin
	for word := range strings.SplitSeq(text, " ") {
		size := Width(word)
		switch {
		case word == "":
			continue
		case used == margin:
		case used+1+size > columns:
			out.WriteString("\n" + strings.Repeat(" ", margin))
			used = margin
		default:
			out.WriteByte(' ')
			used++
		}
		out.WriteString(word)
		used += size
	}
	return out.String()
}

// Width counts the columns that cleaned text takes.
func Width(text string) (columns int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// Clip shortens cleaned text to the given columns, and ends it with three dots if it did.
func Clip(text string, columns int) string {
	const dots = "..."
	if Width(text) <= columns {
		return text
	}
	used := len(dots)
	for i, r := range text {
		if used += Width(string(r)); used > columns {
			return text[:i] + dots
		}
	}
	return text
}
