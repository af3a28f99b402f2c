package review

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// search is what a person has typed, once it is understood. At most one field is set.
type search struct {
	Subject schemas.Subject `json:",omitzero"`
	Hash    schemas.Digest  `json:",omitzero"`
	ID      string          `json:",omitempty"`
	Words   string          `json:",omitempty"`
}

func (q *inquiry) understand(text string) search {
	var hash schemas.Digest
	if hash.UnmarshalText([]byte(text)) == nil {
		return search{Hash: hash}
	}
	target, err := admin.ParseTarget(text)
	if err == nil && target.Reference != "" {
		// Many a word looks like a reference.
		var explanation admin.Explanation
		explanation, err = q.Explain(q.ctx, target)
		target.Subject = explanation.Subject
	}
	if err != nil {
		return search{Words: text}
	}
	return search{Subject: target.Subject, Hash: target.Hash, ID: target.ID}
}

func (s *search) finds(d *schemas.Decision, keys *audit.Keys) bool {
	switch {
	case s.Subject.Kind != "":
		return actions.Within(d.Subject, s.Subject) || actions.Within(s.Subject, d.Subject) || s.Subject.Kind == schemas.KindCampaign && s.Subject.ID == d.Campaign
	case s.Hash != schemas.Digest{}:
		return slices.Contains(keys.Digests(d.Subject), s.Hash)
	case s.ID != "":
		return d.ID == s.ID
	case s.Words == "":
		return true
	}
	words := strings.ToLower(s.Words)
	holds := func(text string) bool { return strings.Contains(strings.ToLower(text), words) }
	return holds(d.Rule) || holds(d.Guard) || holds(d.Author) || holds(d.Summary) || slices.ContainsFunc(d.Routes, holds) || holds(d.Subject.String())
}

// narrow has a filter match what was searched for, as far as redacted records can tell.
func (s *search) narrow(filter *audit.Filter, keys *audit.Keys) {
	filter.Decision, filter.Text = s.ID, s.Words
	switch network := networkOf(s.Subject); {
	case s.Hash != schemas.Digest{}:
		filter.Identities = []schemas.Digest{s.Hash}
	case s.Subject.Kind == "":
	case s.Subject.Kind == schemas.KindCampaign:
		filter.Campaigns = []string{s.Subject.ID}
	case network.String() == s.Subject.String():
		filter.Network = network
	default:
		filter.Identities = keys.Digests(s.Subject)
	}
}

func actionsNamed(name string) []schemas.Action {
	var action schemas.Action
	if action.UnmarshalText([]byte(name)) != nil {
		return nil
	}
	return []schemas.Action{action}
}

// Records implements [admin.Reviewer].
func (d *Desk) Records(ctx context.Context, query admin.RecordQuery) (admin.Records, error) {
	page := audit.Page{Limit: min(query.Limit+1, audit.MaxLimit)}
	if query.Cursor != "" {
		if page.After = readCursor(query.Cursor); page.After == nil {
			return admin.Records{}, admin.Errorf(http.StatusBadRequest, "cursor: %.60q is not the next of any page", query.Cursor)
		}
	}
	q, end := d.begin(ctx)
	defer end()
	filter, wanted := audit.Filter{Site: query.Site, Actions: actionsNamed(query.Action), Rule: query.Rule}, q.understand(query.Search)
	filter.Since, filter.Until = q.bounds(query.Period)
	switch wanted.narrow(&filter, q.Keys); {
	case query.Kind != "":
		filter.Kinds = kinds(query.Kind)
	case filter.Text != "":
		// The other kinds are most of the audit, and only repeat what these say.
		filter.Kinds = append(findingKinds(), schemas.AuditPardon, schemas.AuditLabel, schemas.AuditPolicy, schemas.AuditOperation, schemas.AuditGate)
	}
	records := q.search(filter, page)
	if q.auditErr != nil {
		return admin.Records{}, admin.Errorf(http.StatusServiceUnavailable, "the audit cannot be read: %v", q.auditErr)
	}
	result := admin.Records{Records: first(records, query.Limit)}
	if len(records) == page.Limit {
		last := &result.Records[len(result.Records)-1]
		result.Next = fmt.Sprintf("%d.%s.%s", last.Time.UnixNano(), last.Kind, last.ID)
	}
	return result, nil
}

func readCursor(cursor string) *schemas.AuditRecord {
	parts := strings.SplitN(cursor, ".", 3)
	nanos, err := strconv.ParseInt(parts[0], 10, 64)
	if err != nil || len(parts) != 3 {
		return nil
	}
	return &schemas.AuditRecord{Time: time.Unix(0, nanos), Kind: schemas.AuditKind(parts[1]), ID: parts[2]}
}
