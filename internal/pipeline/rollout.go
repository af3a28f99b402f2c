package pipeline

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

// rollouts is what the court keeps of policies and their trials.
type rollouts struct {
	// given are the settings that the policy in force is laid over.
	given        *config.Config
	exemptionsOf func(*config.Config) *match.Exemptions
	lottery      rollout.Lottery

	policies    rollout.Book
	policyTrial *hearing
	// policyOutcomes and modelOutcomes count the trials that have ended.
	policyOutcomes, modelOutcomes rollout.Outcomes
	// notices wait for the audit. noticed counts all so far, and sets their ids apart.
	notices []actions.Entry
	noticed int
	// gateNotices counts those of the gates in one minute.
	gateNotices noticeCounts
}

// siteRollouts is the same for one site.
type siteRollouts struct {
	modelTrial     *hearing
	lastModelTrial *rollout.Trial
	// twin finds campaigns for a policy on trial that has other settings for them.
	twin *detector.Judge
}

func (s *site) judges() []*detector.Judge {
	if s.twin == nil {
		return []*detector.Judge{s.judge}
	}
	return []*detector.Judge{s.judge, s.twin}
}

// enact has the court and the shards go by the book.
func (c *Court) enact() {
	before := c.settings
	c.arm()
	if slices.ContainsFunc(c.sites, func(site *site) bool { return c.settings.Ceiling(site.name) > before.Ceiling(site.name) }) {
		// Abuse that was only observed is reported again with its next request.
		c.shards.reopen()
	}
	c.ladder.LiftExempt(c.present())
	if c.policies.Current() != nil {
		c.directShards()
	}
}

// arm derives the court's settings and trials from the book. It tells nobody, so that loading a checkpoint says nothing anew.
func (c *Court) arm() {
	if c.settings = c.given; c.policies.Current() != nil {
		c.settings = c.given.With(c.policies.Current().Policy)
	}
	c.set.Exemptions = c.exemptionsOf(c.settings)
	c.ladder.Configure(c.settings)
	h, isNew := c.armPolicyTrial()
	for _, site := range c.sites {
		site.judge.Configure(c.settings.Detectors)
		site.judge.TryModels(c.settings.Rollout.Models == config.InShadow || c.settings.Rollout.Models == config.OnShare)
		if h == nil || isNew {
			site.twin = nil
		}
		if h == nil {
			continue
		}
		// A model's trial begins anew after the policy's.
		site.modelTrial = nil
		if site.twin != nil {
			site.twin.Configure(h.settings.Detectors)
		} else if h.settings.Detectors.Campaign != c.settings.Detectors.Campaign {
			var err error
			if site.twin, err = site.judge.Twin(h.settings.Detectors); err != nil {
				c.trainingFailures++
			}
		}
	}
	c.armModelTrials()
}

func (c *Court) armPolicyTrial() (_ *hearing, isNew bool) {
	candidate := c.policies.Candidate()
	if candidate == nil {
		c.policyTrial = nil
		return nil, false
	}
	if fresh := c.newHearing(*candidate.Trial); c.policyTrial == nil || c.policyTrial.ID != fresh.ID {
		c.policyTrial, isNew = fresh, true
	}
	h := c.policyTrial
	h.name, h.settings = fmt.Sprint("policy ", candidate.Number), c.given.With(candidate.Policy)
	h.exemptions = c.exemptionsOf(h.settings)
	return h, isNew
}

func (c *Court) armModelTrials() {
	for _, site := range c.sites {
		if h := site.modelTrial; h != nil {
			h.name, h.forest = fmt.Sprintf("model %d of site %s", h.Trial.Version, site.name), site.judge.Candidate()
		}
	}
}

func (c *Court) directive() *Directive {
	directive := &Directive{}
	if current := c.policies.Current(); current != nil {
		directive.Policy = current.Policy
	}
	if candidate := c.policies.Candidate(); candidate != nil {
		directive.Candidate = candidate.Policy
	}
	for index := range c.sites {
		h := c.hearingOf(index)
		if h == nil {
			continue
		}
		order := TrialOrder{Site: index, ID: h.ID, Share: h.Trial.Share}
		if h.forest != nil {
			var err error
			if order.Forest, err = h.forest.Forest(); err != nil {
				c.trainingFailures++
				continue
			}
		}
		directive.Trials = append(directive.Trials, order)
	}
	return directive
}

func (c *Court) directShards() {
	if c.shards.direct(c.directive()) != nil {
		c.trainingFailures++
	}
}

