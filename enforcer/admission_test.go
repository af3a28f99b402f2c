package enforcer

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

var loginFirst = []Priority{{Name: "login", Level: "high", Routes: []string{"/login/**"}, Methods: []string{"POST"}}}

// newAdmissionRig runs on the clock of a synctest bubble. Its origin takes an hour over /hang.
func newAdmissionRig(t *testing.T, terms Admission, origin http.HandlerFunc, changes ...func(*Options)) *rig {
	r := newRig(t, append(changes, func(o *Options) { o.Now, o.Policy.Admission = time.Now, terms })...)
	r.handler = r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if r.served.Add(1); request.URL.Path == "/hang" {
			awaitTurn(t.Context(), nil, time.Hour)
		} else if origin != nil {
			origin(w, request)
		}
	}))
	return r
}

// begin runs a request until it blocks.
func (r *rig) begin(request *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	go r.handler.ServeHTTP(w, request)
	synctest.Wait()
	return w
}

func (r *rig) hang() { r.begin(newRequest(nth(999), "GET /hang")) }

func TestExcessIsShedAndReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdmissionRig(t, Admission{InFlight: 1, Waiting: 1, Priorities: loginFirst}, nil)
		r.hang()
		began, waiter, waits := time.Now(), r.begin(newRequest(nth(1), "GET /")), map[string]bool{}
		for i := range 200 {
			waits[r.expect("a full queue", r.send(nth(i+2), "GET /"), http.StatusServiceUnavailable).Header().Get("Retry-After")] = true
		}
		r.expect("a log-in", r.send(nth(1), "POST /login"), http.StatusOK)
		if len(waits) != 5 || time.Since(began) != 0 {
			t.Errorf("refusals took %s, and had the waits %v", time.Since(began), waits)
		}
		time.Sleep(time.Second)
		if synctest.Wait(); bodyOf(t, waiter)["error_code"] != "overloaded" {
			t.Errorf("at its deadline the waiter got %s", waiter.Body)
		}
		leaving, leave := context.WithCancel(t.Context())
		r.begin(newRequest(nth(1), "GET /").WithContext(leaving))
		leave()
		synctest.Wait()
		s := r.Stats().Admission
		if got := fmt.Sprint(s.InFlight, s.Waiting, s.Shedding, s.Reasons); got != "1 0 true map[client_left:1 displaced:0 queue_full:200 retry_budget:0 timed_out:1]" {
			t.Errorf("the stats are %s", got)
		}
		time.Sleep(2 * time.Hour)
		r.expect("afterwards", r.send(nth(1), "GET /"), http.StatusOK)
		var notices strings.Builder
		for _, e := range r.reported() {
			notices.WriteString(e.Notice.Rule)
		}
		if notices.String() != "admission.sheddingadmission.recovered" || r.Stats().Outcomes[schemas.GateShed] != 202 {
			t.Errorf("the notices are %s, and the outcomes %v", notices.String(), r.Stats().Outcomes)
		}
	})
}

func TestRequestsFindTheirLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const crawler, visitor = "192.0.2.66", "192.0.2.1"
		r := newAdmissionRig(t, Admission{InFlight: 1, Priorities: append([]Priority{
			{Name: "polls", Level: "bypass", Routes: []string{"/poll"}},
			{Name: "exports", Level: "low", Routes: []string{"/export/**"}},
			{Name: "gold", Level: "high", Tiers: []string{"enterprise"}, Sites: []string{"shop"}},
		}, loginFirst...)}, nil, func(o *Options) {
			o.Policy.Sites = []Site{{Name: "shop", Hosts: []string{"shop.example"}}}
			o.Policy.IsCrawler = func(addr netip.Addr) bool { return addr.String() == crawler }
		})
		r.impose(suspect, schemas.Limit)
		for _, c := range [][]string{
			{"login", visitor, "POST /login"}, {"default", visitor, "GET /login"}, {"default", visitor, "POST /login/../search"},
			{"exports", visitor, "GET /a/../export"}, {"exports", visitor, "GET /export/../a"}, {"", suspect, "GET /poll"},
			{"suspects", suspect, "POST /login"}, {"crawlers", crawler, "POST /login"},
			{"gold", visitor, "GET /", "Host", "shop.example", "X-Tier", "enterprise"},
			{"default", visitor, "GET /", "X-Tier", "enterprise"}, {"default", visitor, "GET /", "Host", "shop.example"},
		} {
			before, got := r.Stats().Admission.Admitted, ""
			r.expect(c[2], r.via(c[1], c[2], c[3:]...), http.StatusOK)
			for line, count := range r.Stats().Admission.Admitted {
				got += strings.Repeat(line, int(count-before[line]))
			}
			if got != c[0] {
				t.Errorf("%q went to %q", c, got)
			}
		}
	})
}

