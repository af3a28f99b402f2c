package enforcer

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/challengetest"
	"github.com/levee/levee/enforcer/internal/spoe"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

const loopback = "127.0.0.1"

func (r *rig) useHooks(gateways backstage.Gateways) {
	var err error
	if r.handler, err = r.Hooks(gateways); err != nil {
		r.t.Fatal(err)
	}
}

// original is what nginx, HAProxy and the Lua plugin set.
func original(peer, line string) []string {
	method, target, _ := strings.Cut(line, " ")
	return []string{realIP, peer, "X-Original-Method", method, "X-Original-URI", target, "X-Original-Host", "example.com"}
}

// viaGateway does what the gateway's contract says, and gives the answer that its client would see.
// Each check also carries other gateways' headers, as a client could send them.
func (r *rig) viaGateway(gateway, peer, line string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(line, " ")
	forgedAuth := []string{forwardedFor, "192.0.2.99", "X-Forwarded-Method", "PUT", "X-Forwarded-Uri", "/forged"}
	switch gateway {
	case "traefik", "caddy":
		return r.send(loopback, "GET /"+gateway+"?copied=query", slices.Concat(headers, original("192.0.2.99", "PUT /forged"),
			[]string{forwardedFor, "192.0.2.99, " + peer, "X-Forwarded-Method", method, "X-Forwarded-Uri", target, forwardedHost, "example.com"})...)
	case "envoy":
		return r.send(loopback, method+" /envoy"+target, slices.Concat(headers, forgedAuth, original(peer, "PUT /forged"))...)
	}
	headers = slices.Concat(headers, forgedAuth, original(peer, line))
	w := r.send(loopback, "GET /"+gateway, headers...)
	if gateway != "nginx" || w.Code == http.StatusOK {
		return w
	}
	if w.Code != http.StatusForbidden || w.Body.Len() > 0 {
		r.t.Fatalf("nginx cannot use %d with %q", w.Code, w.Body)
	}
	return r.send(loopback, "GET /nginx/refusal", append(headers, refusalHeader, w.Header().Get(refusalHeader))...)
}

func TestEachHookAllowsLimitsChallengesAndBans(t *testing.T) {
	for _, gateway := range []string{"nginx", "traefik", "caddy", "envoy", "lua"} {
		for logged, want := range map[bool]string{
			false: "allowed over_quota allowed banned challenged solved passed",
			true:  "over_quota banned challenged solved passed",
		} {
			r := newRig(t, withQuotas(Quota{Name: "q", Routes: []string{"/login"}, Methods: []string{"POST"}, Limit: 1, Per: time.Minute}))
			r.useHooks(backstage.Gateways{Logged: logged})
			r.impose("203.0.113.1", schemas.Limit)
			r.impose("203.0.113.2", schemas.Ban)
			r.impose(suspect, schemas.Challenge)
			if w := r.expect(gateway, r.viaGateway(gateway, "192.0.2.1", "POST /login", classHeader, "forged"), 200); w.Body.Len()+len(w.Header()) > 0 {
				t.Errorf("%s: allowed with %v %s", gateway, w.Header(), w.Body)
			}
			w := r.expect(gateway, r.viaGateway(gateway, "192.0.2.1", "POST //x/../login"), 429)
			if w.Header().Get("Retry-After") != "60" || w.Header().Get("X-RateLimit-Limit") != "1" || bodyOf(t, w)["quota_reset_at"] != "2026-05-04T10:01:00Z" {
				t.Errorf("%s: refused with %v %s", gateway, w.Header(), w.Body)
			}
			if class := r.viaGateway(gateway, "203.0.113.1", "GET /").Header().Get(classHeader); class != highRisk {
				t.Errorf("%s: a suspect's class is %q", gateway, class)
			}
			if code := bodyOf(t, r.expect(gateway, r.viaGateway(gateway, "203.0.113.2", "GET /"), 403))["error_code"]; code != "banned" {
				t.Errorf("%s: a ban is %v", gateway, code)
			}
			form := challengetest.Solve(t, r.viaGateway(gateway, suspect, "GET /page?a=b", browser...).Body.String())
			pass := r.withPass(r.send(loopback, "POST "+challengetest.VerifyPath, "Body", form.Encode(), forwardedFor, "192.0.2.99, "+suspect))
			r.expect(gateway, r.viaGateway(gateway, suspect, "GET /page?a=b", pass...), 200)
			events := r.reported()
			if got := outcomesOf(events); got != want || slices.ContainsFunc(events, func(e schemas.Event) bool {
				return e.Note != logged || e.Client.String() == "192.0.2.99" || e.Path == "/forged" || e.Gate == schemas.GateSolved && e.Client.String() != suspect
			}) {
				t.Errorf("%s, logged %t: %s, want %s, in %+v", gateway, logged, got, want, events)
			}
		}
	}
}

