package enforcer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/challengetest"
	"github.com/levee/levee/schemas"
)

const (
	proxyAddr = "198.51.100.10"
	suspect   = "203.0.113.7"
	firefox   = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
)

var (
	start  = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)
	secret = []byte("a secret of thirty-two bytes....")
	// browser is the headers of a person's navigation.
	browser = []string{"Accept", "text/html,application/xhtml+xml,*/*;q=0.8", "User-Agent", firefox, "Upgrade-Insecure-Requests", "1"}
)

// rig is a gate with a clock, in front of an origin that echoes the traffic class.
type rig struct {
	controls
	t        testing.TB
	handler  http.Handler
	elapsed  atomic.Int64
	served   atomic.Int64
	mayPanic bool

	mu     sync.Mutex
	events []schemas.Event
}

func newRig(t testing.TB, changes ...func(*Options)) *rig {
	t.Helper()
	r := &rig{t: t}
	options := Options{
		Secret: secret, Logger: slog.New(slog.DiscardHandler), MaxKeys: 1 << 15,
		Now: func() time.Time { return start.Add(time.Duration(r.elapsed.Load())) },
		Events: func(_ context.Context, batch []schemas.Event) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.events = append(r.events, batch...)
			return nil
		},
		Policy: Policy{
			Enforce: schemas.Ban, TrustedProxies: []netip.Prefix{netip.MustParsePrefix(proxyAddr + "/32")},
			Contact: "help@example.com", Challenge: Challenge{Work: 1000},
			Identity: Identity{
				Headers:           Fields{User: "x-user", Device: "X-Device", Tenant: "X-Tenant", Tier: "X-Tier", ClientVersion: "X-Version"},
				MessageTypeHeader: "X-Message",
			},
		},
	}
	for _, change := range changes {
		change(&options)
	}
	var err error
	if r.Gate, err = New(options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// The gate fails open, so a panic of its own would otherwise go unseen.
		if r.Close(); r.counters.panics.Load() > 0 && !r.mayPanic {
			t.Error("the gate panicked")
		}
	})
	r.handler = r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.served.Add(1)
		fmt.Fprint(w, request.Method+" "+request.Header.Get(classHeader))
	}))
	return r
}

func withQuotas(quotas ...Quota) func(*Options) {
	return func(o *Options) { o.Policy.Quotas = quotas }
}

func (r *rig) advance(d time.Duration) { r.elapsed.Add(int64(d)) }

// impose puts a decision in force for an hour.
func (r *rig) impose(who string, action schemas.Action, changes ...func(*schemas.Decision)) *schemas.Decision {
	r.t.Helper()
	subject, err := schemas.ParseSubject(who)
	if err != nil {
		r.t.Fatal(err)
	}
	now := r.options.Now()
	d := &schemas.Decision{ID: "c0ffee " + action.String() + who, Site: defaultSite, Subject: subject, Action: action, Start: now, Expires: now.Add(time.Hour)}
	for _, change := range changes {
		change(d)
	}
	r.Put(d)
	return d
}

// newRequest takes a line such as "POST /login", and names and values of headers. The header Body is the body.
func newRequest(peer, line string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	request := httptest.NewRequest(method, target, nil)
	request.RemoteAddr = net.JoinHostPort(peer, "1234")
	for pair := range slices.Chunk(headers, 2) {
		switch pair[0] {
		case "Host":
			request.Host = pair[1]
		case "Body":
			request.Body = io.NopCloser(strings.NewReader(pair[1]))
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		default:
			request.Header.Add(pair[0], pair[1])
		}
	}
	return request
}

func (r *rig) send(peer, line string, headers ...string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r.handler.ServeHTTP(w, newRequest(peer, line, headers...))
	return w
}

// via sends through the trusted proxy.
func (r *rig) via(client, line string, headers ...string) *httptest.ResponseRecorder {
	return r.send(proxyAddr, line, append([]string{forwardedFor, client}, headers...)...)
}

func (r *rig) expect(why string, w *httptest.ResponseRecorder, status int) *httptest.ResponseRecorder {
	r.t.Helper()
	if w.Code != status {
		r.t.Fatalf("%s: status %d, want %d: %.200s", why, w.Code, status, w.Body)
	}
	return w
}

// admitted counts the requests, out of so many at one instant, that are let through.
func (r *rig) admitted(tries int, client, line string, headers ...string) (count int) {
	for range tries {
		if r.via(client, line, headers...).Code == http.StatusOK {
			count++
		}
	}
	return count
}

func (r *rig) puzzle(client, target string) string {
	r.t.Helper()
	page := r.expect("a puzzle", r.send(client, "GET "+target, browser...), http.StatusForbidden).Body.String()
	challengetest.Terms(r.t, page)
	return page
}

func (r *rig) answer(client, form string) *httptest.ResponseRecorder {
	return r.send(client, "POST "+challengetest.VerifyPath, "Body", form)
}

// withPass gives a browser's headers with the cookie that an answer set.
func (r *rig) withPass(w *httptest.ResponseRecorder) []string {
	r.t.Helper()
	cookie, _, _ := strings.Cut(r.expect("an answer", w, http.StatusSeeOther).Header().Get("Set-Cookie"), ";")
	r.advance(time.Second)
	return slices.Concat(browser, []string{"Cookie", cookie})
}

func (r *rig) earnPass(client string) []string {
	r.t.Helper()
	return r.withPass(r.answer(client, challengetest.Solve(r.t, r.puzzle(client, "/")).Encode()))
}

// reported closes the gate, and gives all its events.
func (r *rig) reported() []schemas.Event {
	r.Close()
	return r.events
}

func outcomesOf(events []schemas.Event) string {
	var names []string
	for _, e := range events {
		names = append(names, string(e.Gate))
	}
	return strings.Join(names, " ")
}

func bodyOf(t testing.TB, w *httptest.ResponseRecorder) (body map[string]any) {
	t.Helper()
	if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil {
		t.Fatalf("%v in %.200s", err, w.Body)
	}
	return body
}

func nth(n int) string {
	return netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, byte(n >> 8), byte(n), 15: 1}).String()
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// background runs a server until the test ends.
func background(t testing.TB, serve func(context.Context, net.Listener) error) (address string) {
	listener, done := listen(t), make(chan error)
	go func() { done <- serve(t.Context(), listener) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return listener.Addr().String()
}

func (r *rig) serve(handler http.Handler, options Server) (address string) {
	return background(r.t, func(ctx context.Context, l net.Listener) error { return r.Serve(ctx, l, handler, options) })
}
