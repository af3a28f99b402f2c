package format

import (
	"strings"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

const fieldBreak = `" "`

func isEnvoy(line string) bool {
	return len(line) > 20 && line[0] == '[' && line[5] == '-' && line[11] == 'T'
}

// parseEnvoy reads the default text of Envoy and Istio. Neither escapes anything, so a header can imitate
// any field after it, and the client is never verified.
func (p *Parser) parseEnvoy(line string, e *schemas.Event) (kind, error) {
	stamp, s, ok := strings.Cut(line[1:], `] "`)
	if !ok {
		return none, ErrUnknown
	}
	if e.Time, ok = p.clock.Time(stamp, 0); !ok {
		return none, errTime
	}
	protocol := max(strings.Index(s, " HTTP/"), 0)
	if strings.HasPrefix(s, `- - -"`) {
		protocol = 0
	}
	end := strings.Index(s[protocol:], `" `)
	if end < 0 {
		return none, errCutShort
	}
	request, s := s[:protocol+end], s[protocol+end+2:]
	setRequest(e, request)

	status, s := scan.Word(s)
	var err error
	if e.Status, err = parseStatus(status); err != nil {
		return none, err
	}
	if request == "- - -" && e.Status == 0 {
		return none, errNotHTTP
	}
	_, s = scan.Word(s) // response flags
	k := envoy
	if s != "" && !scan.IsDigit(s[0]) {
		k = istioText
		_, s, _ = strings.Cut(s, ` "`) // two details
		_, s, _ = strings.Cut(s, `" `) // the transport's failure
	}
	received, s := scan.Word(s)
	sent, s := scan.Word(s)
	duration, s := scan.Word(s)
	upstream, s := scan.Word(s)
	e.RequestBytes, _ = scan.Count(received)
	e.ResponseBytes, _ = scan.Count(sent)
	e.Duration, e.HasDuration = scan.Duration(duration, time.Millisecond)
	e.UpstreamDuration, _ = scan.Duration(upstream, time.Millisecond)
	e.ClientUnverified = true
	return k, p.readEnvoyHeaders(s, e, k)
}

// readEnvoyHeaders reads `"forwarded" "agent" "id" "authority" "upstream"` and Istio's addresses after it.
func (p *Parser) readEnvoyHeaders(s string, e *schemas.Event, k kind) error {
	end := strings.LastIndexByte(s, '"')
	if end <= 0 || s[0] != '"' {
		return errCutShort
	}
	s, tail := s[1:end], scan.SkipSpace(s[end+1:])
	var last [3]string
	for i := range last {
		at := strings.LastIndex(s, fieldBreak)
		if at < 0 {
			return errCutShort
		}
		s, last[i] = s[:at], present(s[at+len(fieldBreak):])
	}
	e.Site, e.TraceID = forwarded.Site(last[1]), last[2]
	list, agent, ok := strings.Cut(s, fieldBreak)
	if !ok {
		return errCutShort
	}
	e.Agent = present(agent)
	imitated := endsAnotherList(agent)

	if k == envoy {
		if imitated {
			return errAmbiguous
		}
		return p.setFromList(e, list)
	}
	for range 3 { // cluster, upstream local address, downstream local address
		_, tail = scan.Word(tail)
	}
	peer, _ := scan.Word(tail)
	if e.Client, ok = forwarded.Address(peer); !ok {
		return errClient
	}
	if !imitated {
		p.follow(e, list)
	}
	return nil
}

// endsAnotherList reports whether what was taken for the agent holds the true end of a forwarded list,
// to which Envoy appended the peer after a field break of the client's making.
func endsAnotherList(agent string) bool {
	for {
		part, rest, found := strings.Cut(agent, fieldBreak)
		if !found {
			return false
		}
		hop, _ := forwarded.LastHop(part)
		if _, ok := forwarded.Address(hop); ok {
			return true
		}
		agent = rest
	}
}
