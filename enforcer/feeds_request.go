package enforcer

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// ruleFor gives nil for a score that is too low to matter.
func (f *feed) ruleFor(score int) *match.Rule {
	switch o := &f.options; {
	case score >= o.BlockScore:
		return f.blocks
	case o.SuspectScore > 0 && score >= o.SuspectScore:
		return f.suspects
	}
	return nil
}

// consultFeeds hardens a ruling by what the feeds say of the client, and reports whether the verdict is then a refusal.
// A decision that is as hard keeps its place, since it says more.
func (g *Gate) consultFeeds(q *request, ruling *match.Ruling, v *verdict) (refused bool) {
	e, ceiling := &q.event, q.site.ceiling
	if ruling.Spared() {
		return false
	}
	for _, f := range q.policy.feeds {
		entry, listed := f.Lookup(e.Client, q.now)
		rule := f.ruleFor(entry.Score)
		if !listed || rule == nil || len(f.options.Sites) > 0 && !slices.Contains(f.options.Sites, q.site.name) {
			continue
		}
		// A person's decision can overrule the list of crawlers, which a feed cannot.
		if q.policy.exemptions.OfEvent(e) != "" {
			return false
		}
		switch {
		case f.options.Observe || ceiling == schemas.Allow:
			f.observed.Add(1)
			continue
		case rule == f.blocks:
			f.blocked.Add(1)
		default:
			f.suspected.Add(1)
		}
		v.suspect = true
		action := min(rule.Action, ceiling)
		if action == schemas.Limit && ruling.Limit == nil {
			ruling.Limit = rule
		}
		if action <= min(ruling.Action(), ceiling) {
			continue
		}
		if ruling.Rule = rule; action == schemas.Ban {
			e.Decision, q.met, refused = rule.ID, rule, true
			*v = verdict{outcome: schemas.GateListed}
			v.count.RetryAfter = listedFor(entry, q.now)
		}
	}
	return refused
}

// listedFor is what is left of an entry, up to a day. Any may be gone from the next list.
func listedFor(entry feeds.Entry, now time.Time) time.Duration {
	const unknown, longest = time.Hour, 24 * time.Hour
	if entry.Expires.IsZero() {
		return unknown
	}
	return min(entry.Expires.Sub(now), longest)
}
