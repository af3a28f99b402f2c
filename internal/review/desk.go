// Package review gathers what the console shows. The court knows who is under a decision now and what the last minutes
// brought, and the audit knows the rest. Either may fail, and the answer then says what is missing.
package review

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// Desk implements [admin.Reviewer].
type Desk struct {
	Audit audit.Reviewer
	Keys  *audit.Keys
	Now   func() time.Time
	// Patience is how long one request waits for the audit in all.
	Patience time.Duration
	// Flush waits for the latest records to reach the audit.
	Flush func(context.Context)
	// Ask has [Answer] run where the court sits.
	Ask     func(context.Context, *Question) (*Reply, error)
	Explain func(context.Context, admin.Target) (admin.Explanation, error)
	// History gives the records that an explanation has.
	History func(context.Context, audit.Query) (records []schemas.AuditRecord, cut bool, err error)
}

// inquiry is the work on one request. Its look-ups give nothing where they fail, and note why.
type inquiry struct {
	*Desk
	now time.Time
	// ctx is the request's, and patient also ends with the desk's patience.
	ctx, patient context.Context

	mu                 sync.Mutex
	auditErr, courtErr error
}

func (d *Desk) begin(ctx context.Context) (*inquiry, context.CancelFunc) {
	patient, end := context.WithTimeoutCause(ctx, d.Patience, fmt.Errorf("it has not answered within %s", d.Patience))
	d.Flush(patient)
	return &inquiry{Desk: d, now: d.Now().UTC(), ctx: ctx, patient: patient}, end
}

// together runs look-ups side by side.
func together(parts ...func()) {
	var group sync.WaitGroup
	for _, part := range parts {
		group.Go(part)
	}
	group.Wait()
}

// note keeps the first error of its kind.
func (q *inquiry) note(first *error, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if *first == nil {
		*first = err
	}
}

// read notes why a look-up in the audit failed, and gives its rows.
func read[T any](q *inquiry, rows []T, err error) []T {
	if err != nil && q.patient.Err() != nil {
		err = context.Cause(q.patient)
	}
	q.note(&q.auditErr, err)
	return rows
}

func (q *inquiry) search(filter audit.Filter, page audit.Page) []schemas.AuditRecord {
	records, err := q.Audit.Search(q.patient, filter, page)
	return read(q, records, err)
}

func (q *inquiry) tally(filter audit.Filter, grouping audit.Grouping) []audit.Total {
	totals, err := q.Audit.Tally(q.patient, filter, grouping)
	return read(q, totals, err)
}

func (q *inquiry) vectors(filter audit.VectorFilter) []audit.VectorRow {
	rows, err := q.Audit.LatestVectors(q.patient, filter)
	return read(q, rows, err)
}

// tallyEach gives the totals of some subjects, and those of some campaigns. In each, one of Subject and Campaign is set.
func (q *inquiry) tallyEach(keys []caseKey, filter audit.Filter, fields audit.Fields) (totals []audit.Total) {
	for chunk := range slices.Chunk(keys, audit.MaxListed) {
		subjects, campaigns := filter, filter
		for _, key := range chunk {
			if key.campaign != "" {
				campaigns.Campaigns = append(campaigns.Campaigns, key.campaign)
			} else {
				subjects.Subjects = append(subjects.Subjects, key.hash)
			}
		}
		var ofSubjects, ofCampaigns []audit.Total
		together(func() {
			if subjects.Subjects != nil {
				ofSubjects = q.tally(subjects, audit.Grouping{Fields: fields | audit.BySubject})
			}
		}, func() {
			if campaigns.Campaigns != nil {
				ofCampaigns = q.tally(campaigns, audit.Grouping{Fields: fields | audit.ByCampaign})
			}
		})
		totals = slices.Concat(totals, ofSubjects, ofCampaigns)
	}
	return totals
}

func (q *inquiry) ask(question *Question) *Reply {
	reply, err := q.Ask(q.ctx, question)
	if q.note(&q.courtErr, err); err != nil {
		return &Reply{}
	}
	return reply
}

// missing names the failures, with what each has cost. Call it once the look-ups have ended.
func (q *inquiry) missing(withoutAudit, withoutCourt string) (sentences []string) {
	if q.auditErr != nil {
		sentences = append(sentences, fmt.Sprintf("%s, because the audit cannot be read: %v.", withoutAudit, q.auditErr))
	}
	if q.courtErr != nil {
		sentences = append(sentences, fmt.Sprintf("%s: %v.", withoutCourt, q.courtErr))
	}
	return sentences
}

// bounds gives a period's start and end. The present is included.
func (q *inquiry) bounds(period admin.Period) (since, until time.Time) {
	if until = period.Until.UTC(); period.Until.IsZero() {
		// A gateway's clock may be a little ahead.
		return q.now.Add(-period.Span), q.now.Add(clockSlack)
	}
	return until.Add(-period.Span), until
}

const clockSlack = 15 * time.Minute

func kinds(list ...schemas.AuditKind) []schemas.AuditKind { return list }

func steps() []schemas.Action { return []schemas.Action{schemas.Limit, schemas.Challenge, schemas.Ban} }

// first gives at most so many items, and never nil, so that JSON has a list.
func first[T any](items []T, most int) []T { return append([]T{}, items[:min(len(items), most)]...) }
