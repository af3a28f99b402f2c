package enforcer

import (
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

func TestThe429Contract(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "all", Limit: 24, Per: time.Minute, Burst: 2}))
	if left := r.send(suspect, "GET /").Header().Get("X-RateLimit-Remaining"); left != "1" {
		t.Errorf("%q remain after the first request", left)
	}
	r.send(suspect, "GET /")
	w := r.expect("over the burst", r.send(suspect, "GET /"), 429)
	for name, want := range map[string]string{
		"Retry-After": "3", "X-RateLimit-Limit": "2", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": fmt.Sprint(start.Unix() + 5),
		"Content-Type": "application/json", "Cache-Control": "no-store",
	} {
		if got := w.Header().Get(name); got != want {
			t.Errorf("%s: %q, want %q", name, got, want)
		}
	}
	body, reference := bodyOf(t, w), r.references.Make(netip.MustParseAddr(suspect), "")
	delete(body, "message")
	if want := (map[string]any{
		"error_code": "rate_limited", "retry_after_ms": 2500.0, "backoff_strategy": "decorrelated_jitter", "backoff_base_ms": 1000.0,
		"backoff_cap_ms": 60000.0, "quota_reset_at": "2026-05-04T10:00:05Z",
		"reference": reference, "time": "2026-05-04T10:00:00Z", "contact": "help@example.com",
	}); !reflect.DeepEqual(body, want) {
		t.Errorf("got  %v\nwant %v", body, want)
	}
	if w = r.expect("a browser", r.send(suspect, "GET /", browser...), 429); w.Header().Get("Retry-After") != "3" || !strings.Contains(w.Header().Get("Content-Type"), "html") {
		t.Errorf("a browser got %v", w.Header())
	}
	r.advance(2500 * time.Millisecond)
	r.expect("after retry_after_ms", r.send(suspect, "GET /"), 200)
}

func TestEveryRefusalHasAReferenceTheTimeAndTheContact(t *testing.T) {
	for _, action := range []schemas.Action{schemas.Limit, schemas.Challenge, schemas.Ban} {
		for _, headers := range [][]string{nil, browser} {
			r := newRig(t)
			d := r.impose(suspect, action, func(d *schemas.Decision) { d.ID = "c0ffee0123456789" })
			r.admitted(defaultPerMinute, suspect, "GET /")
			body, reference := r.send(suspect, "GET /", headers...).Body.String(), r.references.Make(d.Subject.Prefix.Addr(), d.ID)
			for _, want := range []string{reference, "2026-05-04", "10:00", "help@example.com"} {
				if !strings.Contains(body, want) {
					t.Errorf("%s, page %t: no %s in %.300s", action, headers != nil, want, body)
				}
			}
		}
	}
}

func TestWhatAQuotaCountsTogether(t *testing.T) {
	type try struct {
		client, line string
		headers      []string
	}
	const a, b = suspect, "192.0.2.1"
	as := func(client string, headers ...string) try { return try{client, "GET /", headers} }
	at := func(client, path string) try { return try{client, "GET " + path, nil} }
	// The second request shares the first one's count, and the third does not.
	for by, tries := range map[string][3]try{
		"address":        {as("2001:db8::1"), as("2001:db8::2"), as("2001:db8:0:1::1")},
		"network":        {as(a), as("203.0.113.200"), as(b)},
		"user":           {as(a, "X-User", "u"), as(b, "X-User", "u"), as(a, "X-User", "v")},
		"user user":      {as(a), as(a), as(b)},
		"device":         {as(a, "X-Device", "d"), as(b, "X-Device", "d"), as(a, "X-Device", "e")},
		"tenant":         {as(a, "X-Tenant", "t", "X-User", "u"), as(b, "X-Tenant", "t"), as(a, "X-Tenant", "s")},
		"client_version": {as(a, "X-Version", "1"), as(b, "X-Version", "1"), as(a, "X-Version", "2")},
		"message_type":   {as(a, "X-Message", "join"), as(b, "X-Message", "join"), as(a, "X-Message", "offer")},
		"route":          {at(a, "/items/123"), at(b, "//%49tems/456"), at(a, "/cart")},
		"address route":  {at(a, "/items/123"), at(a, "/items/456"), at(b, "/items/123")},
	} {
		quota := Quota{Name: "q", Limit: 1, Per: time.Hour}
		for key := range strings.FieldsSeq(by) {
			quota.By = append(quota.By, Key(key))
		}
		r := newRig(t, withQuotas(quota))
		for i, status := range []int{200, 429, 200} {
			r.expect(fmt.Sprint("by ", by, ", request ", i), r.via(tries[i].client, tries[i].line, tries[i].headers...), status)
		}
	}
}

