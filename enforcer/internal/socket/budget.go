package socket

import "time"

// Budget is a token bucket for one socket, which begins full.
type Budget struct {
	Burst, PerSecond float64

	spent float64
	at    time.Time
}

// Spend reports whether the cost was there.
func (b *Budget) Spend(now time.Time, cost float64) bool {
	b.spent, b.at = max(b.spent-max(now.Sub(b.at).Seconds(), 0)*b.PerSecond, 0), now
	if b.spent+cost > b.Burst {
		return false
	}
	b.spent += cost
	return true
}
