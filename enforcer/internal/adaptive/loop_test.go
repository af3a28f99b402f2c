package adaptive

import (
	"container/heap"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const ms = time.Millisecond

var start = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)

// bench is a loop with the default settings and a clock.
type bench struct {
	*Loop
	Settings
	now     time.Time
	changes []Change
}

func newBench(baseline time.Duration) *bench {
	return &bench{Loop: New(), now: start, Settings: Settings{
		Baseline: baseline, MinRatio: 0.3, MaxRatio: 3, Period: 2 * time.Second, Cooldown: 4 * time.Second,
		DeadBand: 0.1, ErrorRate: 0.15, ErrorCut: 0.3, ErrorPeriods: 3, MinRequests: 50,
	}}
}

func (b *bench) ratio() float64 { return b.Ratio(&b.Settings, b.now) }

func (b *bench) observe(a Answer) {
	if change := b.Observe(&b.Settings, b.now, a); change.Cause != 0 {
		b.changes = append(b.changes, change)
	}
}

// periods has 64 clients answered alike in each period, after anything that also does.
func (b *bench) periods(count int, a Answer, also ...func()) {
	for range count {
		for _, f := range also {
			f()
		}
		for client := range uint64(64) {
			if client == 63 {
				b.now = b.now.Add(b.Period)
			}
			a.Client = client
			b.observe(a)
		}
	}
}

func (b *bench) expect(t *testing.T, why string, want float64) {
	t.Helper()
	// Latencies are binned.
	if got := b.ratio(); math.Abs(got/want-1) > 0.03 {
		t.Fatalf("%s: the ratio is %.3f, want %.3f", why, got, want)
	}
}

func TestTheRatioIsTheBaselineOverTheP95(t *testing.T) {
	for took, want := range map[time.Duration]float64{100 * ms: 1, 107 * ms: 1, 94 * ms: 1, 125 * ms: 0.8, 250 * ms: 0.4, time.Hour: 0.3, 55 * ms: 1.82, 0: 3} {
		b := newBench(100 * ms)
		b.periods(20, Answer{Took: took})
		b.expect(t, took.String(), want)
		b.periods(30, Answer{Took: 100 * ms})
		if b.ratio() != 1 || (want == 1) != (len(b.changes) == 0) {
			t.Errorf("after %v the ratio came back to %v, by %+v", took, b.ratio(), b.changes)
		}
	}
}

func TestChangesWaitForASecondPeriodAndTheCooldown(t *testing.T) {
	b := newBench(100 * ms)
	b.Cooldown = time.Minute
	for range 5 {
		b.periods(1, Answer{Took: time.Second})
		b.periods(1, Answer{Took: 100 * ms})
	}
	b.expect(t, "single slow periods", 1)
	b.periods(31, Answer{Took: time.Second})
	b.expect(t, "within the cool-down", 0.74)
	b.periods(1, Answer{Took: time.Second})
	b.expect(t, "after it", 0.55)
}

func TestErrorsCutTheLimit(t *testing.T) {
	b := newBench(100 * ms)
	failing := func(each int) func() {
		return func() {
			for i := range 320 {
				b.observe(Answer{Client: uint64(i), Took: 100 * ms, Failed: i/groups < each})
			}
		}
	}
	b.periods(10, Answer{Took: 100 * ms}, failing(1))
	b.periods(2, Answer{Took: 100 * ms}, failing(2))
	b.expect(t, "8%, then two periods of 17%", 1)
	b.periods(1, Answer{Took: 100 * ms}, failing(2))
	b.expect(t, "a third", 0.7)
	b.periods(3, Answer{Took: 100 * ms}, failing(2))
	b.expect(t, "three more", 0.49)
	b.periods(30, Answer{Failed: true})
	b.expect(t, "quick failures alone", 0.3)
	b.periods(40, Answer{Took: 100 * ms})
	if b.expect(t, "no errors", 1); b.changes[0].Cause != Errors {
		t.Errorf("the changes are %+v", b.changes)
	}
}

func TestWithoutDataTheLimitIsStatic(t *testing.T) {
	b := newBench(100 * ms)
	b.periods(20, Answer{Took: time.Second})
	b.now = b.now.Add(59 * time.Second)
	b.expect(t, "within a minute", 0.3)
	b.now = b.now.Add(time.Second)
	b.expect(t, "after it", 1)
	for i := range 1000 {
		b.now = b.now.Add(2 * time.Second)
		b.observe(Answer{Client: uint64(i), Took: time.Second})
	}
	b.expect(t, "a trickle", 1)
	for i := range 10_000 {
		b.now = b.now.Add(10 * ms)
		b.observe(Answer{Client: uint64(i % 4), Took: time.Second, Failed: true})
	}
	if b.expect(t, "four clients", 1); b.changes[len(b.changes)-1].Cause != NoData {
		t.Errorf("the changes are %+v", b.changes)
	}
}

func TestAFewClientsMoveNothing(t *testing.T) {
	for name, a := range map[string]Answer{"slow": {Took: time.Minute}, "failing": {Failed: true}, "quick": {}, "leaving": {Took: time.Second, Abandoned: true}} {
		for _, baseline := range []time.Duration{0, 100 * ms} {
			b := newBench(baseline)
			flood := func(clients int) func() {
				return func() {
					for i := range 2000 {
						a.Client = uint64(i % clients)
						b.observe(a)
					}
				}
			}
			b.periods(40, Answer{Took: 100 * ms}, flood(1))
			b.periods(20, Answer{Took: 100 * ms}, flood(8))
			if state := b.State(&b.Settings, b.now); len(b.changes) > 0 || (state.Baseline-100*ms).Abs() > 3*ms {
				t.Errorf("%s clients led to %+v, by %+v", name, state, b.changes)
			}
		}
	}
}

