// Package jsonscan picks chosen values out of a JSON line in one pass, without copying or reflection.
//
// It is lenient where gateways are sloppy: nginx writes \xHH escapes, and for an unquoted variable that has
// no value it writes a dash or nothing. A general decoder would lose those lines.
package jsonscan

import (
	"errors"
	"iter"
	"strconv"
	"strings"

	"github.com/levee/levee/internal/collector/internal/scan"
)

// MaxDepth is the deepest nesting of objects and arrays that is read.
const MaxDepth = 32

// Causes for which JSON is refused.
var (
	ErrTooDeep = errors.New("JSON is nested deeper than 32 levels")
	ErrSyntax  = errors.New("JSON is malformed or cut short (each record must be on one line)")
)

// Hit is a value that was asked for.
type Hit struct {
	Slot int
	// Raw is the value as written, with its quotes or brackets. It is empty for null.
	Raw string
}

// Scanner holds the hits of the latest scan, in the order in which their values end.
type Scanner struct {
	Hits      []Hit
	text      string
	tooDeep   bool
	recent    *recentKeys
	unescaper scan.Unescaper
}

// Scan checks that text is one JSON value, and collects what keys asks for. Keys may be nil.
func (s *Scanner) Scan(text string, keys *Keys) error {
	s.Hits, s.text, s.tooDeep = s.Hits[:0], text, false
	if s.recent == nil {
		s.recent = new(recentKeys)
	}
	var root *node
	if keys != nil {
		root = &keys.root
	}
	end := s.value(skipSpace(text, 0), root, 0, 0)
	switch {
	case s.tooDeep:
		return ErrTooDeep
	case end < 0 || skipSpace(text, end) != len(text):
		return ErrSyntax
	}
	return nil
}

// value returns the end of the value that starts at i, or -1. So do the functions below it.
func (s *Scanner) value(i int, n *node, depth int, here place) int {
	text := s.text
	if i >= len(text) {
		return -1
	}
	var end int
	switch c := text[i]; {
	case c == '"':
		end = stringEnd(text, i+1)
	case c != '{' && c != '[':
		for end = i; end < len(text) && !endsBareValue(text[end]); {
			end++
		}
	case depth == MaxDepth:
		s.tooDeep = true
		return -1
	case c == '{':
		end = s.object(i+1, n, depth+1, here)
	default:
		end = s.array(i+1, n, depth+1, here)
	}
	if n != nil && n.slot != 0 && end >= 0 {
		raw := text[i:end]
		if raw == "null" {
			raw = ""
		}
		s.Hits = append(s.Hits, Hit{n.slot, raw})
	}
	return end
}

func (s *Scanner) object(i int, n *node, depth int, first place) int {
	text := s.text
	for here := first; ; {
		var child *node
		if known := s.recent.find(here, n, text[i:]); known != nil {
			child, here, i = known.child, known.next, i+int(known.length)
		} else if end := skipSpace(text, i); at(text, end) == '}' { // A hand-made log_format may end in a comma.
			return end + 1
		} else if child, end = readKey(text, end, n); end < 0 {
			return -1
		} else {
			here, i = s.recent.add(first, here, n, child, text[i:end]), end
		}

		// Most values are strings, which are worth sparing a call.
		if start := skipSpace(text, i); at(text, start) != '"' {
			i = s.value(start, child, depth, here.inside())
		} else if i = stringEnd(text, start+1); child != nil && child.slot != 0 && i >= 0 {
			s.Hits = append(s.Hits, Hit{child.slot, text[start:i]})
		}
		if i < 0 {
			return -1
		}
		if i = skipSpace(text, i); at(text, i) == '}' {
			return i + 1
		} else if at(text, i) != ',' {
			return -1
		}
		i++
	}
}

// readKey reads a key of n and its colon.
func readKey(text string, i int, n *node) (child *node, end int) {
	if at(text, i) != '"' {
		return nil, -1
	}
	if end = stringEnd(text, i+1); end < 0 {
		return nil, -1
	}
	child = n.find(text[i+1 : end-1])
	if end = skipSpace(text, end); at(text, end) != ':' {
		return nil, -1
	}
	return child, end + 1
}

func (s *Scanner) array(i int, n *node, depth int, here place) int {
	text := s.text
	for index := 0; ; index++ {
		var child *node
		if n != nil && n.count > 0 && index < 100 {
			child = n.child(strconv.Itoa(index))
		}
		if i = s.value(skipSpace(text, i), child, depth, here); i < 0 {
			return -1
		}
		if i = skipSpace(text, i); at(text, i) == ']' {
			return i + 1
		} else if at(text, i) != ',' {
			return -1
		}
		i++
	}
}

// stringEnd returns the end of the string whose opening quote is before i, or -1.
func stringEnd(text string, i int) int {
	// Most strings are short, and a call to the vector search costs more than it saves on them.
	from := i
	for ; from < i+24 && from+8 <= len(text); from += 8 {
		if quotes := scan.Matches(scan.Load(text[from:from+8]), '"'); quotes != 0 {
			if from += scan.First(quotes); text[from-1] != '\\' {
				return from + 1
			}
			break
		}
	}
	for {
		n := strings.IndexByte(text[from:], '"')
		if n < 0 {
			return -1
		}
		if from += n + 1; !scan.IsEscaped(text, from-1) {
			return from
		}
	}
}

func endsBareValue(c byte) bool {
	return c <= ' ' || c == ',' || c == '}' || c == ']' || c == '"'
}

func skipSpace(text string, i int) int {
	for uint(i) < uint(len(text)) && text[i] <= ' ' {
		i++
	}
	return i
}

func at(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

// Elements yields the raw elements of an array that has been scanned. Any other value has none.
func Elements(array string) iter.Seq[string] {
	return func(yield func(string) bool) {
		s := Scanner{text: array}
		for i := 0; at(array, i) == '[' && i == 0 || at(array, i) == ','; {
			start := skipSpace(array, i+1)
			end := s.value(start, nil, 0, 0)
			if end < 0 || end > start && !yield(array[start:end]) {
				return
			}
			i = skipSpace(array, end)
		}
	}
}

// Text returns a raw string or number as text. An array, such as a repeated header, gives its first
// element, and an object gives nothing.
func (s *Scanner) Text(raw string) string {
	switch at(raw, 0) {
	case '"':
		return s.unescaper.Unescape(raw[1 : len(raw)-1])
	case '[':
		if i := skipSpace(raw, 1); raw[i] == '"' {
			return s.Text(raw[i:stringEnd(raw, i+1)])
		}
		return ""
	case '{':
		return ""
	}
	return raw
}

// List is Text for a header whose repeats form one list.
func (s *Scanner) List(raw string) string {
	if at(raw, 0) != '[' || !strings.Contains(raw, ",") {
		return s.Text(raw)
	}
	var parts []string
	for element := range Elements(raw) {
		parts = append(parts, s.Text(element))
	}
	return strings.Join(parts, ",")
}
