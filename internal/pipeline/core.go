// Package pipeline wires the stages into one deterministic core, which replay and the daemon both drive.
package pipeline

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"time"

	"github.com/levee/levee/actions"
	"github.com/levee/levee/detector"
	"github.com/levee/levee/features"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// numShards is fixed, so that decisions do not depend on the machine. One bit of a uint64 stands for each.
const numShards = 64

// Options are what the core needs from its surroundings.
type Options struct {
	// Secret keys decision ids and seeds hashes and forests. The same secret and events give the same decisions.
	Secret []byte
	// Own are the host's addresses and gateways, which are never acted on.
	Own []netip.Addr
	// Crawlers are the verified ranges. Nil means the built-in ones.
	Crawlers *crawlers.Ranges
	// Verify asks DNS about a suspect that claims to be a crawler, without blocking. Nil means that DNS is not used.
	Verify func(netip.Addr) crawlers.Status
}

// Core runs events through features, detector and actions. It never reads a clock, and is not safe for concurrent use.
type Core struct {
	settings *config.Config
	options  Options
	seed     uint64

	sites    siteTable
	observer *features.Observer
	shards   [numShards]shard
	// busy has a bit for each shard with something to hand over.
	busy   uint64
	screen *detector.Screen
	set    *match.Set
	ladder *actions.Ladder
	clock  clock
	counts Counts
	gaps   fieldGaps
	// verified holds the senders that DNS has confirmed as crawlers.
	verified map[netip.Addr]bool

	lastDecision *schemas.Decision

	observation features.Observation
	leads       []detector.Lead
	verdicts    []detector.Verdict
}

// shard is one share of the subjects, with the training examples that it has for the judges.
type shard struct {
	*features.Shard
	examples []detector.Example
}

// NewCore makes a core that has learned nothing yet. The settings must not change afterwards.
func NewCore(settings *config.Config, options Options) *Core {
	digest := sha256.Sum256(append([]byte("levee seed "), options.Secret...))
	c := &Core{settings: settings, options: options, seed: binary.BigEndian.Uint64(digest[:]), verified: map[netip.Addr]bool{}}
	c.sites = newSiteTable(settings, c.seed)
	c.observer = features.NewObserver(c.seed)
	for i := range c.shards {
		c.shards[i].Shard = features.NewShard(len(c.sites.all), settings.Limits.MaxSubjects/numShards)
	}
	c.set = match.NewSet(nil)
	c.ladder = actions.NewLadder(settings, c.set, options.Secret)
	c.Configure(settings, options.Crawlers)
	return c
}

// Configure takes the settings that may change while running, and crawler ranges, and keeps all evidence.
func (c *Core) Configure(settings *config.Config, ranges *crawlers.Ranges) {
	if ranges == nil {
		ranges = crawlers.Builtin()
	}
	exemptions := &match.Exemptions{IsCrawler: func(addr netip.Addr) bool {
		_, listed := ranges.Lookup(addr)
		return listed || c.verified[addr]
	}}
	for _, subject := range settings.Allow {
		exemptions.Add(match.GuardAllowlist, subject)
	}
	for _, prefix := range settings.TrustedProxies {
		exemptions.Add(match.GuardProxy, schemas.PrefixSubject(prefix))
	}
	for _, addr := range c.options.Own {
		exemptions.Add(match.GuardOwn, schemas.AddressSubject(addr))
	}
	if slices.ContainsFunc(c.sites.names(), func(site string) bool { return settings.Ceiling(site) > c.settings.Ceiling(site) }) {
		// Abuse that was only observed is reported again with its next request.
		for i := range c.shards {
			c.shards[i].Reopen()
		}
	}
	c.settings, c.set.Exemptions, c.screen = settings, exemptions, detector.NewScreen(settings.Detectors)
	c.ladder.Configure(settings)
	c.ladder.LiftExempt(c.present())
	for _, site := range c.sites.all {
		site.judge.Configure(settings.Detectors)
	}
}

