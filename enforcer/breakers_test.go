package enforcer

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	retrying "github.com/levee/levee/enforcer/backoff"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

func TestABreakerOpensAtHalfOfTwentyRequests(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.crowd(19, "GET /broken")
	f.stands("19 requests", BreakerClosed)

	f = newFused(t, upstreamBreaker)
	f.crowd(11, "GET /")
	f.crowd(10, "GET /broken")
	f.stands("10 of 21", BreakerClosed)
	f.crowd(1, "GET /broken")
	f.advance(1500 * time.Millisecond)
	w := f.expect("11 of 22", f.via(suspect, "GET /"), 503)
	if body := bodyOf(t, w); body["error_code"] != "circuit_open" || body["circuit_scope"] != "site" || w.Header().Get("Retry-After") == "" || f.served.Load() != 22 {
		t.Errorf("the refusal is %v, after %d requests to the origin", body, f.served.Load())
	}
	f.expect("the proxy's own check", f.send(proxyAddr, "GET /"), 200)
	if s := f.breaker("upstream"); s.Opens != 1 || s.Refused != 1 || s.Clients != 0 || !s.Since.Equal(start) {
		t.Errorf("%+v", s)
	}
}

func TestABreakerLooksAtRecentRequestsAndFurtherBackOnAQuietSite(t *testing.T) {
	for gap, want := range map[time.Duration]BreakerState{3 * time.Second: BreakerOpen, 4 * time.Second: BreakerClosed} {
		f := newFused(t, upstreamBreaker)
		for range 20 {
			f.advance(gap)
			f.crowd(1, "GET /broken")
		}
		f.stands(fmt.Sprint("a failure every ", gap), want)
	}
	f := newFused(t, upstreamBreaker)
	f.crowd(200, "GET /")
	f.advance(11 * time.Second)
	f.crowd(20, "GET /broken")
	f.stands("after a good past", BreakerOpen)
}

func TestABreakerOpensOnLatencyButNotForSlowRoutes(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "upstream", Window: time.Minute, SlowRoutes: []string{"/poll"}}))
	f.crowd(20, "GET /poll?takes=2100ms")
	f.crowd(2, "GET /?takes=2s")
	f.crowd(78, "GET /")
	f.stands("slow routes, and answers just in time", BreakerClosed)
	f.crowd(5, "GET /?takes=2100ms")
	f.stands("5 of 105 are slow", BreakerClosed)
	f.crowd(5, "GET /?takes=2100ms")
	f.stands("10 of 110 are slow", BreakerOpen)
}

func TestAnOriginThatHangsOpensTheBreaker(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	for range 20 {
		f.hang(f.stranger(), "/")
	}
	f.advance(2 * time.Second)
	f.stands("within the latency", BreakerClosed)
	f.advance(time.Millisecond)
	f.expect("while all still wait", f.via(suspect, "GET /"), 503)

	f = newFused(t, upstreamBreaker)
	for range 24 {
		leave, _ := f.hang(f.stranger(), "/")
		f.advance(500 * time.Millisecond)
		leave()
	}
	f.stands("clients that leave after half a second", BreakerOpen)

	f = newFused(t, upstreamBreaker)
	for range 40 {
		leave, _ := f.hang(f.stranger(), "/")
		f.advance(500 * time.Millisecond)
		leave()
		f.crowd(1, "GET /")
	}
	f.stands("the same at an origin that answers others", BreakerClosed)
}

// trickle is an upload that takes a minute.
type trickle struct{ f *fused }

func (u trickle) Read([]byte) (int, error) {
	u.f.advance(time.Minute)
	u.f.Stats()
	return 0, io.EOF
}

func TestSlowUploadsDoNotOpenTheBreaker(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "upstream", Window: time.Hour}))
	handler := f.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) }))
	for range 25 {
		r := newRequest(f.stranger(), "POST /")
		r.Body = io.NopCloser(trickle{f})
		handler.ServeHTTP(httptest.NewRecorder(), r)
	}
	if s := f.breaker("upstream"); s.Opens != 0 {
		t.Errorf("%+v", s)
	}
}

