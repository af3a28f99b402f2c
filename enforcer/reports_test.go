package enforcer

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/challengetest"
	"github.com/levee/levee/enforcer/internal/outbox"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func onStrangers(route string) func(*schemas.Decision) {
	return func(d *schemas.Decision) {
		d.Traits = schemas.Traits{Route: route, Strangers: true, KnownBefore: start}
	}
}

func TestReport01And02OnlyTheClientBehindAProxyIsBanned(t *testing.T) {
	r := newRig(t)
	r.impose(suspect, schemas.Ban)
	r.impose(proxyAddr, schemas.Ban)
	r.expect("the scanner", r.via(suspect, "GET /"), 403)
	r.expect("the scanner, naming another", r.via("192.0.2.1, "+suspect, "GET /"), 403)
	r.expect("the scanner, in a line of its own", r.via("192.0.2.1", "GET /", forwardedFor, suspect), 403)
	r.expect("the scanner, without the proxy", r.send(suspect, "GET /", forwardedFor, "192.0.2.1", realIP, "192.0.2.1"), 403)
	r.expect("a stranger naming the scanner", r.send("192.0.2.1", "GET /", forwardedFor, suspect), 200)
	r.expect("the proxy's own check", r.send(proxyAddr, "GET /"), 200)
	for i := range 50 {
		r.expect("another client", r.via(nth(i), "GET /"), 200)
	}
	// The proxy in the event is what keeps the ban out of the kernel.
	if e := r.reported()[0]; e.Client.String() != suspect || e.Proxy.String() != proxyAddr {
		t.Errorf("the event is of %s behind %s", e.Client, e.Proxy)
	}
}

func TestReport09OwnRefusalsAreMarkedAndAPardonEndsThem(t *testing.T) {
	r := newRig(t)
	d := r.impose(suspect, schemas.Limit, func(d *schemas.Decision) { d.PerMinute = 1 })
	r.admitted(2, suspect, "GET /poll")
	r.Lift(d.ID)
	if w := r.expect("pardoned", r.send(suspect, "GET /poll"), 200); w.Body.String() != "GET " {
		t.Errorf("still marked: %s", w.Body)
	}
	events := r.reported()
	if e := events[1]; outcomesOf(events) != "allowed over_quota allowed" || !e.Refused || e.Status != 429 || e.Decision != d.ID || events[0].Refused {
		t.Errorf("events %+v", events)
	}
}

func TestReport17ABotnetIsChallengedByItsTraits(t *testing.T) {
	r := newRig(t)
	r.AddVisitor(defaultSite, netip.MustParseAddr("192.0.2.1"), start.Add(-time.Hour))
	r.impose("campaign:c", schemas.Challenge, onStrangers("/compare/**"))
	for i := range 2500 {
		r.send(nth(i), fmt.Sprint("GET /compare/", i), browser...)
		r.send(nth(2500+i), fmt.Sprint("GET /compare/x", i), "User-Agent", firefox, "Accept", "*/*")
	}
	if served := r.served.Load(); served != defaultAllowance*crowdFactor {
		t.Errorf("the origin served %d of 5,000 bots", served)
	}
	for i := range 5000 {
		r.expect("a reader", r.send(nth(5000+i), "GET /article", browser...), 200)
	}
	r.expect("a visitor", r.send("192.0.2.1", "GET /compare/1", browser...), 200)
	r.expect("a stranger with a pass", r.send("192.0.2.2", "GET /compare/1", r.withPass(r.answer("192.0.2.2",
		challengetest.Solve(t, r.puzzle("192.0.2.2", "/compare/1")).Encode()))...), 200)
}