// tend begins and ends the trials that are due.
func (c *Court) tend() {
	now, changed := c.present(), false
	if h := c.policyTrial; h != nil {
		if outcome, manner := h.due(now); outcome != "" {
			c.conclude(outcome, manner, nil, now)
			c.enact()
		}
	}
	for _, site := range c.sites {
		changed = site.judge.HasCandidate() && c.tendModel(site, now) || changed
	}
	if changed {
		c.armModelTrials()
		c.directShards()
	}
}

// closeHearing gives a trial its verdict, and puts that on record. The site is nil for a policy, and the order for levee's own verdict.
func (c *Court) closeHearing(h *hearing, kind string, site *site, outcome rollout.State, manner string, order *rollout.Order, at time.Time) *rollout.Trial {
	trial, counts, verb := h.describe(at, outcome, manner), &c.policyOutcomes, rollout.Promote
	if trial.ByHand = order != nil; site != nil {
		counts = &c.modelOutcomes
	}
	if outcome == rollout.Promoted {
		counts.Promoted++
	} else {
		counts.RolledBack, verb = counts.RolledBack+1, rollout.Rollback
		c.withdraw(h)
	}
	c.announce(kind, verb, site, order, at, trial.Verdict)
	return trial
}

// announce enters a sentence in the audit.
func (c *Court) announce(kind string, verb rollout.Verb, site *site, order *rollout.Order, at time.Time, sentence string) {
	d := schemas.Decision{Site: schemas.AllSites, Start: at.UTC(), Author: "levee"}
	d.Detector, d.Rule, d.Summary = "policy", kind+"."+string(verb), sentence
	if site != nil {
		d.Site = site.name
	}
	if order != nil {
		if d.Author = order.Author; order.Reason != "" {
			d.Summary += " Reason: " + strings.TrimSpace(order.Reason)
		}
	}
	c.noticed++
	d.ID = fmt.Sprintf("%016x", xxh3.HashStringSeed(fmt.Sprint(c.noticed, at.UnixNano(), d.Summary), c.seed))
	c.notices = append(c.notices, actions.Entry{Kind: schemas.AuditPolicy, Decision: d})
}

// Rollout describes the policy, the models and their trials.
func (c *Court) Rollout() rollout.Status {
	now := c.present()
	status := rollout.Status{Stamp: c.policies.Stamp, Policies: c.policyOutcomes, Forests: c.modelOutcomes}
	for i := range c.policies.Pages {
		page := &c.policies.Pages[i]
		if page.State == rollout.InForce {
			status.Current = page.Version
		}
		if page.Trial != nil {
			status.Trial = page.Trial
		}
	}
	if c.policyTrial != nil {
		status.Trial = c.policyTrial.describe(now, "", "")
	}
	for _, site := range c.sites {
		models := site.judge.Models()
		if models.Trial, models.Drift = site.lastModelTrial, site.judge.Drift(c.clock.Latest.Unix()); site.modelTrial != nil {
			models.Trial = site.modelTrial.describe(now, "", "")
		}
		status.Models = append(status.Models, models)
	}
	return status
}

// savedRollouts is the part of a checkpoint that holds policies and trials. The book outlives a change of the hash key.
type savedRollouts struct {
	Policies                      rollout.Book
	PolicyTrial                   *hearing
	PolicyOutcomes, ModelOutcomes rollout.Outcomes
	Noticed                       int
	Sites                         []savedSiteRollouts
}

type savedSiteRollouts struct {
	ModelTrial     *hearing
	LastModelTrial *rollout.Trial
	Twin           []byte
}

func (c *Court) savedRollouts() (savedRollouts, error) {
	saved := savedRollouts{c.policies, c.policyTrial, c.policyOutcomes, c.modelOutcomes, c.noticed, nil}
	for _, site := range c.sites {
		var twin bytes.Buffer
		if site.twin != nil {
			if err := site.twin.Save(loosegob.NewEncoder(&twin)); err != nil {
				return saved, err
			}
		}
		saved.Sites = append(saved.Sites, savedSiteRollouts{site.modelTrial, site.lastModelTrial, twin.Bytes()})
	}
	return saved, nil
}

// loadTrials takes the evidence of trials, which is filed by subject and by site.
func (c *Court) loadTrials(saved *savedRollouts) error {
	c.policyTrial = saved.PolicyTrial
	for i, from := range saved.Sites[:min(len(saved.Sites), len(c.sites))] {
		site := c.sites[i]
		if site.modelTrial, site.lastModelTrial = from.ModelTrial, from.LastModelTrial; len(from.Twin) > 0 {
			site.twin = detector.NewJudge(site.name, c.settings.Detectors, c.seed)
			if err := site.twin.Load(loosegob.NewDecoder(bytes.NewReader(from.Twin))); err != nil {
				return fmt.Errorf("checkpoint: %w", err)
			}
		}
	}
	return nil
}