func TestTheRampClimbsAndFallsBack(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.trip()
	passes := func(why string, want int) {
		t.Helper()
		if got := f.room(); got != want {
			t.Fatalf("%s: %d pass at once, want %d", why, got, want)
		}
	}
	step := func() {
		f.crowd(1, "GET /")
		f.advance(time.Second)
	}
	f.advance(5*time.Second - 1)
	passes("open", 0)
	f.advance(1)
	passes("half open", 1)
	f.crowd(1, "GET /")
	passes("after the probe", 5)
	step()
	passes("a step on", 10)
	f.crowd(10, "GET /broken")
	passes("success has dropped", 5)
	f.crowd(5, "GET /broken")
	passes("it has dropped further", 0)
	f.advance(5 * time.Second)
	f.crowd(1, "GET /")
	for _, want := range []int{10, 50, 60} {
		step()
		passes("the second ramp", want)
	}
	if got := f.breakerNotices(); got != "opened fell_back fell_back closed" {
		t.Errorf("notices: %s", got)
	}
}

func TestABreakerClosesOnASiteThatFallsSilent(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.trip()
	f.advance(36 * time.Second)
	f.stands("unprobed", BreakerHalfOpen)
	f.advance(time.Second)
	f.stands("long unprobed", BreakerClosed)
	f.trip()
	f.advance(5 * time.Second)
	f.crowd(1, "GET /")
	f.advance(36 * time.Second)
	f.stands("a ramp without requests", BreakerClosed)
}

func TestAFlowsBreakerSparesTheRest(t *testing.T) {
	f := newFused(t, withBreakers(
		Breaker{Name: "upstream"},
		Breaker{Name: "checkout", Routes: []string{"/broken/cart", "/pay/**"}, Methods: []string{"POST"}, MinRequests: 30},
		Breaker{Name: "joins", MessageTypes: []string{"join"}, FailureRate: 0.2},
	))
	if got := f.crowd(40, "POST /broken/cart"); got[500] != 30 || got[503] != 10 {
		t.Fatalf("statuses %v", got)
	}
	if body := bodyOf(t, f.expect("the flow's other route", f.via(suspect, "POST /x/../PAY/card"), 503)); body["circuit_scope"] != "route" {
		t.Errorf("the refusal is %v", body)
	}
	f.expect("another method", f.via(suspect, "GET /pay/card"), 200)
	f.crowd(15, "POST /signal", "X-Message", "join")
	f.crowd(6, "POST /broken", "X-Message", "join")
	f.expect("a join", f.via(suspect, "POST /signal", "X-Message", "join"), 503)
	f.expect("another message", f.via(suspect, "POST /signal", "X-Message", "candidate"), 200)
	f.stands("the flows' failures", BreakerClosed)
	if s := f.breaker("checkout"); s.Refused != 11 {
		t.Errorf("%+v", s)
	}
	if err := f.OpenBreaker("upstream", "alice", "", time.Time{}); err != nil || f.ResetBreaker("checkout", "alice", "") != nil {
		t.Fatal(err)
	}
	f.expect("a flow under an open upstream", f.via(suspect, "POST /pay/card"), 503)
}

func TestAFewClientsCannotOpenTheBreakerForAll(t *testing.T) {
	attackers := []string{"203.0.113.1", "203.0.113.2", "2001:db8:ffff:1::1", "2001:db8:ffff:2::1", "2001:db8:ffff:3::1"}
	for _, line := range []string{"GET /broken", "GET /?takes=2100ms"} {
		for _, honest := range []int{0, 1, 50} {
			f := newFused(t, withBreakers(Breaker{Name: "upstream", Window: time.Hour}))
			for round := range 60 {
				for _, attacker := range attackers {
					f.via(attacker, line)
				}
				if round >= 10 && honest > 0 {
					f.expect(fmt.Sprintf("%s, round %d of %d honest clients", line, round, honest), f.via(nth(round%honest), "GET /"), 200)
				}
			}
			if got := f.room(); got != 60 {
				t.Errorf("%s with %d honest clients: %d others pass", line, honest, got)
			}
		}
	}
}

