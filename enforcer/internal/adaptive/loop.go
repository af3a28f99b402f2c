// Package adaptive scales a limit by how quickly and how well the origin answers.
//
// A [Loop] takes the time as an argument, and is safe for concurrent use. It has no goroutine: answers end its periods.
package adaptive

import (
	"cmp"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stalePeriods without enough answers bring the static limit back.
	stalePeriods = 30
	// reportAfter is by how much the ratio must have moved since the last change that was reported.
	reportAfter = 1.25
)

// Settings have no zero values, but for a Baseline that is to be learned.
type Settings struct {
	Baseline                      time.Duration
	MinRatio, MaxRatio            float64
	Period, Cooldown              time.Duration
	DeadBand, ErrorRate, ErrorCut float64
	ErrorPeriods, MinRequests     int
}

// Answer is how the origin dealt with one request.
type Answer struct {
	// Client is a keyed hash.
	Client uint64
	Took   time.Duration
	// Abandoned says that the client left first.
	Failed, Abandoned bool
}

// Cause is why the ratio changed.
type Cause uint8

// The causes. The zero value is no change, or one too small to report.
const (
	Latency Cause = iota + 1
	Errors
	NoData
)

// Change is a change of the ratio, with the state that it left.
type Change struct {
	Cause Cause
	From  float64
	State
}

// State describes a loop. What is not known is zero.
type State struct {
	Ratio         float64
	Baseline, P95 time.Duration
	ErrorRate     float64
}

// Loop is the controller of one quota. Its settings come with each call, so that its state outlives a reload.
type Loop struct {
	// published is the ratio's bits. It holds until freshUntil.
	published  atomic.Uint64
	freshUntil atomic.Int64

	mu sync.Mutex
	// sample is made on first use.
	sample  *sample
	began   time.Time
	learner learner

	// readUntil is when the last period grows stale.
	readUntil time.Time
	course
}

// course is what a loop forgets when it runs out of data.
type course struct {
	ratio, reported, step float64
	// run counts the latest moves in one direction, and is negative for cuts.
	run int
	// ceiling is the ratio at which the last rise ended in a cut, or 0.
	ceiling    float64
	movedAt    time.Time
	badPeriods int
	// latelyFailing is the highest error rate, fading. One lucky period is no reason to rise.
	latelyFailing float64
	// These are of the last period. p95 is in nanoseconds, and target is 0 if the ratio has moved since.
	p95, target, failing float64
	// unshared says that other gates have not been told of the last move.
	unshared bool
}

var resting = course{ratio: 1, reported: 1, step: maxStep}

// New makes a loop whose ratio is 1.
func New() *Loop { return &Loop{course: resting} }

// Ratio multiplies the limit. It takes no lock.
func (l *Loop) Ratio(s *Settings, now time.Time) float64 {
	if now.UnixNano() >= l.freshUntil.Load() {
		return 1
	}
	return s.bound(math.Float64frombits(l.published.Load()))
}

func (s *Settings) bound(ratio float64) float64 { return min(max(ratio, s.MinRatio), s.MaxRatio) }

func (s *Settings) stale() time.Duration { return stalePeriods * s.Period }

func (l *Loop) baseline(s *Settings) float64 { return cmp.Or(float64(s.Baseline), l.learner.baseline) }

// State gives the present figures.
func (l *Loop) State(s *Settings, now time.Time) State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state(s, now)
}

func (l *Loop) state(s *Settings, now time.Time) State {
	state := State{Ratio: l.Ratio(s, now), Baseline: time.Duration(l.baseline(s))}
	if now.Before(l.readUntil) {
		state.P95, state.ErrorRate = time.Duration(l.p95), l.failing
	}
	return state
}

// Refused notes a request that the quota turned away, or would have.
func (l *Loop) Refused(client uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sample != nil {
		l.sample.refused[client%groups]++
	}
}

// Observe takes an answer, and ends the period if it is long and full enough.
func (l *Loop) Observe(s *Settings, now time.Time, a Answer) (change Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.UnixNano() >= l.freshUntil.Load() {
		change = l.fallBack(s, now)
	}
	if l.sample == nil {
		l.sample, l.began = new(sample), now
	}
	if now.Sub(l.began).Abs() > s.stale() {
		*l.sample, l.began = sample{}, now
	}
	l.record(s, a)
	length := now.Sub(l.began)
	if length < s.Period || l.sample.answers < s.MinRequests || heard(&l.sample.answered) < minGroups {
		return change
	}
	r := l.sample.read()
	*l.sample, l.began, l.readUntil = sample{}, now, now.Add(s.stale())
	l.ratio = s.bound(l.ratio)
	cause := l.steer(s, now, &r, length)
	l.publish(l.readUntil)
	if moved := math.Abs(math.Log(l.ratio / l.reported)); moved > 0 && (cause == Errors || l.ratio == 1 || l.reported == 1 || moved >= math.Log(reportAfter)) {
		change, l.reported = Change{cause, l.reported, l.state(s, now)}, l.ratio
	}
	return change
}

func (l *Loop) record(s *Settings, a Answer) {
	// A quick failure, or a client that leaves early, says nothing of how long an answer takes.
	baseline, group := l.baseline(s), int(a.Client%groups)
	timed := !a.Failed && !a.Abandoned || baseline > 0 && float64(a.Took) > baseline
	if timed {
		l.sample.time(group, a.Took)
	}
	if a.Failed {
		l.sample.failed[group]++
	}
	if timed || a.Failed {
		l.sample.answered[group]++
		l.sample.answers++
	}
}

func (l *Loop) fallBack(s *Settings, now time.Time) (change Change) {
	if l.reported != 1 {
		change = Change{NoData, l.reported, l.state(s, now)}
	}
	l.course = resting
	return change
}

func (l *Loop) publish(until time.Time) {
	l.published.Store(math.Float64bits(l.ratio))
	l.freshUntil.Store(max(until.UnixNano(), l.readUntil.UnixNano()))
}
