package feeds

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/levee/levee/internal/csvtext"
)

const (
	// maxTitles is how many lines above the first entry may be a header or a title.
	maxTitles = 5
	// spaces stands for any run of white space.
	spaces     = ' '
	separators = csvtext.Separators + string(spaces)
)

// columns say where a table's fields are. Each is -1 if there is none.
type columns struct {
	separator rune
	index     [listField]int
	// plain says that only a line's first word is read. There is then a separator only if the first entry had more.
	plain bool
	// rating is the header's name that is among the ratingNames, if any.
	rating string
}

// readTable reads plain lists and CSV.
func (p *parser) readTable(text string) error {
	p.unit, p.list.Form, p.list.openEnded = "line", "plain", text != "" && !strings.HasSuffix(text, "\n")
	declared := -1
	if head, _, _ := strings.Cut(text, "\n"); head == csvHeader {
		p.list.own = true
	} else if count, ok := strings.CutPrefix(head, plainHeader); ok {
		declared, _ = strconv.Atoi(count) // Without a number it promises nothing.
		p.list.own = true
	}
	t, at := table{parser: p}, 0
	for line := range strings.Lines(text) {
		at++
		if err := t.readLine(at, strings.Trim(line, " \n\u00a0")); err != nil {
			return err
		}
	}
	if t.columns == nil && t.firstTitle > 0 && !slices.ContainsFunc(t.above, t.isHeader) {
		return fmt.Errorf("it holds no address, and line %d is no comment", t.firstTitle)
	}
	if p.list.own && (p.good < declared || p.list.openEnded) {
		return errCutShort
	}
	return nil
}

type table struct {
	*parser
	// columns are nil until the first entry.
	columns *columns
	// above are the latest lines before that, of which one may be the header, even as a comment.
	above              []string
	titles, firstTitle int
}

func (t *table) readLine(at int, line string) (err error) {
	if len(line) > maxLineBytes {
		return t.skip(at, errLong)
	}
	if strings.Trim(line, separators+`"`) == "" || isTorDetail(line) {
		return nil
	}
	line = strings.TrimPrefix(line, "ExitAddress ")
	comment := t.isComment(line)
	if t.columns == nil && !comment {
		if t.columns, err = t.findColumns(line); err != nil {
			return fmt.Errorf("line %d %w", at, err)
		}
	}
	switch {
	case t.columns == nil:
		return t.keepAbove(at, line, comment)
	case comment:
		return nil
	}
	if t.allBlock() && t.columns.separator != 0 {
		if t.seekScore(line); t.columns.rating != "" {
			t.rated, t.ratedIn = t.rated+1, t.columns.rating
		}
	}
	if t.columns.plain {
		return t.add(at, &record{addressField: firstWord(line)})
	}
	var r record
	cells := split(line, t.columns.separator)
	for i, column := range t.columns.index {
		if column >= 0 && column < len(cells) {
			r[i] = cells[column]
		}
	}
	if !holdsNetworks(r[addressField]) && t.layout.fieldOf(r[addressField]) == addressField {
		// Files that were joined repeat their header.
		return nil
	}
	return t.add(at, &r)
}

func (t *table) seekScore(line string) {
	line, _, _ = strings.Cut(line, " #")
	for i, cell := range split(line, t.columns.separator) {
		if t.mayBeScore(cell) && i != t.columns.index[expiresField] {
			t.numbered, t.numberedIn = t.numbered+1, strconv.Itoa(i+1)
			return
		}
	}
}

// isComment tells Spamhaus's comments from a row that begins with an empty cell.
func (t *table) isComment(line string) bool {
	line = strings.TrimLeft(line, "\t\"")
	if strings.HasPrefix(line, ";") {
		if t.columns != nil {
			return t.columns.separator != ';' || t.columns.index[addressField] == 0
		}
		return t.headerFor(line, ';') == nil
	}
	return strings.HasPrefix(line, "#") || strings.HasPrefix(line, "//")
}

func (t *table) keepAbove(at int, line string, comment bool) error {
	t.above = append(t.above[max(len(t.above)-maxTitles+1, 0):], line)
	if comment {
		return nil
	}
	if t.firstTitle == 0 {
		t.firstTitle = at
	}
	if t.titles++; t.titles > maxTitles || line[0] >= '0' && line[0] <= '9' {
		return t.skip(at, errAddress)
	}
	return nil
}

