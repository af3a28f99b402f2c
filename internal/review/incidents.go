package review

import (
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

const (
	maxIncidents = 50
	// routesWithin is the longest span whose incidents name their routes, which multiply the audit's sums.
	routesWithin = 7 * time.Hour
	// The last day is always searched. Earlier ones are while they promise to stay within enoughSums.
	surelySearched, enoughSums = 25 * time.Hour, 80_000
	// leastGain is by what factor a second search must promise to lengthen the first.
	leastGain = 2
)

// activity gives the sums by the minute from which incidents follow, newest first, and the time from which those are right.
func (q *inquiry) activity(site string, span stretch) (sums []audit.Total, since time.Time) {
	since = instant.Later(span.Since, span.Until.Add(-surelySearched))
	from := since.Add(-incident.Memory)
	sums, whole := q.sumsOf(site, stretch{from, span.Until}, span.Until.Sub(span.Since) <= routesWithin)
	if room := float64(enoughSums) / float64(len(sums)+1); whole && room > leastGain && since.After(span.Since) {
		start := span.Since.Add(-incident.Memory)
		if reach := room * float64(span.Until.Sub(from)); reach < float64(span.Until.Sub(start)) {
			start = span.Until.Add(-time.Duration(reach)).Truncate(time.Minute)
		}
		var more []audit.Total
		more, whole = q.sumsOf(site, stretch{start, from}, false)
		sums, since = append(sums, more...), start.Add(incident.Memory)
	}
	if !whole {
		since = instant.Later(since, instant.Earlier(sums[len(sums)-1].Time.Add(incident.Memory), span.Until.Add(-time.Minute)))
	}
	return sums, since
}

// sumsOf reports false if the earliest are left out for their number.
func (q *inquiry) sumsOf(site string, span stretch, withRoutes bool) (sums []audit.Total, whole bool) {
	decisions := audit.Filter{Kinds: kinds(schemas.AuditDecision), Site: site, Since: span.Since, Until: span.Until, Actions: steps(), Automatic: true}
	// The requests that met other decisions count for no incident.
	counts := decisions
	counts.Kinds, counts.Actions = kinds(schemas.AuditEnforcement), []schemas.Action{schemas.Challenge, schemas.Ban}
	// Those of a large attack are mostly summed under one rule for all, which has no detector.
	counts.Detectors = []string{"campaign", "flood", "slow", "gate", ""}
	const shared = audit.BySite | audit.ByRule | audit.ByCampaign
	fields := shared | audit.ByKind | audit.ByAction | audit.ByObserved | audit.ByGuard | audit.WithMembers
	if withRoutes {
		fields |= audit.ByRoutes
	}
	var made, met []audit.Total
	together(
		func() {
			made = q.tally(decisions, audit.Grouping{Step: time.Minute, Fields: fields, Limit: enoughSums})
		},
		func() {
			met = q.tally(counts, audit.Grouping{Step: time.Minute, Fields: shared | audit.WithRequests, Limit: enoughSums})
		},
	)
	madeCut, metCut := len(made) == enoughSums, len(met) == enoughSums
	sums = make([]audit.Total, 0, len(made)+len(met))
	for len(made)+len(met) > 0 && (len(made) > 0 || !madeCut) && (len(met) > 0 || !metCut) {
		if len(met) == 0 || len(made) > 0 && made[0].Time.After(met[0].Time) {
			sums, made = append(sums, made[0]), made[1:]
		} else {
			sums, met = append(sums, met[0]), met[1:]
		}
	}
	return sums, !madeCut && !metCut
}

// incidentsOf gives the latest of those that reach into a span, the open ones first, and the number of all.
func incidentsOf(activity []audit.Total, since, now time.Time) ([]incident.Incident, int) {
	rows := make([]incident.Activity, 0, len(activity))
	for _, t := range slices.Backward(activity) {
		row := incident.Activity{
			Time: t.Time, Site: t.Site, Rule: t.Rule, Campaign: t.Campaign, Members: int(t.Members),
			Action: t.Action, Observed: t.Observed, Guard: t.Guard, Routes: t.Routes, Decisions: int(t.Records),
		}
		if t.Kind != schemas.AuditDecision {
			// To an incident, the requests that met a challenge and those that met a ban are alike.
			row.Action, row.Decisions, row.Requests = schemas.Challenge, 0, t.Requests
		}
		if !strings.HasPrefix(t.Rule, "manual.") {
			rows = append(rows, row)
		}
	}
	all := slices.DeleteFunc(incident.Group(rows, now), func(i incident.Incident) bool { return !i.Open && !i.End.After(since) })
	slices.SortStableFunc(all, func(a, b incident.Incident) int { return preferring(a.Open, b.Open) })
	return first(all, maxIncidents), len(all)
}
