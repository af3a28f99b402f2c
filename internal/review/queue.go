package review

import (
	"context"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

// maxUrgentEnded is how many ended rows may go before those in force. The court sends as many more, since it cannot know their number.
const maxUrgentEnded = 100

// renewalReach is how far back, at least, the requests of a row in force are counted.
const renewalReach = 6 * time.Hour

// Queue implements [admin.Reviewer].
func (d *Desk) Queue(ctx context.Context, query admin.QueueQuery) (admin.Queue, error) {
	q, end := d.begin(ctx)
	defer end()
	picked := selection{
		Rule: query.Rule, Kind: query.Kind, Reviewed: query.Reviewed, Search: q.understand(query.Search),
		From: max(query.Offset-maxUrgentEnded, 0), To: query.Offset + query.Limit,
	}
	if named := actionsNamed(query.Action); named != nil {
		picked.Action = named[0]
	}
	result := admin.Queue{Time: q.now, Offset: query.Offset, Limit: query.Limit}
	var held inForce
	var ended []admin.Suspect
	together(func() {
		asked := selection{}
		if query.State != admin.Ended {
			asked = picked
			asked.Labels = q.latestLabels()
		}
		held = q.ask(&Question{Site: query.Site, Suspects: &asked}).Suspects
	}, func() {
		if query.State != admin.InForce {
			ended, result.EndedSince = q.ended(query.Period, &picked)
		}
	})
	ended = slices.DeleteFunc(ended, func(s admin.Suspect) bool {
		return s.Kind == schemas.KindCampaign && slices.Contains(held.Campaigns, s.Campaign)
	})
	needy := 0
	for needy < len(ended) && ended[needy].Needs != "" {
		needy++
	}
	result.Total, result.NeedPerson = held.Total+len(ended), held.NeedPerson+needy
	result.Suspects = interleave(&held, picked.From, ended, min(needy, maxUrgentEnded), query.Offset, min(picked.To, result.Total))
	together(func() { q.describe(result.Suspects) }, func() { q.recount(result.Suspects) })
	sortRuns(result.Suspects)
	result.Missing = q.missing("Ended decisions, guards' refusals and labels are missing", "The decisions in force are missing")
	return result, nil
}

// interleave gives the rows between two indexes of this order: those in force that need a person, so many urgent ones
// that have ended, the rest in force, and the rest. The first row that the court has sent has the index from.
func interleave(held *inForce, from int, ended []admin.Suspect, urgent, offset, until int) []admin.Suspect {
	rows := []admin.Suspect{}
	for i := offset; i < until; i++ {
		switch {
		case i < held.NeedPerson:
			rows = append(rows, held.Rows[i-from])
		case i < held.NeedPerson+urgent:
			rows = append(rows, ended[i-held.NeedPerson])
		case i < held.Total+urgent:
			rows = append(rows, held.Rows[i-urgent-from])
		default:
			rows = append(rows, ended[i-held.Total])
		}
	}
	return rows
}

// recount takes the audit's counts for the rows in force where they are greater. The court's begin anew with its process.
func (q *inquiry) recount(rows []admin.Suspect) {
	// A renewal has taken the place of the decisions before it.
	since, counted := q.now.Add(-renewalReach), []*admin.Suspect{}
	for i := range rows {
		if row := &rows[i]; row.InForce {
			since, counted = instant.Earlier(since, row.Start), append(counted, row)
		}
	}
	q.count(counted, since)
}

// count raises the rows' requests to what the audit has since a time.
func (q *inquiry) count(rows []*admin.Suspect, since time.Time) {
	byKey, keys := map[caseKey]*admin.Suspect{}, make([]caseKey, len(rows))
	for i, row := range rows {
		keys[i] = keyOfSuspect(row)
		byKey[keys[i]] = row
	}
	totals := q.tallyEach(keys, audit.Filter{Kinds: kinds(schemas.AuditEnforcement), Since: since.Truncate(time.Minute)}, audit.WithRequests)
	for i := range totals {
		if row := byKey[keyOfTotal(&totals[i])]; row != nil && totals[i].Requests > row.Requests {
			row.Requests, row.Refused = totals[i].Requests, totals[i].Refused
		}
	}
}

// sortRuns orders each stretch of rows in force by their final counts.
func sortRuns(rows []admin.Suspect) {
	for start, i := 0, 0; i <= len(rows); i++ {
		if i == len(rows) || !rows[i].InForce {
			sortSuspects(rows[start:i])
			start = i + 1
		}
	}
}
