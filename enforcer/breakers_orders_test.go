package enforcer

import (
	"strings"
	"testing"
	"time"
)

func TestAForcedBreakerRefusesAllThatItFitsForWhatIsLeft(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "api", Routes: []string{"/api/**"}}, Breaker{Name: "pay", Routes: []string{"/*/pay"}}))
	if err := f.OpenBreaker("pay", "alice", "", start.Add(20*time.Minute)); err != nil {
		t.Fatal(err)
	}
	f.expect("another route", f.via(suspect, "GET /api/items"), 200)
	for _, want := range []string{"60", "20"} {
		if got := f.expect("behind an earlier breaker", f.via(suspect, "GET /api/pay"), 503).Header().Get("Retry-After"); got != want {
			t.Errorf("Retry-After is %s, want %s", got, want)
		}
		f.advance(19*time.Minute + 40*time.Second)
	}
	f.expect("after the order", f.via(suspect, "GET /api/pay"), 200)
}

func TestABreakerCanCoverAnyMessageType(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "messages", MessageTypes: []string{"*"}}))
	if err := f.OpenBreaker("messages", "alice", "", time.Time{}); err != nil {
		t.Fatal(err)
	}
	f.expect("a message", f.via(suspect, "POST /signal", "X-Message", "join"), 503)
	f.expect("no message", f.via(suspect, "POST /signal"), 200)
}

func TestABreakerSaysWhyItOpened(t *testing.T) {
	for line, want := range map[string]string{"GET /broken": "failures", "GET /?takes=2100ms": "latency"} {
		f := newFused(t, upstreamBreaker)
		f.crowd(20, line)
		opened := f.breaker("upstream").Cause
		f.advance(5 * time.Second)
		f.crowd(1, "GET /")
		ramping := f.breaker("upstream").Cause
		f.advance(time.Minute)
		if closed := f.breaker("upstream").Cause; opened != want || ramping != want || closed != "" {
			t.Errorf("%s: the causes are %q, %q and %q", line, opened, ramping, closed)
		}
		hinted := false
		for _, e := range f.reported() {
			hinted = hinted || strings.Contains(e.Notice.Summary, "slow_routes")
		}
		if hinted != (want == "latency") {
			t.Errorf("%s: a hint of slow_routes: %t", line, hinted)
		}
	}
}
