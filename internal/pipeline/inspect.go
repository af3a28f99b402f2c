package pipeline

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Counts are totals since the core was made.
type Counts struct {
	Events uint64
	// Late events were too far behind their sender's others to count, or were covered by a pardon.
	Late uint64
	// Skewed events were dated far ahead of the rest, and did not count.
	Skewed uint64
	// Rewinds are the times that the log as a whole went back in time.
	Rewinds uint64
	// Verdicts counts requests by the action that they met, observed decisions included.
	Verdicts         [schemas.Ban + 1]uint64
	Findings         uint64
	TrainingFailures uint64
}

// Stats describe a core at one moment.
type Stats struct {
	Counts
	// Subjects have windows in memory. Evicted ones lost theirs to make room.
	Subjects int
	Evicted  uint64
	// Senders are the subjects that limits.max_subjects bounds.
	Senders int
	// Refusals counts, by guard, the findings refused and the decisions made milder.
	Refusals map[string]uint64
	Sites    []SiteStats
	// Warnings are sentences for the operator.
	Warnings []string
}

// Add sums the shards' parts of two stats.
func (s *Stats) Add(other *Stats) {
	s.Events, s.Late, s.Skewed = s.Events+other.Events, s.Late+other.Late, s.Skewed+other.Skewed
	s.Subjects, s.Evicted = s.Subjects+other.Subjects, s.Evicted+other.Evicted
	s.Senders += other.Senders
	for action, count := range other.Verdicts {
		s.Verdicts[action] += count
	}
	for _, warning := range other.Warnings {
		if !slices.Contains(s.Warnings, warning) {
			s.Warnings = append(s.Warnings, warning)
		}
	}
}

// SiteStats describe one site.
type SiteStats struct {
	Name string
	// ModelClients is how many clients the site's forest was trained on, or 0 while it has none.
	ModelClients int
	// BansLeft is what remains of this hour's ban budget.
	BansLeft int
	// BanBudget is that budget, and BudgetUntil the end of a person's raise of it.
	BanBudget   int
	BudgetUntil time.Time
	// Masked says that the site's log shows proxies in place of clients.
	Masked bool
	// Campaigns counts those that are active.
	Campaigns int
}

// Stats describes the core.
func (c *Core) Stats() Stats {
	stats := c.counter.stats()
	c.Describe(&stats)
	return stats
}

func (c *counter) stats() Stats {
	stats := Stats{Counts: c.counts, Warnings: c.gaps.warnings()}
	for i := range c.shards {
		held, evicted := c.shards[i].Size()
		stats.Subjects, stats.Evicted = stats.Subjects+held, stats.Evicted+evicted
		stats.Senders += c.shards[i].Senders()
	}
	return stats
}

// Describe fills in the court's part of the stats.
func (c *Court) Describe(stats *Stats) {
	stats.Findings, stats.TrainingFailures, stats.Refusals = c.findings, c.trainingFailures, c.ladder.Refusals()
	now := c.present()
	if c.ladder.Paused(now) {
		stats.Warnings = append(stats.Warnings, "until the pause runs out or levee resume ends it, new automatic decisions are only observed, and those never take effect")
	}
	for _, site := range c.sites {
		described := c.describeSite(site, now)
		if stats.Sites = append(stats.Sites, described); described.Masked {
			stats.Warnings = append(stats.Warnings, fmt.Sprintf("client addresses of site %s look masked: nearly all its visitors come through "+
				"a proxy or a CDN's edges, so levee bans none of those addresses. Log the real client, or log X-Forwarded-For and "+
				"name the proxies with --trusted-proxy", site.name))
		}
	}
}

func (c *Court) describeSite(site *site, now time.Time) SiteStats {
	live := !c.clock.wall.IsZero()
	stats := SiteStats{
		Name: site.name, ModelClients: site.judge.Model().Clients(), BansLeft: c.ladder.BudgetLeft(site.name, now),
		Masked: live && site.masks.latest().masked() || !live && site.masks.mostlyMasked(), Campaigns: site.judge.ActiveCampaigns(now.Unix()),
	}
	stats.BanBudget, stats.BudgetUntil = c.ladder.Budget(site.name, now)
	return stats
}

