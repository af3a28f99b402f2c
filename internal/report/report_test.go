package report

import (
	"bytes"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

// story feeds a tally by hand, so that these tests depend on no threshold.
type story struct {
	*Tally
	counts pipeline.Counts
}

func at(second int) time.Time { return time.Date(2026, 5, 4, 10, 0, second, 0, time.UTC) }

func client(n int) netip.Addr {
	return netip.AddrFrom4([4]byte{240, byte(n >> 16), byte(n >> 8), byte(n)})
}

func decision(subject schemas.Subject, action schemas.Action, second int, lasts time.Duration) *schemas.Decision {
	return &schemas.Decision{Site: "default", Subject: subject, Action: action, Start: at(second), Expires: at(second).Add(lasts)}
}

func (s *story) enter(kind schemas.AuditKind, d *schemas.Decision) {
	s.counts.Findings++
	s.Outcome(actions.Outcome{Entries: []actions.Entry{{Kind: kind, Decision: *d}}})
}

func (s *story) meet(d *schemas.Decision, from netip.Addr, requests int) {
	for range requests {
		s.counts.Events++
		s.counts.Verdicts[d.Action]++
		s.Request(&schemas.Event{Time: d.Start, Client: from}, 0, d.Action, d)
	}
}

func (s *story) report(t *testing.T, columns int) string {
	t.Helper()
	result := replay.Result{
		Read:  collector.Summary{Files: []collector.FileSummary{{Name: "access.log", Formats: []string{"combined"}, Lines: int64(s.counts.Events)}}},
		Stats: pipeline.Stats{Counts: s.counts},
	}
	var out bytes.Buffer
	if err := s.Write(&out, &result, Options{Top: 3, Columns: columns}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// wantInOrder ignores where lines break.
func wantInOrder(t *testing.T, report string, parts ...string) {
	t.Helper()
	rest := strings.Join(strings.Fields(report), " ")
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, report)
		}
	}
}

func TestOffendersRankByRequestsStopped(t *testing.T) {
	s := story{Tally: NewTally()}
	for n, steps := range [][]struct {
		action   schemas.Action
		requests int
	}{{{schemas.Limit, 900}}, {{schemas.Ban, 2}}, {{schemas.Limit, 5}, {schemas.Challenge, 1000}, {schemas.Ban, 200}}, {{schemas.Ban, 0}}} {
		for i, step := range steps {
			d := decision(schemas.AddressSubject(client(n)), step.action, 10*i, time.Duration(step.action)*time.Hour)
			d.Summary, d.Request.Example = "Warrants a "+step.action.String()+".", "GET /\x1b[2J"
			s.enter(schemas.AuditDecision, d)
			s.meet(d, client(n), step.requests)
		}
	}
	wantInOrder(t, s.report(t, 100),
		"2,107 lines over 20 seconds", "Found 4 offenders. levee would have stopped 1,202 of 2,107 requests (57.0%).",
		"1. 240.0.0.2: 1,200 requests stopped As of 10:00:20: Warrants a ban.", `GET /\x1b[2J`,
		"limit at 10:00:00 for 1 hour, then challenge at 10:00:10 for 2 hours, then ban at 10:00:20 for 3 hours",
		"2. 240.0.0.1: 2 requests stopped", "3. 240.0.0.0: 900 requests under a soft limit", "And 1 more offender, with 0 requests stopped.")
	for line := range strings.Lines(s.report(t, 50)) {
		if len(line) > 50+1 {
			t.Errorf("%q is wider than 50 columns", line)
		}
	}
}

