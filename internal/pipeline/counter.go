package pipeline

import (
	"cmp"
	"math/bits"
	"net/netip"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/internal/shed"
	"github.com/levee/levee/schemas"
)

const (
	// NumShards is fixed, so that decisions do not depend on the machine. One bit of a uint64 stands for each.
	NumShards = 64
	// maxVerified bounds the memory of crawlers confirmed by DNS. The verifier's own cache refills it.
	maxVerified = 1 << 16
)

// judging is what the shards hand their work to: the court itself, or a report on its way there.
type judging interface {
	// hit says that a campaign's traits stopped requests, or with a negative count that they did not after all.
	hit(site int, campaign string, count int)
	// sight says that a sender's request has counted.
	sight(site int, step *measure.Step, tick int64)
	review(site int, lead *detector.Lead, sender schemas.Subject, facts actions.Facts)
	learn(example *detector.Example)
	try(report *TrialReport)
	enter(notice *GateNotice)
	absorb(site int, summary *measure.Summary, tick int64)
	// tally takes a sheet, and keeps none of its memory.
	tally(sheet *rollup.Sheet)
}

// counter is the half of the core that keeps subjects' windows and screens them.
type counter struct {
	options Options
	seed    uint64
	hosts   hostTable
	court   judging
	set     *match.Set
	// models are by site.
	models []*detector.Model

	// given and ranges are this process's own, and directive is laid over them. trials is by site, and nil without any.
	given     *config.Config
	ranges    *crawlers.Ranges
	directive Directive
	trials    []*sides
	lottery   rollout.Lottery

	observer *features.Observer
	screen   *detector.Screen
	shards   [NumShards]shard
	// busy has a bit for each shard with something to hand over.
	busy     uint64
	verified map[netip.Addr]bool
	counts   Counts
	gaps     fieldGaps
	// step and networkStep live here because they go through an interface, and so cannot be on the stack.
	step, networkStep measure.Step
	leads             []detector.Lead
	sheet             rollup.Sheet
	// met is the decision that the request being counted met: the enforced one, or else an observed one.
	met        *schemas.Decision
	encounters encounters
	// samples are by site.
	samples  []siteSample
	shedding shedding
}

// shard is one share of the subjects, with the training examples that it has for the judges.
type shard struct {
	*features.Shard
	examples []detector.Example
}

func newCounter(settings *config.Config, options Options, set *match.Set, court judging) *counter {
	c := &counter{options: options, seed: options.seed(), hosts: newHostTable(settings), court: court, set: set, verified: map[netip.Addr]bool{}}
	c.models, c.observer = make([]*detector.Model, len(c.hosts.names)), features.NewObserver(c.seed)
	c.samples = make([]siteSample, len(c.hosts.names))
	c.lottery = rollout.NewLottery(options.Secret)
	arena, subjects := &features.Arena{Ahead: options.Backlog}, settings.Subjects()
	for i := range c.shards {
		c.shards[i].Shard = features.NewShard(len(c.hosts.names), subjects/NumShards, arena)
	}
	return c
}

func (c *counter) configure(settings *config.Config, ranges *crawlers.Ranges) {
	c.handClients()
	c.given, c.ranges = settings, ranges
	_ = c.equip() // What is wrong with the directive was told when it came.
}

// meet matches a request against the decisions in force at a time, and notes the result in its observation.
func (c *counter) meet(o *features.Observation, at time.Time) match.Verdict {
	e := o.Event
	var request match.Request
	request.Event, request.Site, request.Claim, request.At = e, c.hosts.names[o.Site], o.Claim, at
	verdict := c.set.Match(&request, true)
	if verdict.Decision != nil && c.options.Verify != nil && !c.awaitsDNS(e, o.Claim) && c.verified[e.Client] {
		// DNS has answered since the decision was made.
		verdict = c.set.Match(&request, true)
	}
	c.met = verdict.Decision
	if d := verdict.Decision; d != nil {
		if o.Verdict = verdict.Action; d.Observed {
			enforced := c.set.Match(&request, false)
			o.Verdict, c.met = enforced.Action, cmp.Or(enforced.Decision, d)
		}
	}
	o.Verdict = max(o.Verdict, c.encounters.feedsStep(o))
	// A note bears on decisions, which must be the same without roll-ups.
	if c.countHit(o, verdict.Decision); c.options.Rollups || e.Note {
		c.encounters.note(o, c.met)
	}
	if !e.Note {
		c.counts.Events++
		c.counts.Verdicts[verdict.Action]++
		c.gaps.note(e)
	}
	return verdict
}

// countHit keeps a campaign's traits alive on the requests that they stop, and not on those of people who solve the
// challenge. A bot that solves takes back only its own hit, so it cannot talk the traits out of stopping the rest.
func (c *counter) countHit(o *features.Observation, d *schemas.Decision) {
	count := 1
	switch e := o.Event; {
	case e.Gate == schemas.GateSolved:
		d, count = c.set.Get(e.Decision), -1
	case e.Gate == schemas.GatePassed && e.Note:
		// The log's line for this request counts as a hit.
		count = -1
	case e.Gate == schemas.GatePassed || e.Note:
		return
	}
	if d != nil && d.Subject.Kind == schemas.KindCampaign && !c.shedding.overlooks(o.Sender) {
		c.court.hit(o.Site, d.Subject.ID, count)
	}
}

// count adds an observation to the windows of its sender, network and identities, and screens each.
func (c *counter) count(o *features.Observation, tick int64) {
	if (c.shedding.stage == shed.None || !c.sheds(o, tick)) && c.countSender(o, tick) {
		c.countIdentities(o, tick)
	}
}

