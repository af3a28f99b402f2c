package pipeline

import (
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

func TestAnHourOfExcessSYNsEarnsOnlyALimit(t *testing.T) {
	const friend = "203.0.113.9"
	start := time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		client           string
		dropped, network bool
		kind             schemas.AuditKind
		subject          string
	}{
		"an address":   {"203.0.113.7", true, false, schemas.AuditDecision, "203.0.113.7"},
		"a network":    {"2001:db8:1::", true, true, schemas.AuditDecision, "2001:db8:1::/48"},
		"only counted": {"203.0.113.7", false, false, schemas.AuditShadow, "203.0.113.7"},
		"allowed":      {friend, true, false, schemas.AuditRefusal, friend},
	} {
		tr := newTrial(func(c *config.Config) { c.Allow = append(c.Allow, subject(friend)) })
		for i := range 3600 {
			tr.Process(&schemas.Event{
				Time: start.Add(time.Duration(i) * time.Second), Client: netip.MustParseAddr(test.client),
				ExcessSYNs: 100_000, WholeNetwork: test.network, Refused: test.dropped,
			})
		}
		if tr.finish(); len(tr.ofKind(test.kind)) == 0 || test.kind != schemas.AuditDecision && len(tr.decisions()) > 0 {
			t.Errorf("%s: %d rows of the kind %s, and %d decisions", name, len(tr.ofKind(test.kind)), test.kind, len(tr.decisions()))
		}
		for _, entry := range tr.entries {
			if d := entry.Decision; d.Action != schemas.Limit || d.Rule != "flood.syn" || d.Strike != 0 || d.Subject != subject(test.subject) {
				t.Fatalf("%s: %+v", name, d)
			}
		}
		if stats := tr.Stats(); stats.Events != 0 || stats.Subjects != 0 || !tr.Now().IsZero() {
			t.Errorf("%s: the reports counted as traffic: %+v at %v", name, stats, tr.Now())
		}
	}
}

func TestAFloodOfSYNsIsLimitedAfterASlightFirstReport(t *testing.T) {
	tr, start := newTrial(), world(1).Start
	for second, excess := range []int64{12, 400} {
		tr.Process(&schemas.Event{Time: start.Add(time.Duration(second) * time.Second), Client: netip.MustParseAddr("203.0.113.7"), ExcessSYNs: excess, Refused: true, Note: true})
	}
	if got := tr.finish().decisions(); len(got) != 1 || got[0].Action != schemas.Limit {
		t.Errorf("got %+v, want one limit", got)
	}
}

func TestABrowsersFewExcessSYNsAreOnlyRecorded(t *testing.T) {
	tr, start := newTrial(), world(1).Start
	for second := range 3 {
		tr.Process(&schemas.Event{Time: start.Add(time.Duration(second) * time.Second), Client: netip.MustParseAddr("203.0.113.7"), ExcessSYNs: 12, Refused: true, Note: true})
	}
	if tr.finish(); len(tr.decisions()) > 0 || len(tr.ofKind(schemas.AuditShadow)) == 0 {
		t.Errorf("got %d decisions and %d shadow findings", len(tr.decisions()), len(tr.ofKind(schemas.AuditShadow)))
	}
}
