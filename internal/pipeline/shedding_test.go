package pipeline

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/shed"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sim/catalog"
	"github.com/levee/levee/schemas"
)

var allSurges = flag.Bool("all-surges", false, "shed in every harmless case of the simulator, which takes a minute")

// spell is a stage that is in force between two seconds of a world.
type spell struct {
	stage    shed.Stage
	from, to time.Duration
}

func (s spell) play(core *Core, hits []sim.Hit, each func(*sim.Hit, schemas.Action)) {
	for i := range hits {
		stage := shed.None
		if at := hits[i].Time.Sub(sim.Epoch) / time.Second; at >= s.from && at < s.to {
			stage = s.stage
		}
		core.Shed(stage)
		each(&hits[i], core.Process(&hits[i].Event))
	}
}

// harm gives the hardest verdict that each honest client met.
func (s spell) harm(hits []sim.Hit) map[int]schemas.Action {
	hardest := map[int]schemas.Action{}
	s.play(NewCore(enforcing(), Options{}), hits, func(hit *sim.Hit, verdict schemas.Action) {
		if !hit.Abusive && verdict > hardest[hit.Who] {
			hardest[hit.Who] = verdict
		}
	})
	return hardest
}

func TestSheddingHarmsNoHonestClient(t *testing.T) {
	names := []string{"flash-crowd", "carrier-nat", "stuffing", "outage", "score-pollers"}
	spells := []spell{{shed.Floods, sim.Onset, sim.End}, {shed.Senders, sim.Onset - 20, sim.End}, {shed.Senders, sim.Onset + 20, sim.Onset + 150}}
	if *allSurges {
		names, spells = []string{"basic", "surges"}, append(spells, spell{shed.Learning, sim.Onset - 20, sim.End}, spell{shed.Senders, 0, sim.Onset + 60})
	}
	cases, err := catalog.Choose(names)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		hits := c.Hits(1)
		usual := spell{}.harm(hits)
		for _, s := range spells {
			harmed := 0
			for who, verdict := range s.harm(hits) {
				if verdict > usual[who] {
					harmed++
				}
			}
			if harmed > 0 {
				t.Errorf("%s, shedding %s from second %d to %d: %d clients fare worse; %d are harmed anyway", c.Name, s.stage, s.from, s.to, harmed, len(usual))
			}
		}
	}
}

func TestFloodsAreStoppedAtTheDeepestStage(t *testing.T) {
	const onset, end = sim.Onset, sim.Onset + 12
	// Each has several senders, so that some are outside the share that is kept.
	flood := func(bots int, period float64) func(*sim.World) {
		return func(w *sim.World) {
			for range bots {
				bot := w.Bot()
				for at := range w.Beats(onset, end, period, 0.2) {
					bot.Send(at, sim.Request{Target: w.HotPage(), Bytes: 24_000})
				}
			}
		}
	}
	for name, c := range map[string]struct {
		play   func(*sim.World)
		within time.Duration
	}{
		"eight addresses at 100 a second": {flood(8, 0.01), 2},
		"400 at 2 a second":               {flood(400, 0.5), 7},
		"1,000 a second that come once": {func(w *sim.World) {
			for at := range w.Arrivals(onset, end, 1000) {
				w.Bot().Send(at, sim.Request{Target: w.HotPage() + "?" + w.Word() + "=1", Bytes: 24_000})
			}
		}, 5},
	} {
		hits := sim.Case{Name: name, Play: c.play}.Hits(1)
		hits, _ = splitAt(hits, sim.Epoch.Add(end*time.Second))
		core, sent, stopped := NewCore(enforcing(), Options{}), 0, 0
		spell{shed.Senders, onset - 60, end}.play(core, hits, func(hit *sim.Hit, verdict schemas.Action) {
			if !hit.Abusive && verdict != schemas.Allow {
				t.Fatalf("%s: a %s met a %s", name, hit.Kind, verdict)
			}
			if hit.Abusive && hit.Time.Sub(sim.Epoch)/time.Second >= onset+c.within {
				if sent++; verdict >= schemas.Challenge {
					stopped++
				}
			}
		})
		if sent == 0 || stopped*100 < sent*95 {
			t.Errorf("%s: after %d seconds, %d of %d requests are stopped", name, c.within, stopped, sent)
		}
		counts := core.ShedCounts()
		if left := counts[shed.Floods] + counts[shed.Senders]; left*2 < counts[shed.Learning] {
			t.Errorf("%s: only %d of %d requests were left out", name, left, counts[shed.Learning])
		}
	}
}

func TestEachStageShedsItsOwnWork(t *testing.T) {
	hits, _ := splitAt(sim.Case{Play: sim.Flood}.Hits(1), sim.Epoch.Add((sim.Onset+60)*time.Second))
	for stage := range shed.NumStages {
		core := NewCore(enforcing(), Options{Rollups: true})
		spell{stage, 0, sim.End}.play(core, hits, func(*sim.Hit, schemas.Action) {})
		core.Flush()
		for each, count := range core.ShedCounts() {
			if want := each > 0 && shed.Stage(each) <= stage; count > 0 != want {
				t.Errorf("at %s, %s left out %d requests", stage, shed.Stage(each), count)
			}
		}
		if stats := core.Stats(); stats.Events != uint64(len(hits)) || stats.Sites[0].ModelClients > 0 != (stage < shed.Learning) {
			t.Errorf("at %s: %d of %d events, and a model of %d clients", stage, stats.Events, len(hits), stats.Sites[0].ModelClients)
		}
		outcome, estimate := core.Take(), int64(0)
		for i := range outcome.Pages {
			for k := range outcome.Pages[i].Traffic {
				estimate += outcome.Pages[i].Traffic[k].Counts.Requests
			}
		}
		if off := estimate - int64(len(hits)); max(off, -off) > int64(len(hits))/8 {
			t.Errorf("at %s the roll-ups have %d of %d requests", stage, estimate, len(hits))
		}
		if !slices.ContainsFunc(outcome.Change.Put, func(d schemas.Decision) bool { return d.Action >= schemas.Challenge }) {
			t.Errorf("at %s the flood is not stopped", stage)
		}
	}
}