func TestHooksLookBehindTrustedProxies(t *testing.T) {
	r := newRig(t)
	r.useHooks(backstage.Gateways{})
	r.impose(suspect, schemas.Ban)
	r.expect("nginx", r.send(loopback, "GET /nginx", append(original(proxyAddr, "GET /"), forwardedFor, "192.0.2.1, "+suspect)...), 403)
	r.expect("Caddy", r.viaGateway("caddy", suspect+", "+proxyAddr, "GET /"), 403)
}

func TestHooksJudgeNothingThatTheyCannotTrust(t *testing.T) {
	r := newRig(t)
	r.useHooks(backstage.Gateways{Peers: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}})
	r.impose(suspect, schemas.Ban)
	check := original(suspect, "GET /")
	voucher := r.expect("a peer", r.send("10.0.0.1", "GET /nginx", check...), 403).Header().Get(refusalHeader)
	r.expect("a stranger", r.send(loopback, "GET /nginx", check...), 200)
	r.expect("no URI", r.send("10.0.0.1", "GET /nginx", check[:4]...), 200)
	if body := r.send(loopback, "GET /nginx/refusal", append(check, refusalHeader, voucher)...).Body.String(); body != "Forbidden\n" {
		t.Errorf("a stranger's voucher gave %s", body)
	}
	r.expect("nginx's own 403", r.send("10.0.0.1", "GET /nginx/refusal", check...), 403)
	// A gateway takes each of these for a URL under /.levee/, and passes it on with the client's headers.
	for _, path := range []string{"/.levee/../nginx", "/nginx/../.levee/x", "/envoy/../.levee/x", "/envoy/%2e%2e%2f%2Elevee/x", "/nginx/refusal/../../.levee/x"} {
		r.expect(path, r.send("10.0.0.1", "GET "+path, check...), 404)
	}
	if events, unread := r.reported(), r.Figures().UnreadChecks; len(events) != 1 || unread != 3 {
		t.Errorf("%d events and %d unread checks", len(events), unread)
	}
}

func TestHAProxyIsGivenAVoucherOrAClass(t *testing.T) {
	r := newRig(t)
	r.useHooks(backstage.Gateways{})
	r.impose(suspect, schemas.Ban)
	r.impose("192.0.2.1", schemas.Limit)
	check := func(peer, target string) spoe.Answer {
		return r.handler.(*hooks).checkSPOE(&spoe.Request{Peer: netip.MustParseAddr(peer), Method: "GET", Target: target})
	}
	if limited, ordinary := check("192.0.2.1", "/"), check("192.0.2.2", "/"); limited != (spoe.Answer{Class: highRisk}) || ordinary != (spoe.Answer{}) {
		t.Errorf("%+v and %+v", limited, ordinary)
	}
	for _, target := range []string{"/a", ""} {
		w := r.send(loopback, "POST /haproxy/refusal", append(original(suspect, "GET /a"), refusalHeader, check(suspect, target).Refusal)...)
		if body := bodyOf(t, w); body["error_code"] != "banned" || body["retry_after_ms"] != 3600e3 {
			t.Errorf("target %q: %s", target, w.Body)
		}
	}
}

func FuzzVoucher(f *testing.F) {
	f.Add("1:over_quota:c0ffee::0:10:0:2500000000:5000000000")
	f.Add("1:challenged:a%3Ab:0123456789abcdef:-9:0:0:0:0")
	r := newRig(f, func(o *Options) { o.Events = nil })
	r.useHooks(backstage.Gateways{})
	f.Fuzz(func(t *testing.T, voucher string) {
		w := r.send(loopback, "GET /nginx/refusal", append(original(suspect, "GET /"), refusalHeader, voucher)...)
		if w.Code != 403 && w.Code != 429 || r.Stats().Panics > 0 {
			t.Errorf("%q gave %d", voucher, w.Code)
		}
	})
}

func TestALoadBalancerCanProbeTheHooks(t *testing.T) {
	r := newRig(t)
	r.useHooks(backstage.Gateways{})
	r.impose(suspect, schemas.Ban)
	r.expect("a prober that is no peer", r.send("10.0.0.1", "GET /healthz"), 200)
	if events, unread := r.reported(), r.Figures().UnreadChecks; len(events) != 0 || unread != 0 {
		t.Errorf("the probe made %d events and %d unread checks", len(events), unread)
	}
	r.expect("a client's own /healthz", r.viaGateway("envoy", suspect, "GET /healthz"), 403)
}