// Held yields the decisions in memory, ended ones too, without copying or sorting them.
// They never change, so other goroutines may read them.
func (c *Court) Held() iter.Seq[*schemas.Decision] { return c.set.All() }

// DecisionCount counts the decisions of one kind.
type DecisionCount struct {
	Site     string
	Action   schemas.Action
	Observed bool
	// Waiting sets apart the challenges that stand in for a ban until a person confirms it.
	Waiting bool
	Count   uint64
}

// CountInForce counts the decisions that have not ended, which means walking them all.
func (c *Court) CountInForce(now time.Time) (list []DecisionCount) {
	counts := map[DecisionCount]uint64{}
	for d := range c.set.All() {
		if d.Expires.After(now) {
			counts[DecisionCount{Site: d.Site, Action: d.Action, Observed: d.Observed, Waiting: Waits(d)}]++
		}
	}
	for kind, count := range counts {
		kind.Count = count
		list = append(list, kind)
	}
	return list
}

// Waits reports whether a decision stands in for a ban that would take effect if a person confirmed it.
func Waits(d *schemas.Decision) bool { return d.Guard == actions.GuardWaiting && !d.Observed }

// Decision finds a decision that is still held by its id.
func (c *Court) Decision(id string) (schemas.Decision, bool) {
	if d := c.set.Get(id); d != nil {
		return *d, true
	}
	return schemas.Decision{}, false
}

// Dossier is what the core holds on one subject.
type Dossier struct {
	// Exempt names the guard that protects it, if any.
	Exempt string `json:"exempt,omitempty"`
	// Decisions are those in force on it and on the networks that hold it.
	Decisions []schemas.Decision `json:"decisions"`
	// Activity has an entry for each site on which it has windows.
	Activity []Activity `json:"activity"`
}

// Activity is a subject's behaviour on one site, as of its latest request.
type Activity struct {
	Site        string    `json:"site"`
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	Requests    uint32    `json:"requests"`
	Established bool      `json:"established"`
	// Anomaly is the forest's score, or 0 while the site has none.
	Anomaly float64 `json:"anomaly,omitempty"`
	// Features are those that are not zero, beside the site's medians.
	Features []schemas.Reason `json:"features"`
	Met      *Encounter       `json:"met,omitempty"`
}

// Inspect gathers what the court holds on a subject, which is all but its activity.
func (c *Court) Inspect(subject schemas.Subject, now time.Time) Dossier {
	dossier := Dossier{Exempt: c.ladder.Exempts(schemas.AllSites, subject, now), Decisions: []schemas.Decision{}, Activity: []Activity{}}
	for d := range c.set.Covering(subject) {
		if d.Expires.After(now) {
			dossier.Decisions = append(dossier.Decisions, *d)
		}
	}
	return dossier
}

// Activity gives a subject's behaviour on each site on which it has windows.
func (c *Core) Activity(subject schemas.Subject) []Activity { return c.counter.activity(subject) }

func (c *counter) activity(subject schemas.Subject) []Activity {
	activities := []Activity{}
	if subject.Kind == schemas.KindNetwork || subject.Kind == schemas.KindCampaign {
		return activities
	}
	for index, name := range c.hosts.names {
		key := measure.KeyOf(index, subject, c.seed)
		if s := c.shards[key.Shard(NumShards)].Find(key); s != nil && s.Requests > 0 {
			activity := Activity{
				Site: name, First: time.Unix(s.First, 0).UTC(), Last: time.Unix(s.Second, 0).UTC(), Requests: s.Requests, Established: s.Established,
				Met: c.encounters.of(key),
			}
			activity.Anomaly, activity.Features = c.models[index].Describe(s)
			activities = append(activities, activity)
		}
	}
	return activities
}
