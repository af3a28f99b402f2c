package review

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// maxStandIns bounds the totals that stand in for the audit's.
const maxStandIns = 5000

// Question is something for the court. Workers exchange it and its [Reply] as JSON.
type Question struct {
	// Site is empty for all.
	Site string `json:",omitempty"`
	// Suspects asks for a stretch of the rows in force.
	Suspects *selection `json:",omitempty"`
	// Pulse asks for the latest traffic and the proof of protection. StandIns asks for the decisions in force as totals.
	Pulse    *stretch `json:",omitempty"`
	StandIns *stretch `json:",omitempty"`
	// Vectors asks for those that the audit does not have yet.
	Vectors bool            `json:",omitempty"`
	Weigh   *measure.Vector `json:",omitempty"`
	Trace   *trace          `json:",omitempty"`
}

type stretch struct{ Since, Until time.Time }

func (s *stretch) holds(at time.Time) bool { return !at.Before(s.Since) && at.Before(s.Until) }

// Reply has the parts that were asked for.
type Reply struct {
	Suspects   inForce              `json:",omitzero"`
	Subject    schemas.Subject      `json:",omitzero"`
	Beats      []rollup.Beat        `json:",omitempty"`
	Routes     []audit.TrafficTotal `json:",omitempty"`
	Protection admin.Protection     `json:",omitzero"`
	// Decisions are by the minute, and Networks by themselves.
	Decisions, Networks []audit.Total      `json:",omitempty"`
	Vectors             []audit.VectorRow  `json:",omitempty"`
	Weighing            *detector.Weighing `json:",omitempty"`
}

// Answer runs on the court's goroutine, and only takes what it needs. What it gives does the rest elsewhere,
// since folding 200,000 decisions would hold detection up.
func Answer(court *pipeline.Court, keys *audit.Keys, q *Question, at time.Time) func() *Reply {
	var r Reply
	var held []*schemas.Decision
	var pages []rollup.Page
	if q.Suspects != nil || q.Pulse != nil || q.StandIns != nil || q.Trace != nil {
		held = slices.Collect(court.Held())
	}
	if q.Pulse != nil || q.Vectors {
		pages = court.Unwritten(q.Site)
	}
	if q.Weigh != nil {
		if weighing, modelled := court.Weigh(q.Site, q.Weigh); modelled {
			r.Weighing = &weighing
		}
	}
	pulse := court.Pulse()
	return func() *Reply {
		held = slices.DeleteFunc(held, func(d *schemas.Decision) bool {
			return !d.Expires.After(at) || q.Site != "" && d.Site != q.Site && d.Site != schemas.AllSites
		})
		if q.Trace != nil {
			r.Subject = q.Trace.follow(held, keys)
		}
		held = slices.DeleteFunc(held, func(d *schemas.Decision) bool { return d.Action == schemas.Allow })
		if q.Suspects != nil {
			r.Suspects = q.Suspects.fold(held, pulse, keys)
		}
		if q.Pulse != nil {
			var latest rollup.Latest
			r.Beats, latest = pulse.Beats(q.Site, q.Pulse.Since, q.Pulse.Until)
			r.Routes, r.Protection = routesOf(pages, q.Pulse), protectionOf(held, pulse, latest)
		}
		if q.StandIns != nil {
			r.Decisions, r.Networks = standIns(held, q.StandIns)
		}
		if q.Vectors {
			for i := range pages {
				pages[i].Traffic = nil
			}
			r.Vectors = first(keys.Rollup(pages).Vectors, 2*maxPoints)
		}
		return &r
	}
}

func timeOrZero(second int64) time.Time {
	if second == 0 {
		return time.Time{}
	}
	return time.Unix(second, 0).UTC()
}

func protectionOf(held []*schemas.Decision, pulse *rollup.Pulse, latest rollup.Latest) admin.Protection {
	stopped := map[schemas.Subject]time.Time{}
	for _, d := range held {
		if since, known := stopped[d.Subject]; d.Action >= schemas.Challenge && !d.Observed && (!known || d.Start.Before(since)) {
			stopped[d.Subject] = d.Start
		}
	}
	p := admin.Protection{Known: true, LatestEvent: timeOrZero(latest.Event), LatestRefusal: timeOrZero(latest.Refusal), Wanted: len(stopped)}
	for subject, since := range stopped {
		effect, minute := pulse.Effect(subject), since.Truncate(time.Minute).Unix()
		if effect.MetIn >= minute {
			p.Met++
		}
		if effect.RefusedIn >= minute {
			p.Refusing++
		}
	}
	return p
}

func routesOf(pages []rollup.Page, within *stretch) []audit.TrafficTotal {
	var totals []audit.TrafficTotal
	for i := range pages {
		if !within.holds(time.Unix(pages[i].Minute, 0)) {
			continue
		}
		for k := range pages[i].Traffic {
			row := &pages[i].Traffic[k]
			total := audit.TrafficTotal{Route: row.Series.Route, Requests: row.Counts.Requests, Refused: row.Counts.Refused}
			if row.Series.Suspect {
				total.Suspect = total.Requests
			}
			totals = append(totals, total)
		}
	}
	return topRoutes(totals, routesAsked)
}

// standIns sums the decisions in force up as the audit would, for when that cannot be read.
func standIns(held []*schemas.Decision, within *stretch) (decisions, networks []audit.Total) {
	type kind struct {
		minute                      time.Time
		site, rule, guard, campaign string
		action                      schemas.Action
		observed                    bool
	}
	byKind, byNetwork := map[kind]audit.Total{}, map[schemas.MaskedNetwork]audit.Total{}
	for _, d := range held {
		if !within.holds(d.Start) {
			continue
		}
		k := kind{d.Start.UTC().Truncate(time.Minute), d.Site, d.Rule, d.Guard, d.Campaign, d.Action, d.Observed}
		byKind[k] = audit.Total{
			Time: k.minute, Kind: schemas.AuditDecision, Site: k.site, Rule: k.rule, Guard: k.guard, Campaign: k.campaign, Action: k.action, Observed: k.observed,
			Records: byKind[k].Records + 1, Members: max(byKind[k].Members, int64(d.Members)),
		}
		network := networkOf(d.Subject)
		byNetwork[network] = audit.Total{Network: network, Records: byNetwork[network].Records + 1}
	}
	decisions = slices.SortedFunc(maps.Values(byKind), func(a, b audit.Total) int { return b.Time.Compare(a.Time) })
	networks = slices.SortedFunc(maps.Values(byNetwork), func(a, b audit.Total) int {
		return cmp.Or(cmp.Compare(b.Records, a.Records), slices.Compare(a.Network.Lead[:], b.Network.Lead[:]))
	})
	return first(decisions, maxStandIns), first(networks, maxTop+1)
}

func networkOf(subject schemas.Subject) schemas.MaskedNetwork {
	return schemas.MaskAddress(subject.Prefix.Masked().Addr())
}
