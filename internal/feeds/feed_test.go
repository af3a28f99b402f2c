package feeds

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/internal/certs"
	"github.com/levee/levee/internal/certs/certstest"
)

// rig is a feed with a clock, and its publisher on TLS.
type rig struct {
	*Feed
	t       *testing.T
	dir     string
	clock   time.Time
	terms   Settings
	server  *httptest.Server
	handler atomic.Pointer[http.HandlerFunc]
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T, secure ...func(*rig, *tls.Config)) *rig {
	r := &rig{t: t, dir: t.TempDir(), clock: start}
	certstest.Write(t, r.path("server.pem"), r.path("server.key"))
	r.server = r.listen(func(w http.ResponseWriter, request *http.Request) { (*r.handler.Load())(w, request) }, secure...)
	r.terms = Settings{CopyFile: r.path("feeds/copy"), Source: Source{URL: r.server.URL + "/SECRET/list?key=SECRET", CAFile: r.path("server.pem")}}
	r.restart()
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) listen(handler http.HandlerFunc, secure ...func(*rig, *tls.Config)) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	pair, err := certs.Client("", r.path("server.pem"), r.path("server.key"))
	check(r.t, err)
	server.TLS, server.Config.ErrorLog = pair, log.New(io.Discard, "", 0)
	for _, change := range secure {
		change(r, server.TLS)
	}
	server.StartTLS()
	r.t.Cleanup(server.Close)
	return server
}

func (r *rig) restart() (wait time.Duration) {
	r.Feed = New(r.terms, func() time.Time { return r.clock }, func(_, _ *State) {})
	return r.recall()
}

func (r *rig) serve(handler http.HandlerFunc) error {
	r.handler.Store(&handler)
	return r.Refresh(r.t.Context(), false)
}

func (r *rig) publish(text string) error {
	return r.serve(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) })
}

func (r *rig) wantListed(want bool) {
	r.t.Helper()
	if _, got := r.Lookup(netip.MustParseAddr("2001:db8::1"), r.clock); got != want {
		r.t.Fatalf("listed: %t, want %t, in %+v", got, want, r.State())
	}
}

func raw(answer string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(conn, answer)
		conn.Close()
	}
}