func TestALearnedBaselineOutlastsAnOverload(t *testing.T) {
	b := newBench(0)
	b.Period = 6 * time.Minute
	const hour = 10
	refusals := func() {
		for client := range uint64(groups) {
			b.Refused(client)
		}
	}
	b.periods(100, Answer{Took: time.Second}, refusals)
	b.expect(t, "a start under overload", 1)
	b.periods(firstPeriods, Answer{Took: 300 * ms})
	b.periods(hour-1, Answer{Took: 100 * ms})
	b.expect(t, "after a cold start", 1)
	b.periods(5*hour, Answer{Took: 100 * ms})
	b.expect(t, "as usual", 1)
	b.periods(72*hour, Answer{Took: 250 * ms}, refusals)
	b.expect(t, "three days of overload", 0.4)
	b.periods(23*hour, Answer{Took: 250 * ms})
	b.expect(t, "most of a day in which nobody is held back", 0.4)
	b.periods(3*hour, Answer{Took: 250 * ms})
	b.expect(t, "an origin that has changed", 1)
}

func TestJitterAtAQuickOriginMovesNothing(t *testing.T) {
	b := newBench(0)
	b.periods(40, Answer{Took: ms})
	b.periods(40, Answer{Took: 8 * ms})
	b.expect(t, "8 ms after 1", 1)
}

func TestGatesAgree(t *testing.T) {
	busy, idle, common := newBench(0), newBench(0), "NaN 1 1 1"
	agree := func() {
		idle.now = busy.now
		for _, b := range []*bench{busy, idle} {
			if text, keep := b.Agree(&b.Settings, b.now, common); b == idle && (keep || text != "") {
				t.Fatalf("a gate without answers upholds %q", text)
			} else if text != "" {
				common = text
			}
		}
	}
	busy.periods(40, Answer{Took: 100 * ms}, agree)
	busy.periods(20, Answer{Took: 250 * ms}, agree)
	if idle.expect(t, "following", 0.4); idle.learner.baseline != busy.learner.baseline {
		t.Errorf("the baselines are %v and %v", idle.learner.baseline, busy.learner.baseline)
	}
	idle.now = idle.now.Add(SharedFor)
	idle.expect(t, "left alone", 1)
}

// origin has workers and one queue. It fails a request at once that would wait longer than its patience.
type origin struct {
	random            *rand.Rand
	free              []time.Time
	service, patience time.Duration
	pending           answers
}

type due struct {
	at time.Time
	Answer
}

type answers []due

func (a answers) Len() int           { return len(a) }
func (a answers) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a answers) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *answers) Push(x any)        { *a = append(*a, x.(due)) }
func (a *answers) Pop() (last any) {
	*a, last = (*a)[:len(*a)-1], (*a)[len(*a)-1]
	return last
}

func (o *origin) take(now time.Time) {
	worker := slices.Index(o.free, slices.MinFunc(o.free, time.Time.Compare))
	a, wait := Answer{Client: o.random.Uint64()}, max(o.free[worker].Sub(now), 0)
	if a.Failed = wait > o.patience; !a.Failed {
		a.Took = wait + time.Duration(o.random.ExpFloat64()*float64(o.service))
		o.free[worker] = now.Add(a.Took)
	}
	heap.Push(&o.pending, due{now.Add(a.Took), a})
}

// flood sends all that a limit of 200 a second allows. It gives the ratio in each second, and the share of good answers.
func (o *origin) flood(b *bench, seconds int) (ratios []float64, good float64) {
	var all float64
	for range seconds {
		for end := b.now.Add(time.Second); b.now.Before(end); {
			b.now = b.now.Add(time.Duration(o.random.ExpFloat64() * float64(time.Second) / (200 * b.ratio())))
			for len(o.pending) > 0 && !o.pending[0].at.After(b.now) {
				a := heap.Pop(&o.pending).(due).Answer
				if all++; !a.Failed && a.Took < time.Second {
					good++
				}
				b.observe(a)
			}
			o.take(b.now)
		}
		ratios = append(ratios, b.ratio())
	}
	return ratios, good / all
}

func TestTheLoopSettlesOnAQueueingOrigin(t *testing.T) {
	for _, c := range []struct {
		workers  int
		patience time.Duration
	}{{1, 5 * time.Second}, {4, 5 * time.Second}, {16, 5 * time.Second}, {16, 0}} {
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(c, seed), func(t *testing.T) {
				// It can do 500 a second, and then 130.
				o := &origin{random: rand.New(rand.NewPCG(seed, 1)), free: make([]time.Time, c.workers), patience: c.patience}
				o.service = time.Duration(c.workers) * time.Second / 500
				healthy, b := o.service, newBench(0)
				o.flood(b, 90)
				o.service = healthy * 500 / 130
				b.Baseline = time.Duration(b.learner.baseline) * 3
				o.flood(b, 120)
				ratios, good := o.flood(b, 300)
				low, high := slices.Min(ratios), slices.Max(ratios)
				o.service, b.Baseline = healthy, 0
				after, _ := o.flood(b, 120)
				back := slices.IndexFunc(after, func(ratio float64) bool { return ratio > 0.9 })
				t.Logf("ratio %.2f to %.2f, %.1f%% good, back in %d s", low, high, 100*good, back)
				swing, least := 1.3, 0.98
				if c.patience == 0 {
					// Without a queue some requests fail well below capacity, and chance can bring about one cut.
					swing, least = 1.05/(1-b.ErrorCut), 1-b.ErrorRate
				}
				if high < 0.48 || high > 0.67 || high/low > swing || good < least || back < 0 || back > 90 {
					t.Error("it should stay just under 0.65, which is all that the origin can do, and be back within 90 s")
				}
			})
		}
	}
}