func TestReport19APassHasABudgetAndCanBeRevoked(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.Challenge.PassBudget = 50 })
	r.impose("campaign:c", schemas.Challenge)
	if got := r.admitted(100, suspect, "GET /", r.earnPass(suspect)...); got != 50 {
		t.Errorf("a budget of 50 let %d through", got)
	}
	shared, holders := r.earnPass(suspect), 0
	for i := range 100 {
		holders += r.admitted(1, nth(i), "GET /", shared...)
	}
	if holders == 0 || holders > 8 {
		t.Errorf("%d addresses shared a pass", holders)
	}

	pass := r.earnPass(suspect)
	if body := r.send(suspect, "GET /scored", pass...).Body.String(); body != "GET high-risk" {
		t.Fatalf("with a pass: %.100s", body)
	}
	r.impose(suspect, schemas.Challenge, func(d *schemas.Decision) { d.VoidsPasses = true })
	r.expect("a voided pass", r.send(suspect, "GET /", pass...), 403)
	pass = r.earnPass(suspect)
	r.expect("a pass earned since", r.send(suspect, "GET /last", pass...), 200)
	ban := r.impose(suspect, schemas.Ban)
	r.expect("a pass against a ban", r.send(suspect, "GET /", pass...), 403)
	r.Lift(ban.ID)

	events := r.reported()
	e := events[slices.IndexFunc(events, func(e schemas.Event) bool { return e.Path == "/last" })]
	if e.Gate != schemas.GatePassed || e.Pass == "" || e.Refused {
		t.Fatalf("the detector was told %+v", e)
	}
	r.expect("before the revocation", r.send("192.0.2.1", "GET /", pass...), 200)
	r.impose("pass:"+e.Pass, schemas.Challenge)
	r.expect("a revoked pass", r.send("192.0.2.1", "GET /", pass...), 403)
}

func TestReport20ProofsAreCheckedOnEveryReplica(t *testing.T) {
	address, prefix := testenv.Redis(t)
	shared := func(o *Options) { o.Redis = Redis{URL: address, Prefix: prefix} }
	a, b := newRig(t, shared), newRig(t, shared)
	a.impose(suspect, schemas.Challenge)
	solve := func(target string) url.Values { return challengetest.Solve(t, a.puzzle(suspect, target)) }
	refused := func(why string, form url.Values) {
		t.Helper()
		for _, r := range []*rig{a, b} {
			if w := r.answer(suspect, form.Encode()); w.Code < 400 || strings.Contains(w.Header().Get("Set-Cookie"), "levee_pass") {
				t.Errorf("%s: %d %v", why, w.Code, w.Header())
			}
		}
	}
	refused("a wrong hash and its own difficulty", url.Values{"ticket": solve("/")["ticket"], "answer": {"0"}, "threshold": {"4294967295"}, "proofs": {"1"}})
	for _, target := range []string{"//example.net/", `/\example.net`, "/javascript:alert(1)"} {
		form := solve(target)
		w := b.answer(suspect, form.Encode())
		next := b.send(suspect, "GET "+w.Header().Get("Location"), b.withPass(w)...).Header().Get("Location")
		if !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") || strings.Contains(next, `\`) {
			t.Errorf("%s returns to %q", target, next)
		}
		refused("reused", form)
	}
	form := solve("/")
	a.advance(50 * time.Minute)
	b.advance(50 * time.Minute)
	refused("expired", form)
}

