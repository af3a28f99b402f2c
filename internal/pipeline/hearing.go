package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

const (
	// maxMarks bounds the subjects that one trial remembers. At the bound it ends, since it could no longer see harm.
	maxMarks = 200_000
	// harmPatience lets the incumbent catch up with a candidate that merely finds the same abusers sooner.
	harmPatience = time.Minute
)

// hearing is the court's side of one trial. Fields are exported for gob.
type hearing struct {
	ID    uint32
	Trial rollout.Trial
	Terms config.Rollout
	// Marks are by a keyed hash of the site and the subject.
	Marks map[uint64]mark
	// Made are the decisions of a candidate that governs.
	Made         []madeDecision
	HarmfulSince time.Time

	// name is such as "policy 7". settings and exemptions are the candidate's, and nil for a model.
	name       string
	settings   *config.Config
	exemptions *match.Exemptions
	// forest is the candidate, and nil for a policy.
	forest *detector.Model
}

type mark struct {
	measure.Tried
	Pardoned bool
}

type madeDecision struct {
	ID   string
	Site int
	Mark uint64
}

func (c *Court) newHearing(trial rollout.Trial) *hearing {
	id := xxh3.HashStringSeed(fmt.Sprint(trial.Version, trial.Began.UnixNano()), c.seed)
	return &hearing{ID: uint32(id) | 1, Trial: trial, Terms: c.settings.Rollout}
}

// hearingOf gives the trial that a site is under, or nil. A policy's leaves no room for a model's.
func (c *Court) hearingOf(site int) *hearing {
	if c.policyTrial != nil {
		return c.policyTrial
	}
	return c.sites[site].modelTrial
}

func (c *Court) markOf(site int, subject schemas.Subject) uint64 {
	return xxh3.HashStringSeed(c.sites[site].name+" "+subject.String(), c.seed)
}

// try takes the shards' news of a trial.
func (c *Court) try(report *TrialReport) {
	h := c.hearingOf(report.Site)
	if h == nil || h.ID != report.ID {
		return
	}
	h.Trial.Tally.Clients += report.Clients
	site, subject := c.sites[report.Site].name, report.Subject
	if report.Clients > 0 || c.ladder.Exempts(site, subject, c.present()) != "" && c.set.Exemptions.Of(subject) == "" {
		// A person's allow holds under either side.
		return
	}
	c.amend(h, report.Site, subject, func(m *mark) { m.Merge(report.Tried) })
	if f := report.Finding; f != nil {
		f.Site, f.Summary = site, fmt.Sprintf("Under %s, on trial: %s", h.name, f.Summary)
		c.under(h, func() { c.ladder.Decide(f, actions.Facts{}) })
	}
}

// amend changes what is known of a subject, and the tally with it.
func (c *Court) amend(h *hearing, site int, subject schemas.Subject, change func(*mark)) {
	key := c.markOf(site, subject)
	before, known := h.Marks[key]
	after := before
	if change(&after); after == before || !known && len(h.Marks) >= maxMarks {
		return
	}
	if h.Marks == nil {
		h.Marks = map[uint64]mark{}
	}
	h.Marks[key] = after
	ceilings := c.ceilings(h, site)
	before.count(&h.Trial.Tally, ceilings, -1)
	after.count(&h.Trial.Tally, ceilings, 1)
}

func (c *Court) ceilings(h *hearing, site int) [measure.NumSides]schemas.Action {
	own := c.settings.Ceiling(c.sites[site].name)
	if h.settings == nil {
		return [...]schemas.Action{own, own}
	}
	return [...]schemas.Action{own, h.settings.Ceiling(c.sites[site].name)}
}

// harder says whether the candidate decides on a harder step, and whether it does that or enforces one.
func (m *mark) harder(ceilings [measure.NumSides]schemas.Action) (decides, either bool) {
	incumbent, candidate := m.Levels[measure.Incumbent], m.Levels[measure.Candidate]
	decides = candidate > incumbent
	return decides, decides || min(candidate, ceilings[measure.Candidate]) > min(incumbent, ceilings[measure.Incumbent])
}

// count adds the subject to a tally, or with a negative sign takes it out. Enforcing what the incumbent only
// observes is what such a candidate is for, so it counts against it only where the subject shows signs of innocence.
func (m *mark) count(tally *rollout.Tally, ceilings [measure.NumSides]schemas.Action, sign int) {
	add := func(to *int, condition bool) {
		if condition {
			*to += sign
		}
	}
	unsuspected := m.Levels[measure.Incumbent] == schemas.Allow
	for side, harm := range [...]*rollout.Harm{&tally.Incumbent, &tally.Candidate} {
		stopped := m.Levels[side] > schemas.Allow
		add(&harm.Stopped, stopped)
		add(&harm.Established, stopped && m.Established)
		add(&harm.Pardoned, stopped && m.Pardoned)
		add(&harm.Solved, m.Levels[side] >= schemas.Challenge && m.Solved)
		add(&harm.OverQuota, m.OverQuota[side] && unsuspected)
	}
	decides, harder := m.harder(ceilings)
	unchallenged := min(m.Levels[measure.Incumbent], ceilings[measure.Incumbent]) < schemas.Challenge
	add(&tally.Harder.Stopped, decides)
	add(&tally.Harder.Established, harder && m.Established)
	add(&tally.Harder.Pardoned, harder && m.Pardoned)
	add(&tally.Harder.Solved, harder && m.Solved && unchallenged)
	add(&tally.Harder.OverQuota, m.OverQuota[measure.Candidate] && !m.OverQuota[measure.Incumbent] && unsuspected)
}

