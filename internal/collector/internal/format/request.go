package format

import (
	"strings"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

const (
	maxMethodBytes = 32
	// connect is the method whose target is a host, not a path.
	connect = "CONNECT"
)

// setRequest reads a request line, and returns the host of an absolute target.
// Junk, such as a TLS handshake sent to a plain port, leaves the method and the path empty.
func setRequest(e *schemas.Event, request string) (host string) {
	n := 0
	for n < len(request) && n < maxMethodBytes && isMethodByte(request[n]) {
		n++
	}
	if n == 0 || n+1 >= len(request) || request[n] != ' ' || request[0] == '-' {
		return ""
	}
	target, hasProtocol := cutProtocol(request[n+1:])
	target = scan.SkipSpace(target)
	if !hasProtocol && !strings.HasPrefix(target, "/") && !strings.Contains(target, "://") {
		return ""
	}
	e.Method = request[:n]
	return setTarget(e, target)
}

func isMethodByte(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c == '-' || c == '_' || scan.IsDigit(c)
}

func cutProtocol(s string) (target string, found bool) {
	if n := len(s) - len(" HTTP/1.1"); n >= 0 && s[n:n+6] == " HTTP/" {
		return s[:n], true
	}
	if i := strings.LastIndexByte(s, ' '); i >= 0 && strings.HasPrefix(s[i:], " HTTP/") {
		return s[:i], true
	}
	return s, false
}

// setTarget splits a request target into path and query, and returns its host if it has one.
func setTarget(e *schemas.Event, target string) (host string) {
	if i := strings.IndexByte(target, '?'); i >= 0 {
		target, e.Query = target[:i], target[i+1:]
	}
	if target == "" || target[0] == '/' {
		e.Path = target
		return ""
	}
	scheme, rest, absolute := strings.Cut(target, "://")
	switch {
	case absolute && !strings.Contains(scheme, "/"):
		host, e.Path = rest, "/"
		if i := strings.IndexByte(rest, '/'); i >= 0 {
			host, e.Path = rest[:i], rest[i:]
		}
		return host[strings.LastIndexByte(host, '@')+1:]
	case e.Method != connect:
		e.Path = target
	}
	return ""
}

// setTargetSite uses the host of an absolute target as a last resort: a client must not be able to
// move its requests out of the site that the operator named.
func (p *Parser) setTargetSite(e *schemas.Event, host string) {
	if host != "" && e.Site == "" && p.site == "" {
		e.Site = forwarded.Site(host)
	}
}

// parseStatus takes "-" and -1 for no response.
func parseStatus(s string) (int, error) {
	if s == "-" || s == "-1" {
		return 0, nil
	}
	if v, ok := scan.Count(s); ok && v <= 999 {
		return int(v), nil
	}
	return 0, errStatus
}

// lastStatus reads the final entry of a list of attempts such as "502, 401".
func lastStatus(s string) int {
	status, _ := parseStatus(s[strings.LastIndexByte(s, ' ')+1:])
	return status
}

// present maps the dash that stands for a missing value to the empty string.
func present(s string) string {
	if s == "-" {
		return ""
	}
	return s
}
