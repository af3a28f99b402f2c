package console

import (
	"strconv"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/schemas"
)

// suspect is a row of the queue, with its words.
type suspect struct{ *admin.Suspect }

type suspectTable struct {
	*frame
	Rows []suspect
}

func suspectsOf(rows []admin.Suspect) (all []suspect) {
	for i := range rows {
		all = append(all, suspect{&rows[i]})
	}
	return all
}

// Known reports whether levee still has the subject itself, and not only its hash.
func (s suspect) Known() bool { return s.Subject != schemas.Subject{} }

// IsCampaign reports whether it stands for many addresses.
func (s suspect) IsCampaign() bool { return s.Kind == schemas.KindCampaign }

// IsRoute reports whether it is a person's challenge of a route, which is kept as a campaign with no members.
func (s suspect) IsRoute() bool { return s.Rule == actions.RuleChallenge && len(s.Routes) > 0 }

// Name is the subject, or what is left of it.
func (s suspect) Name() string {
	switch {
	case s.IsRoute():
		return "route " + s.Routes[0]
	case s.Known():
		return s.Subject.String()
	}
	return maskedName(s.Kind, s.Network, s.Hash)
}

// Step is what levee did.
func (s suspect) Step() badge {
	b := findingBadge(s.Record, s.Action, s.Observed)
	if !s.InForce && !b.Hollow {
		b.Text, b.Tone, b.Hollow = b.Text+" ended", chart.Quiet, true
	}
	return b
}

// Marks say whether it needs a person, and what one has said.
func (s suspect) Marks() (marks []badge) {
	switch s.Needs {
	case admin.NeedsApproval:
		marks = append(marks, badge{Text: "Ban awaits approval", Tone: chart.Accent})
	case admin.NeedsGuard:
		marks = append(marks, badge{Text: "Needs a look", Tone: chart.Accent})
	}
	if s.Label != "" {
		marks = append(marks, badge{Text: words(s.Label), Tone: chart.Other})
	}
	return marks
}

type queuePage struct {
	*frame
	Queue admin.Queue
	Table suspectTable
}

func loadQueue(v *visit, f *frame) (any, error) {
	query, err := admin.ParseQueueQuery(f.query)
	if err != nil {
		return nil, err
	}
	queue, err := v.api.Queue(v.r.Context(), query)
	f.Missing, f.Live = queue.Missing, true
	return &queuePage{f, queue, suspectTable{f, suspectsOf(queue.Suspects)}}, err
}

// Range is like "51–100".
func (p *queuePage) Range() string {
	return number(p.Queue.Offset+1) + "–" + number(p.Queue.Offset+len(p.Queue.Suspects))
}

// Previous links to the page before, if there is one.
func (p *queuePage) Previous() string {
	if p.Queue.Offset == 0 {
		return ""
	}
	return p.With("offset", strconv.Itoa(max(p.Queue.Offset-p.Queue.Limit, 0)))
}

// Next links to the page after, if there is one.
func (p *queuePage) Next() string {
	if next := p.Queue.Offset + p.Queue.Limit; next < p.Queue.Total {
		return p.With("offset", strconv.Itoa(next))
	}
	return ""
}

// exportQueue gives all pages, up to the API's bound.
func exportQueue(v *visit) {
	query, err := admin.ParseQueueQuery(v.r.URL.Query())
	query.Offset, query.Limit = 0, 0
	v.download("queue", err, func() ([]byte, error) { return v.api.QueueCSV(v.r.Context(), query) })
}