func TestUsingUpASharedQuotaFramesNobody(t *testing.T) {
	for _, gateway := range []string{"nginx", "caddy"} {
		r := newRig(t, withQuotas(
			Quota{Name: "site", By: []Key{ByRoute}, Routes: []string{"/search"}, Limit: 1, Per: time.Hour},
			Quota{Name: "each", Routes: []string{"/login"}, Limit: 1, Per: time.Hour},
		))
		r.useHooks(backstage.Gateways{Logged: true})
		r.viaGateway(gateway, suspect, "GET /search")
		if code := bodyOf(t, r.expect("a bystander", r.viaGateway(gateway, "192.0.2.1", "GET /search"), 429))["error_code"]; code != "rate_limited" {
			t.Errorf("%s: the bystander is told %v", gateway, code)
		}
		r.viaGateway(gateway, suspect, "GET /login")
		r.viaGateway(gateway, suspect, "GET /login")
		if got := outcomesOf(r.reported()); got != "crowded over_quota" || r.Stats().Outcomes[schemas.GateCrowded] != 1 {
			t.Errorf("%s: %s, with %v", gateway, got, r.Stats().Outcomes)
		}
	}
}

func TestNoSpellingDodgesAQuotaOrItsCost(t *testing.T) {
	r := newRig(t, withQuotas(Quota{
		Name: "search", Routes: []string{"/search/*", "/static/**"}, Methods: []string{"GET"}, Limit: 20, Per: time.Hour,
		Costs: []Cost{{Route: "/static/**", Cost: 1}, {Route: "/search/*", Cost: 10}},
	}))
	for i, line := range []string{
		"GET /search/a", "HEAD /search/a", "GET //search//a/", "GET /%73earch/a", "GET /SEARCH/a", "GET /static/../search/a", "GET /static/%2e%2e/search/a",
		"GET /search;x/a", "GET /search%2Fa", "GET /%73earch/a%2Fb", `GET /x\..\search/a`, "GET http://example.com/search/a?b",
	} {
		if got := r.admitted(5, nth(i), line); got != 2 {
			t.Errorf("%s was let through %d times, want 2", line, got)
		}
	}
	if r.admitted(30, suspect, "GET /searches/a") != 30 || r.admitted(30, suspect, "POST /search/a") != 30 || r.admitted(30, suspect, "GET /static/a") != 20 {
		t.Error("the quota reaches other requests")
	}
}

func TestTiersAndSuspects(t *testing.T) {
	for _, window := range []bool{false, true} {
		r := newRig(t, withQuotas(Quota{Name: "q", By: []Key{ByUser}, Limit: 10, SignedIn: 20, Enterprise: 40, Per: time.Minute, SlidingWindow: window}))
		r.impose("user:mallory", schemas.Limit)
		for want, headers := range map[int][]string{
			10: nil, 20: {"X-User", "a", "X-Tier", "gold"}, 40: {"X-User", "b", "X-Tier", "enterprise"}, 100: {"X-User", "c", "X-Tier", "trusted"},
		} {
			if got := r.admitted(100, suspect, "GET /", headers...); got != want {
				t.Errorf("%v got %d, want %d", headers, got, want)
			}
		}
		if got, alerts := r.admitted(100, suspect, "GET /", "X-User", "mallory"), r.Stats().Alerts; got != 10 || alerts != 60 {
			t.Errorf("a suspect got %d, want 10, and there were %d alerts, want 60", got, alerts)
		}
		r.expect("a tier that no proxy vouches for", r.send(suspect, "GET /", "X-User", "d", "X-Tier", "trusted"), 429)
		r.advance(30 * time.Second)
		if got := r.admitted(100, suspect, "GET /"); window && got != 0 || !window && got != 5 {
			t.Errorf("half a period later %d came back, with a window %t", got, window)
		}
	}
}

