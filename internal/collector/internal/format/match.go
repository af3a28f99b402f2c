package format

import (
	"strings"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

const (
	// maxValueBytes bounds times, numbers and addresses.
	maxValueBytes = 256
	// workPerByte bounds backtracking, so that no line costs more than a multiple of its length.
	workPerByte = 256
)

// matcher fits a line to a template. Where a value could end in several places, it tries each.
type matcher struct {
	*template
	values []string
	clock  scan.Clock
	work   int

	longest bool // try the longest value first
	// listsOnly admits only a forwarded list that a proxy could have written.
	listsOnly bool
}

func (p *Parser) parseTemplate(line string, e *schemas.Event) error {
	m := p.template
	if !m.match(line, false, false) {
		return errNoMatch
	}
	r := &p.record
	r.reset()
	escaped := !m.unescaped && strings.IndexByte(line, '\\') >= 0
	for i := range m.variables {
		if b := m.variables[i].binding; b.field != fieldNone {
			value := present(m.values[i])
			if escaped {
				value = p.unescaper.Unescape(value)
			}
			r.offer(b, value)
		}
	}
	// Every fit lies between the shortest and the longest. If those two agree on an address, all do.
	if m.looseIP {
		if ip := m.values[m.ip]; !m.match(line, true, false) || m.values[m.ip] != ip {
			return errAmbiguous
		}
	}
	if m.looseForwarded {
		r.values[fieldForwarded] = m.certainList(line)
	}
	return p.fill(e)
}

// certainList returns the forwarded list if it can be only one thing.
func (m *matcher) certainList(line string) string {
	if !m.match(line, false, true) {
		return ""
	}
	if list := m.values[m.forwarded]; m.match(line, true, true) && m.values[m.forwarded] == list {
		return list
	}
	return ""
}

func (m *matcher) match(line string, longest, listsOnly bool) bool {
	m.longest, m.listsOnly, m.work = longest, listsOnly, workPerByte*len(line)
	rest, ok := strings.CutPrefix(line, m.prefix)
	return ok && m.matchFrom(0, rest)
}

func (m *matcher) matchFrom(i int, s string) bool {
	v := &m.variables[i]
	span := m.span(v.class, s)
	if m.work -= span + 1; m.work < 0 {
		return false
	}
	if i == len(m.variables)-1 {
		value, ok := strings.CutSuffix(s, v.after)
		m.values[i] = value
		return ok && len(value) <= span && m.admits(i, value, "")
	}
	if v.after == "" {
		// A path begins at its slash, and a number ends at its last digit.
		if slash := strings.IndexByte(s[:span], '/'); slash >= 0 {
			span = slash
		} else if space := strings.IndexByte(s[:span], ' '); space >= 0 {
			span = space
		}
		return m.try(i, s, span)
	}
	window := s[:min(span+len(v.after), len(s))]
	if m.longest {
		for end := strings.LastIndex(window, v.after); end >= 0 && m.work >= 0; end = strings.LastIndex(window[:end+len(v.after)-1], v.after) {
			if m.try(i, s, end) {
				return true
			}
		}
		return false
	}
	if v.after[0] == '"' && !m.unescaped { // The value can end nowhere else.
		return strings.HasPrefix(s[span:], v.after) && m.try(i, s, span)
	}
	for end := 0; m.work >= 0; end++ {
		n := strings.Index(window[end:], v.after)
		if n < 0 {
			break
		}
		if end += n; m.try(i, s, end) {
			return true
		}
	}
	return false
}

func (m *matcher) try(i int, s string, end int) bool {
	m.values[i] = s[:end]
	return m.admits(i, s[:end], s[end:]) && m.matchFrom(i+1, s[end+len(m.variables[i].after):])
}

// span is the length of the longest value of a class that s can begin with.
func (m *matcher) span(c class, s string) int {
	if c == classText {
		if m.unescaped {
			return len(s)
		}
		if quote := scan.ClosingQuote(s); quote >= 0 {
			s = s[:quote]
		}
		if tab := strings.IndexByte(s, '\t'); tab >= 0 {
			return tab
		}
		return len(s)
	}
	if c >= classNumber {
		s = s[:min(len(s), maxValueBytes)]
	}
	for i := range len(s) {
		switch b := s[i]; {
		case scan.IsDigit(b):
		case c == classNumber && b != '.' && b != '-', b == '\t':
			return i
		case b == '"' && (i == 0 || s[i-1] != '\\' || scan.ClosingQuote(s[:i+1]) == i), c == classTime && b == ']':
			return i
		case b != ' ', c == classTime && i == len("14/Mar/2026:09:26:53"):
		case c != classAttempts || !continuesList(s[:i], s[i:]):
			return i
		}
	}
	return len(s)
}

func continuesList(before, after string) bool {
	return strings.HasPrefix(after, " : ") || strings.HasSuffix(before, " :") ||
		strings.HasSuffix(before, ",") && strings.HasPrefix(after, " ")
}

func (m *matcher) admits(i int, value, rest string) bool {
	switch m.variables[i].class {
	case classAddress:
		if _, ok := forwarded.Address(value); ok || value == "unix:" {
			return true
		}
		// nginx logs no host names, but a log_format may describe another server's log.
		return !m.looseIP && forwarded.IsHostName(value)
	case classTime:
		_, ok := m.clock.Time(value, 0)
		return ok
	case classAttempts:
		return !continuesList(value, rest)
	}
	if i != m.forwarded || !m.listsOnly {
		return true
	}
	hop, _ := forwarded.LastHop(value[max(len(value)-maxValueBytes, 0):])
	_, ok := forwarded.Address(hop)
	return ok
}
