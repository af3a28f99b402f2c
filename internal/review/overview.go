package review

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

const (
	maxTop, maxFirstSuspects = 10, 5
	// routesAsked is more than are shown, since the audit's and the court's are added up first.
	routesAsked = 100
)

// Overview implements [admin.Reviewer].
func (d *Desk) Overview(ctx context.Context, period admin.Period) (admin.Overview, error) {
	q, end := d.begin(ctx)
	defer end()
	last := q.now
	if !period.Until.IsZero() {
		last = period.Until.Add(-time.Nanosecond)
	}
	g := newGrid(last.Add(-period.Span), last, rollup.BeatSeconds*time.Second)
	// Roll-ups are by the minute.
	whole := stretch{g.since.Truncate(time.Minute), g.until()}
	span := audit.Span{Site: period.Site, Since: whole.Since, Until: whole.Until, Limit: routesAsked}
	filter := func(of ...schemas.AuditKind) audit.Filter {
		return audit.Filter{Kinds: of, Site: period.Site, Since: g.since, Until: whole.Until}
	}
	recent := stretch{instant.Later(whole.Since, floor(q.now.Add(-rollup.PulseLength), max(g.step, time.Minute))), whole.Until}
	var live *Reply
	var searched time.Time
	var traffic, routes []audit.TrafficTotal
	var made, met, networks, activity []audit.Total
	changes, counts, decisions := filter(schemas.AuditDecision, schemas.AuditPardon), filter(schemas.AuditEnforcement), filter(schemas.AuditDecision)
	counts.Since, decisions.Actions = whole.Since, steps()
	const kindOfChange = audit.ByKind | audit.ByRule | audit.ByAction | audit.ByObserved
	together(
		func() {
			live = q.ask(&Question{Site: period.Site, Pulse: &recent, Suspects: &selection{Labels: q.latestLabels(), To: maxFirstSuspects}})
			q.recount(live.Suspects.Rows)
		},
		func() { traffic = q.traffic(span, g.step, recent.Since) },
		func() {
			totals, err := q.Audit.TrafficByRoute(q.patient, span)
			routes = read(q, totals, err)
		},
		func() { made = q.tally(changes, audit.Grouping{Step: g.step, Fields: kindOfChange}) },
		func() { met = q.tally(counts, audit.Grouping{Fields: audit.ByRule | audit.WithRequests}) },
		func() { networks = q.tally(decisions, audit.Grouping{Fields: audit.ByNetwork, Limit: maxTop + 1}) },
		func() { activity, searched = q.activity(period.Site, whole) },
	)
	if q.auditErr != nil && made == nil {
		standIn := q.ask(&Question{Site: period.Site, StandIns: &stretch{g.since, whole.Until}})
		made, networks, activity = standIn.Decisions, standIn.Networks, standIn.Decisions
	}

	o := admin.Overview{
		Time: q.now, Since: g.since, Until: whole.Until, StepSeconds: int(g.step / time.Second), Buckets: g.buckets(traffic, live.Beats, made),
		Rules: topRules(made, met), Networks: topNetworks(networks), Routes: []admin.RouteTotal{},
		Suspects: first(live.Suspects.Rows, maxFirstSuspects), Protection: live.Protection,
		Missing: q.missing("Only the decisions in force and the last 80 minutes of traffic are shown", "The latest minute and the decisions in force are missing"),
	}
	sortSuspects(o.Suspects)
	o.Total, o.Protection.InForce, o.Protection.NeedPerson = sum(o.Buckets), live.Suspects.Total, live.Suspects.NeedPerson
	if searched.After(g.since) {
		o.IncidentsSince = searched
	}
	o.Incidents, o.IncidentCount = incidentsOf(activity, instant.Later(g.since, searched), instant.Earlier(q.now, whole.Until))
	for _, t := range topRoutes(append(routes, live.Routes...), maxTop) {
		o.Routes = append(o.Routes, admin.RouteTotal{Route: t.Route, Requests: t.Requests, Suspect: t.Suspect, Refused: t.Refused})
	}
	return o, nil
}

// traffic is by steps up to a cut, and by the minute from there on, where the court may know better.
func (q *inquiry) traffic(span audit.Span, step time.Duration, cut time.Time) (totals []audit.TrafficTotal) {
	recent := span
	if step > time.Minute && cut.After(span.Since) {
		span.Until, recent.Since = instant.Earlier(cut, span.Until), cut
		older, err := q.Audit.TrafficByTime(q.patient, span, step)
		totals = read(q, older, err)
	}
	minutes, err := q.Audit.TrafficByTime(q.patient, recent, time.Minute)
	return append(totals, read(q, minutes, err)...)
}

func topRules(made, met []audit.Total) []admin.RuleTotal {
	byName := map[string]admin.RuleTotal{}
	for _, totals := range [...][]audit.Total{made, met} {
		for i := range totals {
			t := &totals[i]
			rule := byName[t.Rule]
			if t.Kind == schemas.AuditDecision && t.Action != schemas.Allow {
				rule.Decisions, rule.Hardest = rule.Decisions+t.Records, max(rule.Hardest, t.Action)
			}
			rule.Rule, rule.Requests, rule.Refused = t.Rule, rule.Requests+t.Requests, rule.Refused+t.Refused
			byName[t.Rule] = rule
		}
	}
	// Exemptions meet requests too, and a quota's refusals have no rule.
	maps.DeleteFunc(byName, func(name string, rule admin.RuleTotal) bool {
		return rule.Decisions+rule.Refused == 0 || name == rollup.Other || name == rollup.NoDecision
	})
	return first(slices.SortedFunc(maps.Values(byName), func(a, b admin.RuleTotal) int {
		return cmp.Or(cmp.Compare(b.Decisions, a.Decisions), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Rule, b.Rule))
	}), maxTop)
}

func topNetworks(totals []audit.Total) (top []admin.NetworkTotal) {
	for i := range totals {
		if totals[i].Network.Family != 0 {
			top = append(top, admin.NetworkTotal{Network: totals[i].Network, Decisions: totals[i].Records})
		}
	}
	return first(top, maxTop)
}

func topRoutes(totals []audit.TrafficTotal, most int) []audit.TrafficTotal {
	byName := map[string]audit.TrafficTotal{}
	for _, t := range totals {
		held := byName[t.Route]
		byName[t.Route] = audit.TrafficTotal{Route: t.Route, Requests: held.Requests + t.Requests, Suspect: held.Suspect + t.Suspect, Refused: held.Refused + t.Refused}
	}
	return first(slices.SortedFunc(maps.Values(byName), func(a, b audit.TrafficTotal) int {
		return cmp.Or(cmp.Compare(b.Suspect, a.Suspect), cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Route, b.Route))
	}), most)
}
