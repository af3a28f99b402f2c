package enforcer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/spoe"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

const (
	scoredList = "ip,score,expires\n203.0.113.0/24,80,\n192.0.2.1,100,2026-05-04T10:10:00Z\n192.0.2.79,79,\n192.0.2.49,49,\n198.51.100.0/24,100,\n192.0.2.222,100,2099-01-01\n10.0.0.0/8,100,\n"
	doubtful   = "192.0.2.79"
)

// feedRig has read a feed of scoredList.
func feedRig(t *testing.T, feed Feed, changes ...func(*Options)) *rig {
	feed.Name, feed.File = "bad", filepath.Join(t.TempDir(), "list")
	if err := os.WriteFile(feed.File, []byte(scoredList), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, append([]func(*Options){func(o *Options) { o.Policy.Feeds = []Feed{feed} }}, changes...)...)
	eventually(t, "the feed is in use", func() bool { return r.Stats().Feeds[0].InUse })
	return r
}

func TestAListedClientIsToldToWaitADayAtMost(t *testing.T) {
	r := feedRig(t, Feed{})
	if wait := bodyOf(t, r.expect("listed for years", r.via("192.0.2.222", "GET /"), 403))["retry_after_ms"]; wait != 86400e3 {
		t.Errorf("it is told to wait %v ms", wait)
	}
}

func TestAListedClientGets403UntilItsEntryEnds(t *testing.T) {
	r := feedRig(t, Feed{})
	body := bodyOf(t, r.expect("listed", r.via("192.0.2.1", "GET /"), 403))
	read, err := r.references.Read(body["reference"].(string))
	if err != nil || !read.MayBeFeed("bad") || read.MayBeFeed("other") || read.Quota || body["error_code"] != "listed" || body["retry_after_ms"] != 600e3 || body["backoff_strategy"] != nil {
		t.Errorf("%v reads as %+v, %v", body, read, err)
	}
	if page := r.expect("at the threshold", r.via(suspect, "GET /", browser...), 403).Body.String(); !strings.Contains(page, "is on a list") {
		t.Errorf("the page is %s", page)
	}
	if got := r.expect("below it", r.via(doubtful, "GET /"), 200).Body.String(); got != "GET " {
		t.Errorf("a low score reaches the origin as %q", got)
	}
	r.impose("203.0.113.8", schemas.Ban)
	r.expect("banned too", r.via("203.0.113.8", "GET /"), 403)
	r.advance(10 * time.Minute)
	r.expect("expired", r.via("192.0.2.1", "GET /"), 200)
	events := slices.DeleteFunc(r.reported(), func(e schemas.Event) bool { return e.Notice.Rule != "" })
	if got := outcomesOf(events); got != "listed listed allowed banned allowed" || events[0].Decision != "feed:bad" || !events[0].Refused {
		t.Errorf("%s in %+v", got, events)
	}
}

func TestEachHookRefusesAListedClient(t *testing.T) {
	r := feedRig(t, Feed{SuspectScore: 50})
	want := bodyOf(t, r.via(suspect, "GET /"))["reference"]
	r.useHooks(backstage.Gateways{})
	voucher := r.handler.(*hooks).checkSPOE(&spoe.Request{Peer: netip.MustParseAddr(suspect), Method: "GET", Target: "/"}).Refusal
	answers := map[string]*httptest.ResponseRecorder{
		"haproxy": r.send(loopback, "GET /haproxy/refusal", append(original(suspect, "GET /"), refusalHeader, voucher)...),
	}
	for _, gateway := range []string{"nginx", "traefik", "caddy", "envoy", "lua"} {
		answers[gateway] = r.viaGateway(gateway, suspect, "GET /")
		if class := r.expect(gateway, r.viaGateway(gateway, doubtful, "GET /"), 200).Header().Get(classHeader); class != highRisk {
			t.Errorf("%s: a suspect's class is %q", gateway, class)
		}
	}
	for gateway, w := range answers {
		if body := bodyOf(t, r.expect(gateway, w, 403)); body["error_code"] != "listed" || body["reference"] != want {
			t.Errorf("%s: %v", gateway, body)
		}
	}
}

func TestAFeedNeverBeatsAnExemption(t *testing.T) {
	r := feedRig(t, Feed{Sites: []string{defaultSite}}, func(o *Options) {
		p := &o.Policy
		p.Allow = []schemas.Subject{schemas.AddressSubject(netip.MustParseAddr("203.0.113.1")), {Kind: schemas.KindUser, ID: "ann"}}
		p.Own, p.Sites = []netip.Addr{netip.MustParseAddr("203.0.113.2")}, []Site{{Name: "blog", Hosts: []string{"blog.example"}}}
		p.IsCrawler = func(addr netip.Addr) bool { return addr.String() == "203.0.113.3" || addr.String() == "203.0.113.4" }
	})
	r.impose("203.0.113.4", schemas.Limit, func(d *schemas.Decision) { d.Author = "on-call" })
	r.impose("203.0.113.5", schemas.Allow)
	r.impose("203.0.113.6", schemas.Allow, func(d *schemas.Decision) { d.Spares = true })
	for _, client := range []string{"203.0.113.1", "203.0.113.2", "203.0.113.3", "203.0.113.4", "203.0.113.5", "203.0.113.6", proxyAddr, "10.1.2.3"} {
		r.expect(client, r.send(client, "GET /"), 200)
	}
	r.expect("an allowed user", r.via(suspect, "GET /", "X-User", "ann"), 200)
	r.expect("another site", r.via(suspect, "GET /", "Host", "blog.example"), 200)
	r.expect("anyone else", r.via(suspect, "GET /"), 403)
}

