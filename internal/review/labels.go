package review

import (
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// maxLabels bounds those of lone subjects that go to the court, and again those of campaigns.
const maxLabels = 2000

// caseKey is a campaign, or else a subject by its hash.
type caseKey struct {
	hash     schemas.Digest
	campaign string
}

func keyOfTotal(t *audit.Total) caseKey { return caseKey{t.Subject, t.Campaign} }

func keyOfSuspect(s *admin.Suspect) caseKey {
	if s.Kind == schemas.KindCampaign {
		return caseKey{campaign: s.Campaign}
	}
	return caseKey{hash: s.Hash}
}

// label is a person's latest word on a subject or a campaign.
type label struct {
	Hash     schemas.Digest        `json:"h,omitzero"`
	Network  schemas.MaskedNetwork `json:"n,omitzero"`
	Campaign string                `json:"c,omitempty"`
	Abusive  bool                  `json:"a,omitempty"`
	Time     time.Time             `json:"t"`
}

// on says what the label means for evidence of some time. A subject that offends after its pardon needs a new look.
func (l label) on(evidence time.Time) string {
	switch {
	case l.Abusive:
		return admin.Confirmed
	case l.Time.IsZero() || l.Time.Before(evidence):
		return ""
	}
	return admin.Pardoned
}

func reviewedAs(wanted, judgement string) bool {
	return wanted == "" || (wanted == "yes") == (judgement != "")
}

const labelFields = audit.ByAction | audit.BySubjectKind | audit.ByNetwork | audit.WithMembers | audit.WithLast

// labelsOf reads totals of subjects or campaigns. A word on one member is none on its campaign, but a campaign
// without a decision of its own is only ever labelled through its members.
func labelsOf(totals []audit.Total) (labels []label) {
	for i := range totals {
		if t := &totals[i]; t.Campaign == "" || t.SubjectKind == schemas.KindCampaign || t.Records > 1 && 2*t.Records >= t.Members {
			labels = append(labels, label{t.Subject, t.Network, t.Campaign, t.Action == schemas.Ban, t.Last})
		}
	}
	return labels
}

// latestLabels gives those that can bear on a decision in force, as far as [maxLabels] go.
func (q *inquiry) latestLabels() []label {
	filter := audit.Filter{Kinds: kinds(schemas.AuditLabel), Since: q.now.Add(-2 * admin.MaxSpan)}
	lone, grouped := filter, filter
	lone.Scope, grouped.Scope = audit.Lone, audit.InCampaign
	var subjects, campaigns []audit.Total
	together(
		func() {
			subjects = q.tally(lone, audit.Grouping{Fields: labelFields | audit.BySubject, Limit: maxLabels})
		},
		func() {
			campaigns = q.tally(grouped, audit.Grouping{Fields: labelFields&^audit.ByNetwork | audit.ByCampaign, Limit: maxLabels})
		},
	)
	return labelsOf(append(subjects, campaigns...))
}

// labelsOn gives the labels of some subjects and campaigns, however old.
func (q *inquiry) labelsOn(keys []caseKey) labelIndex {
	return indexLabels(labelsOf(q.tallyEach(keys, audit.Filter{Kinds: kinds(schemas.AuditLabel)}, labelFields&^audit.ByNetwork)))
}

type labelIndex struct {
	latest   map[caseKey]label
	networks map[schemas.MaskedNetwork]bool
}

func indexLabels(labels []label) labelIndex {
	index := labelIndex{map[caseKey]label{}, map[schemas.MaskedNetwork]bool{}}
	for _, l := range labels {
		if key := (caseKey{l.Hash, l.Campaign}); l.Time.After(index.latest[key].Time) {
			index.latest[key], index.networks[l.Network] = l, true
		}
	}
	return index
}

func (index labelIndex) of(subject schemas.Subject, keys *audit.Keys) label {
	if subject.Kind == schemas.KindCampaign {
		return index.latest[caseKey{campaign: subject.ID}]
	}
	// Hashing every subject would take longer than all the rest.
	if index.networks[networkOf(subject)] {
		for _, digest := range keys.Digests(subject) {
			if l, known := index.latest[caseKey{hash: digest}]; known {
				return l
			}
		}
	}
	return label{}
}
