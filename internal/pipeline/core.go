// Package pipeline wires the stages into one deterministic core, which replay and the daemon both drive.
// A fleet runs the same two halves apart: counting in [Share]s, and judging in one [FleetCourt].
package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// Options are what the core needs from its surroundings.
type Options struct {
	// Secret keys decision ids and seeds hashes and forests. The same secret and events give the same decisions.
	Secret []byte
	// Own are the host's addresses and gateways, which are never acted on.
	Own []netip.Addr
	// LoopbackClients says that loopback addresses are clients, so that being one is no sign of a proxy.
	LoopbackClients bool
	// Crawlers are the verified ranges. Nil means the built-in ones.
	Crawlers *crawlers.Ranges
	// Verify asks DNS about a suspect that claims to be a crawler, without blocking. Nil means that DNS is not used.
	Verify func(netip.Addr) crawlers.Status
	// Rollups has outcomes carry pages of traffic, enforcement and vectors. A court and its shares must agree on it.
	Rollups bool
	// Backlog suits a [Core] to reading old logs at full speed. It decides the same, but its outcomes may leave out
	// the findings that change nothing, and another goroutine readies its memory.
	Backlog bool
	// Labelled, if set, overrules the detectors on whether the roll-ups count a request as a suspect's.
	Labelled func(e *schemas.Event) (abusive, known bool)
	// Origin sets those pages apart from another levee's in the same audit. All workers of a fleet have the same one.
	Origin string
	// Forgotten, if set, names those whose earlier events are ignored. An erasure adds to it.
	Forgotten *tombstone.Register
	// GateSecret, if set, has outcomes carry the pages of established visitors, keyed with it.
	GateSecret []byte
	// Rehearse, if set, gives the quotas of some settings for one of so many shares of the traffic, so that a trial can compare them.
	Rehearse func(settings *config.Config, shares int) Quotas
}

func (o *Options) seed() uint64 {
	digest := sha256.Sum256(append([]byte("levee seed "), o.Secret...))
	return binary.BigEndian.Uint64(digest[:])
}

// Core runs events through features, detector and actions. It never reads a clock, and is not safe for concurrent use.
type Core struct {
	*Court
	counter *counter

	lastDecision *schemas.Decision
	observation  features.Observation
}

// NewCore makes a core that has learned nothing yet. The settings must not change afterwards.
func NewCore(settings *config.Config, options Options) *Core {
	c := &Core{Court: newCourt(settings, options)}
	c.counter = newCounter(settings, options, c.set, c.Court)
	c.shards = c.counter
	c.lendModels()
	c.Configure(settings, options.Crawlers)
	return c
}

// lendModels lets the shards read the judges' own models.
func (c *Core) lendModels() {
	for index, site := range c.sites {
		c.counter.models[index] = site.judge.Model()
	}
}

// Configure takes the settings that may change while running, and crawler ranges, and keeps all evidence.
func (c *Core) Configure(settings *config.Config, ranges *crawlers.Ranges) {
	c.counter.configure(settings, ranges)
	c.configure(settings, c.counter.exemptionsOf)
}

// Exemptions gathers who is never acted on. verified holds the senders that DNS has confirmed as crawlers.
func Exemptions(settings *config.Config, own []netip.Addr, ranges *crawlers.Ranges, verified map[netip.Addr]bool) *match.Exemptions {
	if ranges == nil {
		ranges = crawlers.Builtin()
	}
	return match.NewExemptions(settings.Allow, settings.TrustedProxies, own, func(addr netip.Addr) bool {
		_, listed := ranges.Lookup(addr)
		return listed || verified[addr]
	})
}

// Process gives the verdict that a request met on arrival, observed decisions included, and then counts it.
// The event's strings must stay valid, but the event itself is not kept.
func (c *Core) Process(e *schemas.Event) schemas.Action {
	c.counter.observer.Observe(e, c.counter.hosts.Site(e.Site), &c.observation)
	return c.process(&c.observation)
}

func (c *Core) process(o *features.Observation) schemas.Action {
	e := o.Event
	if c.counter.passOver(e, 1) {
		c.lastDecision = nil
		return schemas.Allow
	}
	if e.IsReport() {
		// It moves no clock, since such reports would overtake a log's backlog.
		if c.lastDecision = nil; c.clock.wall.IsZero() || e.Time.Sub(c.clock.wall) <= WallTolerance {
			c.counter.takeReport(e, o.Site)
		}
		return schemas.Allow
	}
	timing, at := c.arrive(e), e.Time
	if timing == onTime && at.Before(c.clock.Latest) {
		// The line is stamped a little before decisions that were already made when it was written.
		at = c.clock.Latest
	}
	verdict := c.counter.meet(o, at)
	c.lastDecision = verdict.Decision
	switch timing {
	case onTime, late:
		c.counter.count(o, c.clock.Tick)
	case held:
		c.clock.Observed, c.clock.Met = *o, c.counter.met
		c.clock.Observed.Event = nil
	case skewed:
	}
	return verdict.Action
}

// LastDecision is the decision behind the verdict that Process last gave, or nil. It must not be changed.
func (c *Core) LastDecision() *schemas.Decision { return c.lastDecision }

// endTick has the shards hand the second before the given one to the judges, and the judges decide.
func (c *Core) endTick(tick int64) {
	c.holdJudges(tick)
	c.counter.endTick(tick)
	c.hear(tick)
	c.closeMinutes(tick)
}
