package console

import (
	"cmp"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// leadingFeatures are shown before the rest are asked for.
const leadingFeatures = 8

type subjectPage struct {
	*frame
	Case admin.Case
	// Who is zero if nothing was asked for or found, and Problem then says why.
	Who     suspect
	Problem string
	History recordTable
	Members suspectTable
}

func loadSubject(v *visit, f *frame) (any, error) {
	p, asked := &subjectPage{frame: f}, strings.TrimSpace(f.Get("q"))
	if f.Title = "Look up"; asked == "" {
		return p, nil
	}
	var err error
	p.Case, err = v.api.Case(v.r.Context(), asked)
	if code := admin.StatusOf(err); code == http.StatusBadRequest || code == http.StatusNotFound {
		f.code, p.Problem = code, err.Error()
		return p, nil
	} else if err != nil {
		return nil, err
	}
	x := &p.Case.Explanation
	p.Who = suspect{&p.Case.Suspect}
	p.Who.Subject = cmp.Or(p.Who.Subject, x.Subject)
	p.Who.Kind = cmp.Or(p.Who.Kind, x.Subject.Kind)
	p.History, p.Members = recordTable{frame: f, Rows: recordsOf(x.History)}, suspectTable{f, suspectsOf(p.Case.Members)}
	f.Title, f.Missing, f.Live = p.Who.Name(), p.Case.Missing, true
	return p, nil
}

// Target is what the forms name.
func (p *subjectPage) Target() string { return cmp.Or(p.Who.Target, p.Who.Subject.String()) }

// Refusal is what a reference stands for, or else another subject's decision that still meets this one.
func (p *subjectPage) Refusal() *admin.Refusal {
	if r := p.Case.Explanation.Refusal; r != nil && (r.Time.IsZero() || r.Record == nil) {
		return r
	}
	return nil
}

// Pardonable reports whether a pardon would change anything.
func (p *subjectPage) Pardonable() bool {
	stopped := slices.ContainsFunc(p.Case.Explanation.Decisions, func(d schemas.Decision) bool { return d.Action != schemas.Allow })
	listed := p.Case.Explanation.Refusal != nil && p.Case.Explanation.Refusal.Listed
	return stopped || listed || p.Collective() || p.Who.InForce || p.Who.ID != "" && p.Who.Label != admin.Pardoned
}

// PardonTarget is the reference if one was asked for, since that also tells which decision the visitor met.
func (p *subjectPage) PardonTarget() string {
	if target, _ := admin.ParseTarget(p.Get("q")); target.Reference != "" && p.Case.Explanation.Refusal != nil && p.Case.Explanation.Refusal.Decision != nil {
		return target.Reference
	}
	return p.Target()
}

// Confirmable reports whether levee has a finding to confirm. Once a guard has stopped a confirmation, only a plain ban goes further.
func (p *subjectPage) Confirmable() bool {
	overruled := p.Who.Label == admin.Confirmed && p.Who.Guard != "" && !p.Who.IsCampaign()
	return p.Who.ID != "" && p.Who.Author == "" && !overruled
}

// Collective reports whether the address meets a decision on its network or its campaign, which a plain pardon leaves in place.
func (p *subjectPage) Collective() bool {
	x := &p.Case.Explanation
	metAnothers := x.Refusal != nil && x.Refusal.Decision != nil && x.Refusal.Decision.Subject != x.Subject
	isWider := func(d schemas.Decision) bool {
		return d.Action != schemas.Allow && (d.Campaign != "" || d.Subject != x.Subject)
	}
	return p.Who.Kind == schemas.KindAddress && p.Who.Known() && (metAnothers || slices.ContainsFunc(x.Decisions, isWider))
}

// Revocable reports whether a decision can be ended alone. The id of any other stands for its subject, which would be pardoned and labelled honest.
func (p *subjectPage) Revocable(d schemas.Decision) bool {
	return d.Author != "" && (d.Action == schemas.Allow || match.IsCollective(d.Subject))
}

// Decisions are those in force, the hardest first, and then those that are only observed. A renewal stands for the decision that it outlasts.
func (p *subjectPage) Decisions() []schemas.Decision {
	all := slices.SortedStableFunc(slices.Values(p.Case.Explanation.Decisions), func(a, b schemas.Decision) int {
		switch {
		case a.Observed && !b.Observed:
			return 1
		case b.Observed && !a.Observed:
			return -1
		}
		return cmp.Or(cmp.Compare(b.Action, a.Action), b.Expires.Compare(a.Expires))
	})
	return slices.CompactFunc(all, func(a, b schemas.Decision) bool {
		return a.Author+b.Author == "" && a.Subject == b.Subject && a.Site == b.Site && a.Action == b.Action && a.Observed == b.Observed && a.Traits == b.Traits
	})
}

// Layer says where a decision is enforced, if a kernel is involved.
func (p *subjectPage) Layer(id string) string {
	for _, layer := range p.Case.Explanation.Layers {
		if layer.ID == id {
			return layer.Text
		}
	}
	return ""
}

// Timeline draws when each step held. It reaches a little into the future, and no further than it does into the past.
func (p *subjectPage) Timeline() template.HTML {
	history, now := p.Case.Explanation.History, p.Status.Time
	// The first lanes are the actions'.
	const findingsLane, peopleLane = 4, 5
	lanes := []chart.Lane{{Name: "Allow"}, {Name: "Limit"}, {Name: "Challenge"}, {Name: "Ban"}, {Name: "Findings"}, {Name: "People"}}
	from, pardoned := now, time.Time{}
	// The history has the newest first, so a pardon comes before the decisions that it ended.
	for i := range history {
		r := &history[i]
		b := recordBadge(r)
		span, lane := chart.Span{From: r.Time, Tone: b.Tone, Label: b.Text + " " + r.Rule}, findingsLane
		switch r.Kind {
		case schemas.AuditDecision:
			span.To, lane = p.endOf(r, pardoned), int(min(r.Action, schemas.Ban))
		case schemas.AuditPardon:
			pardoned, lane = r.Time, peopleLane
		case schemas.AuditLabel:
			lane = peopleLane
		case schemas.AuditEnforcement, schemas.AuditSample:
			continue
		default:
		}
		lanes[lane].Spans, from = append(lanes[lane].Spans, span), instant.Earlier(from, r.Time)
	}
	margin := max(now.Sub(from)/12, 5*time.Second)
	return chart.Timeline{Title: "Decisions and findings", From: from.Add(-margin), To: now.Add(2 * margin), Now: now, Lanes: lanes}.HTML()
}

// endOf cuts a decision short where it was lifted or replaced.
func (p *subjectPage) endOf(r *schemas.AuditRecord, pardoned time.Time) time.Time {
	if slices.ContainsFunc(p.Case.Explanation.Decisions, func(d schemas.Decision) bool { return d.ID == r.ID }) {
		return r.Expires
	}
	end := slices.MinFunc([]time.Time{r.Expires, p.Status.Time, cmp.Or(pardoned, r.Expires)}, time.Time.Compare)
	for _, later := range p.History.Rows {
		if later.Kind == schemas.AuditDecision && later.Action > r.Action && !later.Time.Before(r.Time) && later.Time.Before(end) {
			end = later.Time
		}
	}
	return end
}

// TrafficChart draws the requests that met its decisions.
func (p *subjectPage) TrafficChart() template.HTML {
	if len(p.Case.Traffic) == 0 {
		return ""
	}
	served, refused := chart.Series{Name: "Served", Tone: chart.Quiet}, chart.Series{Name: "Refused", Tone: chart.Ban}
	for _, met := range p.Case.Traffic {
		served.Values, refused.Values = append(served.Values, float64(met.Requests-met.Refused)), append(refused.Values, float64(met.Refused))
	}
	return chart.TimeSeries{
		Title: "Requests that met its decisions", Empty: "No request has met its decisions.", Height: 80,
		Start: p.Case.Traffic[0].Time, Step: time.Duration(p.Case.StepSeconds) * time.Second, Series: []chart.Series{served, refused},
	}.HTML()
}

// Features gives the most unusual few, and the rest.
func (p *subjectPage) Features() [2][]schemas.Reason {
	all := chart.MostUnusual(p.Case.Profile.Reasons())
	cut := min(len(all), leadingFeatures)
	return [2][]schemas.Reason{all[:cut], all[cut:]}
}

// Attribution draws the features that set it apart in the forest.
func (p *subjectPage) Attribution() template.HTML {
	all := p.Case.Profile.Reasons()
	return chart.Weights(all[:min(len(all), leadingFeatures)])
}

// Clusters draws where it lies among other clients.
func (p *subjectPage) Clusters() template.HTML {
	plot := &p.Case.Plot
	scatter := chart.Scatter{
		Title: "Clients by their behaviour", XLabel: plot.X.Name, YLabel: plot.Y.Name,
		Height: 240, Empty: "The audit has too few clients' vectors for a plot. It keeps some for each minute with traffic.",
	}
	others := []chart.Tone{chart.Challenge, chart.Limit, chart.Other, chart.Good, chart.Accent}
	for i, cluster := range plot.Groups {
		group := chart.Group{Name: cluster.Name, Tone: others[(i+len(others)-1)%len(others)]}
		switch cluster.Kind {
		case admin.ClusterOrdinary:
			group.Tone = chart.Quiet
		case admin.ClusterSubject:
			group.Tone, group.Marked = chart.Ban, !p.Who.IsCampaign()
		}
		for _, point := range cluster.Points {
			group.Points = append(group.Points, chart.Point{X: point[0], Y: point[1]})
		}
		scatter.Groups = append(scatter.Groups, group)
	}
	return scatter.HTML()
}