func TestABotnetIsOutvotedByMoreHonestClients(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.crowd(400, "GET /")
	for i := range 4000 {
		f.via(fmt.Sprint("203.0.113.", i%40), "GET /broken")
	}
	f.stands("40 against 400", BreakerClosed)
}

func TestAServiceWithTwoCallersGetsAnOpenCircuit(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	callers := []string{"192.0.2.1", "192.0.2.2"}
	f.down.Store(true)
	for i := range 100 {
		f.via(callers[i%2], "GET /")
	}
	if s := f.breaker("upstream"); s.State != BreakerOpen || s.Clients != 2 || f.served.Load() != 20 {
		t.Fatalf("%+v after %d requests to the origin", s, f.served.Load())
	}
	for range 3 {
		f.advance(5 * time.Second)
		f.expect("a probe", f.via(callers[0], "GET /"), 500)
		f.expect("after it", f.via(callers[1], "GET /"), 503)
	}
	if got := f.crowd(10, "GET /"); got[500] != 2 || got[503] != 8 {
		t.Fatalf("newcomers get %v", got)
	}
	f.down.Store(false)
	f.advance(5 * time.Second)
	f.recovers("the service")
}

func TestOneClientCannotKeepTheBreakerOpenByBeingTheProbe(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.trip()
	f.advance(5 * time.Second)
	f.expect("its probe", f.via(suspect, "GET /broken"), 500)
	f.expect("another client", f.via(f.stranger(), "GET /"), 503)
	f.advance(5 * time.Second)
	f.expect("its next try", f.via(suspect, "GET /broken"), 503)
	f.recovers("the other's turn")

	f.trip()
	for range 2 {
		f.advance(5 * time.Second)
		f.expect("with nobody else about", f.via(suspect, "GET /broken"), 500)
	}
	f.expect("the client itself", f.via(suspect, "GET /"), 503)
	f.expect("the next visitor", f.via(f.stranger(), "GET /"), 200)
}

func TestABreakerOnlyCountsWhereNothingIsEnforced(t *testing.T) {
	observing := newFused(t, upstreamBreaker, func(o *Options) { o.Policy.Enforce = schemas.Allow })
	paused := newFused(t, upstreamBreaker)
	paused.SetPause(control.Pause{Paused: true, At: start})
	for _, f := range []*fused{observing, paused} {
		f.trip()
		if got, s := f.crowd(5, "GET /"), f.breaker("upstream"); got[200] != 5 || s.WouldRefuse != 5 || s.Refused != 0 {
			t.Errorf("statuses %v with %+v", got, s)
		}
	}
}

