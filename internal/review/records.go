package review

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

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
