package enforcer

import "time"

// BreakerState is where a [Breaker] stands.
type BreakerState string

// The states of a breaker.
const (
	// BreakerClosed lets every request through, and BreakerOpen none.
	BreakerClosed BreakerState = "closed"
	BreakerOpen   BreakerState = "open"
	// BreakerHalfOpen lets one request at a time through, as a probe.
	BreakerHalfOpen BreakerState = "half_open"
	// BreakerRamping lets a growing number through at once.
	BreakerRamping BreakerState = "ramping"
)

// BreakerStats describe a [Breaker].
type BreakerStats struct {
	Name  string
	State BreakerState
	// Since is when it last closed or ceased to be closed, and zero before that.
	Since time.Time
	// Cause is "failures" or "latency", and empty if it is closed or an order opened it.
	Cause string
	// Clients is how many it holds back when it has heard from no others, and otherwise 0.
	Clients int
	// Concurrency is what its ramp lets through this gate now.
	Concurrency int
	// Forced is the order that holds it open or closed, if one does.
	Forced *BreakerOrder
	// Opens counts the times that it ceased to be closed. WouldRefuse counts the requests that passed only because nothing was enforced.
	Opens, Refused, WouldRefuse uint64
	// SubjectsOpen is how many clients' own breakers are not closed, and SubjectsRefused counts what those refused.
	SubjectsOpen    int
	SubjectsRefused uint64
	// Shared says that the state is being shared through Redis.
	Shared bool
}

// BreakerOrder is a person's order, as from [Gate.OpenBreaker].
type BreakerOrder struct {
	Author, Reason string
	// Until is zero for one that lasts until the next.
	At, Until time.Time
}

func (g *Gate) breakerStats() (stats []BreakerStats) {
	now := g.options.Now()
	for _, f := range g.policy.Load().breakers.all {
		s := f.circuit.Status(now)
		var forced *BreakerOrder
		if o := s.Forced; o != nil {
			forced = &BreakerOrder{Author: o.Author, Reason: o.Reason, At: o.At, Until: o.Until}
		}
		stats = append(stats, BreakerStats{
			Name: f.Name, State: BreakerState(s.State), Since: s.Since, Cause: s.OpenedFor, Clients: s.Clients, Concurrency: s.Concurrency, Forced: forced, Opens: s.Opens,
			Refused: f.refused.Load(), WouldRefuse: f.wouldRefuse.Load(), SubjectsOpen: f.own.Open(), SubjectsRefused: f.ownRefused.Load(),
			Shared: g.breaking.shared.Load(),
		})
	}
	return stats
}
