package incident

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// A tally tells so many rules, routes and campaigns apart. The decisions of further ones still count.
	maxNames  = 64
	topRoutes = 5

	flood, slow, wave = "flood", "slow", "wave"
	budgetGuard       = "ban_budget"
	// manyRules is where a roll-up counts requests once a minute has met hundreds of decisions.
	manyRules = "(other)"
)

// tally sums activity. Its fields are exported for JSON.
type tally struct {
	// First is the earliest minute in it, or 0 if it is empty.
	First                    int64          `json:",omitempty"`
	Rules, Routes, Campaigns map[string]int `json:",omitempty"`
	Enforced, Observed       Steps          `json:",omitzero"`
	Requests                 int64          `json:",omitempty"`
	Flood, Slow, BudgetSpent bool           `json:",omitempty"`
}

func detectorOf(rule string) string {
	detector, _, _ := strings.Cut(rule, ".")
	return detector
}

// note combines a count with the one that a name has, unless the name is one too many.
func note(counts *map[string]int, name string, count int, combine func(a, b int) int) {
	held, known := (*counts)[name]
	if name == "" || !known && len(*counts) >= maxNames {
		return
	}
	if *counts == nil {
		*counts = map[string]int{}
	}
	(*counts)[name] = combine(held, count)
}

func sum(a, b int) int    { return a + b }
func larger(a, b int) int { return max(a, b) }

func (t *tally) reach(minute int64) {
	if t.First == 0 || minute < t.First {
		t.First = minute
	}
}

func (t *tally) add(a *Activity, minute int64) {
	t.reach(minute)
	if a.Rule != manyRules {
		note(&t.Rules, a.Rule, a.Decisions, sum)
	}
	note(&t.Campaigns, a.Campaign, a.Members, larger)
	if a.Decisions > 0 {
		for _, route := range a.Routes {
			note(&t.Routes, route, a.Decisions, sum)
		}
	}
	steps := &t.Enforced
	if a.Observed {
		steps = &t.Observed
	}
	steps.Add(a.Action, a.Decisions)
	t.Requests += a.Requests
	detector, stopped := detectorOf(a.Rule), a.Action >= schemas.Challenge
	t.Flood, t.Slow = t.Flood || stopped && detector == flood, t.Slow || stopped && detector == slow
	t.BudgetSpent = t.BudgetSpent || a.Guard == budgetGuard
}

// take moves all of another tally into this one.
func (t *tally) take(other *tally) {
	if other.First == 0 {
		return
	}
	t.reach(other.First)
	merge := func(into *map[string]int, from map[string]int, combine func(a, b int) int) {
		if len(*into)+len(from) <= maxNames {
			// All fit, so their order does not matter.
			for name, count := range from {
				note(into, name, count, combine)
			}
			return
		}
		for _, count := range ranked(from) {
			note(into, count.Name, count.Decisions, combine)
		}
	}
	merge(&t.Rules, other.Rules, sum)
	merge(&t.Routes, other.Routes, sum)
	merge(&t.Campaigns, other.Campaigns, larger)
	t.Enforced, t.Observed, t.Requests = t.Enforced.Plus(other.Enforced), t.Observed.Plus(other.Observed), t.Requests+other.Requests
	t.Flood, t.Slow, t.BudgetSpent = t.Flood || other.Flood, t.Slow || other.Slow, t.BudgetSpent || other.BudgetSpent
	*other = tally{}
}

func ranked(counts map[string]int) (list []Count) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		list = append(list, Count{name, counts[name]})
	}
	slices.SortStableFunc(list, func(a, b Count) int { return cmp.Compare(b.Decisions, a.Decisions) })
	return list
}

// episode is an incident while it is being counted.
type episode struct {
	Tally tally
	// Opened and Last are the minutes of the first sign of attack and of the latest.
	Opened, Last int64
	Peak         int64
	// WaveHeight is the most senders that a wave had in the window, or 0 if there was none.
	WaveHeight int
}

func timeOf(minute int64) time.Time { return time.Unix(minute*60, 0).UTC() }

func (e *episode) incident(site string, open bool) Incident {
	t := &e.Tally
	i := Incident{
		ID: site + timeOf(e.Opened).Format("-20060102-1504"), Site: site, Start: timeOf(t.First), End: timeOf(e.Last + 1), Open: open,
		Rules: ranked(t.Rules), Routes: ranked(t.Routes), Enforced: t.Enforced, Observed: t.Observed,
		Requests: t.Requests, PeakPerMinute: e.Peak, BudgetSpent: t.BudgetSpent,
	}
	i.Routes = i.Routes[:min(len(i.Routes), topRoutes)]
	for index, present := range [...]bool{t.Flood, t.Slow, e.WaveHeight > 0} {
		if present {
			i.Attacks = append(i.Attacks, [...]string{flood, slow, wave}[index])
		}
	}
	for _, campaign := range ranked(t.Campaigns) {
		i.Campaigns, i.Attacks = append(i.Campaigns, Campaign{campaign.Name, campaign.Decisions}), append(i.Attacks, "campaign:"+campaign.Name)
	}
	i.Severity, i.Summary = i.severity(e.WaveHeight), i.sentence()
	return i
}