func TestNothingIsShedWhileObservingOrPaused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		observing := newAdmissionRig(t, Admission{InFlight: 1}, nil, func(o *Options) { o.Policy.Enforce = schemas.Allow })
		paused := newAdmissionRig(t, Admission{InFlight: 1}, nil)
		paused.SetPause(control.Pause{Paused: true})
		for _, r := range []*rig{observing, paused} {
			r.expect("alone", r.send(nth(1), "GET /"), http.StatusOK)
			r.hang()
			r.expect("beyond the cap", r.send(nth(1), "GET /"), http.StatusOK)
			if s := r.Stats().Admission; s.Unenforced != 1 || s.InFlight != 1 {
				t.Errorf("the stats are %+v", s)
			}
		}
	})
}

func TestAReloadKeepsThePlacesAndTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdmissionRig(t, Admission{InFlight: 1}, nil)
		for range 4 {
			r.hang()
		}
		for _, step := range [][2]int{{1, 1}, {3, 3}, {-1, 3}, {0, 4}} {
			err := r.Reload(Policy{Enforce: schemas.Ban, Admission: Admission{InFlight: step[0]}})
			if synctest.Wait(); (err != nil) != (step[0] < 0) || r.served.Load() != int64(step[1]) {
				t.Errorf("with %d places %d are served: %v", step[0], r.served.Load(), err)
			}
		}
	})
}

// stuckWriter is a client that reads nothing.
type stuckWriter struct {
	http.ResponseWriter
	ctx context.Context
}

func (w stuckWriter) Write([]byte) (int, error) { <-w.ctx.Done(); return 0, io.ErrClosedPipe }

func TestStreamsSlowReadersAndPanicsHoldNoPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdmissionRig(t, Admission{InFlight: 1}, func(w http.ResponseWriter, request *http.Request) {
			switch request.URL.Path {
			case "/events":
				w.(http.Flusher).Flush()
				<-t.Context().Done()
			case "/panic":
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, "page")
		})
		r.begin(newRequest(nth(1), "GET /events"))
		go r.handler.ServeHTTP(stuckWriter{httptest.NewRecorder(), t.Context()}, newRequest(nth(2), "GET /"))
		synctest.Wait()
		func() {
			defer func() { _ = recover() }()
			r.send(nth(3), "GET /panic")
		}()
		if r.expect("after them", r.send(nth(4), "GET /"), http.StatusOK); r.served.Load() != 4 {
			t.Errorf("%d were served", r.served.Load())
		}
	})
}

func TestSlowUploadsHoldNoPlaceAndDoNotBreakTheCap(t *testing.T) {
	for _, length := range []int64{8, -1, maxReadAhead + 1} {
		synctest.Test(t, func(t *testing.T) {
			var answered atomic.Bool
			r := newAdmissionRig(t, Admission{InFlight: 1}, func(w http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body)
				time.Sleep(500 * time.Millisecond)
				answered.Store(len(body) > 0)
				_, _ = w.Write(body)
			})
			text, request := strings.Repeat("x", int(max(length, 8))), newRequest(nth(1), "POST /")
			body, client := io.Pipe()
			request.Body, request.ContentLength = body, length
			w := r.begin(request)
			fmt.Fprint(client, text[:4])
			r.expect("beside an upload", r.send(nth(2), "GET /"), http.StatusOK)
			r.begin(newRequest(nth(3), "GET /"))
			fmt.Fprint(client, text[4:])
			client.Close()
			time.Sleep(999 * time.Millisecond)
			if synctest.Wait(); answered.Load() {
				t.Errorf("length %d: the upload was worked on beside another request", length)
			}
			time.Sleep(time.Millisecond)
			if synctest.Wait(); w.Body.String() != text || r.Stats().Admission.InFlight != 0 {
				t.Errorf("length %d: got %.80q with %+v", length, w.Body, r.Stats().Admission)
			}
		})
	}
}

