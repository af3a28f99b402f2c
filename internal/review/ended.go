package review

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

const (
	// The queue folds so many of the latest records of lone subjects, pardons, and kinds of record of campaigns.
	maxEnded, maxPardons, maxCampaignKinds = 1000, 500, 1000
	// A subject that carries on is found again each minute, so an older refusal is of one that has stopped.
	urgentFor = time.Hour
)

func findingKinds() []schemas.AuditKind {
	return kinds(schemas.AuditDecision, schemas.AuditRefusal, schemas.AuditShadow)
}

// pastCase is a row that only the audit has.
type pastCase struct {
	lead    *schemas.AuditRecord
	members int
	// first and latest are the times of its records.
	first, latest time.Time
	// refused and guard are those of a guard's latest refusal.
	refused time.Time
	guard   string
}

type pastCases map[caseKey]*pastCase

func (cases pastCases) add(key caseKey, r *schemas.AuditRecord) {
	c := cases[key]
	if c == nil {
		c = &pastCase{lead: r, first: r.Time}
		cases[key] = c
	}
	if leads(r, c.lead) {
		c.lead = r
	}
	c.first, c.latest = instant.Earlier(c.first, r.Time), instant.Later(c.latest, r.Time)
	if c.members = max(c.members, r.Members); r.Kind == schemas.AuditRefusal && r.Time.After(c.refused) {
		c.refused, c.guard = r.Time, r.Guard
	}
}

// leads is [folded.outranks] for records, among which a decision goes before a mere finding.
func leads(r, other *schemas.AuditRecord) bool {
	return cmp.Or(preferring(r.Kind == schemas.AuditDecision, other.Kind == schemas.AuditDecision),
		preferring(r.SubjectKind == schemas.KindCampaign, other.SubjectKind == schemas.KindCampaign), preferring(!r.Observed, !other.Observed),
		cmp.Compare(other.Action, r.Action), other.Time.Compare(r.Time), cmp.Compare(r.ID, other.ID)) < 0
}

// suspect makes the row, but for its counts.
func (c *pastCase) suspect(key caseKey, judged label, now time.Time) admin.Suspect {
	s := admin.Suspect{Target: "hash:" + key.hash.String(), Kind: c.lead.SubjectKind, Hash: key.hash, Network: c.lead.Network, Guard: c.guard}
	if s.Campaign = c.lead.Campaign; key.campaign != "" {
		subject := schemas.Subject{Kind: schemas.KindCampaign, ID: key.campaign}
		s = admin.Suspect{Target: subject.String(), Kind: subject.Kind, Subject: subject, Campaign: subject.ID, Members: c.members, Guard: c.guard}
	}
	if s.Label = judged.on(c.latest); s.Label == "" && now.Sub(c.refused) < urgentFor {
		s.Needs = admin.NeedsGuard
	}
	fill(&s, c.lead)
	return s
}

func fill(s *admin.Suspect, r *schemas.AuditRecord) {
	s.Site, s.Record, s.ID, s.Action, s.Observed, s.Guard, s.Author = r.Site, r.Kind, r.ID, r.Action, r.Observed, cmp.Or(s.Guard, r.Guard), r.Author
	s.Rule, s.Score, s.Summary, s.Routes, s.Start, s.Expires = r.Rule, r.Score, r.Summary, r.Routes, r.Time, r.Expires
}

// ended gives the rows that are not in force, in their order but without their texts. Campaigns may still be in force.
// It also gives the time from which they are complete, if that is within the period.
func (q *inquiry) ended(period admin.Period, picked *selection) (rows []admin.Suspect, cut time.Time) {
	filter := audit.Filter{Kinds: findingKinds(), Site: period.Site, Actions: steps(), Rule: picked.Rule}
	if filter.Since, filter.Until = q.bounds(period); picked.Action != schemas.Allow {
		filter.Actions = []schemas.Action{picked.Action}
	}
	picked.Search.narrow(&filter, q.Keys)
	var subjects, campaigns []admin.Suspect
	var subjectsCut, campaignsCut time.Time
	few := q.fewOf(filter)
	together(func() {
		if picked.Kind != schemas.KindCampaign {
			lone := filter
			lone.Scope, lone.SubjectKind = audit.Lone, picked.Kind
			subjects, subjectsCut = q.endedSubjects(lone, few)
		}
	}, func() {
		if picked.Kind == "" || picked.Kind == schemas.KindCampaign {
			grouped := filter
			grouped.Scope = audit.InCampaign
			campaigns, campaignsCut = q.pastCampaigns(grouped, few)
		}
	})
	rows = slices.DeleteFunc(append(subjects, campaigns...), func(s admin.Suspect) bool { return !reviewedAs(picked.Reviewed, s.Label) })
	sortSuspects(rows)
	return rows, instant.Later(subjectsCut, campaignsCut)
}

// fewOf gives all matches of a search that must read the whole span, so that it does so only once.
// It gives nil for other searches, and if there are many.
func (q *inquiry) fewOf(filter audit.Filter) []schemas.AuditRecord {
	if filter.Text == "" && filter.Network.Family == 0 {
		return nil
	}
	if records := q.search(filter, audit.Page{Limit: maxEnded, Brief: true}); len(records) < maxEnded {
		return first(records, len(records))
	}
	return nil
}

