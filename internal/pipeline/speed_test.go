package pipeline

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func eventsOf(w *sim.World) (events []schemas.Event) {
	for _, hit := range w.Hits() {
		events = append(events, hit.Event)
	}
	return events
}

// BenchmarkCore gives the time for each event, the judge's ticks included, with and without the work that a parser can take over.
func BenchmarkCore(b *testing.B) {
	for _, traffic := range []struct {
		name  string
		parts []func(*sim.World)
	}{
		{"calm", []func(*sim.World){sim.Readers, sim.Apps, sim.Office}},
		{"flood", []func(*sim.World){sim.Readers, sim.Flood, sim.Scanner}},
		{"botnet", []func(*sim.World){sim.Readers, sim.Botnet}},
	} {
		events := eventsOf(world(1, traffic.parts...))
		run := func(name string, feed func(*Core, []Prepared)) {
			b.Run(traffic.name+"/"+name, func(b *testing.B) {
				for b.Loop() {
					b.StopTimer()
					core := NewCore(enforcing(), Options{})
					prepared := core.NewPreparer().Prepare(events, nil)
					b.StartTimer()
					feed(core, prepared)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(events)), "ns/event")
			})
		}
		run("whole", func(core *Core, _ []Prepared) {
			for i := range events {
				core.Process(&events[i])
			}
		})
		run("prepared", func(core *Core, prepared []Prepared) {
			for i := range prepared {
				core.ProcessPrepared(&prepared[i])
			}
		})
	}
}

func TestPreparingAheadChangesNoVerdict(t *testing.T) {
	w := world(1, sim.Readers, sim.Scanner, sim.Stuffing)
	want, core := replay(w).verdicts, NewCore(enforcing(), Options{})
	var got []schemas.Action
	preparers := [...]*Preparer{core.NewPreparer(), core.NewPreparer()}
	for batch := range slices.Chunk(eventsOf(w), 37) {
		prepared := preparers[len(got)%2].Prepare(batch, nil)
		for i := range prepared {
			got = append(got, core.ProcessPrepared(&prepared[i]))
		}
	}
	if !slices.Equal(got, want) || slices.Max(want) < schemas.Challenge {
		t.Errorf("the verdicts differ, or stop nobody: the hardest are %s and %s", slices.Max(got), slices.Max(want))
	}
}

func TestKnownSendersCostNoAllocation(t *testing.T) {
	w := world(1, sim.Readers)
	reader, member, scanner := w.Person(), w.Person(), w.Bot()
	scan(w, scanner, sim.End-40, 40)
	reader.Open(sim.End, "/")
	member.Open(sim.End, "/")
	before, _ := splitAt(w.Hits(), second(w, sim.End+2))
	core := newTrial().feed(before).Core

	page := *reader.Send(0, sim.Request{Target: "/about?from=menu", Bytes: 20_000})
	asset := *reader.Send(0, sim.Request{Target: "/site.css", Referer: sim.Origin, Bytes: 900})
	signedIn := *member.Send(0, sim.Request{Target: "/v1/inbox", Bytes: 300})
	signedIn.User, signedIn.Authenticated = "ada", true
	banned := *scanner.Send(0, sim.Request{Target: "/.env", Status: 404})
	// The end of a tick is the judge's, so all these share one.
	events, at := []schemas.Event{page, asset, signedIn, banned}, core.Now().Add(time.Second)
	var verdict schemas.Action
	allocations := testing.AllocsPerRun(10, func() {
		for i := range events {
			events[i].Time = at
			verdict = core.Process(&events[i])
		}
	})
	if allocations != 0 || verdict != schemas.Ban {
		t.Errorf("%v allocations for %d events, and the scanner met %s", allocations, len(events), verdict)
	}
}

func TestShortcutsChangeNothingButTheFindingsThatAreNoted(t *testing.T) {
	t.Parallel()
	events := eventsOf(world(1, sim.Readers, sim.Scanner, sim.Guesser, sim.Flood))
	run := func(settings *config.Config, options Options) (entries []actions.Entry, noted int) {
		core := NewCore(settings, options)
		for i := range events {
			core.Process(&events[i])
		}
		all := core.Take().Entries
		entries = slices.DeleteFunc(slices.Clone(all), func(e actions.Entry) bool { return e.Kind == schemas.AuditFinding })
		return entries, len(all) - len(entries)
	}
	// With any detector in shadow, even one that finds nothing here, a screen tries every rule on a challenged subject.
	want, noted := run(enforcing(func(c *config.Config) { c.Detectors.Slow.Mode = config.Shadow }), Options{})
	if noted == 0 || !slices.ContainsFunc(want, func(e actions.Entry) bool { return e.Decision.Action == schemas.Ban }) {
		t.Fatal("the traffic leads to no ban, or to no finding that changes nothing")
	}
	if got, still := run(enforcing(), Options{}); still != noted || !reflect.DeepEqual(got, want) {
		t.Errorf("watching only for bans gave %d entries and %d findings, want the same %d and %d", len(got), still, len(want), noted)
	}
	if got, fewer := run(enforcing(), Options{Backlog: true}); fewer >= noted || !reflect.DeepEqual(got, want) {
		t.Errorf("a backlog gave %d entries and %d findings, want the same %d and fewer than %d", len(got), fewer, len(want), noted)
	}
}
