package pipeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// counting is what the court tells its results to: the shards themselves, or advice on its way there.
type counting interface {
	// suspect says that a sender is part of a campaign.
	suspect(key measure.Key, level schemas.Action, tick int64)
	// distrust says that a sender is no longer an established visitor.
	distrust(site string, subject schemas.Subject)
	// forget clears the evidence on a subject, and has its events ignored up to a second.
	forget(site int, subject schemas.Subject, until int64)
	// clear does the same for an undo, which does not make the subject an established visitor.
	clear(site int, subject schemas.Subject, until int64)
	// erase drops all on a subject.
	erase(erasure *store.Erasure)
	// reopen has abuse that goes on reported again.
	reopen()
	// direct says what to screen by.
	direct(directive *Directive) error
}

// Court is the half of the core that sees sites as a whole: their judges, the ladder, and the decisions in force.
type Court struct {
	settings *config.Config
	seed     uint64
	clock    clock
	sites    []*site
	set      *match.Set
	ladder   *actions.Ladder
	shards   counting

	findings, trainingFailures uint64
	convictions                []detector.Conviction

	loopbackClients bool
	register        register
	forgotten       *tombstone.Register

	rollups bool
	book    rollup.Book
	pages   []rollup.Page
	pulse   rollup.Pulse

	rollouts
}

// site is what the court keeps for one site.
type site struct {
	name  string
	judge *detector.Judge
	masks maskWatch
	// active says that the site has had events in the open tick.
	active bool
	siteRollouts
}

func newCourt(settings *config.Config, options Options) *Court {
	c := &Court{settings: settings, seed: options.seed(), set: match.NewSet(nil), rollups: options.Rollups, book: rollup.Book{Origin: options.Origin}}
	c.ladder, c.loopbackClients = actions.NewLadder(settings, c.set, options.Secret), options.LoopbackClients
	c.lottery = rollout.NewLottery(options.Secret)
	c.forgotten = options.Forgotten
	if options.GateSecret != nil {
		c.register.pages = match.NewPages(options.GateSecret, options.Origin)
	}
	for _, name := range settings.SiteNames() {
		c.sites = append(c.sites, &site{name: name, judge: detector.NewJudge(name, settings.Detectors, c.seed)})
	}
	return c
}

// configure takes new settings. Once there is a version of the policy, that replaces their part of it.
func (c *Court) configure(settings *config.Config, exemptionsOf func(*config.Config) *match.Exemptions) {
	c.given, c.exemptionsOf = settings, exemptionsOf
	c.enact()
}

// siteNamed gives the site's index, or -1.
func (c *Court) siteNamed(name string) int {
	return slices.IndexFunc(c.sites, func(s *site) bool { return s.name == name })
}

// Settings are those that the court judges by.
func (c *Court) Settings() *config.Config { return c.settings }

func (c *Court) hit(site int, campaign string, count int) {
	if c.sites[site].judge.Hit(campaign, count); c.sites[site].twin != nil {
		c.sites[site].twin.Hit(campaign, count)
	}
}

func (c *Court) sight(index int, step *measure.Step, tick int64) {
	site := c.sites[index]
	site.active = true
	if site.masks.count(1, tick) && !site.masks.knows(step) {
		site.masks.note(sightingOf(step), c.loopbackClients)
	}
}

func (c *Court) review(index int, lead *detector.Lead, sender schemas.Subject, facts actions.Facts) {
	site := c.sites[index]
	finding := site.judge.Review(lead)
	if isSender(finding.Subject) || finding.Subject.Kind == schemas.KindNetwork {
		facts.Masked = site.masks.covers(sender)
	}
	if h := c.hearingOf(index); h != nil {
		c.decideOnTrial(h, index, finding, facts)
		return
	}
	c.decide(finding, facts)
}

func (c *Court) learn(example *detector.Example) {
	site := c.sites[example.Key.Site()]
	if site.judge.Learn(example); site.modelTrial != nil {
		site.modelTrial.score(site.judge.Model(), example)
	}
	c.sample(example)
}

