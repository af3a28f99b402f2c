//go:build linux

package gateways

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

// asked has what gateways like to decode, merge or drop.
const asked = "/caf%C3%A9/a%20b?q=one+two&empty=&next=%2F%3Fx%3D1"

func TestGateways(t *testing.T) {
	t.Parallel()
	for _, g := range gateways {
		t.Run(g.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.startGate(t)
			g.run(t, s)
			t.Run("pass", s.testPass)
			t.Run("the application's own refusals", s.testOwnRefusals)
			t.Run("quota", s.testQuota)
			t.Run("challenge", s.testChallenge)
			t.Run("ban", s.testBan)
			t.Run("traffic class", s.testClass)
			t.Run("forged address", s.testForgedAddress)
			t.Run("forged request", s.testForgedRequest)
			t.Run("odd requests", s.testOddRequests)
			if g.redirects {
				t.Run("internal redirects", s.testRedirects)
			}
			if !g.unlogged {
				t.Run("log", func(t *testing.T) { s.testLog(t, g.flags) })
			}
			if stats := s.gate.Stats(); backstage.Of(s.gate).Figures().UnreadChecks > 0 || stats.Panics > 0 {
				t.Errorf("the gate could not judge every check: %+v", stats)
			}
			s.stopGate()
			t.Run("the real levee, hung and down", s.testOutages)
		})
	}
}

func (s *site) testPass(t *testing.T) {
	client, form := s.newClient(), strings.Repeat("field=value&", 20_000)
	for line, body := range map[string]string{"GET " + asked: "", "POST /cart?x=1": form, "PUT /cart/7": "{}", "DELETE /cart/7": ""} {
		if a := s.send(client, line, "Body", body).passed(t); a.body != "app: "+line+" "+echo(body) {
			t.Errorf("%s with %d bytes came back as %v", line, len(body), a)
		}
	}
	s.send(client, "HEAD /").passed(t)
	s.send(client, "POST /cart", "Expect", "100-continue", "Body", form).passed(t)

	const requests = 30
	before := s.hookConnections.Load()
	for range requests {
		s.send(client, "GET /").passed(t)
	}
	if opened := s.hookConnections.Load() - before; opened > requests/3 {
		t.Errorf("%d checks took %d connections", requests, opened)
	}
}

func (s *site) testOwnRefusals(t *testing.T) {
	for _, status := range []int{401, 403, 429, 500} {
		a := s.send(s.newClient(), "POST /account", "Test-Status", strconv.Itoa(status), "Body", "x")
		if a.status != status || a.body != "app: POST /account x" || a.header.Get("WWW-Authenticate") != `Basic realm="app"` {
			t.Errorf("the application's %d became %v", status, a)
		}
	}
}

func (s *site) testQuota(t *testing.T) {
	client := s.newClient()
	for range quota {
		s.send(client, "GET /api/items").passed(t)
	}
	a := s.send(client, "GET /api/items?page=2").refused(t, http.StatusTooManyRequests, "application/json", `"error_code":"rate_limited"`)
	var body map[string]any
	check(t, json.Unmarshal([]byte(a.body), &body))
	for _, key := range []string{"retry_after_ms", "backoff_strategy", "backoff_base_ms", "backoff_cap_ms", "quota_reset_at", "reference", "contact"} {
		if body[key] == nil {
			t.Errorf("%s is missing from %s", key, a.body)
		}
	}
	retry, _ := strconv.Atoi(a.header.Get("Retry-After"))
	reset, _ := strconv.ParseInt(a.header.Get("X-RateLimit-Reset"), 10, 64)
	if retry < 1100 || retry > 1200 || reset < time.Now().Unix()+3500 ||
		a.header.Get("X-RateLimit-Limit") != strconv.Itoa(quota) || a.header.Get("X-RateLimit-Remaining") != "0" {
		t.Errorf("want a wait of 20 minutes on a quota of %d an hour, and got %v", quota, a.header)
	}
	s.send(client, "GET /api/items", navigation...).refused(t, http.StatusTooManyRequests, "text/html", "help@example.com")
	s.send(client, "HEAD /api/items").refused(t, http.StatusTooManyRequests, "application/json", "")
	s.send(s.newClient(), "GET /api/items").passed(t)

	s.send(client, "POST /login", "Body", "a=1").passed(t)
	s.send(client, "POST /login", "Body", strings.Repeat("a", 900_000)).refused(t, http.StatusTooManyRequests, "application/json", "rate_limited")
	s.send(client, "GET /login").passed(t)
}

