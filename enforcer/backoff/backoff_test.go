package backoff_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/backoff"
	"github.com/levee/levee/schemas"
)

// site answers in process, and notes when each request came.
type site struct {
	handler http.Handler
	began   time.Time

	mu       sync.Mutex
	times    []time.Duration
	attempts []string
}

func newSite(handler http.HandlerFunc) *site { return &site{handler: handler, began: time.Now()} }

func (s *site) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.times, s.attempts = append(s.times, time.Since(s.began)), append(s.attempts, r.Header.Get("Retry-Attempt"))
	s.mu.Unlock()
	w, arrived := httptest.NewRecorder(), r.Clone(r.Context())
	arrived.RemoteAddr = "203.0.113.7:1234"
	s.handler.ServeHTTP(w, arrived)
	return w.Result(), nil
}

func answers(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

const overloaded = `{"error_code":"overloaded","retry_after_ms":10,"backoff_strategy":"decorrelated_jitter","backoff_base_ms":1000,"backoff_cap_ms":8000}`

func send(ctx context.Context, via http.RoundTripper, line string, body io.Reader) (status int, text string, err error) {
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(ctx, method, "http://example.com"+path, body)
	if err != nil {
		return 0, "", err
	}
	response, err := via.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	if len(request.Header) > 0 {
		return 0, "", errors.New("the caller's request was changed")
	}
	read, err := io.ReadAll(response.Body)
	return response.StatusCode, string(read), err
}

func behindGate(t *testing.T, policy enforcer.Policy, origin http.HandlerFunc) *site {
	t.Helper()
	policy.Enforce = schemas.Ban
	gate, err := enforcer.New(enforcer.Options{Secret: []byte("sixteen bytes..."), Policy: policy, MaxKeys: 1024})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gate.Close)
	return newSite(gate.Middleware(origin).ServeHTTP)
}

func TestAPostThatTheGateRefusedArrivesOnceAndWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bodies []string
		s := behindGate(t, enforcer.Policy{Quotas: []enforcer.Quota{{Name: "one", Limit: 1, Per: 20 * time.Second}}}, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			bodies = append(bodies, string(body))
		})
		transport := &backoff.Transport{Base: s}
		for _, body := range []string{"first", "second"} {
			if status, _, err := send(t.Context(), transport, "POST /", strings.NewReader(body)); status != http.StatusOK {
				t.Fatal(status, err)
			}
		}
		if fmt.Sprint(bodies, s.attempts) != "[first second] [  1]" || s.times[2] < 20*time.Second || s.times[2] > 21*time.Second {
			t.Errorf("bodies %q, attempts %q at %v", bodies, s.attempts, s.times)
		}
	})
}

func TestWaitsAreDecorrelatedAndCapped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(answers(503, overloaded))
		status, text, err := send(t.Context(), &backoff.Transport{Base: s, Retries: 200, MaxWait: time.Hour}, "GET /", nil)
		if status != 503 || text != overloaded || len(s.times) != 201 {
			t.Fatal(status, text, err, len(s.times))
		}
		previous, waits := time.Second, map[time.Duration]bool{}
		for i := range 200 {
			wait := s.times[i+1] - s.times[i]
			if wait < time.Second || wait > min(3*previous, 8*time.Second) {
				t.Errorf("a wait of %v after one of %v", wait, previous)
			}
			previous, waits[wait] = wait, true
		}
		if !waits[8*time.Second] || len(waits) < 30 {
			t.Errorf("%d different waits; the cap among them: %t", len(waits), waits[8*time.Second])
		}
	})
}

func TestWhatIsRepeated(t *testing.T) {
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		line   string
		body   io.Reader
		sent   int
	}{
		"the gate's refusal":           {answers(429, overloaded), "POST /", nil, 5},
		"a body that cannot be reread": {answers(429, overloaded), "POST /", io.MultiReader(strings.NewReader("x")), 1},
		"a ban":                        {answers(403, `{"error_code":"banned","retry_after_ms":1}`), "GET /", nil, 1},
		"the site's own, to a GET":     {answers(503, "{", "Retry-After", "2"), "GET /", nil, 5},
		"the site's own, with a date":  {answers(429, "", "Retry-After", "Sat, 01 Jan 2000 00:00:05 GMT"), "GET /", nil, 5},
		"the site's own, to a POST":    {answers(503, "{}", "Retry-After", "2"), "POST /", nil, 1},
		"no Retry-After":               {answers(503, strings.Repeat(" ", 20_000)), "GET /", nil, 1},
		"too long a wait":              {answers(429, `{"backoff_strategy":"x","retry_after_ms":1e300}`), "GET /", nil, 1},
		"negative numbers":             {answers(429, `{"backoff_strategy":"x","retry_after_ms":-1,"backoff_base_ms":-1,"backoff_cap_ms":-1}`), "GET /", nil, 5},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, direct := newSite(test.answer), httptest.NewRecorder()
			test.answer(direct, nil)
			status, text, err := send(t.Context(), &backoff.Transport{Base: s, MaxWait: time.Hour}, test.line, test.body)
			if status != direct.Code || text != direct.Body.String() || len(s.times) != test.sent {
				t.Errorf("%s: sent %d times, and got %d, %v", name, len(s.times), status, err)
			}
		})
	}
}

func TestTheContextBoundsTheWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(answers(429, "", "Retry-After", "30"))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		if status, _, err := send(ctx, &backoff.Transport{Base: s}, "GET /", nil); status != 429 || time.Since(s.began) != 0 {
			t.Errorf("with too near a deadline: %d, %v after %v", status, err, time.Since(s.began))
		}
		ctx, cancel = context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		if _, _, err := send(ctx, &backoff.Transport{Base: s}, "GET /", nil); !errors.Is(err, context.Canceled) || time.Since(s.began) != time.Second {
			t.Errorf("when cancelled: %v after %v", err, time.Since(s.began))
		}
	})
}

func TestAnOpenCircuitHoldsOtherRequestsBack(t *testing.T) {
	for scope, otherPathWaits := range map[string]bool{"site": true, "route": false} {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(answers(503, `{"error_code":"circuit_open","circuit_scope":"`+scope+`","retry_after_ms":30000,"backoff_strategy":"decorrelated_jitter"}`))
			transport := &backoff.Transport{Base: s, Retries: -1}
			status, _, err := send(t.Context(), transport, "GET /pay", nil)
			s.handler = answers(200, "")
			hurried, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, _, samePath := send(hurried, transport, "GET /pay", nil)
			_, _, otherPath := send(hurried, transport, "GET /shop", nil)
			if status != 503 || !errors.Is(samePath, backoff.ErrCircuitOpen) || errors.Is(otherPath, backoff.ErrCircuitOpen) != otherPathWaits {
				t.Errorf("%s: %d, %v; then %v and %v", scope, status, err, samePath, otherPath)
			}
			s.times = nil
			var clients sync.WaitGroup
			for range 20 {
				clients.Go(func() { _, _, _ = send(t.Context(), transport, "GET /pay", nil) })
			}
			if clients.Wait(); len(slices.Compact(s.times)) != 20 || s.times[0] < 30*time.Second || s.times[19] > 31*time.Second {
				t.Errorf("%s: those that waited came at %v", scope, s.times)
			}
		})
	}
}
