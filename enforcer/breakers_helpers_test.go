package enforcer

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// fused is a rig with breakers. Its origin fails while it is down, and always under /broken. A request's query can make it take
// a while, hang until the client leaves, or panic.
type fused struct {
	*rig
	down    atomic.Bool
	hanging chan struct{}
	// clients counts those who have been made up.
	clients atomic.Int32
}

func withBreakers(breakers ...Breaker) func(*Options) {
	return func(o *Options) { o.Policy.Breakers = breakers }
}

var upstreamBreaker = withBreakers(Breaker{Name: "upstream"})

func newFused(t testing.TB, changes ...func(*Options)) *fused {
	t.Helper()
	f := &fused{rig: newRig(t, changes...), hanging: make(chan struct{})}
	f.handler = f.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.served.Add(1)
		query := r.URL.Query()
		if took, err := time.ParseDuration(query.Get("takes")); err == nil {
			f.advance(took)
		}
		switch {
		case query.Has("panic"):
			panic("the origin's")
		case query.Has("hang"):
			f.hanging <- struct{}{}
			<-r.Context().Done()
		case f.down.Load() || strings.HasPrefix(r.URL.Path, "/broken"):
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	return f
}

// stranger is a client that has not been seen before.
func (f *fused) stranger() string { return nth(int(f.clients.Add(1))) }

// crowd sends so many requests, each from a stranger, and counts their statuses.
func (f *fused) crowd(requests int, line string, headers ...string) map[int]int {
	statuses := map[int]int{}
	for range requests {
		statuses[f.via(f.stranger(), line, headers...).Code]++
	}
	return statuses
}

// hang sends a request that the origin never answers, and reports whether it got there. Its client leaves when told to.
func (f *fused) hang(client, path string) (leave func(), arrived bool) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		f.handler.ServeHTTP(httptest.NewRecorder(), newRequest(client, "GET "+path+"?hang").WithContext(ctx))
	}()
	leave = sync.OnceFunc(func() { cancel(); <-done })
	f.t.Cleanup(leave)
	select {
	case <-f.hanging:
		return leave, true
	case <-done:
		return leave, false
	}
}

// room counts the requests that pass at once, up to 60. Their clients then leave, which tells the breaker nothing.
func (f *fused) room() (passed int) {
	for ; passed < 60; passed++ {
		leave, arrived := f.hang(f.stranger(), "/")
		defer leave()
		if !arrived {
			break
		}
	}
	return passed
}

func (f *fused) breaker(name string) BreakerStats {
	f.t.Helper()
	for _, s := range f.Stats().Breakers {
		if s.Name == name {
			return s
		}
	}
	f.t.Fatalf("no breaker is named %s", name)
	return BreakerStats{}
}

func (f *fused) stands(why string, want BreakerState) {
	f.t.Helper()
	if got := f.breaker("upstream"); got.State != want {
		f.t.Fatalf("%s: the breaker is %+v, want %s", why, got, want)
	}
}

// trip opens the upstream's breaker for all, and mends the origin.
func (f *fused) trip() {
	f.t.Helper()
	f.down.Store(true)
	f.crowd(20, "GET /")
	f.down.Store(false)
	f.stands("after 20 failures", BreakerOpen)
}

// recovers sends a probe and one good request for each step.
func (f *fused) recovers(why string) {
	f.t.Helper()
	f.expect(why+": the probe", f.via(f.stranger(), "GET /"), 200)
	for range 3 {
		f.stands(why, BreakerRamping)
		f.expect(why+": the ramp", f.via(f.stranger(), "GET /"), 200)
		f.advance(time.Second)
	}
	f.stands(why, BreakerClosed)
}

// breakerNotices closes the gate, and gives the rules of its breakers' notices.
func (f *fused) breakerNotices() string {
	var rules []string
	for _, e := range f.reported() {
		if rule, ok := strings.CutPrefix(e.Notice.Rule, "breaker."); ok {
			rules = append(rules, rule)
		}
	}
	return strings.Join(rules, " ")
}
