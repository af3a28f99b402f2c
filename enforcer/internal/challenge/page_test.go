package challenge

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func everyPage(c *Challenger, reference, target string) map[string]*httptest.ResponseRecorder {
	pages := map[string]*httptest.ResponseRecorder{"puzzle": httptest.NewRecorder(), "ban": httptest.NewRecorder(), "limit": httptest.NewRecorder(), "note": httptest.NewRecorder()}
	pages["busy"], pages["failing"] = httptest.NewRecorder(), httptest.NewRecorder()
	visit := Visit{Reference: reference, Target: target}
	now := start.In(time.FixedZone("", 5*3600))
	c.Puzzle(pages["puzzle"], visit, now)
	c.Banned(pages["ban"], Refusal{Reference: reference}, now)
	c.TooMany(pages["limit"], Refusal{Reference: reference}, now)
	c.Busy(pages["busy"], Refusal{Reference: reference}, now)
	c.Unavailable(pages["failing"], Refusal{Reference: reference}, now)
	c.Answer(pages["note"], httptest.NewRequest(http.MethodGet, landPath+"?ticket="+c.seal(c.issue(&visit, now)), nil), home, now)
	return pages
}

func TestEveryPageIsUncachedAndShowsItsDetails(t *testing.T) {
	statuses := map[string]int{"puzzle": 403, "ban": 403, "limit": 429, "note": 403, "busy": 503, "failing": 503}
	for name, page := range everyPage(newGate(t, Options{Contact: "help@example.com"}), someReference, "/") {
		for _, want := range []string{someReference, "2026-03-01 12:00:10 UTC", `href="mailto:help@example.com"`} {
			if !strings.Contains(page.Body.String(), want) {
				t.Errorf("the %s page lacks %s", name, want)
			}
		}
		policy := page.Header().Get("Content-Security-Policy")
		if page.Code != statuses[name] || page.Header().Get("Cache-Control") != "no-store" || page.Body.Len() > 10<<10 ||
			!strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || strings.Contains(policy, "http") {
			t.Errorf("the %s page has the status %d and the headers %v", name, page.Code, page.Header())
		}
	}
}

func TestTextStaysText(t *testing.T) {
	const markup = `"><img/src=x>`
	for _, contact := range []string{markup, "javascript:alert(1)", "https://example.com/" + markup} {
		for name, page := range everyPage(newGate(t, Options{Contact: contact}), markup, "/"+markup) {
			if body := page.Body.String(); strings.Contains(body, "<img") || strings.Contains(body, `href="javascript`) || !strings.Contains(body, "&lt;img") {
				t.Errorf("the %s page does not show %q as text", name, contact)
			}
		}
	}
}

func TestWaitsAreRoundedUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		time.Millisecond: "1 second", 90 * time.Second: "90 seconds", 121 * time.Second: "3 minutes", 24 * time.Hour: "24 hours", 49 * time.Hour: "3 days",
	} {
		if got := span(wait); got != want {
			t.Errorf("%v is %q, want %q", wait, got, want)
		}
	}
}

func TestBadOptionsAreNamed(t *testing.T) {
	for want, o := range map[string]Options{
		"needs at least 16":     {Retired: [][]byte{[]byte("short")}},
		"work is -1":            {Work: -1},
		"lifetime is 1s":        {PassLifetime: time.Second},
		"budget is -5":          {PassBudget: -5},
		"addresses is 1":        {PassAddresses: 1},
		"contact's length":      {Contact: strings.Repeat("x", 301)},
		"turnstile or hcaptcha": {Captcha: Captcha{SiteKey: "key"}},
		"site key and a secret": {Captcha: Captcha{Provider: "hcaptcha"}},
		"http or https":         {Captcha: Captcha{Provider: "hcaptcha", SiteKey: "key", Secret: "s", ScriptURL: "https://a;b/"}},
	} {
		o.Secret = secret
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// discard is a response that goes nowhere.
type discard http.Header

func (d discard) Header() http.Header       { return http.Header(d) }
func (discard) WriteHeader(int)             {}
func (discard) Write(b []byte) (int, error) { return len(b), nil }

func BenchmarkPage(b *testing.B) {
	c, visit := newGate(b, Options{Contact: "help@example.com"}), newVisitor(b).visit
	for name, write := range map[string]func(){
		"puzzle": func() { c.Puzzle(discard{}, visit, start) },
		"ban":    func() { c.Banned(discard{}, Refusal{Reference: someReference, RetryAfter: time.Hour}, start) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				write()
			}
		})
	}
}
