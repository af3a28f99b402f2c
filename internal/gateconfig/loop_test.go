package gateconfig

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/follower"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const loopProxy = "198.51.100.10"

// loop is the documented example: events go to an HTTP source, and decisions come back through Redis.
type loop struct {
	*enforcer.Gate
	nanos atomic.Int64
	sent  int

	mu        sync.Mutex
	processed int
	// latest is the core's last decision, and arrived has the ids of those that the gate has been given.
	latest  schemas.Decision
	arrived map[string]bool
}

func newLoop(t *testing.T) *loop {
	settings, l := parse(t, "{enforce: ban, trusted_proxies: "+loopProxy+"}"), &loop{arrived: map[string]bool{"": true}}
	l.nanos.Store(time.Now().Truncate(time.Second).UnixNano())
	var redis redisstore.Options
	redis.URL, redis.Prefix = testenv.Redis(t)
	decisions, err := redisstore.Open(t.Context(), redis)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { decisions.Close() })
	source, err := live.NewHTTP(live.HTTPOptions{Listen: "127.0.0.1:0", Token: "token"})
	if err != nil {
		t.Fatal(err)
	}
	core := pipeline.NewCore(settings, pipeline.Options{})
	go source.Run(t.Context(), func(batch live.Batch) error { //nolint:errcheck // The loop would never settle.
		l.mu.Lock()
		defer l.mu.Unlock()
		for i := range batch.Events {
			core.Process(&batch.Events[i])
		}
		change := core.Take().Change
		if l.processed += len(batch.Events); len(change.Put) > 0 {
			l.latest = change.Put[len(change.Put)-1]
		}
		return decisions.Apply(context.Background(), change)
	})
	url := "http://" + source.Addr().String()
	if err := enforcer.SendTo(url, "wrong", nil)(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("a wrong token: %v", err)
	}
	l.Gate = newGate(t, settings, enforcer.Options{Events: enforcer.SendTo(url, "token", nil), Now: func() time.Time { return time.Unix(0, l.nanos.Load()) }})
	following, err := follower.New(l, follower.Options{Redis: enforcer.Redis{URL: redis.URL, Prefix: redis.Prefix}})
	if err != nil {
		t.Fatal(err)
	}
	go following.Run(t.Context())
	return l
}

func (l *loop) Put(d *schemas.Decision) {
	l.Gate.Put(d)
	l.note(d)
}

func (l *loop) Reset(all []*schemas.Decision) {
	l.Gate.Reset(all)
	l.note(all...)
}

func (l *loop) note(decisions ...*schemas.Decision) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range decisions {
		l.arrived[d.ID] = true
	}
}

func (l *loop) get(client, path string) int {
	request := httptest.NewRequest(http.MethodGet, path, nil)
	request.Header.Set("X-Forwarded-For", client)
	status, _ := send(l.Gate, loopProxy, request)
	l.sent++
	return status
}

// settle gives the latest decision, once all that was sent has been judged and the gate knows the outcome.
func (l *loop) settle(t *testing.T) schemas.Decision {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		l.mu.Lock()
		latest, settled := l.latest, l.processed == l.sent && l.arrived[l.latest.ID]
		l.mu.Unlock()
		if settled {
			return latest
		}
	}
	t.Fatalf("the loop never settled: %+v", l.Stats())
	return schemas.Decision{}
}

// A challenged scanner's probes no longer reach the site, so its ban comes from going on through the 429s.
func TestReport01AServiceThatFollowsLeveeStopsOnlyTheScanner(t *testing.T) {
	const scanner, perSecond = "203.0.113.7", 160
	l, words := newLoop(t), sim.New(1)
	probe := func() int {
		l.nanos.Add(int64(time.Second / perSecond))
		return l.get(scanner, "/"+words.Word()+".php")
	}
	for _, stage := range []struct {
		name         string
		probes       int
		action       schemas.Action
		rule         string
		statusOfNext int
	}{
		{"a few probes", 10, schemas.Challenge, "scan.paths", http.StatusNotFound},
		{"22 seconds more", 22 * perSecond, schemas.Challenge, "scan.paths", http.StatusTooManyRequests},
		{"25 seconds more", 3 * perSecond, schemas.Ban, "gate.flood", http.StatusForbidden},
	} {
		for range stage.probes {
			probe()
		}
		if d, status := l.settle(t), probe(); d.Action != stage.action || d.Rule != stage.rule || status != stage.statusOfNext {
			t.Fatalf("after %s: a %s by %s, and status %d; want a %s by %s, and %d", stage.name, d.Action, d.Rule, status, stage.action, stage.rule, stage.statusOfNext)
		}
	}
	for range 50 {
		if status := l.get(words.Address().String(), "/"); status != http.StatusOK {
			t.Errorf("another client of the proxy got %d", status)
		}
	}
}