// under runs work with the candidate's settings in the ladder.
func (c *Court) under(h *hearing, work func()) {
	if h.settings == nil {
		work()
		return
	}
	own := c.set.Exemptions
	c.ladder.Configure(h.settings)
	c.set.Exemptions = h.exemptions
	work()
	c.ladder.Configure(c.settings)
	c.set.Exemptions = own
}

// decideOnTrial has the side that governs a screen's finding answer it.
func (c *Court) decideOnTrial(h *hearing, site int, f *schemas.Finding, facts actions.Facts) {
	if h.Trial.Share == 0 || !c.lottery.Draws(f.Subject, h.Trial.Share) {
		c.decide(f, facts)
		return
	}
	f.Summary = fmt.Sprintf("%s It is in the share that %s is tried on.", f.Summary, h.name)
	c.under(h, func() { c.decide(f, facts) })
	for d := range c.set.On(f.Subject) {
		if d.Start.Equal(f.Time) && d.Site == f.Site && d.Author == "" && len(h.Made) < maxMarks {
			h.Made = append(h.Made, madeDecision{d.ID, site, c.markOf(site, f.Subject)})
		}
	}
}

// withdraw lifts what a rolled-back candidate has decided beyond the incumbent.
func (c *Court) withdraw(h *hearing) {
	for _, made := range h.Made {
		m := h.Marks[made.Mark]
		if _, harder := m.harder(c.ceilings(h, made.Site)); harder {
			c.ladder.Withdraw(made.ID, c.present(), "trial", fmt.Sprintf("Made under %s, which was rolled back.", h.name))
		}
	}
	if len(h.Made) > 0 {
		// What the incumbent holds against them is reported again with their next request.
		c.shards.reopen()
	}
}

// notePardon holds a person's pardon against each side that has accused the subject.
func (c *Court) notePardon(site int, subject schemas.Subject) {
	if h := c.hearingOf(site); h != nil {
		c.amend(h, site, subject, func(m *mark) { m.Pardoned = m.Levels != [measure.NumSides]schemas.Action{} })
	}
}

// notePardons does so for those that the pardon of a network has freed.
func (c *Court) notePardons(lifted []schemas.Decision) {
	for index, site := range c.sites {
		for i := 0; i < len(lifted) && c.hearingOf(index) != nil; i++ {
			if lifted[i].Site == site.name {
				c.notePardon(index, lifted[i].Subject)
			}
		}
	}
}

// hearCampaigns ends the tick of a site's twin, and notes whom each side's campaigns hold.
func (c *Court) hearCampaigns(h *hearing, site *site, tick int64) {
	judges, news := [...]*detector.Judge{site.judge, site.judge}, len(c.convictions) > 0
	if site.twin != nil {
		convictions, _ := site.twin.EndTick(tick, nil) // Only training can fail, and a twin never trains.
		judges[measure.Candidate], news = site.twin, news || len(convictions) > 0
	}
	if !news {
		return
	}
	index := slices.Index(c.sites, site)
	for side, judge := range judges {
		for subject, established := range judge.Accused() {
			tried := measure.Tried{Established: established}
			tried.Levels[side] = schemas.Challenge
			c.amend(h, index, subject, func(m *mark) { m.Merge(tried) })
		}
	}
}

// score has both models of a site's trial score an ordinary client.
func (h *hearing) score(incumbent *detector.Model, example *detector.Example) {
	tally := &h.Trial.Tally
	if tally.Ordinary++; incumbent.Flags(&example.Vector) {
		tally.Incumbent.Flagged++
	}
	if h.forest.Flags(&example.Vector) {
		tally.Candidate.Flagged++
	}
}

// due says whether the trial is to end now, and with what outcome.
func (h *hearing) due(now time.Time) (outcome rollout.State, manner string) {
	tally := &h.Trial.Tally
	if !tally.Harmful(&h.Terms) {
		h.HarmfulSince = time.Time{}
	} else if h.HarmfulSince.IsZero() || now.Before(h.HarmfulSince) {
		h.HarmfulSince = now
	}
	// A quiet site would never get a new model, so that waits for its clients.
	const modelPatience = 7 * 24 * time.Hour
	waits := h.forest != nil && tally.Clients < h.Terms.MinClients && now.Sub(h.Trial.Ends) < modelPatience
	switch {
	case len(h.Marks) >= maxMarks:
		return rollout.RolledBack, "early, with more suspects than a trial can follow,"
	case !now.Before(h.Trial.Ends) && !waits:
		if promote, _ := tally.Weigh(&h.Terms); promote {
			return rollout.Promoted, ""
		}
		return rollout.RolledBack, ""
	case !h.HarmfulSince.IsZero() && now.Sub(h.HarmfulSince) >= harmPatience:
		return rollout.RolledBack, "early"
	}
	return "", ""
}

// describe gives the trial as it stands, or with an outcome as it has ended.
func (h *hearing) describe(now time.Time, outcome rollout.State, manner string) *rollout.Trial {
	trial := h.Trial
	_, grounds := trial.Tally.Weigh(&h.Terms)
	fate := "is on trial for"
	if outcome != "" {
		fate = map[rollout.State]string{rollout.Promoted: "was promoted", rollout.RolledBack: "was rolled back"}[outcome]
		if trial.Outcome, trial.Ends = outcome, now.UTC(); manner != "" {
			fate += " " + manner
		}
		fate += " after"
	}
	length := max(trial.Ends.Sub(trial.Began), 0).Round(time.Second)
	if length > time.Minute {
		length = length.Round(time.Minute)
	}
	trial.Criteria = trial.Tally.Criteria(&h.Terms)
	trial.Verdict = fmt.Sprintf("%c%s %s %s %s: %s.", h.name[0]-'a'+'A', h.name[1:], fate, config.FormatDuration(length), trial.Manner(), grounds)
	return &trial
}
