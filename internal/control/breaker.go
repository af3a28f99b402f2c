package control

import "time"

// BreakerState is where a circuit breaker stands.
type BreakerState string

// The states of a circuit breaker.
const (
	// BreakerClosed lets every request through, and BreakerOpen none.
	BreakerClosed BreakerState = "closed"
	BreakerOpen   BreakerState = "open"
	// BreakerHalfOpen lets one request at a time through, as a probe.
	BreakerHalfOpen BreakerState = "half_open"
	// BreakerRamping lets a growing number through at once.
	BreakerRamping BreakerState = "ramping"
)

// BreakerOrder is a person's order on a circuit breaker. Of two on one breaker the later holds, wherever each was given.
type BreakerOrder struct {
	Name string `json:"name"`
	// Force is [BreakerOpen] or [BreakerClosed]. It is empty for a reset, which closes the breaker and leaves it to itself.
	Force BreakerState `json:"force,omitempty"`
	At    time.Time    `json:"at"`
	// Until is zero for a state that lasts until the next order.
	Until  time.Time `json:"until,omitzero"`
	Author string    `json:"author,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// InForce reports whether the order holds its breaker open or closed.
func (o *BreakerOrder) InForce(now time.Time) bool {
	return (o.Force == BreakerOpen || o.Force == BreakerClosed) && (o.Until.IsZero() || now.Before(o.Until))
}

// Supersedes reports whether o takes the other's place. A tie is settled the same way everywhere.
func (o *BreakerOrder) Supersedes(other *BreakerOrder) bool {
	return o.At.After(other.At) || o.At.Equal(other.At) && o.Force > other.Force
}