// Process gives the verdict that a request met on arrival, observed decisions included, and then counts it.
// The event's strings must stay valid, but the event itself is not kept.
func (c *Core) Process(e *schemas.Event) schemas.Action {
	c.counts.Events++
	c.gaps.note(e)
	timing := c.arrive(e)
	o := &c.observation
	verdict := c.judgeRequest(e, o, timing)
	c.counts.Verdicts[verdict.Action]++
	c.lastDecision = verdict.Decision
	switch timing {
	case onTime, late:
		c.count(o)
	case held:
		c.clock.Observed = *o
		c.clock.Observed.Event = nil
	case skewed:
	}
	return verdict.Action
}

// LastDecision is the decision behind the verdict that Process last gave, or nil. It must not be changed.
func (c *Core) LastDecision() *schemas.Decision { return c.lastDecision }

// judgeRequest observes an event and matches it against the decisions in force.
func (c *Core) judgeRequest(e *schemas.Event, o *features.Observation, timing timing) match.Verdict {
	index := c.sites.indexOf(e.Site)
	site := c.sites.all[index]
	c.observer.Observe(e, index, o)
	request := match.Request{Event: e, Site: site.name, Claim: o.Claim, At: e.Time}
	if timing == onTime && e.Time.Before(c.clock.Latest) {
		// The line is stamped a little before decisions that were already made when it was written.
		request.At = c.clock.Latest
	}
	verdict := c.set.Match(&request, true)
	if verdict.Decision != nil && c.options.Verify != nil && !c.awaitsDNS(e, o.Claim) && c.verified[e.Client] {
		// DNS has answered since the decision was made.
		verdict = c.set.Match(&request, true)
	}
	if d := verdict.Decision; d != nil {
		if o.Verdict = verdict.Action; d.Observed {
			o.Verdict = c.set.Match(&request, false).Action
		}
		if d.Subject.Kind == schemas.KindCampaign {
			site.judge.Hit(d.Subject.ID)
		}
	}
	return verdict
}

// count adds an observation to the windows of its sender, network, user and device, and screens each.
func (c *Core) count(o *features.Observation) {
	site, tick, e := c.sites.all[o.Site], c.clock.Tick, o.Event
	model := site.judge.Model()
	index := o.Sender.Shard(numShards)
	sh := &c.shards[index]
	step, counted := sh.CountSender(o, &model.Habits, tick)
	if !counted {
		c.counts.Late++
		return
	}
	c.busy |= 1 << index
	site.active = true
	site.masks.note(&step, tick)
	c.check(&step, site)
	if example, ok := c.screen.Sample(&step); ok {
		sh.examples = append(sh.examples, example)
	}
	if network, ok := sh.CountNetwork(o, &step, tick); ok {
		c.check(&network, site)
	}
	if !e.Authenticated {
		return
	}
	for _, identity := range [...]schemas.Subject{{Kind: schemas.KindUser, ID: e.User}, {Kind: schemas.KindDevice, ID: e.Device}} {
		if identity.ID != "" {
			key := measure.KeyOf(o.Site, identity, c.seed)
			if step, ok := c.shards[key.Shard(numShards)].CountIdentity(o, key, &model.Habits, tick); ok {
				c.check(&step, site)
			}
		}
	}
}

// check screens a subject. Its findings go to the judge at once rather than at the tick,
// because many scans are over within a second or two.
func (c *Core) check(step *measure.Step, site *site) {
	c.leads = c.screen.Check(step, site.judge.Model(), c.leads[:0])
	for i := range c.leads {
		finding := site.judge.Review(&c.leads[i])
		facts := actions.Facts{Unchecked: c.awaitsDNS(step.Event, step.Claim)}
		facts.Exempt = c.set.Exemptions.OfEvent(step.Event)
		if step.Kind != schemas.KindUser && step.Kind != schemas.KindDevice {
			facts.Masked = site.masks.covers(step.Event.Sender())
		}
		c.decide(finding, facts)
	}
}

