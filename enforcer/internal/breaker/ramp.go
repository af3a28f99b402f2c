package breaker

import (
	"time"

	"github.com/levee/levee/internal/control"
)

func (c *Circuit) beginRamp(now time.Time) {
	c.enter(now, Shared{State: control.BreakerRamping, Until: now, Only: c.shared.Only, Probers: c.shared.Probers})
	c.climb(now)
}

func (c *Circuit) beginStep(at time.Time, step int) {
	c.step, c.stepBegan, c.unjudged = step, at, 0
	c.window.clear()
}

// concurrency is this gate's part of the present step.
func (c *Circuit) concurrency() int {
	ramp, gates := c.terms.Ramp, max(c.fleet.gates, 1)
	if len(ramp) == 0 {
		return 1
	}
	return (ramp[min(c.step, len(ramp)-1)] + gates - 1) / gates
}

func (c *Circuit) stepTally() (sum tally) {
	for i := range c.window.buckets {
		sum.add(c.window.buckets[i].tally)
	}
	return sum
}

// climb ends a step whose time is up, and reports whether it did. A step goes by time and never has to be filled,
// so the ramp ends on a quiet site too.
func (c *Circuit) climb(now time.Time) bool {
	t := &c.terms
	if c.step >= len(t.Ramp) {
		c.close(now, Recovery)
		return true
	}
	switch took, longest := now.Sub(c.stepBegan), idleSteps*t.Step+t.Latency; {
	case took < t.Step:
		return false
	case len(c.window.buckets) == 0 && took < longest:
		return false
	case len(c.window.buckets) == 0:
		c.beginStep(c.stepBegan.Add(longest), c.step+1)
	case !c.judgeStep(now):
		c.beginStep(c.stepBegan.Add(min(took, longest)), c.step+1)
	}
	return true
}

// judgeStep falls back if success has dropped, and reports whether it did. Before the step's time is up that takes
// a fair number of answers, and more than a few clients.
func (c *Circuit) judgeStep(now time.Time) bool {
	t, sum := &c.terms, c.stepTally()
	early := now.Sub(c.stepBegan) < t.Step
	if float64(troubles(sum)) < t.FailureRate*float64(sum.all) || early && sum.all < min(c.concurrency(), t.MinRequests) {
		return false
	}
	only, confirmed := blame(c.window.buckets, troubles, t.FailureRate)
	switch {
	case !confirmed || early && only != nil:
		c.putOffJudging(sum)
		return false
	case only == nil && (c.step == 0 || len(c.shared.Only) > 0):
		c.open(now, nil, c.shared.Probers)
	case c.step == 0:
		c.reopen(now, only)
	default:
		c.beginStep(now, c.step-1)
	}
	c.report(now, Relapse, troubles(sum), sum.all)
	return true
}
