package breaker

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/control"
)

// A client that leaves a silent origin after 1/impatience of the latency has waited in vain.
const impatience = 10

// Ticket follows one request through one circuit. It must not be copied once it has been admitted.
type Ticket struct {
	Client Client
	// Suspect requests pass only where nothing is held back, and their answers count for nothing.
	Suspect bool
	// Untimed requests may take any time.
	Untimed bool
	// Excused requests have a narrower circuit to open, so their bad answers do not open this one.
	Excused bool

	circuit *Circuit
	era     uint64
	// holds says that it takes up a place in a ramp, and counted that the circuit has learned of it.
	holds, counted bool
	admitted       time.Time

	// due is when to see whether the origin is late, and took tells how long it has had.
	due        time.Time
	took       func(now time.Time) time.Duration
	prev, next *Ticket
	queued     bool
}

// Answer is how the origin dealt with a request.
type Answer struct {
	Took   time.Duration
	Failed bool
	// Abandoned says that the client left first.
	Abandoned bool
}

// Admit lets a request through, or says when to come back. A ticket that is let through must be released.
func (c *Circuit) Admit(now time.Time, t *Ticket) (retryAfter time.Duration, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance(now)
	switch state := c.shared.State; {
	case state == control.BreakerClosed || c.spares(t.Client):
	case t.Suspect || c.order.InForce(now):
		return c.retryAfter(now), false
	case state == control.BreakerRamping && c.inFlight < c.concurrency():
		t.holds = true
		c.inFlight++
	case state != control.BreakerRamping && c.mayProbe(now, t.Client):
		c.probe = t
	default:
		return c.retryAfter(now), false
	}
	if !t.Suspect {
		t.circuit, t.era, t.admitted = c, c.era, now
	}
	return 0, true
}

// mayProbe has a client whose probe has failed leave the next one to the others, if there are any.
func (c *Circuit) mayProbe(now time.Time, client Client) bool {
	s := &c.shared
	if len(s.Only) > 0 || !slices.Contains(s.Probers, client) {
		c.othersAsked = len(s.Only) == 0
	} else if c.othersAsked && now.Sub(s.Until) < c.terms.OpenFor {
		return false
	}
	c.askedAt = now
	return s.State == control.BreakerHalfOpen && c.probe == nil && (c.fleet.token || !c.fleet.joined)
}

// Begin says that the request has gone to the origin. Any goroutine may call took, until the ticket is released.
func (t *Ticket) Begin(now time.Time, took func(now time.Time) time.Duration) {
	c := t.circuit
	if c == nil || t.Untimed {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silentSince.IsZero() {
		c.silentSince = now
	}
	t.took, t.due = took, now.Add(c.terms.Latency)
	c.waiting.push(t)
}

// sweep counts as slow the requests that the origin has had for too long, since it may never answer them.
func (c *Circuit) sweep(now time.Time) {
	for t := c.waiting.first; t != nil && now.After(t.due); t = c.waiting.first {
		if c.waiting.remove(t); t.took(now) <= c.terms.Latency {
			t.due = now.Add(c.terms.Latency)
			c.waiting.push(t)
			continue
		}
		t.counted = true
		c.learn(now, t, tally{all: 1, slow: 1})
	}
}

// Finish counts the answer, and releases the ticket.
func (t *Ticket) Finish(now time.Time, a Answer) {
	c := t.circuit
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.release(t)
	answer, latency := tally{all: 1}, c.terms.Latency
	if !t.Untimed && a.Took > latency {
		answer.slow = 1
	}
	// Clients that give up sooner than the latency would otherwise hide an origin that hangs.
	inVain := a.Abandoned && !t.Untimed && a.Took >= latency/impatience && !c.silentSince.IsZero() && now.Sub(c.silentSince) > latency
	if a.Failed || inVain {
		answer.failed = 1
	}
	if !a.Abandoned {
		c.silentSince = time.Time{}
	}
	if !t.counted && (!a.Abandoned || troubles(answer) > 0) {
		c.learn(now, t, answer)
	}
}

// Release frees the probe or the place of a request that never got an answer. It does nothing a second time.
func (t *Ticket) Release() {
	if c := t.circuit; c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.release(t)
	}
}

func (c *Circuit) release(t *Ticket) {
	if c.probe == t {
		c.probe = nil
	}
	if t.holds && t.era == c.era {
		c.inFlight--
	}
	c.waiting.remove(t)
	t.circuit = nil
}

// queue links tickets in the order in which they fall due.
type queue struct{ first, last *Ticket }

func (q *queue) push(t *Ticket) {
	if t.prev, t.queued = q.last, true; q.last == nil {
		q.first = t
	} else {
		q.last.next = t
	}
	q.last = t
}

func (q *queue) remove(t *Ticket) {
	if !t.queued {
		return
	}
	if t.prev == nil {
		q.first = t.next
	} else {
		t.prev.next = t.next
	}
	if t.next == nil {
		q.last = t.prev
	} else {
		t.next.prev = t.prev
	}
	t.prev, t.next, t.queued = nil, nil, false
}
