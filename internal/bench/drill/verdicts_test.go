//go:build linux

package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestContainment(t *testing.T) {
	const notContained = -1
	for name, c := range map[string]struct {
		through []int
		want    int
	}{
		"at once":             {[]int{5, 5, 5, 5, 5}, 0},
		"after two seconds":   {[]int{100, 60, 0, 10, 0, 0, 0}, 2},
		"a first second":      {[]int{25, 0, 0, 0, 0, 0}, 1},
		"a relapse":           {[]int{100, 0, 0, 0, 0, 0, 0, 50, 0, 0, 0, 0, 0}, 8},
		"never":               {[]int{11, 11, 11, 11, 11, 11, 11, 11}, notContained},
		"not for long enough": {[]int{100, 100, 0, 0, 0, 0}, notContained},
		"not to its end":      {[]int{0, 0, 0, 0, 0, 0, 0, 100}, notContained},
	} {
		var seconds []flow
		for _, through := range c.through {
			seconds = append(seconds, flow{100, through})
		}
		if after, contained := containment(seconds); contained != (c.want != notContained) || contained && after != c.want {
			t.Errorf("%s: got %d, %t, want %d", name, after, contained, c.want)
		}
	}
	if _, contained := containment(make([]flow, 20)); contained {
		t.Error("an attack that sent nothing was contained")
	}
}

func missedBy(judge func(*report)) (names []string) {
	var r report
	judge(&r)
	for _, row := range r.rows {
		if row.verdict == missed {
			names = append(names, row.name)
		}
	}
	return names
}

func TestFailedViewsCountAgainstBothFigures(t *testing.T) {
	for failures, wantMiss := range map[int]bool{0: false, 1: false, 2: true, 11: true} {
		views := make([]view, 1000)
		for i := range views {
			if views[i].took = time.Duration(i + 1); i < failures {
				views[i].failure = errors.New("status 503")
			}
		}
		got, want := tallyOf(views, everyView), time.Duration(990+failures)
		if failures > 10 {
			want = never
		}
		if miss := missedBy(func(r *report) { got.judge(r, "views") }); got.p99 != want || len(miss) > 0 != wantMiss {
			t.Errorf("with %d failures: p99 %d, missed %q", failures, got.p99, miss)
		}
	}
	if missedBy(func(r *report) { tally{}.judge(r, "views") }) == nil {
		t.Error("a drill without visitors passes")
	}
}

func TestFailuresAreNotedByCause(t *testing.T) {
	failed := func(second int, err error) view {
		return view{due: time.Date(2026, 1, 1, 12, 0, second, 0, time.UTC), outcome: outcome{failure: err}}
	}
	reset := errors.New("connection reset")
	var r report
	noteFailures(&r, []view{
		failed(9, fmt.Errorf("port 1: %w", reset)), failed(1, nil), failed(3, fmt.Errorf("port 2: %w", reset)), failed(5, errors.New("status 503")),
	})
	want := []row{
		{name: "  failed: connection reset", result: "2, due from 12:00:03 to 12:00:09"},
		{name: "  failed: status 503", result: "1, due from 12:00:05 to 12:00:05"},
	}
	if !slices.Equal(r.rows, want) {
		t.Errorf("got %q, want %q", r.rows, want)
	}
}

func TestInnocentBans(t *testing.T) {
	limit := sighting{Decision: &schemas.Decision{Subject: schemas.AddressSubject(addressIn(forgedRange)), Action: schemas.Limit, Evidence: schemas.Evidence{Rule: "flood.syn"}}}
	for within, innocent := range map[netip.Prefix]bool{visitorRange: true, visitorRange6: true, forgedRange: true, botRange: false, slowRange: false, orderRange: false} {
		ban := sighting{Decision: &schemas.Decision{Subject: schemas.AddressSubject(addressIn(within)), Action: schemas.Ban}}
		if got := missedBy(func(r *report) { judgeInnocents(r, []sighting{limit, ban}) }); slices.Equal(got, []string{"Innocent bans"}) != innocent {
			t.Errorf("a ban in %s misses %q", within, got)
		}
	}
}

func TestOnlyCountedRowsFromTheFullDiskMayBeLost(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	var seen []sighting
	for id, second := range map[string]int64{"before": 5, "during": 15, "after": 25} {
		seen = append(seen, sighting{&schemas.Decision{ID: id, Start: at(second)}, at(second + 1)})
	}
	for _, c := range []struct {
		lost string
		audit
		want []string
	}{
		{"", audit{}, nil},
		{"during", audit{counted: 1}, nil},
		{"during", audit{}, []string{"Audit rows lost"}},
		{"before", audit{counted: 9}, []string{"Audit rows lost"}},
		{"after", audit{counted: 9}, []string{"Audit rows lost"}},
		{"", audit{overflowed: 1}, []string{"Audit rows lost"}},
		{"", audit{repeated: 1}, []string{"Audit rows twice"}},
	} {
		c.decisions = map[string]bool{"before": true, "during": true, "after": true}
		delete(c.decisions, c.lost)
		if got := missedBy(func(r *report) { c.judge(r, seen, span{at(10), at(20)}) }); !slices.Equal(got, c.want) {
			t.Errorf("%+v misses %q", c, got)
		}
	}
}

func TestFlatness(t *testing.T) {
	heap, goroutines := gauges[0], gauges[2]
	for name, c := range map[string]struct {
		gauge
		at    func(minute float64) float64
		leaks bool
	}{
		"tables that fill":             {heap, func(m float64) float64 { return 10 + 4*min(m, 8) }, false},
		"attacks that come and go":     {goroutines, func(m float64) float64 { return 60 + 200*math.Floor(1.25-math.Mod(m, 1)) }, false},
		"a burst at the very end":      {heap, func(m float64) float64 { return 30 + 50*math.Floor(m/29.5) }, false},
		"a goroutine for each reload":  {goroutines, func(m float64) float64 { return 60 + math.Floor(m) }, true},
		"100 bytes for each request":   {heap, func(m float64) float64 { return 30 + m*60*30*100/mib }, true},
		"a leak that begins late":      {heap, func(m float64) float64 { return 30 + max(m-22, 0) }, true},
		"a leak beneath such attacks":  {goroutines, func(m float64) float64 { return 60 + m + 200*math.Floor(1.25-math.Mod(m, 1)) }, true},
		"memory that is given back":    {heap, func(m float64) float64 { return 60 - m }, false},
		"a slice that doubles its cap": {heap, func(m float64) float64 { return 30 + math.Exp2(math.Ceil(math.Log2(1+m/4))) }, true},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		var samples []float64
		for at := time.Duration(0); at < 30*time.Minute; at += sampleEvery {
			samples = append(samples, c.at(at.Minutes())+random.Float64())
		}
		if got := missedBy(func(r *report) { c.judge(r, "levee", samples) }); len(got) > 0 != c.leaks {
			t.Errorf("%s: missed %q", name, got)
		}
	}
	if missedBy(func(r *report) { heap.judge(r, "levee", make([]float64, minSamples-1)) }) == nil {
		t.Error("too few samples pass")
	}
}
