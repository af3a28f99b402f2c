// Package breaker is a circuit breaker that a few clients cannot open for the others. It reads no clock.
package breaker

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/control"
)

const (
	// slowShare of the answers may be slow before the 95th percentile is.
	slowShare = 0.05
	// maxProbers is how many clients whose probes failed are remembered.
	maxProbers = 8
	// After lapseAfter times OpenFor without a probe, what opened a circuit is too old to refuse anyone for.
	lapseAfter = 6
	// A step of the ramp without any answer lasts idleSteps times as long.
	idleSteps = 10
	// forcedWait is short, since an order may be ended at any time.
	forcedWait = time.Minute
)

// Terms are a circuit's numbers, all positive. Ramp rises, and leaves out the probe.
type Terms struct {
	FailureRate                    float64
	MinRequests                    int
	Latency, Window, OpenFor, Step time.Duration
	Ramp                           []int
}

// Cause is why a circuit changed.
type Cause uint8

// The causes of a [Change].
const (
	// Failures and Latency open a circuit, and Spread opens it for all once more than a few clients have fared badly.
	Failures Cause = iota
	Latency
	Spread
	// Relapse takes a ramp one step back, or opens the circuit again.
	Relapse
	// Recovery closes a circuit at the end of its ramp, and Lapse one that nobody has probed.
	Recovery
	Lapse
)

// Change is one that a circuit made by its own evidence.
type Change struct {
	Cause Cause
	// Bad of Requests answers led to it.
	Bad, Requests int
	Status
}

// Status describes a circuit.
type Status struct {
	State control.BreakerState
	// Since is when it last closed, or ceased to be closed.
	Since time.Time
	// OpenedFor is as in [Shared].
	OpenedFor string
	// Clients is how many it holds back, or 0 for all. Concurrency is what its ramp allows now.
	Clients, Concurrency int
	// Opens counts the times that it ceased to be closed.
	Opens uint64
	// Forced is the order that holds it, if one does.
	Forced *control.BreakerOrder
}

// Circuit is safe for concurrent use.
type Circuit struct {
	// calm spares the lock to those who only ask whether it is closed.
	calm atomic.Bool

	mu      sync.Mutex
	terms   Terms
	changed func(Change)
	order   control.BreakerOrder
	shared  Shared
	// era changes with shared, so that the answers to earlier requests decide nothing.
	era   uint64
	opens uint64

	window window
	// unjudged answers may pass before the clients' votes are counted again.
	unjudged int
	waiting  queue
	// silentSince is when the first request since the origin's latest answer went to it.
	silentSince time.Time

	probe *Ticket
	// askedAt is when a client last could have been the probe. othersAsked says that one came whose probe has not failed.
	askedAt     time.Time
	othersAsked bool
	fleet       fleet

	step, inFlight int
	stepBegan      time.Time
}

// New gives a closed circuit. It calls changed with its lock held.
func New(terms Terms, changed func(Change)) *Circuit {
	c := &Circuit{terms: terms, changed: changed, shared: Shared{State: control.BreakerClosed}}
	c.calm.Store(true)
	return c
}

// SetTerms keeps the state.
func (c *Circuit) SetTerms(terms Terms) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.terms = terms
}

// Status also takes note of the time that has passed.
func (c *Circuit) Status(now time.Time) Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance(now)
	return c.status(now)
}

func (c *Circuit) status(now time.Time) Status {
	s := Status{State: c.shared.State, Since: c.shared.Since, OpenedFor: c.shared.OpenedFor, Clients: len(c.shared.Only), Opens: c.opens}
	if s.State == control.BreakerRamping {
		s.Concurrency = c.concurrency()
	}
	if c.order.InForce(now) {
		s.Forced = new(c.order)
	}
	return s
}

// Calm reports, without a lock, that the circuit is closed.
func (c *Circuit) Calm() bool { return c.calm.Load() }

// ForcedOpen reports whether an order holds the circuit open.
func (c *Circuit) ForcedOpen(now time.Time) bool {
	if c.Calm() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.order.InForce(now)
}

