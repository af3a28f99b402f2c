package enforcer

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/outbox"
	"github.com/levee/levee/internal/backstage"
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
	// ConnectionsRefused counts connections beyond an address's cap.
	ConnectionsRefused uint64
	// UpstreamFailures counts the proxy's 502s.
	UpstreamFailures uint64

	// Decisions is how many are held. DecisionsRefused counts those beyond [Options.MaxDecisions].
	Decisions        int
	DecisionsRefused uint64
	// KeysEvicted counts quotas' counts that were forgotten for room, and Uncounted the requests that found none.
	KeysEvicted, Uncounted uint64
	// EventsDropped counts events lost to a full queue or a failed batch.
	EventsSent, EventsDropped uint64
	// EventsQueued wait to be sent.
	EventsQueued int

	// Panics counts the gate's own, each of which let a request through.
	Panics uint64
	// KeyFailures counts failures to refresh a JWKS.
	KeyFailures uint64
	// UnreadVisitors counts the pages of established visitors that were left out, because levee has another secret.
	UnreadVisitors uint64
	// Sharing says that counts are being shared through Redis, and Gates among how many, this one included.
	Sharing bool
	Gates   int

	// Each of these is nil while its part of the policy is off. Breakers and Feeds are in the policy's order.
	Adaptive  []AdaptiveStats
	HotKeys   []HotKeyStats
	Devices   *DeviceStats
	Admission *AdmissionStats
	Breakers  []BreakerStats
	Feeds     []FeedStats

	WebSockets WebSocketStats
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
		Panics: c.panics.Load(), KeyFailures: c.keyFailures.Load(),
		UnreadVisitors: c.unreadVisitors.Load(), Gates: 1,
		Admission: g.admissionStats(), WebSockets: g.webSocketStats(), Breakers: g.breakerStats(), Feeds: g.feedStats(),
		Adaptive: g.adaptiveStats(), HotKeys: g.hotKeyStats(), Devices: g.deviceStats(),
	}
	for i, outcome := range outcomes {
		s.Outcomes[outcome] = c.outcomes[i].Load()
	}
	if g.outbox != nil {
		s.EventsSent, s.EventsDropped = g.outbox.Counts()
		s.EventsQueued = g.outbox.Queued()
	}
	if g.syncer != nil {
		s.Sharing, s.Gates = !c.sharingFails.Load(), g.syncer.Stats().Gates
	}
	return s
}

func (g controls) Figures() backstage.Figures {
	return backstage.Figures{
		VerdictTimes: g.verdictTimes.Read(), UnreadChecks: g.counters.unreadChecks.Load(), Fingerprints: g.fingerprintStats(),
		MaxDecisions: g.options.MaxDecisions, MaxEventsQueued: outbox.MaxEvents,
	}
}