func TestCampaignsGatherTheirMembers(t *testing.T) {
	s := story{Tally: NewTally()}
	ofCampaign := func(id string, members int, d *schemas.Decision) *schemas.Decision {
		d.Campaign, d.Members, d.Summary = id, members, count(members, "address")+" guessed."
		if d.Subject.Kind != schemas.KindCampaign {
			d.Summary = detector.MemberLead + d.Summary
		}
		return d
	}
	broad := ofCampaign("b", 9, decision(schemas.Subject{Kind: schemas.KindCampaign, ID: "b"}, schemas.Challenge, 0, 0))
	broad.Guard = actions.GuardTooBroad
	s.enter(schemas.AuditRefusal, broad)
	for n := range 4 {
		member := ofCampaign("b", 9+n, decision(schemas.AddressSubject(client(n)), schemas.Challenge, n, time.Hour))
		s.enter(schemas.AuditDecision, member)
		s.meet(member, client(n), 2)
	}
	for _, second := range []int{0, 60, 600} {
		traits := ofCampaign("t", 20, decision(schemas.Subject{Kind: schemas.KindCampaign, ID: "t"}, schemas.Challenge, second, 2*time.Minute))
		traits.Traits = schemas.Traits{Method: "POST", Route: "/admin/**", Referer: schemas.Absent, Agent: "x\u202e", Strangers: true}
		s.enter(schemas.AuditDecision, traits)
		s.meet(traits, client(0), 5)
	}
	wantInOrder(t, s.report(t, 100), "Found 2 campaigns. ",
		"1. campaign:t: 15 requests stopped from 1 address As of 10:00:00: 20 addresses guessed.",
		`POST requests to /admin and below with no referer and the agent "x\u202e"; established visitors are spared`,
		"from 10:00:00 until 10:12:00, in 2 spells",
		"2. campaign:b: 8 requests stopped from 4 addresses As of 10:00:03: 12 addresses guessed.", "too like those of ordinary visitors",
		"for 1 hour each (4 decisions)", "240.0.0.0, 240.0.0.1, 240.0.0.2 and others")
}

func TestFullListKeepsTheWorstAndSaysSo(t *testing.T) {
	s := story{Tally: NewTally()}
	var forgotten *schemas.Decision
	for n := range 2 * maxCases {
		d := decision(schemas.AddressSubject(client(n)), schemas.Ban, 0, time.Hour)
		s.enter(schemas.AuditDecision, d)
		switch n {
		case maxCases - 2:
			s.meet(d, client(n), 50)
		case maxCases - 1:
			forgotten = d
		}
	}
	s.meet(forgotten, client(maxCases-1), 70)
	if held := len(s.offenders.cases); held > maxCases {
		t.Errorf("holds %d cases", held)
	}
	wantInOrder(t, s.report(t, 100), "Found more than 20,000 offenders", "1. 240.0.78.31: 70 requests stopped", "ban at 10:00:00",
		"2. 240.0.78.30: 50 requests stopped", "And at least", "40,000", "has forgotten lesser ones")
}

func TestSpanIgnoresOneWrongDate(t *testing.T) {
	const year = 365 * 24 * 3600
	for _, seconds := range [][]int{{0, 30, year, 60, 90}, {year, 0, 90}, {0, 90, -year}} {
		var s span
		for _, second := range seconds {
			s.add(at(second))
		}
		if want := "over 90 seconds, from 2026-05-04 10:00:00 to 10:01:30 UTC"; s.String() != want {
			t.Errorf("%v: got %q", seconds, &s)
		}
	}
}

func TestProgress(t *testing.T) {
	for _, test := range []struct {
		name             string
		columns, seconds int
		want             string
	}{
		{"short run", 0, 9, ""},
		{"short run on a terminal", 80, 0, ""},
		{"log", 0, 25, "levee: read 1,000 lines, 10%, about 90 seconds left\nlevee: read 2,000 lines, 20%, about 80 seconds left\n"},
		{"narrow terminal", 24, 2, eraseLine + "levee: read 100 line..." + eraseLine + "levee: read 200 line..." + eraseLine},
	} {
		var out bytes.Buffer
		now := at(0)
		progress := NewProgress(&out, test.columns, func() time.Time { return now })
		for second := range test.seconds + 1 {
			now = at(second)
			progress.Update(&collector.Batch{LinesRead: 100 * int64(second), BytesRead: int64(second), BytesTotal: 100})
		}
		progress.Done()
		if out.String() != test.want {
			t.Errorf("%s: got %q, want %q", test.name, &out, test.want)
		}
	}
}

func TestOffenderShowsWhatAGuardChanged(t *testing.T) {
	s := story{Tally: NewTally()}
	d := decision(schemas.AddressSubject(client(1)), schemas.Challenge, 0, time.Hour)
	d.Site, d.Guard, d.Traits = "shop", "shared_address", schemas.Traits{Route: "/login", Agent: "curl/8"}
	s.enter(schemas.AuditDecision, d)
	s.meet(d, client(1), 1)
	wantInOrder(t, s.report(t, 100), "240.0.0.1 on shop: 1 request stopped",
		`Only: requests to /login with the agent "curl/8"`, "Guard: ordinary visitors share the address")
}

func TestEveryGuardOfTheLadderIsPutInWords(t *testing.T) {
	for guard := range new(actions.Ladder).Refusals() {
		if words := guardInWords(guard); words == strings.ReplaceAll(guard, "_", " ") {
			t.Errorf("the guard %s is explained only as %q", guard, words)
		}
	}
}
