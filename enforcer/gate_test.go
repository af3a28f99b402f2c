package enforcer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

func TestEnforceCapsDecisionsBySite(t *testing.T) {
	r := newRig(t)
	r.impose(suspect, schemas.Ban, func(d *schemas.Decision) { d.Site = schemas.AllSites })
	r.impose("203.0.113.8", schemas.Ban, func(d *schemas.Decision) { d.Observed = true })
	r.expect("an observed ban", r.send("203.0.113.8", "GET /"), 200)
	for ceiling, want := range map[schemas.Action]string{
		schemas.Allow: "GET ", schemas.Limit: "GET high-risk", schemas.Challenge: "data-ticket", schemas.Ban: "help@example.com",
	} {
		if err := r.Reload(Policy{Contact: "help@example.com", Sites: []Site{{Name: "shop", Hosts: []string{"*.shop.example"}, Enforce: &ceiling}}}); err != nil {
			t.Fatal(err)
		}
		body := r.send(suspect, "GET http://WWW.Shop.Example.:8080/", browser...).Body.String()
		if !strings.Contains(body, want) || strings.Contains(body, "data-ticket") != (ceiling == schemas.Challenge) || ceiling == schemas.Allow && body != want {
			t.Errorf("capped at %s: %.100q", ceiling, body)
		}
		if body := r.send(suspect, "GET /").Body.String(); body != "GET " {
			t.Errorf("the site that only observes answered %.100q", body)
		}
	}
}

func TestDecisionsEndOnTimeAndWhenLifted(t *testing.T) {
	r := newRig(t)
	ban := r.impose(suspect, schemas.Ban)
	r.Lift(ban.ID)
	r.expect("lifted", r.send(suspect, "GET /"), 200)
	r.Reset([]*schemas.Decision{ban})
	r.advance(time.Hour - 1)
	r.expect("a mapped address", r.send("::ffff:"+suspect, "GET /"), 403)
	r.advance(1)
	r.expect("expired", r.send(suspect, "GET /"), 200)
}

func TestClientsBehindNAT64AreTheirIPv4Addresses(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "q", Limit: 1, Per: time.Hour}), func(o *Options) {
		o.Policy.TrustedProxies = []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}
	})
	r.impose(suspect, schemas.Ban)
	r.expect("the banned client", r.send("64:ff9b::"+suspect, "GET /"), 403)
	r.expect("another", r.send("64:ff9b::192.0.2.1", "GET /"), 200)
	r.expect("a third, with a quota of its own", r.send("64:ff9b::192.0.2.2", "GET /"), 200)
	r.expect("a source that poses as the proxy", r.send("64:ff9b::10.0.0.1", "GET /", forwardedFor, suspect), 200)
}

func TestExemptClientsMeetNoDecisionAndUseNoQuota(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "all", By: []Key{ByRoute}, Limit: 1, Per: time.Hour}), func(o *Options) {
		o.Policy.Allow = []schemas.Subject{schemas.AddressSubject(netip.MustParseAddr("198.51.100.1")), {Kind: schemas.KindUser, ID: "boss"}}
		o.Policy.Own = []netip.Addr{netip.MustParseAddr("198.51.100.2")}
	})
	r.impose("198.51.100.0/24", schemas.Ban)
	r.impose("campaign:c", schemas.Challenge, func(d *schemas.Decision) { d.Traits.Agent = "bot" })
	r.impose("198.51.100.3", schemas.Allow)
	const googlebot = "66.249.66.1"
	for _, client := range []string{"198.51.100.1", "198.51.100.2", "198.51.100.3", proxyAddr, googlebot} {
		if got := r.admitted(20, client, "GET /", "User-Agent", "bot"); got != 20 {
			t.Errorf("%s got %d of 20", client, got)
		}
	}
	r.expect("an allowed user", r.via("198.51.100.4", "GET /", "X-User", "boss"), 200)
	r.expect("a claim to be that user", r.send("198.51.100.4", "GET /", "X-User", "boss"), 403)
	r.expect("the quota is whole", r.send(suspect, "GET /"), 200)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// The pipeline's matcher is given events, and the gate the requests that would be logged as those events.
