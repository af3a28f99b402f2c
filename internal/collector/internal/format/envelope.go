package format

import (
	"cmp"
	"strings"

	"github.com/levee/levee/internal/collector/internal/lines"
	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
)

const (
	maxEnvelopes = 8
	// maxUnfinished bounds the container streams that may be in mid-line at once.
	maxUnfinished = 64
	// dockerSplit is a little under the size at which Docker splits a line.
	dockerSplit = 16000
)

// readWrapped reads the line inside an envelope.
func (p *Parser) readWrapped(envelope kind, line string) error {
	if p.depth == maxEnvelopes {
		return errEnvelopes
	}
	p.envelopes[p.depth] = envelope
	p.depth++
	err := p.read(line)
	p.depth--
	return err
}

// unwrapText reads a line that has a text prefix, and reports whether it had one.
func (p *Parser) unwrapText(line string) (bool, error) {
	if line[0] == '<' {
		if _, n := scan.Digits(line[1:]); n > 0 && n <= 3 && strings.HasPrefix(line[1+n:], ">") {
			p.spill.framed = true
			return true, p.readWrapped(syslog, cutSyslog(line[n+2:]))
		}
	}
	if rest, ok := cutISOStamp(line); ok {
		if stream, tag, text, ok := cutCRI(strings.TrimRight(rest, "\r\n")); ok {
			p.spill.stream = streamKey{name: stream}
			return true, p.readFragment(cri, streamKey{name: stream, depth: p.depth}, text, tag[0] == 'F')
		}
		return true, p.readWrapped(syslog, cutHostAndTag(rest))
	}
	if rest, ok := cutBSDStamp(line); ok {
		return true, p.readWrapped(syslog, cutHostAndTag(rest))
	}
	if line[0]|0x20 >= 'a' && line[0]|0x20 <= 'z' {
		// Docker Compose writes "web-1  | line".
		name, rest := scan.Word(line)
		if text, ok := strings.CutPrefix(scan.SkipSpace(rest), "| "); ok && forwarded.IsHostName(name) {
			p.spill.stream = streamKey{container: name}
			return true, p.readWrapped(compose, text)
		}
	}
	return false, nil
}

func cutISOStamp(s string) (rest string, ok bool) {
	if len(s) < 20 || s[10] != 'T' || s[4] != '-' || s[13] != ':' || !scan.IsDigit(s[0]) {
		return "", false
	}
	_, rest = scan.Word(s)
	return rest, rest != ""
}

// cutBSDStamp takes off "Mar 14 09:26:53", in which the day may have one digit.
func cutBSDStamp(s string) (rest string, ok bool) {
	if len(s) < 16 || s[3] != ' ' || scan.Month(s[:3]) == 0 {
		return "", false
	}
	day, rest := scan.Word(scan.SkipSpace(s[3:]))
	clock, rest := scan.Word(rest)
	_, ok = scan.Count(day)
	return rest, ok && len(clock) >= 8 && clock[2] == ':' && clock[5] == ':'
}

func cutCRI(s string) (stream, tag, text string, ok bool) {
	stream, s = scan.Word(s)
	tag, text = scan.Word(s)
	return stream, tag, text, (stream == "stdout" || stream == "stderr") &&
		tag != "" && (tag[0] == 'F' || tag[0] == 'P') && (len(tag) == 1 || tag[1] == ':')
}

// cutSyslog removes what follows the priority in RFC 5424 and RFC 3164.
func cutSyslog(s string) string {
	if rest, ok := strings.CutPrefix(s, "1 "); ok {
		for range 5 { // time, host, program, process id and message id
			_, rest = scan.Word(rest)
		}
		return cutStructuredData(rest)
	}
	if rest, ok := cutBSDStamp(s); ok {
		return cutHostAndTag(rest)
	}
	if rest, ok := cutISOStamp(s); ok {
		return cutHostAndTag(rest)
	}
	if word, rest := scan.Word(s); isTag(word) {
		return rest
	}
	return s
}

func cutStructuredData(s string) string {
	if !strings.HasPrefix(s, "[") {
		_, s = scan.Word(s)
		return s
	}
	for i := 0; i < len(s); i++ {
		if s[i] == '"' {
			end := scan.ClosingQuote(s[i+1:])
			if end < 0 {
				break
			}
			i += end + 1
		} else if s[i] == ']' && !strings.HasPrefix(s[i+1:], "[") {
			return s[i+1:]
		}
	}
	return s
}