func TestOrdersOnABreaker(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(f.OpenBreaker("upstream", "alice", "migration", start.Add(time.Hour)))
	f.advance(time.Hour - 1)
	f.expect("forced open", f.via(suspect, "GET /"), 503)
	if forced := f.breaker("upstream").Forced; forced == nil || forced.Author != "alice" || forced.Reason != "migration" {
		t.Errorf("forced by %+v", forced)
	}
	f.advance(1)
	f.recovers("at the order's end")

	f.trip()
	must(f.CloseBreaker("upstream", "alice", "", time.Time{}))
	f.SetBreakerOrder(control.BreakerOrder{Name: "upstream", Force: control.BreakerOpen, At: start.Add(time.Minute)})
	if got := f.crowd(50, "GET /broken"); got[500] != 50 {
		t.Fatalf("forced closed: %v", got)
	}
	must(f.ResetBreaker("upstream", "alice", ""))
	f.trip()
	must(f.ResetBreaker("upstream", "alice", ""))
	f.stands("reset", BreakerClosed)
	for want, err := range map[string]error{
		`no breaker is named "other"`: f.ResetBreaker("other", "alice", ""),
		"needs an author":             f.ResetBreaker("upstream", "", ""),
		"a time to come":              f.OpenBreaker("upstream", "alice", "", start),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if got := f.breakerNotices(); got != "ordered closed opened ordered ordered opened ordered" {
		t.Errorf("notices: %s", got)
	}
}

func TestAReloadKeepsABreakersStateAndNamesMistakes(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	f.trip()
	policy := f.options.Policy
	for want, bad := range map[string]Breaker{
		"a name of its own": {Name: "upstream", Routes: []string{"/"}}, "needs a filter": {Name: "b"},
		`no site is named "x"`: {Name: "b", Sites: []string{"x"}}, "at most 1": {Name: "b", Methods: []string{"GET"}, FailureRate: 50},
		"the ramp must": {Name: "b", Methods: []string{"GET"}, Ramp: []int{5, 2}}, "to an hour": {Name: "b", Methods: []string{"GET"}, OpenFor: 5},
		"not a method": {Name: "b", Methods: []string{"GET, POST"}},
	} {
		policy.Breakers = []Breaker{{Name: "upstream"}, bad}
		if err := f.Reload(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	policy.Breakers = []Breaker{{Name: "upstream", Ramp: []int{3, 7}}}
	if err := f.Reload(policy); err != nil {
		t.Fatal(err)
	}
	f.stands("reloaded", BreakerOpen)
	f.advance(5 * time.Second)
	if f.crowd(1, "GET /"); f.room() != 3 {
		t.Errorf("the new ramp lets %d through", f.room())
	}
}

func TestTheProxysBreakerOpensWhenTheUpstreamIsGone(t *testing.T) {
	f, origin := newFused(t, upstreamBreaker), httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer origin.Close()
	var err error
	if f.handler, err = f.Proxy(origin.URL); err != nil {
		t.Fatal(err)
	}
	if got := f.crowd(30, "GET /"); got[502] != 20 || got[503] != 10 {
		t.Errorf("statuses %v", got)
	}
}

func TestTheBackoffTransportPausesAsWidelyAsTheBreakerReaches(t *testing.T) {
	for name, pausesAll := range map[string]bool{"upstream": true, "pay": false} {
		f := newFused(t, withBreakers(Breaker{Name: "upstream", OpenFor: time.Hour}, Breaker{Name: "pay", Routes: []string{"/pay"}, OpenFor: time.Hour}))
		if err := f.OpenBreaker(name, "alice", "", time.Time{}); err != nil {
			t.Fatal(err)
		}
		site := httptest.NewServer(f.handler)
		t.Cleanup(site.Close)
		client := &http.Client{Transport: &retrying.Transport{Base: site.Client().Transport}}
		get := func(path string) (int, error) {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, site.URL+path, nil)
			answer, err := client.Do(request)
			if err != nil {
				return 0, err
			}
			return answer.StatusCode, answer.Body.Close()
		}
		status, err := get("/pay")
		_, again := get("/pay")
		_, elsewhere := get("/")
		if status != 503 || err != nil || !errors.Is(again, retrying.ErrCircuitOpen) || errors.Is(elsewhere, retrying.ErrCircuitOpen) != pausesAll {
			t.Errorf("%s: first %d and %v, then %v, and elsewhere %v", name, status, err, again, elsewhere)
		}
	}
}

func BenchmarkBreakers(b *testing.B) {
	for name, breakers := range map[string][]Breaker{"off": nil, "on": {{Name: "upstream"}, {Name: "api", Routes: []string{"/api/**"}}}} {
		b.Run(name, func(b *testing.B) {
			gate := newRig(b, withBreakers(breakers...), func(o *Options) { o.Events = nil })
			handler := gate.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			w, r := httptest.NewRecorder(), newRequest(suspect, "GET /api/items")
			for b.ReportAllocs(); b.Loop(); {
				handler.ServeHTTP(w, r)
			}
		})
	}
}