func TestTheLastGoodAnswerOrAFallbackStandsIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const office = "192.0.2.9"
		r := newAdmissionRig(t, Admission{
			InFlight: 1, LastGood: LastGood{Routes: []string{"/items/*"}},
			Fallbacks: []Fallback{{Routes: []string{"/items/**"}, Status: http.StatusAccepted, ContentType: "application/json", Body: []byte("[]")}},
		}, func(w http.ResponseWriter, request *http.Request) {
			if w.Header().Set("Content-Type", "text/csv"); request.URL.Path == "/items/office" {
				w.Header().Set("Cache-Control", "public")
			}
			if fmt.Fprint(w, request.URL.Path); request.URL.Path == "/items/cut" {
				panic(http.ErrAbortHandler)
			}
		}, func(o *Options) {
			o.Policy.Allow = []schemas.Subject{schemas.AddressSubject(netip.MustParseAddr(office))}
		})
		r.impose(suspect, schemas.Limit)
		for _, c := range [][]string{
			{nth(1), "GET /items/1"}, {nth(1), "GET /items/a/b"}, {nth(1), "GET /items/user", "X-User", "ann"}, {office, "GET /items/office"},
			{suspect, "GET /items/suspect"}, {nth(1), "GET /items/changed"}, {nth(1), "PUT /items/changed"}, {nth(1), "HEAD /items/head"}, {nth(1), "GET /items/cut"},
		} {
			func() {
				defer func() { _ = recover() }()
				r.via(c[0], c[1], c[2:]...)
			}()
		}
		time.Sleep(time.Minute)
		r.hang()
		w := r.expect("a kept page", r.via(nth(2), "GET /items/1"), http.StatusOK)
		if h := w.Header(); w.Body.String() != "/items/1" || h.Get("Age") != "61" || h.Get("Content-Type") != "text/csv" || h.Get("Cache-Control") != "no-store" {
			t.Errorf("got %q with %v", w.Body, h)
		}
		others := []string{"a/b", "user", "office", "suspect", "changed", "head", "cut"}
		for _, name := range others {
			if w := r.expect(name, r.via(nth(2), "GET /items/"+name), http.StatusAccepted); w.Body.String() != "[]" || w.Header().Get("Retry-After") == "" {
				t.Errorf("%s: got %q with %v", name, w.Body, w.Header())
			}
		}
		r.expect("a POST", r.via(nth(2), "POST /items/1"), http.StatusServiceUnavailable)
		r.impose(nth(3), schemas.Ban)
		r.expect("a banned client", r.via(nth(3), "GET /items/1"), http.StatusForbidden)
		if s := r.Stats().Admission; s.LastGood != 1 || s.Fallbacks != uint64(len(others)) || s.KeptURLs != 1 {
			t.Errorf("the stats are %+v", s)
		}
	})
}

func TestAnOpenCircuitHasStandInsWithoutACap(t *testing.T) {
	f := newFused(t, upstreamBreaker, func(o *Options) {
		o.Policy.Admission = Admission{LastGood: LastGood{Routes: []string{"/**"}}, Fallbacks: []Fallback{{Body: []byte("later")}}}
	})
	f.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "page") })).ServeHTTP(httptest.NewRecorder(), newRequest(nth(0), "GET /"))
	f.down.Store(true)
	f.crowd(20, "GET /")
	kept := f.expect("a kept page", f.via(suspect, "GET /"), http.StatusOK).Header().Get("Cache-Status")
	if other := f.expect("another", f.via(suspect, "GET /other"), http.StatusServiceUnavailable); kept != "levee; hit; detail=circuit_open" || other.Body.String() != "later" {
		t.Errorf("got %q and %q", kept, other.Body)
	}
}

func TestAShedProbeIsFreeWhileItsRefusalIsUnread(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAdmissionRig(t, Admission{InFlight: 1, Priorities: loginFirst}, nil, withBreakers(Breaker{Name: "upstream"}))
		r.hang()
		if err := r.OpenBreaker("upstream", "alice", "", time.Now().Add(time.Second)); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		go r.handler.ServeHTTP(stuckWriter{httptest.NewRecorder(), t.Context()}, newRequest(nth(1), "GET /"))
		time.Sleep(time.Second)
		synctest.Wait()
		r.expect("the next probe", r.send(nth(2), "POST /login"), http.StatusOK)
	})
}

func TestAnAdmittedFormLeavesNoFiles(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	var during []os.DirEntry
	r := newAdmissionRig(t, Admission{InFlight: 1}, func(_ http.ResponseWriter, request *http.Request) {
		if request.ParseMultipartForm(0) == nil {
			during, _ = os.ReadDir(folder)
		}
	})
	request := newRequest(nth(1), "POST /", "Body", "--b\r\nContent-Disposition: form-data; name=a; filename=a\r\n\r\ntext\r\n--b--\r\n")
	request.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	r.handler.ServeHTTP(httptest.NewRecorder(), request)
	if after, _ := os.ReadDir(folder); len(during) != 1 || len(after) != 0 {
		t.Errorf("%d files during the request, and %d after it", len(during), len(after))
	}
}

func TestBadAdmissionIsNamed(t *testing.T) {
	r := newRig(t)
	rule := func(p Priority) Admission {
		return Admission{InFlight: 1, Priorities: append(slices.Clone(loginFirst), p)}
	}
	for want, terms := range map[string]Admission{
		"longest wait": {MaxWait: time.Hour}, "share of retries": {RetryShare: 10}, "need a cap": {Priorities: loginFirst},
		"name of its own": rule(Priority{Name: "login", Level: "low"}), "other than default": rule(Priority{Name: "heavy", Level: "low"}),
		`level "top"`: rule(Priority{Name: "a", Level: "top"}), `tier "gold"`: rule(Priority{Name: "a", Level: "low", Tiers: []string{"gold"}}),
		"no site": rule(Priority{Name: "a", Level: "low", Sites: []string{"b"}}), "status 302": {Fallbacks: []Fallback{{Status: 302}}},
		"not a content type": {Fallbacks: []Fallback{{ContentType: "json"}}}, "1 MiB": {Fallbacks: []Fallback{{Body: make([]byte, 1<<20+1)}}},
		"name of a header": {LastGood: LastGood{IgnoreHeaders: []string{"a b"}}},
	} {
		if err := r.Reload(Policy{Admission: terms}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