// StateFor gives the state that one client meets, and for an open one how soon it may be worth coming back.
func (c *Circuit) StateFor(now time.Time, client Client) (control.BreakerState, time.Duration) {
	if c.Calm() {
		return control.BreakerClosed, 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.advance(now); c.spares(client) {
		return control.BreakerClosed, 0
	}
	return c.shared.State, c.retryAfter(now)
}

// spares reports whether the circuit holds back only other clients.
func (c *Circuit) spares(client Client) bool {
	return len(c.shared.Only) > 0 && !slices.Contains(c.shared.Only, client)
}

func (c *Circuit) retryAfter(now time.Time) time.Duration {
	switch longest := max(forcedWait, c.terms.OpenFor); {
	case c.order.InForce(now) && c.order.Until.IsZero():
		return longest
	case c.order.InForce(now):
		return min(c.order.Until.Sub(now), longest)
	case c.shared.State == control.BreakerOpen:
		return c.shared.Until.Sub(now)
	}
	return c.terms.Step
}

// enter makes a change that other gates should follow.
func (c *Circuit) enter(now time.Time, next Shared) {
	next.Order, next.Stamp, next.Since = c.shared.Order, max(now.UnixMicro(), c.shared.Stamp+1), now
	if next.State != control.BreakerClosed && c.shared.State != control.BreakerClosed {
		next.Since, next.OpenedFor = c.shared.Since, c.shared.OpenedFor
	}
	c.become(now, next)
}

func (c *Circuit) become(now time.Time, next Shared) {
	closed := next.State == control.BreakerClosed
	if !closed && c.shared.State == control.BreakerClosed {
		c.opens++
	}
	c.shared, c.probe, c.othersAsked, c.fleet.token, c.inFlight = next, nil, false, false, 0
	c.era++
	c.beginStep(now, 0)
	c.calm.Store(closed)
}

func (c *Circuit) report(now time.Time, cause Cause, bad, requests int) {
	c.changed(Change{Cause: cause, Bad: bad, Requests: requests, Status: c.status(now)})
}

func (c *Circuit) open(now time.Time, only, probers []Client) {
	c.enter(now, Shared{State: control.BreakerOpen, Until: now.Add(c.terms.OpenFor), Only: only, Probers: probers})
}

// reopen follows bad answers to a few clients. If they have failed before, nobody else can vouch for the trouble any more,
// and it stays open for them alone. Otherwise one client could keep it open by always being the probe.
func (c *Circuit) reopen(now time.Time, failed []Client) {
	only, probers := c.shared.Only, slices.Clone(c.shared.Probers)
	known := len(probers)
	for _, client := range failed {
		if !slices.Contains(probers, client) {
			probers = append(probers, client)
		}
	}
	if len(only) == 0 && len(probers) == known {
		only = probers
	}
	c.open(now, only, probers[max(len(probers)-maxProbers, 0):])
}

func (c *Circuit) close(now time.Time, cause Cause) {
	c.enter(now, Shared{State: control.BreakerClosed})
	c.report(now, cause, 0, 0)
}

// advance makes the changes that only need time to pass.
func (c *Circuit) advance(now time.Time) {
	if c.order.InForce(now) {
		return
	}
	c.sweep(now)
	s, t := &c.shared, &c.terms
	if s.State == control.BreakerOpen && !now.Before(s.Until) {
		s.State = control.BreakerHalfOpen
	}
	// A probe can also be stuck where the origin is not to blame: in a queue, or in its own upload.
	if c.probe != nil && now.Sub(c.probe.admitted) >= t.Latency+t.OpenFor {
		c.probe = nil
	}
	if s.State == control.BreakerHalfOpen && c.probe == nil && now.Sub(s.Until) >= lapseAfter*t.OpenFor+t.Latency {
		c.close(now, Lapse)
	}
	for climbed := true; climbed && s.State == control.BreakerRamping; {
		climbed = c.climb(now)
	}
}

// learn takes one answer, or the lack of one.
func (c *Circuit) learn(now time.Time, ticket *Ticket, answer tally) {
	s, bad := &c.shared, troubles(answer) > 0
	switch open := s.State == control.BreakerOpen || s.State == control.BreakerHalfOpen; {
	case c.order.InForce(now):
	case ticket == c.probe && bad:
		c.reopen(now, []Client{ticket.Client})
	case ticket == c.probe:
		c.beginRamp(now)
	case bad && ticket.Excused && ticket.era == c.era && s.State != control.BreakerRamping:
	case open && bad && !ticket.Excused && c.spares(ticket.Client):
		c.spread(now, ticket.Client)
	case ticket.era != c.era:
	case open && !bad:
		// It was spared, or was a probe that took its time.
		c.beginRamp(now)
	case !open:
		c.window.add(now, c.terms.Window, ticket.Client, answer)
		if c.unjudged--; c.unjudged >= 0 {
			return
		}
		if s.State == control.BreakerClosed {
			c.judge(now)
		} else if bad {
			c.judgeStep(now)
		}
	}
}

// spread adds a client to those for whom the circuit is open.
func (c *Circuit) spread(now time.Time, client Client) {
	only := append(slices.Clone(c.shared.Only), client)
	if len(only) <= few {
		c.open(now, only, c.shared.Probers)
		return
	}
	c.open(now, nil, c.shared.Probers)
	c.report(now, Spread, len(only), len(only))
}

// judge opens a closed circuit if there is cause.
func (c *Circuit) judge(now time.Time) {
	t := &c.terms
	buckets, sum := c.window.recent(now, t.Window, t.MinRequests)
	if sum.all < t.MinRequests {
		return
	}
	opens := func(cause Cause, bad func(tally) int, threshold float64) bool {
		only, confirmed := blame(buckets, bad, threshold)
		if !confirmed {
			c.putOffJudging(sum)
			return false
		}
		c.open(now, only, nil)
		c.shared.OpenedFor = [...]string{Failures: "failures", Latency: "latency"}[cause]
		c.report(now, cause, bad(sum), sum.all)
		return true
	}
	if float64(sum.failed) >= t.FailureRate*float64(sum.all) && opens(Failures, failures, t.FailureRate) {
		return
	}
	if float64(sum.slow) > slowShare*float64(sum.all) {
		opens(Latency, delays, slowShare)
	}
}

// putOffJudging keeps a flood of failures from one client from having the votes counted for each.
func (c *Circuit) putOffJudging(sum tally) { c.unjudged = min(sum.all/sampled, 256) }