func TestReport24OutagesOfRedisAndThePipelineStopNoRequest(t *testing.T) {
	server := testenv.StartRedis(t)
	hung := make(chan struct{})
	r := newRig(t, withQuotas(Quota{Name: "q", Routes: []string{"/login"}, Limit: 3, Per: time.Hour}), func(o *Options) {
		o.Redis.URL = server.URL()
		o.Events = func(ctx context.Context, _ []schemas.Event) error {
			select {
			case <-hung:
				panic("a broken callback")
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	r.impose(suspect, schemas.Ban)
	r.impose("192.0.2.9", schemas.Challenge)
	var sent uint64
	for i, fail := range []func(){server.Hang, server.Stop} {
		fail()
		eventually(t, "the gate misses Redis", func() bool { return !r.Stats().Sharing })
		r.expect("a cached ban", r.send(suspect, "GET /"), 403)
		r.expect("a solved challenge", r.send("192.0.2.9", "GET /", r.earnPass("192.0.2.9")...), 200)
		if logins, pages := r.admitted(5, nth(i), "GET /login"), r.admitted(outbox.MaxEvents, nth(i), "GET /"); logins != 3 || pages != outbox.MaxEvents {
			t.Errorf("%d log-ins and %d pages", logins, pages)
		}
		sent += 9 + outbox.MaxEvents
	}
	if r.Stats().EventsDropped == 0 {
		t.Error("the queue took every event")
	}
	close(hung)
	if r.Close(); r.Stats().EventsDropped != sent || r.Stats().EventsSent != 0 {
		t.Errorf("of %d events: %+v", sent, r.Stats())
	}
}

func TestReport25AProbeThatNeverFinishesLeavesNoBreakerHalfOpen(t *testing.T) {
	for fate, befall := range map[string]func(*fused){
		"rate-limited": func(f *fused) { f.expect("over its quota", f.via("192.0.2.1", "GET /costly"), 429) },
		"shed": func(f *fused) {
			policy := f.options.Policy
			policy.Admission = Admission{InFlight: 1, MaxWait: time.Millisecond}
			if err := errors.Join(f.Reload(policy), f.ResetBreaker("upstream", "alice", "")); err != nil {
				f.t.Fatal(err)
			}
			// This request holds the origin's one place from before the breaker opens.
			leave, _ := f.hang(f.stranger(), "/")
			defer leave()
			if err := f.OpenBreaker("upstream", "alice", "", f.options.Now().Add(time.Second)); err != nil {
				f.t.Fatal(err)
			}
			f.advance(time.Second)
			if code := bodyOf(f.t, f.via(suspect, "GET /"))["error_code"]; code != "overloaded" {
				f.t.Fatalf("the probe met %v", code)
			}
		},
		"cancelled": func(f *fused) {
			leave, _ := f.hang(suspect, "/")
			f.expect("beside the probe", f.via(f.stranger(), "GET /"), 503)
			leave()
		},
		"hanging": func(f *fused) {
			f.hang(suspect, "/")
			f.advance(2*time.Second + 1)
			f.stands("once the probe is late", BreakerOpen)
			f.advance(5 * time.Second)
		},
		"stuck on a slow route": func(f *fused) {
			f.hang(suspect, "/poll")
			f.advance(7*time.Second - 1)
			f.expect("beside the probe", f.via(f.stranger(), "GET /"), 503)
			f.advance(1)
		},
		"panicking": func(f *fused) {
			defer func() {
				if recover() == nil {
					f.t.Error("the panic did not go on up")
				}
				f.advance(5 * time.Second)
			}()
			f.via(suspect, "GET /?panic")
		},
	} {
		t.Run(fate, func(t *testing.T) {
			f := newFused(t, withBreakers(Breaker{Name: "upstream", SlowRoutes: []string{"/poll"}}),
				withQuotas(Quota{Name: "costly", Routes: []string{"/costly"}, Limit: 1, Per: time.Hour}))
			f.expect("the quota's one request", f.via("192.0.2.1", "GET /costly"), 200)
			f.trip()
			f.advance(5 * time.Second)
			befall(f)
			f.stands("afterwards", BreakerHalfOpen)
			f.recovers("the upstream is well again")
		})
	}
}

func TestReport26FeedsAPIsAndGitGetAnAllowanceAndNoPuzzle(t *testing.T) {
	for line, accept := range map[string]string{
		"GET /feed/": "application/rss+xml, */*", "GET /api/items": "application/json", "GET /repo.git/info/refs?service=git-upload-pack": "*/*",
	} {
		r, headers := newRig(t), []string{"User-Agent", firefox, "Accept", accept}
		r.impose(suspect, schemas.Challenge)
		if got := r.admitted(30, suspect, line, headers...); got != defaultAllowance || r.served.Load() != defaultAllowance {
			t.Errorf("%s: %d were answered 200", line, got)
		}
		w := r.expect(line, r.send(suspect, line, headers...), 429)
		wait, _ := strconv.Atoi(w.Header().Get("Retry-After"))
		r.advance(time.Duration(wait) * time.Second)
		r.expect("after Retry-After", r.send(suspect, line, headers...), 200)
		if outcomes := outcomesOf(r.reported()); bodyOf(t, w)["error_code"] != "challenge_required" || strings.Contains(outcomes, "challenged") || !strings.Contains(outcomes, "throttled") {
			t.Errorf("%s: %s and %s", line, w.Body, outcomes)
		}
	}
}

func TestReport27PreviewsSucceedAndChallengedRequestsCostTheOriginNothing(t *testing.T) {
	preview := func(r *rig, server int, path string) int {
		return r.send(nth(server), "GET "+path, "Accept", "text/html", "User-Agent", "http.rb/5.1.1 (Mastodon/4.2.0; +https://social.example/)").Code
	}
	r := newRig(t)
	r.send("192.0.2.1", "GET /read", browser...)
	r.impose("campaign:c", schemas.Challenge, onStrangers("/**"))
	for i := range 1000 {
		r.send(nth(i), fmt.Sprint("GET /costly/", i), browser...)
	}
	if r.served.Load() != 1 {
		t.Errorf("the origin served %d challenged requests", r.served.Load()-1)
	}
	for server := range 200 {
		if preview(r, server, "/unread") != 200 {
			t.Fatalf("preview %d of an article that nobody had read failed", server)
		}
	}
	r.advance(time.Minute)
	r.served.Store(0)
	for i := range 1000 {
		preview(r, 1000+i, fmt.Sprint("/costly/", i))
	}
	if r.served.Load() != defaultAllowance*crowdFactor {
		t.Errorf("scrapers that pose as previews were served %d pages", r.served.Load())
	}
	// Another URL may have taken the article's place in the meantime.
	r.send("192.0.2.1", "GET /read", r.earnPass("192.0.2.1")...)
	for server := range 200 {
		if preview(r, server, "/read") != 200 {
			t.Fatalf("scrapers crowded out preview %d", server)
		}
	}
}

func TestReport28AFormOutlivesItsPass(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.Challenge.PassLifetime = time.Minute })
	r.impose(suspect, schemas.Challenge)
	pass := r.earnPass(suspect)
	r.expect("the form", r.send(suspect, "GET /form", pass...), 200)
	r.advance(2 * time.Minute)
	r.expect("the pass has expired", r.send(suspect, "GET /form", pass...), 403)
	if body := r.send(suspect, "POST /form", pass...).Body.String(); body != "POST high-risk" {
		t.Errorf("the POST became %.100s", body)
	}
	r.admitted(defaultAllowance, suspect, "POST /form", pass...)
	if w := r.expect("beyond the allowance", r.send(suspect, "POST /form", pass...), 429); w.Header().Get("Retry-After") == "" || w.Header().Get("Location") != "" {
		t.Errorf("the refusal has %v", w.Header())
	}
}

func TestReport29DualStack(t *testing.T) {
	const v4, v6 = "203.0.113.40", "2001:db8:5::1"
	r := newRig(t)
	r.impose("campaign:c", schemas.Challenge)
	pass := r.withPass(r.answer(v6, challengetest.Solve(t, r.puzzle(v4, "/")).Encode()))
	r.expect("over IPv4", r.send(v4, "GET /", pass...), 200)
	r.expect("over IPv6", r.send(v6, "GET /", pass...), 200)
	if got := outcomesOf(r.reported()); got != "challenged solved passed passed" {
		t.Errorf("outcomes: %s", got)
	}
}

func TestReport30ASlowOrScriptlessBrowserGetsThroughByWaiting(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.Challenge.Work = 0 })
	r.impose(suspect, schemas.Challenge)
	page := r.puzzle(suspect, "/")
	if w := r.send(suspect, "GET "+challengetest.WaitURL(t, page)); w.Header().Get("Set-Cookie") != "" {
		t.Error("a pass without the wait")
	}
	r.advance(10 * time.Second)
	r.expect("after 10 seconds", r.send(suspect, "GET /", r.withPass(r.send(suspect, "GET "+challengetest.WaitURL(t, page)))...), 200)
}
