package features

import (
	"fmt"
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

var start = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)

type rig struct {
	*Shard
	observer *Observer
	habits   measure.Habits
}

func newRig(maxSenders int) *rig {
	return &rig{Shard: NewShard(1, maxSenders, new(Arena)), observer: NewObserver(1)}
}

func page(second int) schemas.Event {
	return schemas.Event{
		Time: start.Add(time.Duration(second) * time.Second), Client: netip.MustParseAddr("203.0.113.7"),
		Method: "GET", Path: "/", Status: 200, ResponseBytes: 2000, Agent: "Mozilla/5.0 Firefox/140.0",
	}
}

func (r *rig) count(e schemas.Event) (step measure.Step) {
	var o Observation
	r.observer.Observe(&e, 0, &o)
	r.CountSender(&o, &r.habits, e.Time.Unix(), &step)
	return step
}

func TestEachFeatureMeasuresWhatItsNameSays(t *testing.T) {
	type event = schemas.Event
	// Each case changes 600 requests made two seconds apart, which is enough to fill the windows up to 15 minutes.
	for _, tc := range []struct {
		feature measure.Feature
		change  func(e *event, i int)
		want    float32
	}{
		{measure.RequestsPerMinute, func(*event, int) {}, 30},
		{measure.ReloadsPerMinute, func(*event, int) {}, 30},
		{measure.IntervalMean, func(*event, int) {}, 2},
		{measure.IntervalDeviation, func(*event, int) {}, 0},
		{measure.IntervalDeviation, func(e *event, i int) { e.Time = e.Time.Add(time.Duration(i%2) * time.Second) }, 0.5},
		{measure.Burstiness, func(e *event, _ int) { e.Time = start }, 1},
		{measure.PayloadP99, func(e *event, i int) { e.RequestBytes = int64(max(0, 1-i%20)) * 1_000_000 }, 1 << 20},
		{measure.ClientErrorShare, func(e *event, i int) { e.Status = []int{200, 404, 429, 500}[i%4] }, 0.25},
		{measure.ServerErrorShare, func(e *event, i int) { e.Status = []int{200, 503}[i%2] }, 0.5},
		{measure.WriteShare, func(e *event, i int) { e.Method = []string{"GET", "POST", "HEAD", "PUT"}[i%4] }, 0.5},
		{measure.OtherMethodShare, func(e *event, i int) { e.Method = []string{"GET", "POST", "HEAD", "PUT"}[i%4] }, 0.25},
		{measure.MessageMix, func(e *event, i int) { e.MessageType = fmt.Sprint(i / 4) }, 0.25},
		{measure.RouteSpread, func(e *event, i int) { e.Path = fmt.Sprintf("/%c/%c", 'g'+i/2/20, 'g'+i/2%20) }, 0.48},
		{measure.RouteSpread, func(e *event, i int) { e.Path = fmt.Sprint("/items/", i) }, 0},
		{measure.AssetShare, func(e *event, i int) { e.Path = []string{"/", "/a.css", "/a.js", "/a.png"}[i%4] }, 0.75},
		{measure.RefererShare, func(e *event, i int) { e.Referer = []string{"", "r"}[i%2] }, 0.5},
		{measure.AgentChurn, func(e *event, i int) { e.Agent = fmt.Sprint(i / 2) }, 0.5},
		{measure.AgentChurn, func(e *event, i int) { e.Agent = fmt.Sprint(i % 2) }, 0},
		{measure.MasqueradeShare, func(e *event, i int) { e.Agent, e.TLSFingerprint = fmt.Sprint(i/2), "t13d" }, 0.5},
		{measure.MasqueradeShare, func(e *event, i int) { e.Agent, e.TLSFingerprint = fmt.Sprint(i/2), fmt.Sprint(i/2) }, 0},
		{measure.MasqueradeShare, func(e *event, i int) { e.Agent = fmt.Sprint(i / 2) }, 0},
		{measure.CacheBusting, func(e *event, i int) { e.Query = fmt.Sprint(i) }, 1},
		{measure.SecondsConsumed, func(e *event, _ int) { e.Time, e.Duration = start, time.Second/2 }, 300},
		{measure.BytesConsumed, func(e *event, _ int) { e.Time = start }, 600 * 2000},
		{measure.Unfinished, func(e *event, _ int) { e.Time, e.Status, e.Duration = start, 400, time.Minute }, 600},
		{measure.RouteDepth, func(e *event, i int) { e.Time = start.Add(time.Duration(i/100) * time.Second) }, 6},
		// Git is refused once before each request that carries credentials.
		{measure.Denials, func(e *event, i int) { e.Status = []int{401, 200}[i%2] }, 0},
	} {
		r := newRig(10)
		var step measure.Step
		for i := range 600 {
			e := page(2 * i)
			tc.change(&e, i)
			step = r.count(e)
		}
		if got := step.Subject.Vector()[tc.feature]; math.Abs(float64(got-tc.want)) > 0.06*float64(tc.want)+0.01 {
			t.Errorf("%s is %g, want %g", tc.feature, got, tc.want)
		}
	}
}