func (c *counter) countIdentities(o *features.Observation, tick int64) {
	if !o.Event.Authenticated && o.Event.Pass == "" {
		return
	}
	for _, identity := range identitiesOf(o.Event) {
		if identity.ID != "" {
			c.countIdentity(o, measure.KeyOf(o.Site, identity, c.seed), tick)
		}
	}
}

// identitiesOf gives the subjects besides its sender that an event counts for. One without an id is absent.
func identitiesOf(e *schemas.Event) (identities [3]schemas.Subject) {
	identities[2] = schemas.Subject{Kind: schemas.KindPass, ID: e.Pass}
	if e.Authenticated {
		identities[0], identities[1] = schemas.Subject{Kind: schemas.KindUser, ID: e.User}, schemas.Subject{Kind: schemas.KindDevice, ID: e.Device}
	}
	return identities
}

func (c *counter) countSender(o *features.Observation, tick int64) (counted bool) {
	index := o.Sender.Shard(NumShards)
	sh, step := &c.shards[index], &c.step
	if counted = sh.CountSender(o, &c.models[o.Site].Habits, tick, step); !counted {
		step.Subject = nil
	}
	// A gate's note is about a request that the log has too.
	if c.options.Rollups && !o.Event.Note && c.shedding.stage == shed.None {
		c.noteRequest(o, step.Subject)
	}
	if !counted {
		c.counts.Late++
		return false
	}
	if o.Event.Note {
		c.check(step, o.Site)
		return true
	}
	c.busy |= 1 << index
	c.court.sight(o.Site, step, tick)
	c.check(step, o.Site)
	if c.shedding.stage < shed.Learning {
		if example, ok := c.screen.Sample(step); ok {
			sh.examples = append(sh.examples, example)
		}
	}
	if sh.CountNetwork(o, step, tick, &c.networkStep) {
		c.check(&c.networkStep, o.Site)
	}
	return true
}

func (c *counter) countIdentity(o *features.Observation, key measure.Key, tick int64) {
	if c.shards[key.Shard(NumShards)].CountIdentity(o, key, &c.models[o.Site].Habits, tick, &c.step) {
		c.check(&c.step, o.Site)
	}
}

// check screens a subject. Its findings go to the judge at once rather than at the tick,
// because many scans are over within a second or two.
func (c *counter) check(step *measure.Step, site int) {
	if c.trials != nil && c.trials[site] != nil {
		c.checkOnTrial(c.trials[site], step, site)
	} else if c.leads = c.screen.Check(step, c.models[site], c.leads[:0]); len(c.leads) > 0 {
		c.refer(step, site, c.set.Exemptions)
	}
}

func (c *counter) refer(step *measure.Step, site int, exemptions *match.Exemptions) {
	for i := range c.leads {
		facts := actions.Facts{Unchecked: c.awaitsDNS(step.Event, step.Claim), Explain: c.leads[i].Explain}
		facts.Exempt = exemptions.OfEvent(step.Event)
		c.noteVector(site, c.leads[i].Subject, step.Subject, c.leads[i].Rule)
		c.court.review(site, &c.leads[i], step.Event.Sender(), facts)
	}
}

// reportBurst hands a packet filter's report to the judge. It enters no window, so forged SYNs add to nobody's evidence.
func (c *counter) reportBurst(e *schemas.Event, site int) {
	key := measure.KeyOf(site, e.Sender(), c.seed)
	if lead, ok := c.screen.Burst(e, c.shards[key.Shard(NumShards)].Find(key), c.models[site]); ok {
		c.court.review(site, &lead, e.Sender(), actions.Facts{})
	}
}

// awaitsDNS asks about a suspect that claims to be a crawler, and reports whether the answer is still out.
func (c *counter) awaitsDNS(e *schemas.Event, claim classify.Claim) bool {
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

// endTick has the shards hand over the second before the given one.
func (c *counter) endTick(tick int64) {
	habits := func(site int) *measure.Habits { return &c.models[site].Habits }
	hand := func(site int, summary *measure.Summary) { c.court.absorb(site, summary, tick) }
	for waiting := c.busy; waiting != 0; waiting &= waiting - 1 {
		index := bits.TrailingZeros64(waiting)
		sh := &c.shards[index]
		for i := range sh.examples {
			c.court.learn(&sh.examples[i])
		}
		sh.examples = sh.examples[:0]
		if !sh.EndTick(tick, habits, hand) {
			c.busy &^= 1 << index
		}
	}
	c.handSheet()
	c.handClients()
}

func (c *counter) suspect(key measure.Key, level schemas.Action, tick int64) {
	sh := &c.shards[key.Shard(NumShards)]
	if sh.Suspect(key, level, tick); c.options.Rollups && key.Kind() == schemas.KindAddress {
		c.noteVector(key.Site(), schemas.PrefixSubject(key.Prefix()), sh.Find(key), "campaign.member")
	}
}

// distrust has nothing to do where the shards read the court's own list of visitors.
func (c *counter) distrust(string, schemas.Subject) {}

func (c *counter) reopen() {
	for i := range c.shards {
		c.shards[i].Reopen()
	}
}

func (c *counter) forget(site int, subject schemas.Subject, until int64) {
	switch key := measure.KeyOf(site, subject, c.seed); subject.Kind {
	case schemas.KindCampaign:
	case schemas.KindNetwork:
		for i := range c.shards {
			c.shards[i].ForgetNetwork(site, subject.Prefix, until)
		}
	case schemas.KindAddress, schemas.KindHost:
		c.shards[key.Shard(NumShards)].ForgetSender(key, until)
	default:
		c.shards[key.Shard(NumShards)].ForgetIdentity(key, until)
	}
}
