package review

import (
	"bytes"
	"context"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// FuzzSearch wants whatever is typed to stay text in the audit's SQL.
func FuzzSearch(f *testing.F) {
	for _, seed := range []string{"SCAN.p", `%_\' OR 1=1 --`, "203.0.0.0/16", "campaign:ab", "01010000000000000000000000000000", "7K2M-Q9XD-41BV"} {
		f.Add(seed, "")
	}
	f.Add("", "1899720000000000000.decision.1")
	desk := newDesk(f, []schemas.AuditRecord{challenge(1, "scan.paths", time.Hour)})
	keys, err := audit.NewKeys(bytes.Repeat([]byte("k"), 32))
	check(f, err)
	desk.Keys, desk.Explain = keys, func(context.Context, admin.Target) (admin.Explanation, error) { return admin.Explanation{}, io.EOF }
	f.Fuzz(func(t *testing.T, text, cursor string) {
		query, err := admin.ParseRecordQuery(url.Values{"search": {text}, "cursor": {cursor}})
		if err != nil || query.Cursor != "" && readCursor(query.Cursor) == nil {
			return
		}
		got, err := desk.Records(t.Context(), query)
		check(t, err)
		rule := "scan.paths"
		if _, notTarget := admin.ParseTarget(query.Search); notTarget != nil && len(got.Records) > 0 && strings.Trim(query.Search, "01") != "" &&
			!strings.Contains(rule, strings.ToLower(query.Search)) {
			t.Errorf("%q finds %+v", query.Search, got.Records)
		}
	})
}
