package review

import (
	"cmp"
	"slices"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

const (
	maxFirstMembers = 3
	maxCampaignIDs  = 5000
)

// selection picks rows of the queue among the decisions in force. A row matches if any of its decisions does.
type selection struct {
	Action   schemas.Action      `json:",omitempty"`
	Rule     string              `json:",omitempty"`
	Kind     schemas.SubjectKind `json:",omitempty"`
	Reviewed string              `json:",omitempty"`
	Search   search              `json:",omitzero"`
	// Of, if set, asks for that subject's row alone, even if it is a member. For a campaign its members' rows follow.
	Of     schemas.Subject `json:",omitzero"`
	Labels []label         `json:",omitempty"`
	// From and To are the indexes of the first row and of the one after the last. Without To, only the campaigns are given.
	From, To int
}

type inForce struct {
	Rows              []admin.Suspect
	Total, NeedPerson int
	// Campaigns are all that are in force, whether they match or not.
	Campaigns []string
}

// folded is a row in the making.
type folded struct {
	subject schemas.Subject
	lead    *schemas.Decision
	// found is the best of levee's own decisions, which has the evidence that a person's lacks.
	found            *schemas.Decision
	campaign         *membership
	matches          bool
	waits, softened  bool
	guard            string
	needs, judgement string
	effect           rollup.Effect
	rank             rank
}

type membership struct {
	most, decisions int
	first           []schemas.Subject
}

func (s *selection) fold(held []*schemas.Decision, pulse *rollup.Pulse, keys *audit.Keys) (result inForce) {
	labels, rows := indexLabels(s.Labels), s.gather(held, keys)
	for _, row := range rows {
		if row.campaign != nil && len(result.Campaigns) < maxCampaignIDs {
			result.Campaigns = append(result.Campaigns, row.subject.ID)
		}
	}
	if s.To == 0 {
		return result
	}
	rows = slices.DeleteFunc(rows, func(row *folded) bool {
		if !row.matches || s.Kind != "" && s.Kind != row.subject.Kind {
			return true
		}
		row.judgement = labels.of(row.subject, keys).on(row.lead.Start)
		return !reviewedAs(s.Reviewed, row.judgement)
	})
	for _, row := range rows {
		switch row.effect = pulse.Effect(row.subject); {
		case row.waits:
			row.needs = admin.NeedsApproval
		case row.softened && row.judgement == "" && row.lead.Author == "":
			row.needs = admin.NeedsGuard
		default:
			continue
		}
		result.NeedPerson++
	}
	for _, row := range rows {
		row.rank = rank{urgencyOf(row.needs), row.effect.Requests, row.members(), row.lead.Action, row.lead.Start.UnixNano(), row.lead.ID}
	}
	result.Total = len(rows)
	rows = least(rows, max(s.To, 1), func(a, b *folded) int {
		if s.Of.Kind != "" && (a.subject == s.Of) != (b.subject == s.Of) {
			return preferring(a.subject == s.Of, b.subject == s.Of)
		}
		return a.rank.compare(b.rank)
	})
	for _, row := range rows[min(max(s.From, 0), len(rows)):min(max(s.To, s.From, 0), len(rows))] {
		result.Rows = append(result.Rows, row.suspect(keys))
	}
	return result
}

func (s *selection) gather(held []*schemas.Decision, keys *audit.Keys) (rows []*folded) {
	bySubject := map[schemas.Subject]*folded{}
	add := func(subject schemas.Subject, d *schemas.Decision) {
		row := bySubject[subject]
		if row == nil {
			row = &folded{subject: subject}
			bySubject[subject], rows = row, append(rows, row)
		}
		row.add(d)
		row.matches = row.matches || (s.Action == schemas.Allow || s.Action == d.Action) && (s.Rule == "" || s.Rule == d.Rule) && s.Search.finds(d, keys)
	}
	for _, d := range held {
		campaign := schemas.Subject{Kind: schemas.KindCampaign, ID: d.Campaign}
		switch {
		case s.Of.Kind == "" && d.Campaign != "":
			add(campaign, d)
		case s.Of.Kind == "" || s.Of == d.Subject:
			add(d.Subject, d)
		case s.Of == campaign:
			add(campaign, d)
			add(d.Subject, d)
		}
	}
	return rows
}

func (f *folded) add(d *schemas.Decision) {
	if f.outranks(d, f.lead) {
		f.lead = d
	}
	if d.Author == "" && f.outranks(d, f.found) {
		f.found = d
	}
	if d.Guard != "" && !f.waits {
		// A wait that is only observed would end in no ban, so it asks nothing of anyone.
		isWait := d.Guard == actions.GuardWaiting
		f.waits, f.softened, f.guard = isWait && !d.Observed, f.softened || !isWait, d.Guard
	}
	if f.subject.Kind != schemas.KindCampaign {
		return
	}
	if f.campaign == nil {
		f.campaign = &membership{}
	}
	m := f.campaign
	if m.most = max(m.most, d.Members); d.Subject != f.subject {
		m.decisions++
		// The least are the same whatever the order of the decisions.
		at, known := slices.BinarySearchFunc(m.first, d.Subject, func(a, b schemas.Subject) int {
			return cmp.Or(a.Prefix.Compare(b.Prefix), cmp.Compare(a.ID, b.ID))
		})
		if !known && at < maxFirstMembers {
			m.first = first(slices.Insert(m.first, at, d.Subject), maxFirstMembers)
		}
	}
}

// outranks prefers a campaign's own decision to its members', and then the enforced, the harder and the later.
func (f *folded) outranks(d, other *schemas.Decision) bool {
	return other == nil || cmp.Or(preferring(d.Subject == f.subject, other.Subject == f.subject), preferring(!d.Observed, !other.Observed),
		cmp.Compare(other.Action, d.Action), other.Start.Compare(d.Start), cmp.Compare(d.ID, other.ID)) < 0
}

func (f *folded) members() int {
	if f.campaign == nil {
		return 0
	}
	return cmp.Or(f.campaign.most, f.campaign.decisions)
}

func (f *folded) suspect(keys *audit.Keys) admin.Suspect {
	d, found := f.lead, cmp.Or(f.found, f.lead)
	s := admin.Suspect{
		Target: f.subject.String(), Kind: f.subject.Kind, Subject: f.subject, Hash: keys.Digests(f.subject)[0], Network: networkOf(f.subject),
		Site: d.Site, Campaign: d.Campaign, Members: f.members(), InForce: true, Needs: f.needs, Label: f.judgement,
		Record: schemas.AuditDecision, ID: d.ID, Action: d.Action, Observed: d.Observed, Guard: f.guard, Author: d.Author,
		Rule: d.Rule, Score: found.Score, Summary: cmp.Or(d.Summary, found.Summary), Routes: found.Routes, Start: d.Start.UTC(), Expires: d.Expires.UTC(),
		Requests: f.effect.Requests, Refused: f.effect.Refused,
	}
	if f.campaign != nil {
		s.Campaign, s.FirstMembers = f.subject.ID, f.campaign.first
	}
	return s
}
