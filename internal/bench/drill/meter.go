//go:build linux

package main

import (
	"net/netip"
	"sync"
	"time"
)

const (
	// An attack is contained once no more than maxThrough of it gets through, in every window of so many seconds.
	maxThrough, windowSeconds = 0.1, 3
	// That must then hold to its end, and for at least heldSeconds.
	heldSeconds = 5
)

// meter counts, for each second of an attack, what it sent and what got through.
type meter struct {
	from  netip.Prefix
	began time.Time

	mu      sync.Mutex
	seconds []flow
}

type flow struct{ sent, through int }

func newMeter(from netip.Prefix) *meter { return &meter{from: from, began: time.Now()} }

func (m *meter) add(sent, through int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	second := int(time.Since(m.began) / time.Second)
	for len(m.seconds) <= second {
		m.seconds = append(m.seconds, flow{})
	}
	m.seconds[second].sent += sent
	m.seconds[second].through += through
}

// whole leaves out the second that is being counted.
func (m *meter) whole() []flow {
	m.mu.Lock()
	defer m.mu.Unlock()
	return append([]flow(nil), m.seconds[:max(len(m.seconds)-1, 0)]...)
}

func total(seconds []flow) (sum flow) {
	for _, second := range seconds {
		sum.sent, sum.through = sum.sent+second.sent, sum.through+second.through
	}
	return sum
}

func (f flow) leaks() bool { return float64(f.through) > maxThrough*float64(f.sent) }

// containment gives the seconds that it took. An attack that sends nothing is not contained.
func containment(seconds []flow) (after int, contained bool) {
	for start := 0; start+windowSeconds <= len(seconds); start++ {
		if total(seconds[start : start+windowSeconds]).leaks() {
			after = start + 1
		}
	}
	// A window that passes as a whole may begin with a second that does not.
	for after < len(seconds) && seconds[after].leaks() {
		after++
	}
	return after, len(seconds)-after >= heldSeconds && total(seconds[after:]).sent > 0
}