// cutHostAndTag removes the host and the tag, either of which may be missing. It never removes a word that
// could be the client, because the user name that follows might then pose as one.
func cutHostAndTag(s string) string {
	s = scan.SkipSpace(s)
	word, rest := scan.Word(s)
	if isTag(word) {
		return rest
	}
	if _, hasPort := forwarded.CutPort(word); startsLine(word, rest) || hasPort && strings.Count(word, ":") == 1 {
		return s
	}
	s = scan.SkipSpace(rest)
	if _, nested := cutBSDStamp(s); nested {
		return s
	}
	word, rest = scan.Word(s)
	if isTag(word) || !startsLine(word, rest) && !strings.ContainsAny(word, ".:,") && !scan.IsDigit(word[0]) {
		return rest
	}
	return s
}

func isTag(word string) bool {
	return strings.HasSuffix(word, ":") && !strings.HasSuffix(word, "::") && word != "unix:" &&
		!strings.ContainsAny(word, `"#`)
}

// startsLine reports whether word belongs to the access line rather than to the prefix.
func startsLine(word, rest string) bool {
	if rest == "" || word[0] == '[' || word[0] == '#' || word[0] == '<' || word == "{" || strings.Contains(word, `"`) {
		return true
	}
	return strings.HasPrefix(rest, "- ") || strings.HasSuffix(word, ",") || isALB(word, rest) ||
		len(rest) > 3 && rest[0] == '[' && rest[3] == '/'
}

// unwrapJSON reads the line in a shipper's record, and reports whether there was one.
func (p *Parser) unwrapJSON(line string, roles *[roleCount]string) (bool, error) {
	key := streamKey{name: p.scanner.Text(roles[roleStream]), container: roles[roleContainer], depth: p.depth}
	p.spill.stream = key
	if log := roles[roleLog]; strings.HasPrefix(log, `"`) {
		text := p.scanner.Text(log)
		if partial := p.scanner.Text(roles[rolePartial]); partial != "" || key.name == "" {
			return true, p.readFragment(shipper, key, text, partial != "P")
		}
		envelope := shipper
		if strings.HasPrefix(line, `{"log":`) {
			envelope = docker
		}
		return true, p.readDocker(envelope, key, text)
	}
	for _, raw := range [...]string{roles[roleMessage], roles[roleOriginal]} {
		if strings.HasPrefix(raw, `"`) {
			return true, p.readWrapped(shipper, p.scanner.Text(raw))
		}
	}
	// A shipper that has decoded a JSON line nests it.
	if raw := cmp.Or(roles[roleMessage], roles[roleLog]); strings.HasPrefix(raw, "{") {
		return true, p.readWrapped(shipper, raw)
	}
	return false, nil
}

// readDocker joins pieces until one ends in a newline. Shippers trim that newline, so a short piece
// without it is a fragment only in Docker's own file, and only if it is not a whole line.
func (p *Parser) readDocker(envelope kind, key streamKey, text string) error {
	ends := strings.HasSuffix(text, "\n")
	if ends || envelope != docker || len(text) >= dockerSplit {
		return p.readFragment(envelope, key, text, ends || len(text) < dockerSplit)
	}
	if held := p.unfinished[key]; held == nil || len(held.text) < dockerSplit && !held.tooLong {
		if err := p.readWrapped(envelope, text); err == nil {
			delete(p.unfinished, key)
			return nil
		}
	}
	return p.readFragment(envelope, key, text, false)
}

// streamKey names one output stream of one container.
type streamKey struct {
	name, container string
	depth           int // of its envelope
}

// clone gives a key that does not keep its line in memory.
func (k streamKey) clone() streamKey {
	return streamKey{strings.Clone(k.name), strings.Clone(k.container), k.depth}
}

// fragments is a line whose end has not come.
type fragments struct {
	text    []byte
	tooLong bool
}

func (p *Parser) readFragment(envelope kind, key streamKey, text string, last bool) error {
	held := p.unfinished[key]
	if held == nil {
		if last {
			return p.readWrapped(envelope, text)
		}
		if len(p.unfinished) == maxUnfinished {
			// Streams that never finish must not block the others for good.
			clear(p.unfinished)
			return errUnfinished
		}
		held = &fragments{}
		p.unfinished[key.clone()] = held
	}
	if held.tooLong = held.tooLong || len(held.text)+len(text) > lines.Max+len("\r\n"); held.tooLong {
		held.text = nil
	} else {
		held.text = append(held.text, text...)
	}
	if !last {
		return nil
	}
	delete(p.unfinished, key)
	if held.tooLong {
		return ErrTooLong
	}
	return p.readWrapped(envelope, string(held.text))
}
