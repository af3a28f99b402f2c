package review

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

const (
	maxMembers, maxTimeline = 100, 50
	// maxMemberRecords are read to find a campaign's members.
	maxMemberRecords = 300
	leastTimeline    = 15 * time.Minute
)

// file is what has been gathered on one subject or campaign.
type file struct {
	admin.Case
	subject schemas.Subject
	key     caseKey
	// digests are the subject's, or those of a campaign's members.
	digests []schemas.Digest
	// lead is the audit's best record of it, or nil.
	lead *schemas.AuditRecord
	// active is when its records, or its members', were made. It is zero without any.
	active stretch
}

// Case implements [admin.Reviewer].
func (d *Desk) Case(ctx context.Context, target admin.Target) (admin.Case, error) {
	q, end := d.begin(ctx)
	defer end()
	explanation, err := q.explain(target)
	if err != nil {
		return admin.Case{}, err
	}
	f := q.open(&explanation)
	if explanation.HistoryUnavailable {
		// Each further look-up would wait as long in vain.
		q.note(&q.auditErr, errors.New("it has not given the timeline"))
		end()
	}
	var held inForce
	var records []schemas.AuditRecord
	var minutes []audit.Total
	together(func() {
		if f.subject.Kind != "" {
			held = q.ask(&Question{Suspects: &selection{Of: f.subject, To: 1 + maxMembers}}).Suspects
		}
	}, func() {
		if f.key.campaign != "" {
			records = q.search(audit.Filter{Kinds: findingKinds(), Campaigns: []string{f.key.campaign}}, audit.Page{Limit: maxMemberRecords})
		}
	}, func() {
		filter := audit.Filter{Kinds: kinds(schemas.AuditEnforcement), Subjects: f.digests, Since: q.now.Add(-admin.MaxSpan)}
		if f.key.campaign != "" {
			filter.Campaigns = []string{f.key.campaign}
		}
		minutes = q.tally(filter, audit.Grouping{Step: time.Minute, Fields: audit.WithRequests})
	})
	q.settle(f, held.Rows, records)
	f.chart(minutes, q.now)
	q.measure(f)
	f.Missing = q.missing("The timeline and the stored vectors are missing", "The decisions in force and the site's model are missing")
	return f.Case, nil
}

func (q *inquiry) open(explanation *admin.Explanation) *file {
	f := &file{Case: admin.Case{Explanation: *explanation}, subject: explanation.Subject}
	switch {
	case f.subject.Kind == schemas.KindCampaign:
		f.key.campaign = f.subject.ID
		return f
	case f.subject.Kind != "":
		f.digests = q.Keys.Digests(f.subject)
	default:
		f.digests = []schemas.Digest{explanation.Record.SubjectHash}
	}
	f.key.hash = f.digests[0]
	return f
}

// settle makes the rows of the subject and its members, from the court's rows where it has any and else from the records.
func (q *inquiry) settle(f *file, held []admin.Suspect, records []schemas.AuditRecord) {
	cases := f.pastCases(records)
	keys := append(slices.Collect(maps.Keys(cases)), f.key)
	for i := range held {
		keys = append(keys, keyOfSuspect(&held[i]))
	}
	labels := q.labelsOn(keys)
	for i := range held {
		row, key := &held[i], keyOfSuspect(&held[i])
		if row.Label = labels.latest[key].on(row.Start); row.Label != "" && row.Needs == admin.NeedsGuard {
			row.Needs = ""
		}
		delete(cases, key)
	}
	f.Suspect = admin.Suspect{
		Target: cmp.Or(f.subject.String(), "hash:"+f.key.hash.String()), Kind: f.subject.Kind, Subject: f.subject,
		Hash: f.key.hash, Network: networkOf(f.subject), Campaign: f.key.campaign, Label: labels.latest[f.key].on(time.Time{}),
	}
	if len(held) > 0 {
		f.Suspect, f.Members = held[0], held[1:]
	} else if own := cases[f.key]; own != nil {
		named := f.Suspect
		f.Suspect = own.suspect(f.key, labels.latest[f.key], q.now)
		f.Suspect.Target, f.Suspect.Subject = named.Target, named.Subject
	}
	delete(cases, f.key)
	var ended []admin.Suspect
	for key, c := range cases {
		ended = append(ended, c.suspect(key, labels.latest[key], q.now))
	}
	sortSuspects(ended)
	if f.key.campaign == "" {
		return
	}
	f.Members = first(append(f.Members, ended...), maxMembers)
	counted := make([]*admin.Suspect, len(f.Members))
	for i := range f.Members {
		counted[i], f.digests = &f.Members[i], append(f.digests, f.Members[i].Hash)
		f.note(f.Members[i].Start)
	}
	q.count(counted, f.active.Since)
}

// pastCases folds the subject's own findings, and those of a campaign's members.
func (f *file) pastCases(members []schemas.AuditRecord) pastCases {
	cases := pastCases{}
	for i := range f.Explanation.History {
		r := &f.Explanation.History[i]
		// A user's history also has the decisions on the addresses that it used.
		if isOwn := f.key.campaign != "" || slices.Contains(f.digests, r.SubjectHash); isOwn && r.Action != schemas.Allow && slices.Contains(findingKinds(), r.Kind) {
			cases.add(f.key, r)
			f.note(r.Time)
		}
	}
	for i := range members {
		r := &members[i]
		if cases.add(f.key, r); r.SubjectKind != schemas.KindCampaign {
			cases.add(caseKey{hash: r.SubjectHash}, r)
		}
	}
	if own := cases[f.key]; own != nil {
		f.lead = own.lead
	}
	return cases
}

func (f *file) note(at time.Time) {
	f.active = stretch{instant.Earlier(cmp.Or(f.active.Since, at), at), instant.Later(f.active.Until, at)}
}

// chart puts the minutes, which come newest first, on a grid.
func (f *file) chart(minutes []audit.Total, now time.Time) {
	f.Traffic = []admin.Met{}
	if len(minutes) == 0 {
		return
	}
	to := minutes[0].Time
	if f.Suspect.InForce {
		to = instant.Later(to, now)
	}
	g := newGrid(instant.Earlier(minutes[len(minutes)-1].Time, to.Add(-leastTimeline)), to, time.Minute)
	f.StepSeconds, f.Traffic = int(g.step/time.Second), make([]admin.Met, g.count)
	for i := range f.Traffic {
		f.Traffic[i].Time = g.at(i)
	}
	var requests, refused int64
	for i := range minutes {
		t := &minutes[i]
		if at, inside := g.index(t.Time); inside {
			f.Traffic[at].Requests += t.Requests
			f.Traffic[at].Refused += t.Refused
		}
		requests, refused = requests+t.Requests, refused+t.Refused
	}
	if requests > f.Suspect.Requests {
		f.Suspect.Requests, f.Suspect.Refused = requests, refused
	}
}