func TestOrderOfArrivalDoesNotChangeTheWindows(t *testing.T) {
	counts := func(seconds ...int) (counts [measure.NumSpans]float32) {
		r := newRig(10)
		for _, second := range seconds {
			counts = r.count(page(second)).Subject.Counts[measure.Requests]
		}
		return counts
	}
	inOrder, shuffled := counts(0, 10, 11, 60, 100), counts(11, 100, 0, 60, 10)
	for span := range measure.NumSpans {
		if math.Abs(float64(inOrder[span]-shuffled[span])) > 1e-5 {
			t.Errorf("%s: %g in order and %g shuffled", span, inOrder[span], shuffled[span])
		}
	}
}

func TestASubjectThatReturnsAfterEvictionOutlastsTheFlood(t *testing.T) {
	const capacity = 60
	r, flood := newRig(capacity), netip.MustParseAddr("240.0.0.0")
	var requests []uint32
	for round := range 4 {
		requests = append(requests, r.count(page(round*10)).Subject.Requests)
		for i := range 4 * capacity {
			e := page(round*10 + 1 + i/30)
			flood = flood.Next()
			e.Client = flood
			r.count(e)
		}
	}
	if held, _ := r.Size(); fmt.Sprint(requests) != "[1 1 2 3]" || held != capacity {
		t.Errorf("its requests were counted as %v, with %d subjects held", requests, held)
	}
}

func TestTwoAssetsThatCollideInTheFilterStillMakeAVisitor(t *testing.T) {
	r := newRig(10)
	// The filter reads only a hash's upper half, which these share.
	const first, second = 0x1234_5678_0000_0001, 0x1234_5678_0000_0002
	var counted []bool
	var step measure.Step
	for _, hash := range []uint64{first, first, second, second, first} {
		e := page(0)
		e.Path, e.Referer = "/site.css", "-"
		var o Observation
		r.observer.Observe(&e, 0, &o)
		o.path = hash
		r.CountSender(&o, &r.habits, e.Time.Unix(), &step)
		counted = append(counted, step.Marks.Has(measure.Assets))
	}
	if fmt.Sprint(counted) != "[true false true false false]" || !step.Subject.Browsed {
		t.Errorf("the assets counted as new are %v, and browsed is %t", counted, step.Subject.Browsed)
	}
}

func TestCountingAKnownSenderDoesNotAllocate(t *testing.T) {
	r, e := newRig(10), page(0)
	var o Observation
	var step measure.Step
	allocations := testing.AllocsPerRun(100, func() {
		r.observer.Observe(&e, 0, &o)
		r.CountSender(&o, &r.habits, e.Time.Unix(), &step)
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
