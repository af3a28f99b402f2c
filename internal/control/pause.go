// Package control has the orders that reach enforcers beside decisions: a pause, and those on circuit breakers.
package control

import "time"

// Pause is a person's order to stop all enforcement, or to go on with it. Of two orders the later one holds,
// wherever each was given. The zero value is no order.
type Pause struct {
	// Paused is false for an order to resume.
	Paused bool      `json:"paused"`
	At     time.Time `json:"at"`
	// Until is zero for a pause that lasts until the next order.
	Until  time.Time `json:"until,omitzero"`
	Author string    `json:"author,omitempty"`
	Reason string    `json:"reason,omitempty"`
}

// InForce reports whether enforcement is paused. It ignores At, so that a clock which is behind delays no pause.
func (p *Pause) InForce(now time.Time) bool {
	return p.Paused && (p.Until.IsZero() || now.Before(p.Until))
}

// Supersedes reports whether p takes the other's place. In a tie a pause beats an order to resume.
func (p *Pause) Supersedes(other *Pause) bool {
	return p.At.After(other.At) || p.At.Equal(other.At) && p.Paused && !other.Paused
}