// isTorDetail knows the lines of Tor's exit list that hold no address.
func isTorDetail(line string) bool {
	word, _, _ := strings.Cut(line, " ")
	return word == "ExitNode" || word == "Published" || word == "LastStatus" || word == "Downloaded" || word == "@type"
}

// firstWord is a plain list's entry, without the remark that may follow it.
func firstWord(line string) string {
	if strings.ContainsFunc(line, unicode.IsSpace) {
		if words := split(line, spaces); len(words) > 0 {
			line = words[0]
		}
	}
	if end := strings.IndexAny(line, "#"+csvtext.Separators); end >= 0 {
		line = line[:end]
	}
	return strings.Trim(line, `"`)
}

func split(line string, separator rune) []string {
	if separator != spaces {
		return csvtext.Cells(line, separator)
	}
	words := strings.Fields(line)
	if len(words) >= 3 && words[1] == "-" {
		if joined := words[0] + "-" + words[2]; holdsNetworks(strings.TrimRight(joined, csvtext.Separators)) {
			return slices.Replace(words, 0, 3, joined)
		}
	}
	return words
}

func (t *table) isHeader(line string) bool {
	return strings.ContainsFunc(separators, func(separator rune) bool { return t.named(line, separator).index[addressField] >= 0 })
}

// named gives the columns by a header's names, and by the layout's numbers.
func (t *table) named(header string, separator rune) *columns {
	c := &columns{separator: separator, index: [...]int{-1, -1, -1}}
	for i, name := range split(strings.TrimLeft(header, "# "), separator) {
		if f := t.layout.fieldOf(name); f < listField && c.index[f] < 0 {
			c.index[f] = i
		}
		c.rating = cmp.Or(c.rating, known(ratingNames, name))
	}
	names := t.layout.names()
	for f := range c.index {
		if number, err := strconv.Atoi(names[f]); err == nil && number > 0 {
			c.index[f] = number - 1
		}
	}
	return c
}

// headerFor gives the columns of the nearest line above that names one in which this row has an address.
func (t *table) headerFor(row string, separator rune) *columns {
	cells := split(row, separator)
	for _, header := range slices.Backward(t.above) {
		c := t.named(header, separator)
		// A comment counts only if it has the shape of the row, since it may be prose.
		fits := !strings.HasPrefix(header, "#") || len(split(strings.TrimLeft(header, "# "), separator)) == len(cells) && len(cells) > 1
		if i := c.index[addressField]; fits && i >= 0 && i < len(cells) && holdsNetworks(cells[i]) {
			return c
		}
	}
	return nil
}

// findColumns gives nil for a line that is no entry.
func (t *table) findColumns(row string) (found *columns, err error) {
	for _, separator := range separators {
		if found == nil && len(split(row, separator)) > 1 {
			found = t.headerFor(row, separator)
		}
	}
	for _, separator := range separators {
		if found == nil && err == nil {
			found, err = t.guess(row, separator)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case found != nil && found.index != [...]int{0, -1, -1}:
		t.list.Form, t.dated = "csv", found.index[expiresField] >= 0
		t.scored = found.index[scoreField] >= 0
		return found, nil
	case found != nil:
		found.plain = true
		return found, nil
	case holdsNetworks(firstWord(row)):
		return &columns{plain: true}, nil
	}
	return nil, nil
}

// guess finds the address in a row without a usable header. It never takes a number for a score.
func (t *table) guess(row string, separator rune) (*columns, error) {
	row, _, _ = strings.Cut(row, " #")
	cells, c := split(row, separator), t.named("", separator)
	first := slices.IndexFunc(cells, holdsNetworks)
	switch set := c.index[addressField]; {
	case len(cells) < 2 || first < 0 || set >= len(cells) || set >= 0 && !holdsNetworks(cells[set]):
		return nil, nil
	case set >= 0:
	case t.layout.Address != "":
		return nil, errors.New("has an address, but no header above it has the name in fields.address")
	case first > 0 && separator == spaces:
		// It is a sentence, such as an error that names the caller.
		return nil, nil
	case slices.ContainsFunc(cells[first+1:], holdsNetworks):
		return nil, errors.New("has several addresses; set fields.address to the name or number of the right column")
	default:
		c.index[addressField] = first
	}
	if len(t.above) > 0 {
		// A header may name the other fields in the usual way, and the address in its own.
		header := t.above[len(t.above)-1]
		byName := t.named(header, separator)
		if !t.isComment(header) {
			c.rating = byName.rating
		}
		c.index[scoreField], c.index[expiresField] = byName.index[scoreField], byName.index[expiresField]
	}
	return c, nil
}
