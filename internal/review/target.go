package review

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// trace leads to a subject by the id of one of its decisions, or by its hash.
type trace struct {
	ID   string         `json:",omitempty"`
	Hash schemas.Digest `json:",omitzero"`
	// Network, if known, saves hashing the subjects elsewhere.
	Network schemas.MaskedNetwork `json:",omitzero"`
}

func (t *trace) follow(held []*schemas.Decision, keys *audit.Keys) schemas.Subject {
	for _, d := range held {
		mayBe := t.Hash != schemas.Digest{} && (t.Network.Family == 0 || t.Network == networkOf(d.Subject))
		if d.ID == t.ID || mayBe && slices.Contains(keys.Digests(d.Subject), t.Hash) {
			return d.Subject
		}
	}
	return schemas.Subject{}
}

// explain names the subject behind an id or a hash only while a decision on it is in force. Otherwise it gives
// an explanation without a subject, whose record has the hash.
func (q *inquiry) explain(target admin.Target) (admin.Explanation, error) {
	filter, name := audit.Filter{IDs: []string{target.ID}}, target.ID
	if target.Hash != (schemas.Digest{}) {
		filter, name = audit.Filter{Subjects: []schemas.Digest{target.Hash}}, "hash:"+target.Hash.String()
	} else if target.ID == "" {
		return q.Explain(q.ctx, target)
	}
	var record *schemas.AuditRecord
	var subject schemas.Subject
	sought := trace{ID: target.ID, Hash: target.Hash}
	if records := q.search(filter, audit.Page{Limit: 1}); len(records) > 0 {
		record = &records[0]
		sought.Hash, sought.Network = record.SubjectHash, record.Network
	}
	if record != nil && record.SubjectKind == schemas.KindCampaign {
		subject = schemas.Subject{Kind: schemas.KindCampaign, ID: record.Campaign}
	} else {
		subject = q.ask(&Question{Trace: &sought}).Subject
	}
	if subject.Kind != "" {
		explanation, err := q.Explain(q.ctx, admin.Target{Subject: subject})
		if target.ID != "" {
			explanation.Record = record
		}
		return explanation, err
	}
	if err := cmp.Or(q.auditErr, q.courtErr); record == nil && err != nil {
		return admin.Explanation{}, admin.Errorf(http.StatusServiceUnavailable, "%s cannot be looked up: %v", name, err)
	}
	if record == nil || record.SubjectKind == "" {
		return admin.Explanation{}, admin.Errorf(http.StatusNotFound, "neither a decision in force nor the audit has a subject for %s", name)
	}
	history, _, err := q.History(q.patient, audit.Query{Digests: []schemas.Digest{record.SubjectHash}, Limit: maxTimeline})
	return admin.Explanation{
		Time: q.now, Dossier: pipeline.Dossier{Decisions: []schemas.Decision{}, Activity: []pipeline.Activity{}},
		Related: admin.Listing{First: []schemas.Decision{}}, Record: record, History: first(history, len(history)), HistoryUnavailable: err != nil,
		Notes: []string{"nothing is in force on it, and the audit keeps only its hash"},
	}, nil
}