func TestRefreshesAreConditional(t *testing.T) {
	for header, value := range map[string]string{"ETag": `"v1"`, "Last-Modified": "Wed, 13 Mar 2030 12:00:00 GMT"} {
		r := newRig(t)
		var bodies atomic.Int64
		handler := func(w http.ResponseWriter, request *http.Request) {
			if request.Header.Get("If-None-Match")+request.Header.Get("If-Modified-Since") == value {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			bodies.Add(1)
			w.Header().Set(header, value)
			fmt.Fprint(w, many(3))
		}
		for range 3 {
			check(t, r.serve(handler))
			r.clock = r.clock.Add(23 * time.Hour)
			r.restart()
			r.wantListed(true)
		}
		// Other settings read the same bytes otherwise.
		r.terms.Score = 40
		r.Configure(r.terms)
		if check(t, r.serve(handler)); bodies.Load() != 2 || !strings.HasSuffix(spell(r.State().List), "=40") {
			t.Errorf("%s: %d bodies gave %s", header, bodies.Load(), spell(r.State().List))
		}
	}
}

func TestABrokenSourceKeepsTheLastGoodListUntilItIsStale(t *testing.T) {
	r := newRig(t)
	check(t, r.publish(many(3)))
	var askedInClear atomic.Bool
	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { askedInClear.Store(true) }))
	defer plain.Close()
	for _, c := range []struct {
		want    string
		handler http.HandlerFunc
	}{
		{"answered 404", http.NotFound},
		{"answered 304", raw("HTTP/1.1 304 Not Modified\r\n\r\n")},
		{"web page", raw("HTTP/1.0 200 OK\r\n\r\n<p>SECRET\n")},
		{"cut short", raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n192.0.2.1\n")},
		{"cut short", raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\na\r\n192.0.2.1\n\r\n")},
		{"cut short", raw("HTTP/1.0 200 OK\r\n\r\n192.0.2.1")},
		{"larger than 64 MiB", raw("HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n")},
		{"larger than 64 MiB", raw("HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + strings.Repeat(gzipped(strings.Repeat("\n", 1<<20)), 70))},
		{"not valid HTTP", raw("SECRET\r\n\r\n")},
		{"not valid HTTP", raw("HTTP/1.1 302 Found\r\nLocation: /%zz?key=SECRET\r\n\r\n")},
		{"not https", http.RedirectHandler(plain.URL, http.StatusFound).ServeHTTP},
		{"more than 5 times", http.RedirectHandler("/again", http.StatusFound).ServeHTTP},
	} {
		if err := r.serve(c.handler); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") || askedInClear.Load() {
			t.Errorf("got %v, want %q", err, c.want)
		}
		r.wantListed(true)
	}
	r.server.Close()
	if r.clock = start.Add(time.Minute); r.restart() != 4*time.Minute {
		t.Error("a restart would not wait until the refresh is due")
	}
	if err := r.publish(""); !IsUnfetched(err) || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("a server that is down gives %v", err)
	}
	r.wantListed(true)
	r.clock = start.Add(24 * time.Hour)
	r.wantListed(false)
	r.restart()
	r.wantListed(false)
}

func TestACopyIsRecalledOnlyIfWholeAndOfTheSameSource(t *testing.T) {
	r := newRig(t)
	check(t, r.publish(many(3)))
	saved, err := os.ReadFile(r.terms.CopyFile)
	if check(t, err); strings.Contains(string(saved), "SECRET") {
		t.Errorf("the copy holds the URL: %s", saved)
	}
	r.terms.URL += "-renewed"
	if r.restart() != 0 {
		t.Error("another query would wait")
	}
	r.wantListed(true)
	check(t, os.WriteFile(r.terms.CopyFile, saved[:len(saved)-1], 0o600))
	r.restart()
	r.wantListed(false)
	check(t, r.publish(many(3)))
	r.terms.URL = r.server.URL + "/other"
	r.restart()
	r.wantListed(false)
}

func TestASuddenChangeWaits(t *testing.T) {
	for _, c := range []struct {
		want, text string
		settles    bool
	}{
		{"is empty", "# none\n", true},
		{"shrunk from 100 entries to 49", many(49), true},
		{"ends within a line", strings.TrimSuffix(many(90), "\n"), true},
		{"swollen to 1101 entries", many(1101), false},
		{"IPv4 addresses", many(100) + "198.48.0.0/12\n", false},
		{"IPv6 /64s", many(100) + "3fff::/20\n", false},
	} {
		r := newRig(t)
		check(t, r.publish(many(100)))
		wantError(t, r.publish(c.text), c.want)
		// A good list in between begins the hour anew.
		r.clock = r.clock.Add(settleTime)
		check(t, r.publish(many(100)))
		wantError(t, r.publish(c.text), c.want)
		r.clock = r.clock.Add(settleTime - time.Second)
		if wantError(t, r.publish(c.text), c.want); r.State().List.Size.Entries != 100 {
			t.Errorf("%s: the last good list is gone", c.want)
		}
		r.clock = r.clock.Add(time.Second)
		if err := r.publish(c.text); (err == nil) != c.settles {
			t.Errorf("%s: after an hour: %v", c.want, err)
		}
		if check(t, r.Refresh(t.Context(), true)); r.State().List.Size != mustParse(t, c.text).Size {
			t.Errorf("%s: it was not accepted", c.want)
		}
	}
}

func TestOrdinaryChangesAndARecoveryNeedNobody(t *testing.T) {
	r := newRig(t)
	for _, count := range []int{5, 1, 900, 3000, 1500} {
		check(t, r.publish(many(count)))
	}
	wantError(t, r.publish(""), "is empty")
	check(t, r.Refresh(t.Context(), true))
	r.restart()
	check(t, r.publish(many(3000)))
}

func TestMutualTLSAndATokenThatStaysWithItsHost(t *testing.T) {
	r := newRig(t, func(r *rig, server *tls.Config) {
		server.ClientAuth, server.ClientCAs = tls.RequireAndVerifyClientCert, certstest.Write(t, r.path("client.pem"), r.path("client.key")).RootCAs
	})
	mirror := r.listen(func(w http.ResponseWriter, request *http.Request) {
		if !strings.Contains(fmt.Sprint(request.Header), "SECRET") {
			fmt.Fprint(w, many(1))
		}
	})
	handler := func(w http.ResponseWriter, request *http.Request) {
		if request.Header.Get("Key") == "SECRET" {
			http.Redirect(w, request, mirror.URL, http.StatusFound)
		}
	}
	if err := r.serve(handler); !IsUnfetched(err) {
		t.Fatalf("without a certificate: %v", err)
	}
	r.terms.CertFile, r.terms.KeyFile, r.terms.Header, r.terms.Token = r.path("client.pem"), r.path("client.key"), "Key", "SECRET"
	r.restart()
	check(t, r.serve(handler))
	r.wantListed(true)
	r.terms.CAFile = r.path("client.pem")
	r.restart()
	wantError(t, r.serve(handler), "failed to verify certificate")
}

func TestAFeedRefreshesByItself(t *testing.T) {
	r, sizes := newRig(t), make(chan int)
	var asked atomic.Int64
	r.handler.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, many(int(asked.Add(1)))) })))
	r.terms.Every = time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		defer close(sizes)
		New(r.terms, time.Now, func(_, _ *State) { sizes <- int(asked.Load()) }).Run(ctx)
	}()
	for size := range sizes {
		if size == 3 {
			cancel()
		}
	}
	if r.restart(); r.State().List == nil || r.State().List.Size.Entries < 3 {
		t.Errorf("three refreshes left %+v", r.State())
	}
}