func TestQuotasOnlyAlertWhileObservingAndOutliveAReload(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "q", Limit: 5, Per: time.Hour}), func(o *Options) { o.Policy.Enforce = schemas.Allow })
	if got := r.admitted(8, suspect, "GET /"); got != 8 || r.Stats().Alerts != 3 || len(r.send(suspect, "GET /").Header()["X-Ratelimit-Limit"]) > 0 {
		t.Errorf("%d of 8 passed, with %d alerts", got, r.Stats().Alerts)
	}
	policy := r.options.Policy
	policy.Enforce = schemas.Limit
	if err := r.Reload(policy); err != nil {
		t.Fatal(err)
	}
	r.expect("once enforced", r.send(suspect, "GET /"), 429)
}

func TestASoftLimitUsesTheDecisionsRateAndSparesAssets(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "shared", By: []Key{ByRoute}, Limit: 10_000, Per: time.Minute}))
	r.impose(suspect, schemas.Limit, func(d *schemas.Decision) { d.PerMinute = 30 })
	r.impose("192.0.2.1", schemas.Limit)
	assets := r.admitted(1000, suspect, "GET /app.js", "Referer", "http://example.com/")
	if pages, unrated := r.admitted(200, suspect, "GET /"), r.admitted(200, "192.0.2.1", "GET /"); pages != 30 || assets != 600 || unrated != 120 {
		t.Errorf("%d pages, %d assets, and %d pages without a rate", pages, assets, unrated)
	}
	r.impose("campaign:c", schemas.Limit, func(d *schemas.Decision) { d.PerMinute = 5 })
	if first, second := r.admitted(9, nth(1), "GET /"), r.admitted(9, nth(2), "GET /"); first != 5 || second != 5 {
		t.Errorf("a campaign's members got %d and %d", first, second)
	}
}

func TestTheOriginsOwnRateLimitHeadersWin(t *testing.T) {
	r := newRig(t, withQuotas(Quota{Name: "q", Limit: 5, Per: time.Hour}))
	r.handler = r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("X-RateLimit-Limit", "99")
		w.WriteHeader(http.StatusOK)
	}))
	if got := r.send(suspect, "GET /").Header().Values("X-RateLimit-Limit"); len(got) != 1 || got[0] != "99" {
		t.Errorf("got %v", got)
	}
}

func TestAVerifiedTokenNamesTheUser(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Policy.Identity.JWT = JWT{Secret: secret, Cookie: "session"} })
	r.impose("user:mallory", schemas.Ban)
	sign := func(key []byte) string {
		signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.HS256, Key: key}, nil)
		if err != nil {
			t.Fatal(err)
		}
		text, err := jwt.Signed(signer).Claims(jwt.Claims{Subject: "mallory", Expiry: jwt.NewNumericDate(start.Add(time.Minute))}).Serialize()
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	r.expect("a bearer token", r.send(suspect, "GET /", "Authorization", "bearer "+sign(secret)), 403)
	r.expect("a cookie", r.send(suspect, "GET /", "Cookie", "a=b; session="+sign(secret)), 403)
	r.expect("a forgery", r.send(suspect, "GET /", "Authorization", "Bearer "+sign(make([]byte, 32))), 200)
	r.advance(2 * time.Minute)
	r.expect("an expired token", r.send(suspect, "GET /", "Authorization", "Bearer "+sign(secret)), 200)
}

func TestFurtherSegmentsAfterAScriptDodgeNothing(t *testing.T) {
	login := Quota{Name: "login", Routes: []string{"/login.php"}, Limit: 4, Per: time.Hour, SkipAssets: true}
	for line, want := range map[string]int{"GET /login.php/x": 4, "GET /Login.PHP%2Fx/y": 4, "GET /login.php/x.css": 4, "GET /other.php/login.php": 10} {
		if got := newRig(t, withQuotas(login)).admitted(10, suspect, line, "Referer", "http://example.com/"); got != want {
			t.Errorf("%s passed %d times, want %d", line, got, want)
		}
	}
	costly := Quota{Name: "all", Limit: 10, Per: time.Hour, Costs: []Cost{{Route: "/login.php", Cost: 5}}}
	if got := newRig(t, withQuotas(costly)).admitted(10, suspect, "GET /login.php/x"); got != 2 {
		t.Errorf("at a cost of 5 it passed %d times, want 2", got)
	}
}
