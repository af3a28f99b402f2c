// Package csvtext splits small tables into lines and cells, however a spreadsheet or an editor saved them.
package csvtext

import (
	"encoding/csv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Separators are those to try, the likeliest first.
const Separators = ",;\t|"

// Lines gives a file's lines as UTF-8.
func Lines(data []byte) []string { return strings.Split(Text(data), "\n") }

// Text gives a file as UTF-8 with LF line ends.
func Text(data []byte) string {
	return strings.ReplaceAll(strings.ReplaceAll(decode(data), "\r\n", "\n"), "\r", "\n")
}

// decode turns UTF-16 with a byte order mark, or Windows-1252, into UTF-8 without a mark.
func decode(data []byte) string {
	if !utf8.Valid(data) {
		// These decoders replace what they cannot read and never fail.
		data, _, _ = transform.Bytes(utf.BOMOverride(charmap.Windows1252.NewDecoder()), data)
	}
	return strings.ReplaceAll(string(data), "\ufeff", "")
}

// Cells splits a line, and drops the quotes and spaces around each cell.
func Cells(line string, separator rune) []string {
	cells := strings.Split(line, string(separator))
	if strings.Contains(line, `"`) {
		reader := csv.NewReader(strings.NewReader(line))
		reader.Comma, reader.LazyQuotes, reader.TrimLeadingSpace = separator, true, separator != '\t'
		if record, err := reader.Read(); err == nil {
			cells = record
		}
	}
	for i, cell := range cells {
		cells[i] = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
	}
	return cells
}

// IsBlankOrComment reports whether a row holds nothing, or begins with #.
func IsBlankOrComment(cells []string) bool {
	return strings.Join(cells, "") == "" || strings.HasPrefix(cells[0], "#")
}