func (s *site) testChallenge(t *testing.T) {
	client := s.impose(t, schemas.Challenge, s.newClient())
	a := s.send(client, "GET "+asked, navigation...).refused(t, http.StatusForbidden, "text/html", "data-ticket")
	if a.header.Get("Content-Security-Policy") == "" || !strings.Contains(a.body, "</script>") {
		t.Errorf("the puzzle is not whole: %v", a)
	}
	// A form and a frame cannot be given a puzzle, so they use up the allowance of 2.
	if a := s.send(client, "POST /cart", slices.Concat(navigation, []string{"Body", "n=1"})...).passed(t, "high-risk"); a.body != "app: POST /cart n=1" {
		t.Errorf("the form became %v", a)
	}
	s.send(client, "GET /", slices.Concat(navigation, []string{"Sec-Fetch-Dest", "iframe"})...).passed(t, "high-risk")
	for _, header := range [][]string{
		{"X-Requested-With", "XMLHttpRequest"}, {"Git-Protocol", "version=2"}, {"Sec-Purpose", "prefetch"}, {"Purpose", "prefetch"},
		{"X-Moz", "prefetch"}, {"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="},
	} {
		s.send(client, "GET /", slices.Concat(navigation, header)...).refused(t, http.StatusTooManyRequests, "text/html", "help@example.com")
	}
	s.send(client, "GET /feed.xml").refused(t, http.StatusTooManyRequests, "application/json", "challenge_required")

	// A CAPTCHA's token can outgrow a gateway's buffer.
	a = s.try(client, "POST /.levee/challenge/verify", "Content-Type", "application/x-www-form-urlencoded", "Body", "ticket="+strings.Repeat("x", 20_000))
	a.refused(t, http.StatusBadRequest, "text/html", "help@example.com")
}

func (s *site) testBan(t *testing.T) {
	client := s.impose(t, schemas.Ban, s.newClient())
	s.send(client, "GET "+asked, navigation...).refused(t, http.StatusForbidden, "text/html", "help@example.com")
	s.send(client, "GET /").banned(t)
	s.send(client, "POST /cart", "Body", "n=1").banned(t)
	s.gate.Lift("c0ffee" + client)
	s.send(client, "GET /").passed(t)
}

// forgedClass has every spelling that an application could take for the header.
var forgedClass = []string{"X-Traffic-Class", "a", "x-traffic-class", "b", "X_Traffic_Class", "c", "x-traffic_class", "d", "X_TRAFFIC-CLASS", "e"}

func (s *site) testClass(t *testing.T) {
	suspect := s.impose(t, schemas.Limit, s.newClient())
	s.send(suspect, "GET /").passed(t, "high-risk")
	s.send(suspect, "GET /", forgedClass...).passed(t, "high-risk")
	s.send(suspect, "GET /", "Connection", "keep-alive, X-Traffic-Class").passed(t, "high-risk")
	s.send(s.newClient(), "GET /", forgedClass...).passed(t)
}

func (s *site) testRedirects(t *testing.T) {
	php, client := []string{"Host", "php." + host}, s.newClient()
	for range quota {
		s.try(client, "GET /api/items", php...).passed(t)
	}
	s.try(client, "GET /api/items", php...).refused(t, http.StatusTooManyRequests, "application/json", "rate_limited")
	s.try(s.impose(t, schemas.Limit, s.newClient()), "GET /", php...).passed(t, "high-risk")
	if a := s.try(client, "GET /closed", php...); a.status != http.StatusForbidden || !strings.Contains(a.body, "nginx") {
		t.Errorf("nginx's own 403 became %v", a)
	}
	upload, banned := slices.Concat(php, []string{"Body", strings.Repeat("x", 2<<20)}), s.impose(t, schemas.Ban, s.newClient())
	s.try(client, "PUT /upload", upload...).passed(t)
	s.try(banned, "PUT /upload", upload...).banned(t)
	if a := s.try(banned, "GET /lenient", php...); a.served || a.status != http.StatusForbidden {
		t.Errorf("an error_page undid a ban: %v", a)
	}
}