func TestVerdictsEqualThePipelineMatchers(t *testing.T) {
	random, r := rand.New(rand.NewPCG(4, 4)), newRig(t)
	set := match.NewSet(r.policy.Load().exemptions)
	clients := []string{suspect, "203.0.113.8", "192.0.2.1", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", proxyAddr, "66.249.66.1"}
	var seen [schemas.Ban + 1]int
	for step := range 20_000 {
		r.advance(time.Duration(random.IntN(200)) * time.Second)
		now, client := r.options.Now(), netip.MustParseAddr(pick(random, clients...))
		switch id := fmt.Sprint(random.IntN(20)); random.IntN(6) {
		case 0, 1:
			subject := pick(random, client.String(), "203.0.113.0/24", "2001:db8::/48", "user:alice", "device:d", "campaign:c")
			set.Put(r.impose(subject, schemas.Action(1+random.IntN(3)), func(d *schemas.Decision) {
				d.ID, d.Observed, d.Author = id, random.IntN(8) == 0, pick(random, "", "ops")
				d.Traits = pick(random, schemas.Traits{}, schemas.Traits{Route: "/items/*", Query: schemas.Absent}, schemas.Traits{Method: "POST", Browser: true},
					schemas.Traits{Route: "/**", Strangers: true}, schemas.Traits{Agent: "curl/8", MessageType: "join"})
			}))
		case 2:
			set.Remove(id)
			r.Lift(id)
			set.Visitors.Remove(defaultSite, schemas.AddressSubject(client))
			r.decisions.Visitors.Remove(defaultSite, schemas.AddressSubject(client))
		case 3:
			set.Visitors.Add(defaultSite, schemas.AddressSubject(client), now)
			r.AddVisitor(defaultSite, client, now)
		}
		e := schemas.Event{
			Client: netip.MustParseAddr(pick(random, clients...)), Method: pick(random, "GET", "POST"), Agent: pick(random, firefox, "curl/8"),
			Path: pick(random, "/", "/items/123", "//%69tems/123", "/a.css"), Query: pick(random, "", "q"), Referer: pick(random, "", "http://a/"),
			User: pick(random, "", "alice"), Device: pick(random, "", "d"), MessageType: pick(random, "", "join"), Authenticated: true,
		}
		want := set.Match(&match.Request{Event: &e, Site: defaultSite, Claim: classify.Agent(e.Agent), At: now}, false).Action
		w := r.via(e.Client.String(), e.Method+" "+e.Path+"?"+e.Query, "User-Agent", e.Agent, "Referer", e.Referer,
			"X-User", e.User, "X-Device", e.Device, "X-Message", e.MessageType)
		if banned, marked := w.Code == 403, w.Code == 429 || strings.HasSuffix(w.Body.String(), highRisk); banned != (want == schemas.Ban) ||
			marked != (want == schemas.Limit || want == schemas.Challenge) {
			t.Fatalf("step %d: %d %s, want %s for %+v", step, w.Code, w.Body, want, e)
		}
		seen[want]++
	}
	if min(seen[0], seen[1], seen[2], seen[3]) < 1000 {
		t.Errorf("too few of some verdict: %v", seen)
	}
}

func TestClientsCannotSetOrDropTheTrafficClass(t *testing.T) {
	r := newRig(t)
	r.impose(suspect, schemas.Limit)
	var got http.Header
	r.handler = r.Middleware(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) { got = request.Header }))
	forged := []string{classHeader, "low", "X_Traffic_Class", "low", "x-traffic_CLASS", "low", "X.Traffic.Class", "low", "Connection", "x-traffic-class, close"}
	if r.send(suspect, "GET /", forged...); !reflect.DeepEqual(got, http.Header{classHeader: {highRisk}, "Connection": {" close"}}) {
		t.Errorf("a suspect's headers: %v", got)
	}
	if r.send("192.0.2.1", "GET /", forged...); len(got) != 1 {
		t.Errorf("an ordinary client's headers: %v", got)
	}
}

