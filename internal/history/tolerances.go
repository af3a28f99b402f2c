package history

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

// noteTolerances moves each detector's time up to the latest recorded change of its tolerance.
// A trial's changes count from its promotion, and otherwise not at all.
func (s *Store) noteTolerances(ctx context.Context, since map[string]time.Time) error {
	var promoted time.Time
	_, err := eachRecord(ctx, s.Log, audit.Query{Kind: schemas.AuditPolicy, Until: s.Window.Until}, func(r *schemas.AuditRecord) {
		at := r.Time
		switch {
		case strings.HasPrefix(r.Summary, "First start"):
			// Another worker's first start changes nothing.
			return
		case r.Rule == "policy.promote":
			promoted = at
		case r.Rule == "policy.try":
			at, promoted = promoted, time.Time{}
		}
		for word := range strings.FieldsSeq(r.Summary) {
			if key := strings.Split(word, "."); len(key) == 3 && key[0] == "detectors" && key[2] == "tolerance" && at.After(since[key[1]]) {
				since[key[1]] = at
			}
		}
	})
	return err
}

// SinceNote tells a report's reader of an entry in [Findings.Since].
func SinceNote(detector string, changed time.Time) string {
	return fmt.Sprintf("The tolerance of %s was set at %s, so only later findings count for it.", detector, changed.Format(time.RFC3339))
}
