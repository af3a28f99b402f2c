package enforcer

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/outbox"
	"github.com/levee/levee/schemas"
)

// Stats are a gate's totals since its start, and its present state.
type Stats struct {
	// Outcomes counts requests by what the gate did with them. It has every outcome.
	Outcomes map[schemas.GateOutcome]uint64
	// Exempt counts the allowed requests whose senders meet no decision or quota.
	Exempt uint64
	// Alerts counts requests that passed over a quota which only alerts: for its own setting, for the trusted tier,
	// or because the site is only observed. It also counts those beyond a quota's alert threshold.
	Alerts uint64
	// BadAnswers counts answers to puzzles that earned no pass.
	BadAnswers uint64
	// Adaptive, HotKeys and Devices are nil while those parts are off.
	Adaptive []AdaptiveStats
	HotKeys  []HotKeyStats
	Devices  *DeviceStats
	// ConnectionsRefused counts connections beyond an address's cap.
	ConnectionsRefused uint64
	// UpstreamFailures counts the proxy's 502s.
	UpstreamFailures uint64
	// Admission is nil while that part is off.
	Admission *AdmissionStats

	WebSockets WebSocketStats
	// Fingerprints is nil while the policy names no source of them.
	Fingerprints *FingerprintStats

	// VerdictTimes has the time that one request in 64 took to be read and judged.
	VerdictTimes Durations

	// Decisions is how many are held. DecisionsRefused counts those beyond MaxDecisions.
	Decisions, MaxDecisions int
	DecisionsRefused        uint64
	// KeysEvicted counts quotas' counts that were forgotten for room, and Uncounted the requests that found none.
	KeysEvicted, Uncounted uint64
	// EventsDropped counts events lost to a full queue or a failed batch.
	EventsSent, EventsDropped uint64
	// EventsQueued wait to be sent.
	EventsQueued, MaxEventsQueued int

	// Panics counts the gate's own, each of which let a request through.
	Panics uint64
	// UnreadChecks counts calls to a hook that passed unjudged, being from an unknown peer or lacking a header.
	UnreadChecks uint64
	// KeyFailures counts failures to refresh a JWKS.
	KeyFailures uint64
	// UnreadVisitors counts the pages that [Gate.PutVisitors] left out.
	UnreadVisitors uint64
	// Sharing says that counts are being shared through Redis, and Gates among how many, this one included.
	Sharing bool
	Gates   int
	// Breakers are in the policy's order.
	Breakers []BreakerStats

	Feeds []FeedStats
}

// Durations is a histogram.
type Durations struct {
	Count uint64
	Sum   time.Duration
	// AtMost gives, for each of its bounds, how many did not exceed it.
	AtMost map[time.Duration]uint64
}

var verdictBounds = []time.Duration{
	250 * time.Nanosecond, 500 * time.Nanosecond, time.Microsecond, 2500 * time.Nanosecond, 5 * time.Microsecond, 10 * time.Microsecond,
	25 * time.Microsecond, 100 * time.Microsecond, time.Millisecond, 10 * time.Millisecond,
}

var outcomes = [...]schemas.GateOutcome{
	schemas.GateAllowed, schemas.GateOverQuota, schemas.GateCrowded, schemas.GateBanned, schemas.GateChallenged,
	schemas.GateThrottled, schemas.GatePassed, schemas.GateSolved, schemas.GateStalled,
	schemas.GateListed, schemas.GateShed, schemas.GateCircuitOpen, schemas.GateMalformed,
}

type counters struct {
	outcomes                                                 [len(outcomes)]atomic.Uint64
	alerts, badAnswers, connectionsRefused, upstreamFailures atomic.Uint64
	panics, unreadChecks, keyFailures, exempt                atomic.Uint64
	unreadVisitors                                           atomic.Uint64
	sharingFails                                             atomic.Bool
	fingerprints                                             fingerprintCounts
}

func (c *counters) count(outcome schemas.GateOutcome) {
	c.outcomes[max(slices.Index(outcomes[:], outcome), 0)].Add(1)
}

// Stats does not wait for Redis, a reload or a reset.
func (g *Gate) Stats() Stats {
	c, keys := &g.counters, g.limiter.Stats()
	s := Stats{
		Outcomes: make(map[schemas.GateOutcome]uint64, len(outcomes)), Exempt: c.exempt.Load(),
		Alerts: c.alerts.Load(), BadAnswers: c.badAnswers.Load(),
		ConnectionsRefused: c.connectionsRefused.Load(), UpstreamFailures: c.upstreamFailures.Load(),
		Decisions: g.decisions.Len(), DecisionsRefused: g.decisions.Overflow(),
		KeysEvicted: keys.Evicted, Uncounted: keys.Untracked + g.inFlight.Untracked(),
		Panics: c.panics.Load(), UnreadChecks: c.unreadChecks.Load(), KeyFailures: c.keyFailures.Load(),
		UnreadVisitors: c.unreadVisitors.Load(), Gates: 1,
		VerdictTimes: Durations(g.verdictTimes.Read()), MaxDecisions: cmp.Or(g.options.MaxDecisions, defaultMaxDecisions), MaxEventsQueued: outbox.MaxEvents,
	}
	s.Breakers = g.breakerStats()
	s.Feeds = g.feedStats()
	for i, outcome := range outcomes {
		s.Outcomes[outcome] = c.outcomes[i].Load()
	}
	s.Admission = g.admissionStats()
	s.WebSockets, s.Fingerprints = g.webSocketStats(), g.fingerprintStats()
	if g.outbox != nil {
		s.EventsSent, s.EventsDropped = g.outbox.Counts()
		s.EventsQueued = g.outbox.Queued()
	}
	s.Adaptive, s.HotKeys, s.Devices = g.adaptiveStats(), g.hotKeyStats(), g.deviceStats()
	if g.syncer != nil {
		s.Sharing, s.Gates = !c.sharingFails.Load(), g.syncer.Stats().Gates
	}
	return s
}