func TestEventsDescribeTheExchange(t *testing.T) {
	r := newRig(t)
	d := r.impose(suspect, schemas.Limit)
	r.handler = r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		r.advance(time.Second)
		http.Error(w, "none", http.StatusNotFound)
	}))
	r.via("10.0.0.1, "+suspect, "PUT /a%20b?c=d", "Host", "Shop.Example:443", "User-Agent", "curl/8", "Referer", "r", "X-User", "alice", forwardedProto, "https")
	want := []schemas.Event{{
		Time: start.Add(time.Second), Site: "shop.example", Client: netip.MustParseAddr(suspect), Proxy: netip.MustParseAddr(proxyAddr),
		User: "alice", Authenticated: true, Method: "PUT", Path: "/a%20b", Query: "c=d", Referer: "r", Agent: "curl/8",
		Status: 404, ResponseBytes: 5, Duration: time.Second, HasDuration: true, Gate: schemas.GateAllowed, Decision: d.ID, Deliberate: true,
	}}
	if got := r.reported(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestPaddingHidesNoRequestFromDetection(t *testing.T) {
	r, padding := newRig(t), strings.Repeat("\t\x80", 30<<10)
	r.send(suspect, "GET /wp-login.php?"+strings.Repeat("a", 60<<10), "User-Agent", "bot"+padding, "Referer", padding, "Host", padding)
	e := r.reported()[0]
	if size := len(e.AppendJSON(nil)); size > collector.MaxLineBytes || e.Path != "/wp-login.php" || !strings.HasPrefix(e.Agent, "bot") {
		t.Errorf("the event has %d bytes, the path %.40q and the agent %.40q", size, e.Path, e.Agent)
	}
}

func TestTheGateFailsOpenOnItsOwnPanic(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.IsCrawler = func(netip.Addr) bool { panic("broken") } })
	r.impose(suspect, schemas.Ban)
	if w := r.expect("the middleware", r.send(suspect, "GET /", classHeader, "forged"), 200); w.Body.String() != "GET " {
		t.Errorf("the origin saw %q", w.Body)
	}
	r.useHooks(backstage.Gateways{})
	r.expect("a hook", r.send("127.0.0.1", "GET /nginx", original(suspect, "GET /")...), 200)
	r.mayPanic = true
	if panics := r.Stats().Panics; panics != 2 {
		t.Errorf("%d panics counted", panics)
	}
}

func TestAPanickingOrCancelledRequestFreesItsSlot(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.PerAddress, o.Policy.PerUser = 1, 1 })
	ordinary, alice := r.handler, []string{forwardedFor, suspect, "X-User", "alice"}
	func() {
		defer func() {
			if cause := recover(); cause != "the handler's" {
				t.Errorf("the handler's panic became %v", cause)
			}
		}()
		r.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("the handler's") })).
			ServeHTTP(httptest.NewRecorder(), newRequest(proxyAddr, "GET /", alice...))
	}()
	ctx, cancel := context.WithCancel(t.Context())
	r.Middleware(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		r.expect("the address's second request", r.via(suspect, "GET /"), 429)
		r.expect("the user's second request", r.via("192.0.2.1", "GET /", "X-User", "alice"), 429)
		r.expect("the address that the user's came from", r.via("192.0.2.1", "GET /"), 200)
		cancel()
	})).ServeHTTP(httptest.NewRecorder(), newRequest(proxyAddr, "GET /", alice...).WithContext(ctx))
	r.handler = ordinary
	r.expect("afterwards", r.send(proxyAddr, "GET /", alice...), 200)
	if events := r.reported(); events[0].Status != 500 || events[4].Status != 499 || r.Stats().Panics != 0 {
		t.Errorf("events %+v", events)
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	quota := func(change func(*Quota)) Policy {
		q := Quota{Name: "q", Limit: 1, Per: time.Second}
		change(&q)
		return Policy{Quotas: []Quota{q}}
	}
	r := newRig(t)
	r.impose(suspect, schemas.Ban)
	for want, policy := range map[string]Policy{
		"not the whole internet":    {TrustedProxies: []netip.Prefix{netip.MustParsePrefix("0.0.0.0/0")}},
		"each site needs a name":    {Sites: []Site{{Name: "a"}, {Name: "a"}}},
		"is not a method":           {Quotas: []Quota{{Name: "q", Limit: 1, Per: time.Second, Methods: []string{"GET, POST"}}}},
		"not the name of a header":  {Identity: Identity{Headers: Fields{User: "X User"}}},
		"JWT: give exactly one":     {Identity: Identity{JWT: JWT{Issuer: "i"}}},
		"the challenge's work":      {Challenge: Challenge{Work: 1}},
		`cannot count by "country"`: quota(func(q *Quota) { q.By = []Key{"country"} }),
		"must be a whole segment":   quota(func(q *Quota) { q.Routes = []string{"/api*"} }),
		`no site is named "shop"`:   quota(func(q *Quota) { q.Sites = []string{"shop"} }),
		"a cost is 0":               quota(func(q *Quota) { q.Costs = []Cost{{Route: "/"}} }),
		`quota "q": `:               quota(func(q *Quota) { q.Per = 0 }),
	} {
		if err := r.Reload(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	r.expect("the old policy holds", r.send(suspect, "GET /"), 403)
	if _, err := New(Options{Secret: []byte("short")}); err == nil || !strings.Contains(err.Error(), "at least 16") {
		t.Errorf("a short secret: %v", err)
	}
}
