package review

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/sqliteaudit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

func noon() time.Time { return time.Date(2030, 3, 14, 12, 0, 0, 0, time.UTC) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newDesk has an audit with the records, and a court that holds nothing.
func newDesk(t testing.TB, records []schemas.AuditRecord) *Desk {
	log, err := sqliteaudit.Open(filepath.Join(t.TempDir(), "audit.db"))
	check(t, err)
	t.Cleanup(func() { check(t, log.Close()) })
	check(t, log.Append(t.Context(), records))
	return &Desk{
		Audit: log, Now: noon, Patience: time.Minute, Flush: func(context.Context) {},
		Ask: func(context.Context, *Question) (*Reply, error) { return &Reply{}, nil },
	}
}

func challenge(n int, rule string, ago time.Duration) schemas.AuditRecord {
	detector, _, _ := strings.Cut(rule, ".")
	return schemas.AuditRecord{
		ID: fmt.Sprint(n), Kind: schemas.AuditDecision, Time: noon().Add(-ago), Expires: noon().Add(time.Minute - ago), Site: "shop", Action: schemas.Challenge,
		SubjectKind: schemas.KindAddress, SubjectHash: schemas.Digest{1, byte(n), byte(n >> 8)}, Detector: detector, Rule: rule,
	}
}

func TestEveryEndedRowCanBeReached(t *testing.T) {
	var records []schemas.AuditRecord
	for n := range maxEnded + 20 {
		records = append(records, challenge(n, "scan.paths", time.Hour+time.Duration(n)*time.Second))
	}
	desk, seen, rounds := newDesk(t, records), map[string]bool{}, 0
	for query := (admin.QueueQuery{Period: admin.Period{Span: admin.MaxSpan}, Limit: admin.MaxExport}); rounds < 3; {
		queue, err := desk.Queue(t.Context(), query)
		check(t, err)
		for i := range queue.Suspects {
			seen[queue.Suspects[i].Target] = true
		}
		if rounds, query.Until = rounds+1, queue.EndedSince; query.Until.IsZero() {
			break
		}
	}
	if len(seen) != len(records) || rounds != 2 {
		t.Errorf("got %d of %d subjects in %d rounds", len(seen), len(records), rounds)
	}
}

func TestASearchGivesTheSameRowsAsAFilter(t *testing.T) {
	var records []schemas.AuditRecord
	for n, ago := range []time.Duration{time.Hour, 2 * time.Hour, 3 * time.Hour, 4 * time.Hour, time.Second} {
		records = append(records, challenge(n, "scan.paths", ago), challenge(100+n, "flood.rate", ago))
	}
	records[0].Campaign, records[2].Campaign, records[2].Members, records[4].SubjectKind = "ab", "ab", 7, schemas.KindUser
	desk := newDesk(t, records)
	for kind, want := range map[schemas.SubjectKind]int{"": 3, schemas.KindUser: 1, schemas.KindCampaign: 1} {
		filtered, err := desk.Queue(t.Context(), admin.QueueQuery{Period: admin.Period{Span: admin.MaxSpan}, Limit: 50, Kind: kind, Rule: "scan.paths"})
		check(t, err)
		found, err := desk.Queue(t.Context(), admin.QueueQuery{Period: admin.Period{Span: admin.MaxSpan}, Limit: 50, Kind: kind, Search: "n.pa"})
		if check(t, err); found.Total != want || fmt.Sprint(found) != fmt.Sprint(filtered) {
			t.Errorf("%q: want %d rows:\n searched %+v\n filtered %+v", kind, want, found, filtered)
		}
	}
}

func TestIncidentsAreThoseOfTheWebhooks(t *testing.T) {
	var records []schemas.AuditRecord
	for _, ago := range []time.Duration{13 * 24 * time.Hour, 31*time.Hour + 2*time.Minute, 5 * time.Minute} {
		records = append(records, challenge(len(records), "flood.rate", ago))
		for minute := range time.Duration(4) {
			for _, rule := range []string{"flood.rate", "gate.hammer", "scan.paths", "manual.ban", rollup.Other} {
				count := challenge(len(records), rule, ago-minute*time.Minute)
				if count.Kind, count.Requests = schemas.AuditEnforcement, 900; rule == rollup.Other {
					count.Detector = ""
				}
				records = append(records, count)
			}
		}
	}
	var rows []incident.Activity
	for i := range records {
		if row, counts := incident.ActivityOf(&records[i]); counts {
			rows = append(rows, row)
		}
	}
	got, err := newDesk(t, records).Overview(t.Context(), admin.Period{Span: admin.MaxSpan})
	check(t, err)
	if want := incident.Group(rows, noon()); len(want) != 3 || fmt.Sprint(got.Incidents) != fmt.Sprint(want) || !got.IncidentsSince.IsZero() {
		t.Errorf("since %s:\n got %+v\nwant %+v", got.IncidentsSince, got.Incidents, want)
	}
}

// busy has a sum of each of 15 rules in every minute.
type busy struct{ audit.Reviewer }

func (b busy) Tally(ctx context.Context, filter audit.Filter, grouping audit.Grouping) (totals []audit.Total, err error) {
	if !filter.Automatic || filter.Detectors != nil {
		return b.Reviewer.Tally(ctx, filter, grouping)
	}
	for at := filter.Until.Add(-time.Minute); !at.Before(filter.Since); at = at.Add(-time.Minute) {
		for range min(15, grouping.Limit-len(totals)) {
			totals = append(totals, audit.Total{Time: at, Kind: schemas.AuditDecision, Site: "shop", Rule: "scan.paths", Action: schemas.Limit, Records: 1})
		}
	}
	return totals, nil
}

func TestABusySpanSaysHowFarItWasSearched(t *testing.T) {
	desk := newDesk(t, nil)
	desk.Audit = busy{desk.Audit}
	got, err := desk.Overview(t.Context(), admin.Period{Span: admin.MaxSpan})
	check(t, err)
	if searched := got.Until.Sub(got.IncidentsSince) + incident.Memory; (searched - enoughSums/15*time.Minute).Abs() > 2*time.Minute {
		t.Errorf("searched %s", searched)
	}
}

func TestTheLeastAreThoseOfAWholeSort(t *testing.T) {
	items := rand.New(rand.NewPCG(1, 2)).Perm(100)
	sorted := slices.Sorted(slices.Values(items))
	for _, most := range []int{1, 7, 50, 99, 100, 1000} {
		if got := least(slices.Clone(items), most, cmp.Compare); !slices.Equal(got, first(sorted, most)) {
			t.Errorf("%d: got %v", most, got)
		}
	}
}

func TestSpreadingAMinuteLosesNothing(t *testing.T) {
	g := newGrid(noon().Add(-15*time.Minute), noon(), time.Second)
	stored := audit.TrafficTotal{Time: noon().Add(-5 * time.Minute), Requests: 25, Suspect: 20, Refused: 17, SuspectRefused: 13, Errors: 5}
	buckets := g.buckets([]audit.TrafficTotal{stored}, nil, nil)
	if got := sum(buckets); got.Ordinary != 1 || got.Suspect != 7 || got.Refused != 17 || got.Errors != 5 {
		t.Errorf("got %+v", got)
	}
	for _, b := range buckets {
		if b.Ordinary < 0 || b.Refused > 2 {
			t.Errorf("got %+v", b)
		}
	}
}

func TestThePlotSetsTheSubjectApart(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var s samples
	for n := range 110 {
		p := point{vector: measure.Vector{measure.Burstiness: random.Float32()}}
		if n >= 100 {
			p.vector[measure.Denials], p.vector[measure.WriteShare] = 500, 1
			s.own = append(s.own, p)
		} else {
			p.vector[measure.WriteShare] = random.Float32() / 5
			s.ordinary = append(s.ordinary, p)
		}
	}
	got := plot(&s, nil, "")
	if len(got.Groups) != 2 || !strings.Contains(got.X.Name, "more denials") || !strings.Contains(got.X.Name, "more write share") || got.Y.Name != "more burstiness" {
		t.Fatalf("got %+v", got)
	}
	furthest := math.Inf(-1)
	for _, place := range got.Groups[0].Points {
		furthest = max(furthest, place[0])
	}
	for _, place := range got.Groups[1].Points {
		if place[0] < furthest+2 {
			t.Errorf("%v is among the ordinary, which reach %v", place, furthest)
		}
	}
	if alike := plot(&samples{ordinary: make([]point, 50)}, nil, ""); len(alike.Groups) != 0 {
		t.Errorf("got %+v for points that are all alike", alike)
	}
}
