// Package format turns the lines of gateways and log shippers into events.
//
// Each line's format is told from its first bytes, which the gateway wrote. Nothing searches a line for
// something that looks like a format, because most of a line is the client's to choose.
package format

import (
	"errors"
	"slices"
	"strings"

	"github.com/levee/levee/internal/collector/internal/jsonscan"
	"github.com/levee/levee/internal/collector/internal/lines"
	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

const bom = "\uFEFF"

// Parser reads one stream, and remembers its W3C field list and unfinished fragments. It is not safe for concurrent use.
type Parser struct {
	// Forwarding is gathered only while no proxy is trusted.
	Forwarding Forwarding

	// From the options.
	asked         string
	accepted      kindSet
	template      *matcher
	json          *jsonTables
	proxies       forwarded.Proxies
	trustIdentity bool
	site          string

	// What the stream has shown.
	clock, utcClock scan.Clock
	w3c             *w3cLayout
	headOrder       headOrder
	unfinished      map[streamKey]*fragments
	spill           spill
	seen            kindSet
	last            kind
	lastEnvelopes   [maxEnvelopes]kind

	// The line being read.
	events     []schemas.Event
	envelopes  [maxEnvelopes]kind // outermost first
	depth      int
	record     record
	scanner    jsonscan.Scanner
	unescaper  scan.Unescaper
	attributes []jsonscan.Hit
}

// Parse appends the events of one line. Blank lines, comments and fragments give no event and no error.
// A line that holds a batch may give both: its good records, and the cause of the first bad one.
// Errors never quote the line. The events' strings are valid UTF-8, and may share memory with line.
func (p *Parser) Parse(line string, events []schemas.Event) ([]schemas.Event, error) {
	if len(line) > lines.Max && len(trimEnding(line)) > lines.Max {
		return events, ErrTooLong
	}
	p.events = events
	p.spill.beginLine()
	err := p.read(line)
	if err != nil && len(p.events) == len(events) && !p.spill.forgeable {
		if plain := withoutColours(line); plain != line && p.read(plain) == nil && len(p.events) > len(events) {
			err = nil
		}
	}
	events, p.events = p.events, nil
	return events, err
}

// trimEnding removes no more than padding, one BOM and one line ending, so that the stub of a long line stays too long.
func trimEnding(line string) string {
	line = strings.TrimPrefix(strings.TrimLeft(line, "\x00"), bom)
	return strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
}

// withoutColours removes the codes that grep and Docker Compose add for terminals.
func withoutColours(line string) string {
	if !strings.Contains(line, "\x1b[") {
		return line
	}
	var b strings.Builder
	for {
		before, code, found := strings.Cut(line, "\x1b[")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		if line = strings.TrimLeft(code, "0123456789;"); line != "" {
			line = line[1:]
		}
	}
}

// trimLeft removes spaces, NULs, other control characters and BOMs.
func trimLeft(line string) string {
	for line != "" {
		switch {
		case line[0] <= ' ':
			line = line[1:]
		case line[0] == bom[0] && strings.HasPrefix(line, bom):
			line = line[len(bom):]
		default:
			return line
		}
	}
	return ""
}

// read reads a line, or the content of an envelope.
func (p *Parser) read(raw string) error {
	if len(p.spill.left) > 0 {
		p.spill.pass(raw, p.depth)
	}
	// A fragment may end in a space or in half a character, so text envelopes get the line uncleaned.
	uncleaned := trimLeft(raw)
	if uncleaned == "" {
		return nil
	}
	end := len(uncleaned)
	for uncleaned[end-1] <= ' ' {
		end--
	}
	line := scan.ValidUTF8(uncleaned[:end])
	if p.template != nil {
		if err := p.readTemplate(line, raw); !errors.Is(err, errNoMatch) {
			return err
		}
	}
	switch {
	case line[0] == '#':
		return p.readComment(line)
	case line[0] == '{':
		// A comma follows each record of an array that is written one to a line.
		return p.readJSON(strings.TrimSuffix(line, ","))
	case line[0] == '[' && isArray(line):
		return p.readArray(line)
	}
	if wrapped, err := p.unwrapText(uncleaned); wrapped {
		return err
	}
	err := error(errNoMatch)
	if p.template == nil {
		e := p.newEvent()
		var k kind
		k, err = p.parseText(line, e)
		err = p.finish(e, k, err)
	}
	if err != nil && isErrorLog(line) {
		p.spill.begin(line, p.depth)
		return errErrorLog
	}
	return err
}

func (p *Parser) readTemplate(line, raw string) error {
	e := p.newEvent()
	err := p.parseTemplate(line, e)
	if errors.Is(err, errNoMatch) && len(raw) != len(line) {
		// An empty value at either end leaves a space that the format needs.
		err = p.parseTemplate(scan.ValidUTF8(trimEnding(raw)), e)
	}
	return p.finish(e, logFormat, err)
}

func (p *Parser) parseText(line string, e *schemas.Event) (kind, error) {
	if startsWithDate(line) {
		return p.parseW3C(line, e)
	}
	if p.w3c != nil {
		// The date need not come first.
		if k, err := p.parseW3C(line, e); err == nil {
			return k, nil
		}
		*e = schemas.Event{}
	}
	if isEnvoy(line) {
		return p.parseEnvoy(line, e)
	}
	word, rest := scan.Word(line)
	switch {
	case strings.HasPrefix(rest, "-"):
	case len(rest) > 3 && rest[0] == '[' && rest[3] == '/':
		return p.parseHAProxy(word, rest, e)
	case isALB(word, rest):
		return p.parseALB(rest, e)
	}
	return p.parseCLF(line, e)
}

func isArray(line string) bool {
	rest := scan.SkipSpace(line[1:])
	return rest == "" || rest == "]" || rest[0] == '{' || rest[0] == '[' || rest[0] == '"'
}

// isErrorLog recognises the error logs of nginx and Apache, to name the cause.
func isErrorLog(line string) bool {
	return len(line) > 24 && (line[4] == '/' && line[7] == '/' && line[19:21] == " [" ||
		line[0] == '[' && line[4] == ' ' && scan.Month(line[5:8]) != 0)
}

// newEvent appends an event, which is large, to be filled in place. Every call is followed by finish.
func (p *Parser) newEvent() *schemas.Event {
	n := len(p.events)
	p.events = slices.Grow(p.events, 1)[:n+1]
	p.events[n] = schemas.Event{}
	return &p.events[n]
}

// finish completes the newest event, or takes it back if there is an error.
func (p *Parser) finish(e *schemas.Event, k kind, err error) error {
	if err == nil && !p.accepted.has(k) {
		err = errOtherFormat
	}
	if err != nil {
		p.events = p.events[:len(p.events)-1]
		return err
	}
	if e.Site == "" {
		e.Site = p.site
	}
	e.Authenticated = p.trustIdentity
	if p.spill.forgeable {
		e.ClientUnverified, e.Authenticated = true, false
	}
	p.last, p.lastEnvelopes = k, [maxEnvelopes]kind{}
	p.seen |= 1 << k
	for i, envelope := range p.envelopes[:p.depth] {
		p.lastEnvelopes[i] = envelope
		p.seen |= 1 << envelope
	}
	return nil
}

// Format describes the latest event's format and envelopes, such as "combined" or "caddy in cri". It is empty before the first.
func (p *Parser) Format() string {
	if p.last == none {
		return ""
	}
	names := []string{p.last.String()}
	for _, envelope := range slices.Backward(p.lastEnvelopes[:]) {
		if envelope != none {
			names = append(names, envelope.String())
		}
	}
	return strings.Join(names, " in ")
}

// Seen lists the formats and envelopes that have given events.
func (p *Parser) Seen() []string {
	var names []string
	for k := none + 1; k < kinds; k++ {
		if p.seen.has(k) {
			names = append(names, k.String())
		}
	}
	return names
}

// Tried says what the parser looks for.
func (p *Parser) Tried() string {
	switch {
	case p.template != nil:
		return "the given log_format, bare and in every envelope"
	case p.accepted != ^kindSet(0):
		return "the format " + p.asked + ", bare and in every envelope"
	}
	var names []string
	if p.json != nil && p.json.user != nil {
		names = append(names, "the given json_fields")
	}
	for k := none + 1; k <= leveeEvent; k++ {
		names = append(names, k.String())
	}
	return strings.Join(names, ", ") + ", bare and in every envelope (describe another with --log-format or --json-field)"
}

// Unfinished reports whether fragments are waiting for the end of their line.
func (p *Parser) Unfinished() bool { return len(p.unfinished) > 0 }