// maxVerified bounds the memory of crawlers confirmed by DNS. The verifier's own cache refills it.
const maxVerified = 1 << 16

// awaitsDNS asks about a suspect that claims to be a crawler, and reports whether the answer is still out.
func (c *Core) awaitsDNS(e *schemas.Event, claim classify.Claim) bool {
	addr := e.Client
	if c.options.Verify == nil || claim != classify.Crawler || !addr.IsValid() || c.set.Exemptions.OfEvent(e) != "" && !c.verified[addr] {
		return false
	}
	status := c.options.Verify(addr)
	if len(c.verified) >= maxVerified {
		clear(c.verified)
	}
	switch status {
	case crawlers.Verified:
		c.verified[addr] = true
	case crawlers.Fake:
		delete(c.verified, addr)
	case crawlers.Unknown:
	}
	return status == crawlers.Unknown
}

func (c *Core) decide(finding *schemas.Finding, facts actions.Facts) {
	c.counts.Findings++
	if c.ladder.Decide(finding, facts) && !finding.Shadow && finding.Warrants >= schemas.Challenge && !finding.Shared && !facts.Masked {
		c.set.Visitors.Remove(finding.Site, finding.Subject)
	}
}

// endTick has the shards hand the second before the given one to the judges, and the judges decide.
func (c *Core) endTick(tick int64) {
	habits := func(site int) *measure.Habits { return &c.sites.all[site].judge.Model().Habits }
	hand := func(index int, summary *measure.Summary) { c.handOver(c.sites.all[index], summary, tick) }
	for waiting := c.busy; waiting != 0; waiting &= waiting - 1 {
		index := bits.TrailingZeros64(waiting)
		sh := &c.shards[index]
		for i := range sh.examples {
			c.sites.all[sh.examples[i].Key.Site()].judge.Learn(&sh.examples[i])
		}
		sh.examples = sh.examples[:0]
		if !sh.EndTick(tick, habits, hand) {
			c.busy &^= 1 << index
		}
	}
	for _, site := range c.sites.all {
		if site.active {
			site.active = false
			c.hear(site, tick)
		}
	}
}

func (c *Core) handOver(site *site, summary *measure.Summary, tick int64) {
	for _, visitor := range summary.Visitors {
		c.set.Visitors.Add(site.name, visitor.Subject, time.Unix(visitor.Second, 0))
	}
	// An allowlisted load test must not become a campaign whose traits hit everyone else.
	kept := summary.Profiles[:0]
	for i := range summary.Profiles {
		if c.ladder.Exempts(site.name, summary.Profiles[i].Subject, time.Unix(tick, 0)) == "" {
			kept = append(kept, summary.Profiles[i])
		}
	}
	summary.Profiles, site.active = kept, true
	site.judge.Absorb(summary, tick)
}

// hear ends a judge's tick and acts on its findings.
func (c *Core) hear(site *site, tick int64) {
	var err error
	if c.verdicts, err = site.judge.EndTick(tick, c.verdicts[:0]); err != nil {
		c.counts.TrainingFailures++
	}
	for i := range c.verdicts {
		verdict := &c.verdicts[i]
		var facts actions.Facts
		if verdict.Subject.Kind != schemas.KindCampaign {
			facts.Masked = site.masks.covers(verdict.Subject)
			if !verdict.Shadow && verdict.Subject.Kind != schemas.KindNetwork {
				c.shards[verdict.Key.Shard(numShards)].Suspect(verdict.Key, verdict.Warrants, tick)
			}
		}
		c.decide(&verdict.Finding, facts)
	}
}

// Pending reports whether there is an outcome to take.
func (c *Core) Pending() bool { return c.ladder.Pending() }

// Take gives the decisions and other events since the last call. The caller must take them, or they pile up.
func (c *Core) Take() actions.Outcome { return c.ladder.Take() }