func (c *Court) absorb(index int, summary *measure.Summary, tick int64) {
	site := c.sites[index]
	welcome(c.set, site.name, summary.Visitors)
	// An allowlisted load test must not become a campaign whose traits hit everyone else.
	kept := 0
	for i := range summary.Profiles {
		if c.ladder.Exempts(site.name, summary.Profiles[i].Subject, time.Unix(tick, 0)) != "" {
			continue
		}
		if kept < i {
			summary.Profiles[kept] = summary.Profiles[i]
		}
		kept++
	}
	summary.Profiles, site.active = summary.Profiles[:kept], true
	if site.judge.Absorb(summary, tick); site.twin != nil {
		site.twin.Absorb(summary, tick)
	}
}

func welcome(set *match.Set, site string, visitors []measure.Visitor) {
	for _, visitor := range visitors {
		set.Visitors.Add(site, visitor.Subject, time.Unix(visitor.Second, 0))
	}
}

// hear ends the tick of each judge whose site has had traffic, and acts on the findings.
func (c *Court) hear(tick int64) {
	for _, site := range c.sites {
		if site.active {
			site.active = false
			c.hearSite(site, tick)
		}
	}
	c.tend()
}

func (c *Court) hearSite(site *site, tick int64) {
	var err error
	if c.convictions, err = site.judge.EndTick(tick, c.convictions[:0]); err != nil {
		c.trainingFailures++
	}
	if h := cmp.Or(c.policyTrial, site.modelTrial); h != nil {
		c.hearCampaigns(h, site, tick)
	}
	for i := range c.convictions {
		conviction := &c.convictions[i]
		if conviction.Withdraws {
			for _, d := range slices.Collect(c.set.On(conviction.Subject)) {
				c.ladder.Withdraw(d.ID, conviction.Time, conviction.Detector, conviction.Summary)
			}
			continue
		}
		var facts actions.Facts
		if conviction.Subject.Kind != schemas.KindCampaign {
			facts.Masked = site.masks.covers(conviction.Subject)
			if !conviction.Shadow && conviction.Subject.Kind != schemas.KindNetwork {
				c.shards.suspect(conviction.Key, conviction.Warrants, tick)
			}
		}
		c.decide(&conviction.Finding, facts)
	}
}

func (c *Court) decide(finding *schemas.Finding, facts actions.Facts) {
	if c.forgotten.Covers(finding.Subject, finding.Time) {
		return
	}
	c.findings++
	if k := &c.clock; k.Latest.Sub(finding.Time) > features.MaxLateSeconds*time.Second {
		k.Straggler = straggler{finding.Time, k.wall}
	}
	if c.ladder.Decide(finding, facts) && !finding.Shadow && finding.Warrants >= schemas.Challenge && !finding.Shared && !facts.Masked {
		c.set.Visitors.Remove(finding.Site, finding.Subject)
		c.shards.distrust(finding.Site, finding.Subject)
	}
}

// expire frees the decisions that have ended. While a backlog or a late source is read, its own must stay,
// or its lines would make them anew, each with a further strike.
func (c *Court) expire(quietFor time.Duration) {
	switch k := &c.clock; {
	case k.wall.Sub(k.Straggler.Heard).Abs() < stragglerMemory:
		c.ladder.Expire(k.Straggler.Time)
	case quietFor > time.Minute || !k.Started || k.Latest.After(k.wall):
		c.ladder.Expire(k.wall)
	default:
		c.ladder.Expire(k.Latest)
	}
}

// Pending reports whether there is an outcome to take.
func (c *Court) Pending() bool {
	return c.ladder.Pending() || len(c.pages)+len(c.notices) > 0 || c.pagesDue()
}

// Take gives the decisions and other events since the last call. The caller must take them, or they pile up.
func (c *Court) Take() actions.Outcome {
	outcome := c.ladder.Take()
	outcome.Pages, c.pages = c.pages, nil
	outcome.Entries, c.notices = append(outcome.Entries, c.notices...), nil
	outcome.Change.Visitors = c.takePages(outcome.Change.Put)
	return outcome
}