func TestEnforceCapsAFeedAndLowerScoresMeetMilderSteps(t *testing.T) {
	capped := func(ceiling schemas.Action) func(*Options) { return func(o *Options) { o.Policy.Enforce = ceiling } }
	for client, r := range map[string]*rig{
		suspect: feedRig(t, Feed{}, capped(schemas.Challenge)), doubtful: feedRig(t, Feed{SuspectScore: 50, SuspectStep: schemas.Challenge}),
	} {
		r.expect("with a pass", r.send(client, "GET /", r.earnPass(client)...), 200)
		if got := r.admitted(20, client, "POST /api"); got != defaultAllowance {
			t.Errorf("%s has an allowance of %d", client, got)
		}
	}
	for client, r := range map[string]*rig{
		suspect: feedRig(t, Feed{}, capped(schemas.Limit)), doubtful: feedRig(t, Feed{SuspectScore: 50, SuspectStep: schemas.Limit}),
	} {
		limited, neighbour, low := r.admitted(130, client, "GET /"), r.admitted(1, "192.0.2.1", "GET /"), r.admitted(130, "192.0.2.49", "GET /")
		if limited != defaultPerMinute || low != 130 || client == suspect && neighbour != 1 {
			t.Errorf("%s is limited to %d, its neighbour to %d, and a low score to %d", client, limited, neighbour, low)
		}
	}
	paused := feedRig(t, Feed{})
	paused.SetPause(control.Pause{Paused: true, At: start})
	for why, r := range map[string]*rig{"off": feedRig(t, Feed{}, capped(schemas.Allow)), "observed": feedRig(t, Feed{Observe: true}), "paused": paused} {
		got := r.expect(why, r.via(suspect, "GET /"), 200).Body.String()
		if stats := r.Stats().Feeds[0]; got != "GET " || stats.Observed != 1 || stats.Blocked != 0 {
			t.Errorf("%s: %q with %+v", why, got, stats)
		}
	}
}

func TestAFeedOutlivesAReloadAndTellsTheAuditOfItsHealth(t *testing.T) {
	var down atomic.Bool
	answer := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if <-answer; down.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
		fmt.Fprint(w, scoredList)
	}))
	defer server.Close()
	feed := Feed{Name: "bad", URL: server.URL + "/?key=SECRET", CopyFile: filepath.Join(t.TempDir(), "copy")}
	r := newRig(t, func(o *Options) { o.Policy.Feeds = []Feed{feed} })
	before := r.via(suspect, "GET /")
	close(answer)
	r.expect("before the first list", before, 200)
	eventually(t, "the feed is in use", func() bool { return r.Stats().Feeds[0].InUse })
	reload := func(feeds ...Feed) error {
		policy := r.options.Policy
		policy.Feeds = feeds
		return r.Reload(policy)
	}
	refresh := func() error { return r.RefreshFeed(t.Context(), "bad", false) }

	down.Store(true)
	feed.BlockScore = 70
	if err := reload(feed); err != nil || refresh() == nil || refresh() == nil {
		t.Fatalf("the reload gave %v, or a refresh no error", err)
	}
	if err := reload(Feed{Name: "bad", URL: "http://feeds.example/?key=SECRET"}); err == nil || err.Error() != `feed "bad": the URL must be https, or http on loopback` {
		t.Errorf("plain HTTP gives %v", err)
	}
	r.expect("the old list under the new threshold", r.via(doubtful, "GET /"), 403)
	r.advance(24 * time.Hour)
	r.expect("stale", r.via(doubtful, "GET /"), 200)
	if _, stats := refresh(), r.Stats().Feeds[0]; stats.InUse || stats.Failures != 3 || stats.Blocked != 1 || stats.Source != server.URL {
		t.Errorf("%+v", stats)
	}
	down.Store(false)
	if refresh() != nil || reload() != nil {
		t.Fatal("the feed did not recover, or could not be removed")
	}
	r.expect("removed", r.via(suspect, "GET /"), 200)
	var rules []string
	for _, e := range r.reported() {
		rules = append(rules, strings.Fields(e.Notice.Rule)...)
	}
	if _, err := os.Stat(feed.CopyFile); err == nil || fmt.Sprint(rules) != "[feed.loaded feed.failed feed.stale feed.loaded]" {
		t.Errorf("the notices are %v, and the copy gives %v", rules, err)
	}
}

func TestAFeedsVerdictDoesNotAllocate(t *testing.T) {
	r := feedRig(t, Feed{SuspectScore: 50}, func(o *Options) { o.Events = nil })
	q := r.described("GET /", browser...)
	for client, want := range map[string]schemas.GateOutcome{suspect: schemas.GateListed, doubtful: schemas.GateAllowed, "192.0.2.2": schemas.GateAllowed} {
		q.event.Client = netip.MustParseAddr(client)
		var got schemas.GateOutcome
		if allocations := testing.AllocsPerRun(100, func() { got = r.judge(q).outcome }); allocations != 0 || got != want {
			t.Errorf("%s is %s, with %v allocations", client, got, allocations)
		}
	}
}
