package breaker

import (
	"time"

	"github.com/levee/levee/internal/control"
)

// Shared is the part of a circuit's state that gates have in common.
type Shared struct {
	// Order dates the latest order before it, and Stamp the change itself. Both are in Unix microseconds, and the higher pair wins.
	Order, Stamp int64
	State        control.BreakerState
	// Until is when an open circuit may be probed, and when a ramp began.
	Since, Until time.Time
	// Only lists the clients who are held back, unless all are. Probers are the latest whose probes failed. Neither is changed in place.
	Only, Probers []Client
	// OpenedFor is "failures" or "latency", and empty if it is closed or an order opened it.
	OpenedFor string
}

// Supersedes reports whether s takes the other's place.
func (s *Shared) Supersedes(other *Shared) bool {
	return s.Order > other.Order || s.Order == other.Order && s.Stamp > other.Stamp
}

// fleet is what a circuit knows of other gates.
type fleet struct {
	// joined says that a probe needs the token.
	joined, token bool
	gates         int
}

// Obey takes an order unless the circuit has had a later one, and reports whether it did. Any order wipes what the circuit has seen.
// One that is forced open is probed when the order ends.
func (c *Circuit) Obey(now time.Time, order control.BreakerOrder) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !order.Supersedes(&c.order) {
		return false
	}
	next := Shared{Order: order.At.UnixMicro(), State: control.BreakerClosed, Since: order.At}
	if c.order = order; order.Force == control.BreakerOpen && order.InForce(now) {
		next.State, next.Until = control.BreakerOpen, order.Until
	}
	c.become(now, next)
	return true
}

// Shared gives the state for other gates.
func (c *Circuit) Shared(now time.Time) Shared {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advance(now)
	return c.shared
}

// Adopt follows another gate's change, unless this one has made a later one or they go by different orders.
func (c *Circuit) Adopt(now time.Time, theirs Shared) {
	c.mu.Lock()
	defer c.mu.Unlock()
	own := &c.shared
	if theirs.Order != own.Order || theirs.Stamp <= own.Stamp || c.order.InForce(now) || max(len(theirs.Only), len(theirs.Probers)) > maxProbers {
		return
	}
	switch theirs.State {
	case control.BreakerOpen, control.BreakerHalfOpen:
		// A clock that is ahead must not keep the others open.
		if theirs.State = control.BreakerOpen; theirs.Until.Sub(now) > c.terms.OpenFor {
			theirs.Until = now.Add(c.terms.OpenFor)
		}
		c.become(now, theirs)
	case control.BreakerRamping:
		if c.become(now, theirs); theirs.Until.Before(now) {
			c.stepBegan = theirs.Until
		}
	case control.BreakerClosed:
		if own.State == control.BreakerClosed {
			own.Stamp, own.Since = theirs.Stamp, theirs.Since
		} else {
			c.become(now, theirs)
		}
	}
}

// Join says how many gates share the circuit, this one included. With 0 it is on its own, and probes without the token.
func (c *Circuit) Join(gates int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fleet = fleet{joined: gates > 0, gates: gates, token: c.fleet.token && gates > 0}
}

// WantsToken reports whether the gate should try for the fleet's probe token, and whether it should keep one that it has.
// A gate that gets no requests leaves it to the others.
func (c *Circuit) WantsToken(now time.Time) (take, keep bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.advance(now); c.shared.State != control.BreakerHalfOpen {
		return false, false
	}
	idle := now.Sub(c.askedAt)
	keep = c.probe != nil || c.fleet.gates <= 1 || idle < c.terms.Step
	return keep || idle < 2*c.terms.OpenFor, keep
}

// SetToken says whether the gate has the token for the state with this stamp.
func (c *Circuit) SetToken(stamp int64, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fleet.token = held && stamp == c.shared.Stamp
}
