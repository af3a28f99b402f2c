package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

// Quotas reports whether a request would be refused, and counts it.
type Quotas func(e *schemas.Event) (refused bool)

// Directive tells the shards what to screen by. Workers exchange it by its fields' names, which must therefore stay.
type Directive struct {
	// Policy is in force. With nil the shards go by their own settings.
	Policy *config.Policy `json:",omitempty"`
	// Candidate is the policy on trial, if any.
	Candidate *config.Policy `json:",omitempty"`
	Trials    []TrialOrder   `json:",omitempty"`
	// Shares is the number that a fleet's traffic is spread over.
	Shares int `json:",omitempty"`
}

// TrialOrder puts a site on trial: of the directive's candidate, or of a forest.
type TrialOrder struct {
	Site   int
	ID     uint32
	Share  float64
	Forest []byte `json:",omitempty"`
}

// TrialReport is the shards' news of a trial: a count of further clients, or a subject on which more has been found.
type TrialReport struct {
	Site    int
	ID      uint32
	Clients int             `json:",omitempty"`
	Subject schemas.Subject `json:",omitzero"`
	Tried   measure.Tried
	// Finding is the candidate's, where it goes further than the incumbent and does not govern.
	Finding *schemas.Finding `json:",omitempty"`
}

// side is one of a trial's two ways to judge.
type side struct {
	screen     *detector.Screen
	model      *detector.Model
	exemptions *match.Exemptions
	// quotas is nil where both sides refuse alike.
	quotas Quotas
}

// sides is a site's trial, as the shards run it.
type sides struct {
	TrialOrder
	of [measure.NumSides]side
	// clients counts those not yet reported.
	clients int
}

// direct takes the court's word on what to screen by.
func (c *counter) direct(directive *Directive) error {
	c.handClients()
	c.directive = *directive
	return c.equip()
}

func (c *counter) exemptionsOf(settings *config.Config) *match.Exemptions {
	return Exemptions(settings, c.options.Own, c.ranges, c.verified)
}

// equip makes the screens. A trial that cannot be read is left out.
func (c *counter) equip() error {
	settings := c.given.With(c.directive.Policy)
	c.set.Exemptions, c.screen, c.trials = c.exemptionsOf(settings), detector.NewScreen(settings.Detectors), nil
	c.screen.Terse = c.options.Backlog && len(c.directive.Trials) == 0
	incumbent := side{screen: c.screen, exemptions: c.set.Exemptions}
	both, tried := [...]side{incumbent, incumbent}, c.given.With(c.directive.Candidate)
	if c.directive.Candidate != nil {
		both[measure.Candidate] = side{screen: detector.NewScreen(tried.Detectors), exemptions: c.exemptionsOf(tried)}
	}
	for _, order := range c.directive.Trials {
		if uint(order.Site) >= uint(len(c.models)) {
			return errNoSuchSite
		}
		t := &sides{TrialOrder: order, of: both}
		if order.Forest != nil {
			t.of[measure.Candidate].model = new(detector.Model)
			if err := t.of[measure.Candidate].model.SetForest(order.Forest); err != nil {
				return err
			}
		}
		if c.trials == nil {
			c.trials = make([]*sides, len(c.models))
		}
		c.trials[order.Site] = t
	}
	if c.directive.Candidate != nil && c.options.Rehearse != nil {
		c.rehearse(settings, tried)
	}
	return nil
}

// rehearse gives the sides quotas of their own, unless the candidate changes nothing that bears on them.
func (c *counter) rehearse(incumbent, candidate *config.Config) {
	changed := rollout.Keys(incumbent.Policy().Changes(candidate.Policy()))
	if !slices.ContainsFunc(changed, func(key string) bool {
		return slices.Contains([]string{"gate.quotas", "allow", "enforce", "sites"}, key)
	}) {
		return
	}
	both := [...]*config.Config{incumbent, candidate}
	for index, settings := range both {
		quotas := c.options.Rehearse(settings, max(c.directive.Shares, 1))
		for site, t := range c.trials {
			// While both only observe, it is of interest what they would refuse.
			if name := c.hosts.names[site]; t != nil && (settings.Ceiling(name) > schemas.Allow || both[1-index].Ceiling(name) == schemas.Allow) {
				t.of[index].quotas = quotas
			}
		}
	}
}

// checkOnTrial has both sides weigh a subject, and the one that governs it screen it.
func (c *counter) checkOnTrial(t *sides, step *measure.Step, site int) {
	both, record := t.of, &step.Subject.Record
	both[measure.Incumbent].model = c.models[site]
	if candidate := &both[measure.Candidate]; candidate.model == nil {
		candidate.model = c.models[site]
	} else {
		candidate.model.Habits = c.models[site].Habits
	}
	isSender := step.Kind == schemas.KindAddress || step.Kind == schemas.KindHost
	if record.Trial != t.ID {
		if record.Trial, record.Tried = t.ID, (measure.Tried{}); isSender {
			t.clients++
		}
	}
	subject, governing := detector.SubjectOf(step), &both[measure.Incumbent]
	governs := t.Share > 0 && c.lottery.Draws(subject, t.Share)
	if governs {
		governing = &both[measure.Candidate]
	}
	if tried, lead := weigh(&both, step, isSender); tried != record.Tried {
		report := TrialReport{Site: site, ID: t.ID, Subject: subject, Tried: tried}
		if record.Tried = tried; lead != nil && !governs {
			report.Finding = &lead.Finding
		}
		c.court.try(&report)
	}
	c.leads = governing.screen.Check(step, governing.model, c.leads[:0])
	c.refer(step, site, governing.exemptions)
}

// weigh gives what is now known of a subject, and the candidate's lead if it has just gone beyond the incumbent.
func weigh(both *[measure.NumSides]side, step *measure.Step, isSender bool) (tried measure.Tried, lead *detector.Lead) {
	s, e := step.Subject, step.Event
	tried = s.Record.Tried
	for index := range both {
		side, level, beyond := &both[index], schemas.Allow, schemas.Ban
		if index == measure.Candidate {
			beyond = max(tried.Levels[measure.Incumbent], tried.Levels[measure.Candidate])
		}
		if tried.Levels[index] < schemas.Ban {
			level, lead = side.screen.Weigh(step, side.model, beyond)
		}
		if level > tried.Levels[index] && side.exemptions.OfEvent(e) == "" {
			tried.Levels[index], tried.Established = level, tried.Established || s.Established || s.Record.WasEstablished
		} else {
			lead = nil
		}
		// A sender that is stopped anyway takes nothing from a quota.
		if isSender && !e.Note && side.quotas != nil && tried.Levels[index] < schemas.Challenge && side.quotas(e) {
			tried.OverQuota[index] = true
		}
	}
	tried.Solved = tried.Solved || e.Gate == schemas.GateSolved && tried.Levels != [measure.NumSides]schemas.Action{}
	return tried, lead
}

// handClients reports the clients that each trial has seen since the last call.
func (c *counter) handClients() {
	for site, t := range c.trials {
		if t != nil && t.clients > 0 {
			c.court.try(&TrialReport{Site: site, ID: t.ID, Clients: t.clients})
			t.clients = 0
		}
	}
}

func (o *outbox) try(report *TrialReport) { o.ready = append(o.ready, Report{Trial: report}) }

func (a *adviser) direct(directive *Directive) error {
	a.tellAll(Advice{Direct: a.forShares(directive)})
	return nil
}

func (a *adviser) forShares(directive *Directive) *Directive {
	directive.Shares = len(a.advice)
	return directive
}
