package daemon

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// maxRoutine is how many of the rows that recur each minute a history shows.
const maxRoutine = 5

// origin names this levee among those that share an audit. It is the same after a restart, so that
// minutes counted again give the same rows.
func (f *folder) origin() string {
	host, _ := os.Hostname() // Either half that is missing only makes the name less distinct.
	path, _ := filepath.Abs(f.file(""))
	return host + ":" + path
}

func (j *job) rollupRows() (rows int) {
	for i := range j.Pages {
		rows += j.Pages[i].Rows()
	}
	return rows
}

func (j *journal) redactPages(group []job) audit.Rollup {
	var pages []rollup.Page
	for i := range group {
		pages = append(pages, group[i].Pages...)
	}
	return j.folder.keys.Rollup(pages)
}

// history gives a subject's records, newest first, and reports whether there may be more. An hour under a ban
// makes sixty findings and as many counts, so these have a small allowance of their own.
func (d *Daemon) history(ctx context.Context, query audit.Query) (records []schemas.AuditRecord, cut bool, err error) {
	query.Kinds = []schemas.AuditKind{schemas.AuditDecision, schemas.AuditRefusal, schemas.AuditShadow, schemas.AuditPardon, schemas.AuditLabel, schemas.AuditGate}
	if records, err = d.queryAudit(ctx, query); err != nil {
		return nil, false, err
	}
	cut = len(records) == query.Limit
	query.Kinds, query.Limit = []schemas.AuditKind{schemas.AuditFinding, schemas.AuditEnforcement}, maxRoutine
	// The decisions are worth showing while roll-ups are held up, which the status reports.
	routine, _ := d.queryAudit(ctx, query)
	records = append(routine, records...)
	slices.SortStableFunc(records, func(a, b schemas.AuditRecord) int { return b.Time.Compare(a.Time) })
	return records, cut, nil
}