func TestTheWaitAfterAFailure(t *testing.T) {
	r := newRig(t)
	r.terms.Every = time.Hour
	for answer, want := range map[string]time.Duration{
		"503 Away": 5 * time.Minute, "429 Slow": time.Hour, "429 Slow\r\nRetry-After: 7200": 2 * time.Hour, "200 OK": time.Hour,
	} {
		if got := r.terms.waitAfter(r.serve(raw("HTTP/1.0 " + answer + "\r\n\r\n"))); got != want {
			t.Errorf("%q waits %s, want %s", answer, got, want)
		}
	}
}

func TestAFileAgesOnlyIfToldTo(t *testing.T) {
	r := newRig(t)
	r.terms.Source = Source{File: r.path("list")}
	check(t, os.WriteFile(r.terms.File, []byte(many(1)), 0o600))
	check(t, touchCopy(r.terms.File, start.Add(-48*time.Hour)))
	for maxAge, want := range map[time.Duration]bool{0: true, 47 * time.Hour: false, 49 * time.Hour: true} {
		r.terms.MaxAge = maxAge
		r.Configure(r.terms)
		check(t, r.Refresh(t.Context(), false))
		r.wantListed(want)
	}
	_, err := (&Source{File: r.dir}).Read(t.Context(), start)
	wantError(t, err, "not a regular file")
}

func TestAListThatLosesItsScoresWaitsForAPerson(t *testing.T) {
	r := newRig(t)
	check(t, r.publish("ip,score\n192.0.2.1,10\n"))
	for range 2 {
		wantError(t, r.publish("ip,grade\n192.0.2.1,low\n"), "lost its scores")
		r.clock = r.clock.Add(settleTime)
	}
	check(t, r.Refresh(t.Context(), true))
}
