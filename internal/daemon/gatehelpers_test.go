package daemon

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"regexp"
	"testing"

	"github.com/levee/levee/internal/config"
)

const (
	aBrowser       = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
	behindLoopback = "enforce: ban\ntrusted_proxies: [127.0.0.1/32]\n"
)

// adjust lays a change over the rig's settings, as a flag would.
func (r *rig) adjust(change func(*config.Config)) *rig {
	load := r.options.Reload
	r.options.Reload = func() (config.Config, error) {
		settings, err := load()
		change(&settings)
		return settings, err
	}
	return r
}

func (r *rig) withoutLog() *rig { return r.adjust(func(c *config.Config) { c.Sources.Tail = nil }) }

// asProxy puts the rig in front of a site that answers everything with 200.
func (r *rig) asProxy() *rig {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the site") }))
	r.t.Cleanup(site.Close)
	r.options.Own = []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.IPv6Loopback()}
	return r.adjust(func(c *config.Config) { c.Gate.Listen, c.Gate.Upstream = "127.0.0.1:0", site.URL })
}

// visit is a request to the gate. Without from, the client is loopback itself.
type visit struct{ from, method, path, agent string }

type outcome struct {
	status    int
	body      string
	reference string
}

var referencePattern = regexp.MustCompile(`\b[0-9A-Z]{4}-[0-9A-Z]{4}-[0-9A-Z]{4}\b`)

func (r *rig) visit(v visit) outcome {
	r.t.Helper()
	request, err := http.NewRequestWithContext(r.t.Context(), v.method, "http://"+r.daemon.gate.listener.Addr().String()+v.path, nil)
	check(r.t, err)
	if request.Header.Set("User-Agent", v.agent); v.from != "" {
		request.Header.Set("X-Forwarded-For", v.from)
	}
	if v.agent == aBrowser {
		request.Header.Set("Accept", "text/html")
	}
	status, body := r.send(request)
	return outcome{status, body, referencePattern.FindString(body)}
}

func (r *rig) wantVisit(v visit, status int) outcome {
	r.t.Helper()
	got := r.visit(v)
	if got.status != status {
		r.t.Fatalf("%+v got %d, want %d: %.300s", v, got.status, status, got.body)
	}
	return got
}

// settle waits until the core has had the events of all requests so far.
func (r *rig) settle() {
	r.t.Helper()
	r.until("the gate's events are counted", func() bool {
		status := r.status()
		// The core's count includes the lines of logs, so it cannot tell by itself.
		return min(status.Events, status.Gate.EventsSent) >= status.Gate.Requests()
	})
}

func page(from string) visit { return visit{from, http.MethodGet, "/", aBrowser} }

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	if t.Helper(); got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}
