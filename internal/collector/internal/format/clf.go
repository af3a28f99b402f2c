package format

import (
	"strings"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

// parseCLF reads the Common Log Format and everything that extends it.
func (p *Parser) parseCLF(line string, e *schemas.Event) (kind, error) {
	head, stamp, rest, ok := cutStamp(line)
	if !ok {
		return none, ErrUnknown
	}
	if err := p.readHead(head, e); err != nil {
		return none, err
	}
	if e.User != "" && strings.Contains(e.User, "\x00\x00") {
		return none, errCutShort // A crash left half a line and padding before another client's line.
	}
	if e.Time, ok = p.clock.Time(stamp, 0); !ok {
		return none, errTime
	}
	hasVhost := e.Site != ""
	rest, isTraefik := cutTraefikTail(rest, e)
	request, rest, ok := cutRequest(rest)
	if !ok {
		return none, errCutShort
	}
	rest, err := readStatusAndSize(rest, e)
	if err != nil {
		return none, err
	}
	k := common
	if strings.HasPrefix(rest, `"`) {
		k = combined
		rest = readRefererAndAgent(rest, e, isTraefik)
	}
	if strings.IndexByte(line, '\\') >= 0 {
		unescape := p.unescaper.Unescape
		if isTraefik {
			unescape = unescapeQuotes
		}
		request, e.User, e.Referer, e.Agent = unescape(request), unescape(e.User), unescape(e.Referer), unescape(e.Agent)
	}
	host := setRequest(e, request)

	if isTraefik {
		k = traefikCLF
	} else if rest != "" {
		k = p.readTail(rest, e, k)
	}
	if hasVhost {
		k = vhostCombined
	}
	p.setTargetSite(e, host)
	return k, nil
}

// cutStamp splits a line around its bracketed time. The user name before it is the client's to choose
// and may hold brackets, but never a bare quote, so the time is what precedes the request's opening quote.
func cutStamp(line string) (head, stamp, rest string, ok bool) {
	const usual = len(` [14/Mar/2026:09:26:53 +0000] `)
	for from := 0; ; {
		quote := strings.IndexByte(line[from:], '"')
		if quote < 0 {
			return "", "", "", false
		}
		quote += from
		if open := quote - usual; open > 0 && line[open:open+2] == " [" && line[quote-2:quote] == "] " && line[open+4] == '/' {
			return line[:open], line[open+2 : quote-2], line[quote+1:], true
		}
		if before, found := strings.CutSuffix(strings.TrimRight(line[from:quote], " \t"), "]"); found {
			open := strings.LastIndexByte(before, '[')
			if open < 0 {
				return "", "", "", false
			}
			return strings.TrimRight(line[:from+open], " \t"), before[open+1:], line[quote+1:], true
		}
		from = quote + 1
	}
}

// readHead reads "[vhost] client ident user". It works from the left, because the user may be any text.
func (p *Parser) readHead(head string, e *schemas.Event) error {
	if addr, n := forwarded.IPv4Prefix(head); n > 0 && strings.HasPrefix(head[n:], " - ") {
		e.Client, e.User = addr, userName(head[n+3:])
		return nil
	}
	first, rest := cutClient(head)
	second, afterSecond := cutClient(rest)
	if second == "-" {
		e.User = userName(afterSecond)
		if !strings.Contains(first, ".") && first != "localhost" && forwarded.IsHostName(first) && !isPlainUser(afterSecond) {
			return ErrUnknown // a word of prose, and a dash
		}
		return p.setPeer(e, first)
	}
	if second == "" || afterSecond == "" {
		return ErrUnknown
	}

	_, firstIsAddr := forwarded.Address(first)
	_, secondIsAddr := forwarded.Address(second)
	_, hasPort := forwarded.CutPort(first)
	hasPort = hasPort && (strings.Count(first, ":") == 1 || first[0] == '[')
	ident, user := cutClient(afterSecond)
	if firstIsAddr && !secondIsAddr {
		p.headOrder = clientFirst
	} else if secondIsAddr && !firstIsAddr && ident == "-" && user != "" {
		p.headOrder = vhostFirst
	}
	// Two addresses: one is a Host header or the like, which the client chose. Earlier lines show which.
	switch both := firstIsAddr && secondIsAddr; {
	case firstIsAddr && p.headOrder == clientFirst:
		e.User = userName(afterSecond)
		return p.setPeer(e, first)
	case both && !hasPort && p.headOrder != vhostFirst:
		return errAmbiguous
	case ident == "-" && user != "" && (secondIsAddr || hasPort) && !strings.Contains(first, `"`):
		e.Site, e.User = forwarded.Site(first), userName(user)
		return p.setPeer(e, second)
	}
	return ErrUnknown
}

// headOrder is what a stream has shown of its first two fields.
type headOrder uint8

const (
	clientFirst headOrder = iota + 1
	vhostFirst
)

// cutClient takes off one field, or Traefik's list "a, b".
func cutClient(s string) (field, rest string) {
	for i := range len(s) {
		if (s[i] == ' ' || s[i] == '\t') && (i == 0 || s[i-1] != ',') {
			return s[:i], scan.SkipSpace(s[i:])
		}
	}
	return s, ""
}

func isPlainUser(s string) bool { return s != "" && !strings.Contains(s, " ") }

func userName(s string) string {
	if s == "-" || s == `""` {
		return ""
	}
	return s
}

// cutRequest finds the quote that ends the request. Where quotes are not escaped, it is the one before the status.
func cutRequest(s string) (request, rest string, ok bool) {
	end := scan.ClosingQuote(s)
	if end >= 0 && end+2 < len(s) && s[end+1] == ' ' && scan.IsDigit(s[end+2]) {
		return s[:end], s[end+2:], true
	}
	if i := strings.Index(s, " HTTP/"); i > end && end >= 0 {
		if n := strings.IndexByte(s[i:], '"'); n > 0 && n <= len(" HTTP/1.1") {
			end = i + n
		}
	}
	if end < 0 {
		return "", "", false
	}
	return s[:end], scan.SkipSpace(s[end+1:]), true
}

func readStatusAndSize(s string, e *schemas.Event) (rest string, err error) {
	if status, n := scan.Digits(s); n == 3 && len(s) > 4 && s[3] == ' ' {
		if size, n := scan.Digits(s[4:]); n > 0 && (4+n == len(s) || s[4+n] == ' ') {
			e.Status, e.ResponseBytes = int(status), size
			return scan.SkipSpace(s[4+n:]), nil
		}
	}
	status, s := cutField(s)
	if s == "" {
		return "", errCutShort
	}
	if e.Status, err = parseStatus(status); err != nil {
		return "", err
	}
	size, rest := cutField(s)
	var ok bool
	if e.ResponseBytes, ok = scan.Count(size); ok || size == "-" && s[0] != '"' {
		return rest, nil
	}
	// Some servers leave the size out, or write a remark in its place.
	if i := strings.IndexByte(s, '"'); i >= 0 {
		return s[i:], nil
	}
	return "", errSize
}

func readRefererAndAgent(s string, e *schemas.Event, isTraefik bool) (rest string) {
	if isTraefik {
		// Traefik leaves backslashes bare, and older releases quotes too.
		e.Referer, e.Agent, _ = strings.Cut(strings.TrimSuffix(s[1:], `"`), `" "`)
	} else if e.Referer, rest = cutField(s); strings.HasPrefix(rest, `"`) {
		e.Agent, rest = cutField(rest)
	}
	e.Referer, e.Agent = present(e.Referer), present(e.Agent)
	return rest
}

// cutField takes off a word or a quoted string. A string that syslog cut short runs to the end.
func cutField(s string) (field, rest string) {
	if s == "" || s[0] != '"' {
		for i := range len(s) {
			if s[i] == ' ' || s[i] == '\t' {
				return s[:i], scan.SkipSpace(s[i:])
			}
		}
		return s, ""
	}
	if rest, missing := strings.CutPrefix(s, `"-" `); missing {
		return s[1:2], scan.SkipSpace(rest)
	}
	s = s[1:]
	for from := 0; ; {
		i := scan.ClosingQuote(s[from:])
		if i < 0 {
			return s, ""
		}
		from += i + 1
		if from == len(s) || s[from] == ' ' || s[from] == '\t' {
			return s[:from-1], scan.SkipSpace(s[from:])
		}
	}
}

// cutTraefikTail removes ` count "router" "service" 23ms`.
func cutTraefikTail(s string, e *schemas.Event) (rest string, found bool) {
	if !strings.HasSuffix(s, "ms") {
		return s, false
	}
	rest, duration := cutLastWord(s)
	rest, service := cutLastWord(rest)
	rest, router := cutLastWord(rest)
	rest, count := cutLastWord(rest)
	_, isCount := scan.Count(count)
	nanos, isDuration := scan.Scaled(strings.TrimSuffix(duration, "ms"), int64(time.Millisecond))
	if !isCount || !isDuration || service == "" || router == "" || !strings.HasSuffix(rest, `"`) {
		return s, false
	}
	e.Duration, e.HasDuration = time.Duration(nanos), true
	return rest, true
}

func cutLastWord(s string) (rest, word string) {
	i := strings.LastIndexByte(s, ' ')
	return s[:max(i, 0)], s[i+1:]
}

func unescapeQuotes(s string) string { return strings.ReplaceAll(s, `\"`, `"`) }

// readTail reads what follows the agent, as far as its meaning is plain. The first quoted field is
// taken for X-Forwarded-For, and the first number with three decimals for nginx's $request_time.
func (p *Parser) readTail(s string, e *schemas.Event, k kind) kind {
	if s == `"-"` {
		return nginxMain
	}
	if scan.IsDigit(s[0]) && readIngressTail(s, e) {
		return ingressNginx
	}
	for sawQuoted := false; s != ""; {
		quoted := s[0] == '"'
		var field string
		field, s = cutField(s)
		name, value, named := strings.Cut(field, "=")
		switch {
		case isSeconds(field) && !e.HasDuration && (!quoted || sawQuoted):
			e.Duration, e.HasDuration = scan.Duration(field, time.Second)
		case quoted && !sawQuoted:
			sawQuoted, k = true, nginxMain
			p.follow(e, field)
		case quoted || !named:
		case name == "rt" || name == "request_time":
			e.Duration, e.HasDuration = scan.Duration(strings.Trim(value, `"`), time.Second)
		case name == "urt" || name == "upstream_response_time":
			e.UpstreamDuration, _ = scan.Duration(strings.Trim(value, `"`), time.Second)
		}
	}
	return k
}

func isSeconds(s string) bool {
	_, n := scan.Digits(s)
	return n > 0 && len(s) == n+4 && s[n] == '.' && scan.IsDigit(s[n+2])
}

// readIngressTail reads "length time [upstream] [alternative] address length time status id".
func readIngressTail(s string, e *schemas.Event) bool {
	length, s := scan.Word(s)
	seconds, s := scan.Word(s)
	if !isSeconds(seconds) || !strings.HasPrefix(s, "[") {
		return false
	}
	e.RequestBytes, _ = scan.Count(length)
	e.Duration, e.HasDuration = scan.Duration(seconds, time.Second)
	for strings.HasPrefix(s, "[") {
		name, rest := scan.Word(s)
		if !strings.HasSuffix(name, "]") {
			break // an IPv6 upstream
		}
		s = rest
	}
	var lists [5]string
	for i := range lists {
		lists[i], s = cutAttempts(s)
	}
	e.UpstreamDuration, _ = scan.Duration(lists[2], time.Second)
	e.UpstreamStatus, e.TraceID = lastStatus(lists[3]), present(lists[4])
	return true
}

// cutAttempts takes off one of nginx's upstream values, which list retries as "a, b" and redirects as "a : b".
func cutAttempts(s string) (list, rest string) {
	for list, rest = cutClient(s); strings.HasPrefix(rest, ": "); {
		_, rest = cutClient(rest[2:])
		list = strings.TrimRight(s[:len(s)-len(rest)], " ")
	}
	return list, rest
}