func (q *inquiry) endedSubjects(filter audit.Filter, few []schemas.AuditRecord) (rows []admin.Suspect, cut time.Time) {
	var expired, lifted []schemas.AuditRecord
	together(func() {
		if few != nil {
			expired = slices.DeleteFunc(slices.Clone(few), func(r schemas.AuditRecord) bool {
				return r.Campaign != "" || r.Expires.After(q.now) || filter.SubjectKind != "" && r.SubjectKind != filter.SubjectKind
			})
			return
		}
		over := filter
		over.EndedBy = q.now
		expired = q.search(over, audit.Page{Limit: maxEnded, Brief: true})
	}, func() { lifted = q.pardonedEarly(filter) })
	if len(expired) == maxEnded {
		cut = expired[maxEnded-1].Time
	}
	cases := pastCases{}
	for _, records := range [...][]schemas.AuditRecord{expired, lifted} {
		for i := range records {
			if r := &records[i]; r.SubjectHash != (schemas.Digest{}) {
				cases.add(caseKey{hash: r.SubjectHash}, r)
			}
		}
	}
	var running map[caseKey]bool
	together(func() { running = q.stillRunning(slices.Collect(maps.Keys(cases)), filter.Site) }, func() { rows = q.rowsOf(cases, time.Time{}) })
	return slices.DeleteFunc(rows, func(s admin.Suspect) bool { return running[keyOfSuspect(&s)] }), cut
}

// pardonedEarly gives the decisions that would still run, of the subjects that were pardoned in the filter's span.
func (q *inquiry) pardonedEarly(filter audit.Filter) []schemas.AuditRecord {
	pardons := q.tally(audit.Filter{Kinds: kinds(schemas.AuditPardon), Site: filter.Site, Since: filter.Since, Until: filter.Until},
		audit.Grouping{Fields: audit.BySubject | audit.WithLast, Limit: maxPardons})
	if len(pardons) == 0 {
		return nil
	}
	for i := range pardons {
		filter.Subjects = append(filter.Subjects, pardons[i].Subject)
	}
	filter.Kinds, filter.Since, filter.RunningAt = kinds(schemas.AuditDecision), time.Time{}, q.now
	return q.search(filter, audit.Page{Limit: maxEnded, Brief: true})
}

// stillRunning finds the subjects with a decision that has neither expired nor been pardoned.
func (q *inquiry) stillRunning(keys []caseKey, site string) map[caseKey]bool {
	var decisions, pardons []audit.Total
	together(func() {
		decisions = q.tallyEach(keys, audit.Filter{Kinds: kinds(schemas.AuditDecision), Site: site, Actions: steps(), RunningAt: q.now}, audit.WithLast)
	}, func() {
		pardons = q.tallyEach(keys, audit.Filter{Kinds: kinds(schemas.AuditPardon), Site: site}, audit.WithLast)
	})
	pardoned, running := map[caseKey]time.Time{}, map[caseKey]bool{}
	for i := range pardons {
		pardoned[keyOfTotal(&pardons[i])] = pardons[i].Last
	}
	for i := range decisions {
		key := keyOfTotal(&decisions[i])
		running[key] = decisions[i].Last.After(pardoned[key])
	}
	return running
}

// rowsOf adds labels, and the requests since a time or else since the earliest record.
func (q *inquiry) rowsOf(cases pastCases, since time.Time) []admin.Suspect {
	keys := slices.Collect(maps.Keys(cases))
	rows, counted, earliest := make([]admin.Suspect, len(keys)), make([]*admin.Suspect, len(keys)), q.now
	labels := q.labelsOn(keys)
	for i, key := range keys {
		rows[i], counted[i] = cases[key].suspect(key, labels.latest[key], q.now), &rows[i]
		earliest = instant.Earlier(earliest, cases[key].first)
	}
	q.count(counted, cmp.Or(since, earliest))
	return rows
}

// pastCampaigns has the audit fold them, since one may have any number of members.
func (q *inquiry) pastCampaigns(filter audit.Filter, few []schemas.AuditRecord) (rows []admin.Suspect, cut time.Time) {
	cases := pastCases{}
	if few != nil {
		for i := range few {
			if r := &few[i]; r.Campaign != "" {
				cases.add(caseKey{campaign: r.Campaign}, r)
			}
		}
		return q.rowsOf(cases, filter.Since), cut
	}
	const fields = audit.ByCampaign | audit.ByKind | audit.BySubjectKind | audit.ByAction | audit.ByObserved | audit.ByGuard |
		audit.WithMembers | audit.WithLast | audit.WithLastID
	totals := q.tally(filter, audit.Grouping{Fields: fields, Limit: maxCampaignKinds})
	if len(totals) == maxCampaignKinds {
		cut = totals[maxCampaignKinds-1].Last
	}
	for i := range totals {
		t := &totals[i]
		cases.add(caseKey{campaign: t.Campaign}, &schemas.AuditRecord{
			ID: t.LastID, Kind: t.Kind, Time: t.Last, SubjectKind: t.SubjectKind, Members: int(t.Members), Action: t.Action, Observed: t.Observed, Guard: t.Guard,
		})
	}
	return q.rowsOf(cases, filter.Since), cut
}

// describe fetches the texts of the rows that only the audit has.
func (q *inquiry) describe(rows []admin.Suspect) {
	var ended []*admin.Suspect
	for i := range rows {
		if !rows[i].InForce {
			ended = append(ended, &rows[i])
		}
	}
	for chunk := range slices.Chunk(ended, audit.MaxListed) {
		filter, byID := audit.Filter{Kinds: findingKinds(), Since: chunk[0].Start}, map[string]*admin.Suspect{}
		for _, row := range chunk {
			filter.IDs, byID[row.ID] = append(filter.IDs, row.ID), row
			filter.Since, filter.Until = instant.Earlier(filter.Since, row.Start), instant.Later(filter.Until, row.Start.Add(time.Nanosecond))
		}
		records := q.search(filter, audit.Page{Limit: audit.MaxLimit, Brief: true, Worded: true})
		for i := range records {
			if row := byID[records[i].ID]; row != nil && row.Record == records[i].Kind {
				fill(row, &records[i])
			}
		}
	}
}
