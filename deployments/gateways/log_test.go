//go:build linux

package gateways

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

// logged is what levee must read in the log of one request.
type logged struct {
	client, site, line, agent string
	status                    int
	refused                   bool
}

func (s *site) readLog(t *testing.T) (events []schemas.Event) {
	parser, err := collector.NewParser(collector.Options{TrustedProxies: []netip.Prefix{netip.MustParsePrefix(balancer + "/32")}})
	check(t, err)
	for line := range strings.Lines(read(t, s.path("levee.log"))) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		if events, err = parser.Parse(strings.TrimSuffix(line, "\n"), events); err != nil {
			t.Fatalf("%v: %.1000s", err, line)
		}
	}
	return events
}

// testLog finds each request that was sent in the log, once, under its real client.
func (s *site) testLog(t *testing.T, flags bool) {
	// A line that the client could overfill would be cut and skipped.
	last, long := s.newClient(), strings.Repeat(`é"`, 800)
	s.try(last, "GET /?"+strings.Repeat(`x"`, 1500), "User-Agent", long, "Referer", "http://"+long, "X-Forwarded-For", long).passed(t)
	var events []schemas.Event
	until(t, "the last request is logged", func() bool {
		events = s.readLog(t)
		return slices.ContainsFunc(events, func(e schemas.Event) bool { return e.Client.String() == last && e.Referer != "" })
	})
	found := map[logged]int{}
	for _, e := range events {
		line := strings.TrimSuffix(e.Method+" "+e.Path+"?"+e.Query, "?")
		found[logged{e.Client.String(), e.Site, line, e.Agent, e.Status, e.Refused}]++
		if e.ClientUnverified || time.Since(e.Time).Abs() > 5*time.Minute || !e.HasDuration || e.Client.String() == "127.0.0.1" {
			t.Errorf("a line is unverified, is misdated, has no duration, or is a check's: %+v", e)
		}
	}
	wanted := map[logged]int{}
	for _, request := range s.sent {
		if request.refused && request.status != http.StatusForbidden && request.status != http.StatusTooManyRequests {
			t.Errorf("a refusal looks like a page: %+v", request)
		}
		request.refused = request.refused && flags
		wanted[request]++
	}
	for request, times := range wanted {
		if found[request] != times {
			t.Errorf("%+v was sent %d times, and is in the log %d times", request, times, found[request])
		}
	}
}
