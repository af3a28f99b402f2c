package format

import (
	"strings"
	"time"

	"github.com/levee/levee/internal/collector/internal/scan"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

// parseHAProxy reads "option httplog" and "option httpslog", from the client and what follows it.
func (p *Parser) parseHAProxy(client, s string, e *schemas.Event) (kind, error) {
	peer, hasPort := forwarded.CutPort(client)
	stamp, s, closed := strings.Cut(s[1:], "] ")
	_, s = scan.Word(s) // frontend
	_, s = scan.Word(s) // backend and server
	timers, s := scan.Word(s)
	switch slashes := strings.Count(timers, "/"); {
	case !hasPort || !closed:
		return none, ErrUnknown
	case slashes == 2:
		return none, errNotHTTP
	case slashes != 4:
		return none, ErrUnknown
	}
	if err := p.setPeer(e, peer); err != nil {
		return none, err
	}
	var ok bool
	if e.Time, ok = p.clock.Time(stamp, 0); !ok {
		return none, errTime
	}
	// "option logasap" puts a plus before the total time and the size.
	i := strings.LastIndexByte(timers, '/')
	e.Duration, e.HasDuration = scan.Duration(strings.TrimPrefix(timers[i+1:], "+"), time.Millisecond)
	e.UpstreamDuration, _ = scan.Duration(timers[strings.LastIndexByte(timers[:i], '/')+1:i], time.Millisecond)

	status, s := scan.Word(s)
	size, s := scan.Word(s)
	if s == "" {
		return none, errCutShort
	}
	var err error
	if e.Status, err = parseStatus(status); err != nil {
		return none, err
	}
	e.ResponseBytes, _ = scan.Count(strings.TrimPrefix(size, "+"))

	for range 5 { // two cookies, termination state, connections, queues
		_, s = scan.Word(s)
	}
	// Captured headers have their quotes escaped. A long line loses its end, and still counts.
	_, s, _ = strings.Cut(s, `"`)
	request, _, _ := strings.Cut(s, `"`)
	p.setTargetSite(e, setRequest(e, p.unescaper.UnescapeHex(request, "#")))
	return haproxy, nil
}
