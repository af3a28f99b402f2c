package enforcer

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// slowOrigin takes as long as a request's query says, and fails at /fail.
func (r *rig) slowOrigin() *rig {
	r.handler = r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		took, _ := time.ParseDuration(request.URL.RawQuery)
		if r.advance(took); strings.HasSuffix(request.URL.Path, "/fail") {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	return r
}

// crowd sends one request from each of so many clients.
func (r *rig) crowd(clients int, line string) {
	for i := range clients {
		r.via(nth(i), line)
	}
}

func (r *rig) expectRatio(why string, want float64) {
	r.t.Helper()
	if got := r.Stats().Adaptive[0]; math.Abs(got.Ratio-want) > 0.03*want {
		r.t.Fatalf("%s: %+v, want a ratio of %v", why, got, want)
	}
}

func (r *rig) count(outcome schemas.GateOutcome) uint64 { return r.Stats().Outcomes[outcome] }

func noticesOf(events []schemas.Event) (rules []string) {
	for _, e := range events {
		if e.Notice.Rule != "" {
			rules = append(rules, e.Notice.Rule)
		}
	}
	return rules
}

func adaptiveQuota() Quota {
	return Quota{Name: "api", Routes: []string{"/api/**"}, Limit: 100, Per: time.Hour, Adaptive: &Adaptive{Baseline: 50 * time.Millisecond, DeadBand: 0.05}}
}

func TestASlowOriginTightensAQuotaWithoutBlame(t *testing.T) {
	r := newRig(t, withQuotas(adaptiveQuota())).slowOrigin()
	r.crowd(400, "GET /other?1s")
	r.expectRatio("slow requests that it does not cover", 1)
	r.crowd(500, "GET /api/a?100ms")
	r.expectRatio("twice the baseline", 0.5)
	if err := r.Reload(r.options.Policy); err != nil {
		t.Fatal(err)
	}
	if got := r.admitted(100, suspect, "GET /api/a"); got < 49 || got > 51 || r.count(schemas.GateOverQuota) > 0 {
		t.Errorf("%d requests passed, and the outcomes are %v", got, r.Stats().Outcomes)
	}
	if r.admitted(100, suspect, "GET /api/a"); r.count(schemas.GateCrowded) != 100 || r.count(schemas.GateOverQuota) == 0 {
		t.Errorf("a client that is far beyond the written quota has %v", r.Stats().Outcomes)
	}
	r.advance(time.Minute)
	r.expectRatio("without data", 1)
	r.crowd(1, "GET /api/a")
	if got := slices.Compact(noticesOf(r.reported())); !slices.Equal(got, []string{"adaptive.lowered", "adaptive.reset"}) {
		t.Errorf("the notices are %v", got)
	}
}

func TestAWindowDoesNotRiseUnlessItIsTold(t *testing.T) {
	for _, c := range []struct {
		window    bool
		max, want float64
	}{{false, 0, 3}, {true, 0, 1}, {true, 2, 2}, {false, 1, 1}} {
		quota := adaptiveQuota()
		quota.SlidingWindow, quota.Adaptive.MaxRatio, quota.Adaptive.Baseline = c.window, c.max, time.Second
		r := newRig(t, withQuotas(quota)).slowOrigin()
		r.crowd(600, "GET /api/a?100ms")
		if got := r.admitted(301, suspect, "GET /api/a"); got != int(100*c.want) {
			t.Errorf("%+v: %d passed", c, got)
		}
	}
}

func TestErrorsTightenAQuotaThatOnlyObserves(t *testing.T) {
	r := newRig(t, withQuotas(adaptiveQuota()), func(o *Options) { o.Policy.Enforce = schemas.Allow }).slowOrigin()
	for range 500 {
		r.via(suspect, "GET /api/fail?1ms")
	}
	r.crowd(200, "GET /api/a?50ms")
	r.expectRatio("one client's failures", 1)
	before := r.Stats().Alerts
	r.crowd(200, "GET /api/fail?40ms")
	r.expectRatio("everyone's", 0.7)
	if got := r.admitted(100, nth(999), "GET /api/a"); got != 100 || r.Stats().Alerts-before != 30 {
		t.Errorf("%d passed, with %d alerts", got, r.Stats().Alerts-before)
	}
}

func TestAChangeOfRatioLeavesABucketAsFullAsItWas(t *testing.T) {
	quota := adaptiveQuota()
	quota.Per = 1000 * time.Hour
	r := newRig(t, withQuotas(quota)).slowOrigin()
	r.admitted(60, suspect, "GET /api/a")
	r.crowd(500, "GET /api/a?100ms")
	if got := r.admitted(100, suspect, "GET /api/a"); got < 19 || got > 21 {
		t.Errorf("%d passed, want 40%% of 50", got)
	}
	if wait := r.via(suspect, "GET /api/a").Header().Get("Retry-After"); wait != "60" {
		t.Errorf("the client is told to wait %s seconds", wait)
	}
}

func TestGatesShareARatio(t *testing.T) {
	url, prefix := testenv.Redis(t)
	shared := func(o *Options) { o.Redis = Redis{URL: url, Prefix: prefix} }
	busy, idle := newRig(t, withQuotas(adaptiveQuota()), shared).slowOrigin(), newRig(t, withQuotas(adaptiveQuota()), shared)
	busy.crowd(600, "GET /api/a?1s")
	busy.crowd(600, "GET /api/a?500ms")
	eventually(t, "the idle gate follows", func() bool { return idle.Stats().Adaptive[0].Ratio == 0.3 })
}

func TestBadTermsOfAdaptingAreRefused(t *testing.T) {
	r := newRig(t)
	adapting := func(a Adaptive) Policy {
		return Policy{Quotas: []Quota{{Name: "a", Limit: 1, Per: time.Second, Adaptive: &a}}}
	}
	for want, policy := range map[string]Policy{
		"least ratio":        adapting(Adaptive{MinRatio: 2}),
		"the baseline":       adapting(Adaptive{Baseline: -1}),
		"error rate":         adapting(Adaptive{ErrorRate: math.NaN()}),
		"exactly one":        {HotKeys: []HotKey{{Name: "a", By: ByUser, Query: "id"}}},
		"needs a *":          {HotKeys: []HotKey{{Name: "a", Route: "/rooms/**"}}},
		"no site is named":   {HotKeys: []HotKey{{Name: "a", Query: "id", Sites: []string{"x"}}}},
		"name of its own":    {HotKeys: []HotKey{{Name: "a", By: ByUser}, {Name: "a", By: ByDevice}}},
		"no header or claim": {Devices: &Devices{}},
		"the threshold":      {Devices: &Devices{Threshold: 101}, Identity: Identity{Headers: Fields{Device: "X-D"}}},
	} {
		if err := r.Reload(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAdaptingDoesNotAllocate(t *testing.T) {
	quota := adaptiveQuota()
	quota.Limit = 1e6
	r := newRig(t, withQuotas(quota), withDevices(Devices{Grace: -1}), withHotKeys(HotKey{Name: "a", Route: "/api/*"}, HotKey{Name: "b", Query: "id"}))
	for range 2 {
		r.visitRooms("GET /api/%d")
		r.advance(10 * time.Second)
	}
	q := r.described("GET /api/Room?x=1&id=7")
	q.event.Device = "phone"
	var got verdict
	if allocations := testing.AllocsPerRun(20, func() { got = r.judge(q) }); allocations != 0 || got.refuses() || got.count.Limit != 2e5 {
		t.Errorf("%+v, with %v allocations", got, allocations)
	}
}
