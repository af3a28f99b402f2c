package history

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/schemas"
)

func TestPagesLoseAndRepeatNothingBesideAWriter(t *testing.T) {
	const rows, perMinute = audit.MaxLimit + 50, 70
	path := filepath.Join(t.TempDir(), "audit.db")
	writer, err := sqliteaudit.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	var rollup audit.Rollup
	for i := range rows {
		at, id := time.Unix(int64(i/perMinute*60), 0), fmt.Sprintf("%05d", i)
		rollup.Traffic = append(rollup.Traffic, audit.TrafficRow{ID: id, Time: at, Site: "shop", PerSecond: [60]uint32{1}})
		rollup.Records = append(rollup.Records, schemas.AuditRecord{
			ID: id, Kind: schemas.AuditEnforcement, Time: at, SubjectKind: schemas.KindAddress, Action: schemas.Ban, Detector: "scan", Requests: 1,
		})
	}
	if err := writer.AppendRollup(t.Context(), rollup); err != nil {
		t.Fatal(err)
	}
	reader, err := sqliteaudit.OpenReadOnly(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if err := reader.PruneTraffic(t.Context(), time.Now()); err == nil || !strings.Contains(err.Error(), "readonly") {
		t.Errorf("a reader that deletes got %v, want SQLite's refusal to write", err)
	}
	store := Store{Log: reader, Labels: labelset.New(nil)}
	findings, err := store.Findings(t.Context(), nil)
	if err != nil || len(findings.Cases) != 1 || findings.Cases[0].Stopped != rows {
		t.Fatalf("findings: %+v, %v", findings, err)
	}
	minutes, total := 0, 0
	err = store.Traffic(nil)(t.Context(), func(m *Minute) { minutes, total = minutes+1, total+len(m.Rows) })
	if err != nil || total != rows || minutes != rows/perMinute+1 {
		t.Errorf("%d rows in %d minutes: %v", total, minutes, err)
	}
}

func TestOnlyAPromotedTrialEndsADetectorsEvidence(t *testing.T) {
	log, err := sqliteaudit.Open(filepath.Join(t.TempDir(), "audit.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	var rollup audit.Rollup
	for i, step := range [][2]string{
		{"policy.try", "scan"}, {"policy.rollback"}, {"policy.try", "flood"}, {"policy.promote"}, {"policy.apply", "slow"}, {"policy.try", "guess"},
	} {
		r := schemas.AuditRecord{ID: fmt.Sprint(i), Kind: schemas.AuditPolicy, Time: time.Unix(int64(i+1)*60, 0), Rule: step[0]}
		if step[1] != "" {
			r.Summary = "Changed: detectors." + step[1] + ".tolerance from 1 to 2."
		}
		rollup.Records = append(rollup.Records, r)
	}
	if err := log.AppendRollup(t.Context(), rollup); err != nil {
		t.Fatal(err)
	}
	store := Store{Log: log, Labels: labelset.New(nil)}
	findings, err := store.Findings(t.Context(), nil)
	if err != nil || len(findings.Since) != 2 || findings.Since["flood"].Unix() != 4*60 || findings.Since["slow"].Unix() != 5*60 {
		t.Errorf("findings: %+v, %v", findings, err)
	}
}
