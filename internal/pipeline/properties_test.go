package pipeline

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// mixed gives a site with three attacks and a surge, picked by the seed, and with lines a little out of order.
func mixed(seed uint64) (*sim.World, []sim.Hit) {
	w := world(seed, sim.Readers, sim.Apps)
	attacks := []part{sim.Flood, sim.Scanner, sim.Guesser, sim.Scraper, sim.Botnet, sim.Residential, sim.Stuffing, sim.SubnetScan, sim.Slowloris}
	for _, i := range w.Perm(len(attacks))[:3] {
		attacks[i](w)
	}
	[]part{sim.Office, sim.Galleries, sim.DeadLink}[w.IntN(3)](w)
	hits := w.Hits()
	for range len(hits) / 20 {
		i := w.IntN(len(hits) - 30)
		j := i + w.IntN(30)
		hits[i], hits[j] = hits[j], hits[i]
	}
	return w, hits
}

// keeper is a store in memory.
type keeper struct {
	decisions map[string]schemas.Decision
	standings map[string]store.Standing
	// audit holds each entry once, as the real audit does.
	audit []string
	known map[string]bool
}

func newKeeper() *keeper {
	return &keeper{decisions: map[string]schemas.Decision{}, standings: map[string]store.Standing{}, known: map[string]bool{}}
}

func (k *keeper) take(t *testing.T, core *Core) {
	outcome := core.Take()
	for _, d := range outcome.Change.Put {
		k.decisions[d.ID] = d
	}
	for _, id := range outcome.Change.Lift {
		delete(k.decisions, id)
	}
	for _, standing := range outcome.Change.Standings {
		k.standings[standing.Site+standing.Subject.String()] = standing
	}
	for _, entry := range outcome.Entries {
		text, err := json.Marshal(entry)
		if err != nil {
			t.Fatal(err)
		}
		if !k.known[entry.Decision.ID] {
			k.known[entry.Decision.ID], k.audit = true, append(k.audit, string(text))
		}
	}
}

func (k *keeper) restart(t *testing.T, settings *config.Config, checkpoint []byte) *Core {
	core := NewCore(settings, Options{})
	if note, err := core.Load(bytes.NewReader(checkpoint)); note != "" || err != nil {
		t.Fatal(note, err)
	}
	decisions := slices.SortedFunc(maps.Values(k.decisions), func(a, b schemas.Decision) int { return a.Start.Compare(b.Start) })
	core.Restore(store.State{Decisions: decisions, Standings: slices.Collect(maps.Values(k.standings))})
	return core
}

func checkpoint(t *testing.T, core *Core) []byte {
	var saved bytes.Buffer
	if err := core.Save(&saved); err != nil {
		t.Fatal(err)
	}
	return saved.Bytes()
}

// inBatches runs hits through a core in batches of the sizes that next gives, calling between after each.
func inBatches(t *testing.T, settings *config.Config, hits []sim.Hit, next func() int, between func(*Core, *keeper) *Core) ([]schemas.Action, []string) {
	core, kept := NewCore(settings, Options{}), newKeeper()
	var verdicts []schemas.Action
	for len(hits) > 0 {
		size := min(next(), len(hits))
		for i := range size {
			verdicts = append(verdicts, core.Process(&hits[i].Event))
		}
		kept.take(t, core)
		core, hits = between(core, kept), hits[size:]
	}
	core.Flush()
	kept.take(t, core)
	return verdicts, kept.audit
}

func carryOn(core *Core, _ *keeper) *Core { return core }

func sameAudit(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s: entry %d is\n%s\nwant\n%s", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: %d entries, want %d and more than none", what, len(got), len(want))
	}
}

func TestBatchSizeAndRestartsChangeNoDecision(t *testing.T) {
	t.Parallel()
	for seed := range uint64(5) {
		t.Log("seed", seed)
		w, hits := mixed(seed)
		// Small enough that subjects are evicted.
		settings := enforcing(func(c *config.Config) { c.Limits.MaxSubjects = 4096 })
		wantVerdicts, want := inBatches(t, settings, hits, func() int { return len(hits) }, carryOn)

		verdicts, got := inBatches(t, settings, hits, func() int { return 1 + w.IntN(200) }, carryOn)
		sameAudit(t, "small batches", got, want)
		restarted, got := inBatches(t, settings, hits, func() int { return 1 + w.IntN(len(hits)/3) }, func(core *Core, kept *keeper) *Core {
			return kept.restart(t, settings, checkpoint(t, core))
		})
		sameAudit(t, "restarts", got, want)
		if !slices.Equal(verdicts, wantVerdicts) || !slices.Equal(restarted, wantVerdicts) {
			t.Fatal("verdicts differ")
		}
	}
}

func TestACrashBetweenCheckpointsLosesAndDoublesNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		w, hits := mixed(seed)
		settings := enforcing()
		run := func(core *Core, kept *keeper, hits []sim.Hit) {
			for i := range hits {
				core.Process(&hits[i].Event)
			}
			kept.take(t, core)
		}
		whole, kept := newKeeper(), newKeeper()
		run(NewCore(settings, Options{}), whole, hits)

		before, _ := splitAt(hits, second(w, sim.Onset-20+40*w.Float64()))
		saved, crashed := len(before), len(before)+500+w.IntN(3000)
		core := NewCore(settings, Options{})
		run(core, kept, hits[:saved])
		state := checkpoint(t, core)
		run(core, kept, hits[saved:crashed])
		run(kept.restart(t, settings, state), kept, hits[saved:])

		slices.Sort(whole.audit)
		slices.Sort(kept.audit)
		sameAudit(t, "after a crash", kept.audit, whole.audit)
	}
}

func TestVerdictsAreCausal(t *testing.T) {
	t.Parallel()
	w, hits := mixed(7)
	want := newTrial().feed(hits).verdicts
	for range 5 {
		cut := slices.Clone(hits[:len(hits)/2+w.IntN(len(hits)/2)])
		last := &cut[len(cut)-1]
		last.Status, last.ResponseBytes = 404, 1
		if got := newTrial().feed(cut).finish().verdicts; !slices.Equal(got, want[:len(cut)]) {
			t.Fatalf("cutting the log at line %d changed earlier verdicts", len(cut))
		}
	}
}

func TestAllowlistedClientsAreNeverTouched(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		_, hits := mixed(seed)
		allowed := subject("240.0.0.0/5")
		tr := newTrial(func(c *config.Config) { c.Allow = []schemas.Subject{allowed} }).feed(hits)
		tr.expect(t, "the allowlist", func(h *sim.Hit) bool { return allowed.Prefix.Contains(h.Client) }, schemas.Allow, schemas.Allow)
		tr.expect(t, "other abusers", abusive, schemas.Challenge, schemas.Ban)
	}
}

func TestCheckpointHoldsNoQueryOrReferer(t *testing.T) {
	w := world(1, sim.Readers, sim.Stuffing)
	for at := range w.Arrivals(0, sim.End, 1) {
		w.Bot().Send(at, sim.Request{Target: "/compare/1?token=canary", Referer: "https://canary.example/", Bytes: 5000})
	}
	// The last line is still held back when the checkpoint is made.
	w.Person().Send(2*sim.End, sim.Request{Target: "/?token=canary", Referer: "https://canary.example/"})
	if saved := checkpoint(t, newTrial().feed(w.Hits()).Core); bytes.Contains(saved, []byte("canary")) || !bytes.Contains(saved, []byte("/compare/1")) {
		t.Error("the checkpoint holds a canary, or no request text at all")
	}
}

func TestLoadRefusesWhatItCannotTrust(t *testing.T) {
	saved := checkpoint(t, newTrial().feed(world(1, sim.Readers).Hits()).Core)
	for _, length := range []int{0, 10, len(saved) / 2, len(saved) - 1} {
		if _, err := newTrial().Load(bytes.NewReader(saved[:length])); err == nil || !strings.Contains(err.Error(), "EOF") {
			t.Errorf("cut to %d bytes: %v", length, err)
		}
	}
	damaged := slices.Clone(saved)
	damaged[bytes.Index(saved, []byte("IFOR"))+1000] ^= 1
	if _, err := newTrial().Load(bytes.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), "model of site default") {
		t.Errorf("a damaged forest: %v", err)
	}

	moreSites := newTrial(func(c *config.Config) { c.Sites = []config.Site{{Name: "shop"}} })
	if note, err := moreSites.Load(bytes.NewReader(saved)); err != nil || note == "" || moreSites.Stats().Sites[0].ModelClients == 0 {
		t.Errorf("with a new site: note %q, error %v, %+v", note, err, moreSites.Stats().Sites)
	}
}

func TestLiveCoreDropsTheFutureAndClosesTicksWhenIdle(t *testing.T) {
	w := world(1, sim.Readers)
	for range 100 {
		w.Bot().Send(2*sim.End, sim.Request{Method: "POST", Target: "/login", Bytes: 3400})
	}
	w.Person().Send(3*sim.End, sim.Request{Target: "/"})
	tr := newTrial()
	tr.SetWall(second(w, 2*sim.End))
	if tr.feed(w.Hits()); tr.Stats().Skewed != 1 || len(tr.entries) != 0 {
		t.Fatalf("%d skewed and %d entries, want 1 and none yet", tr.Stats().Skewed, len(tr.entries))
	}
	tr.Idle(3 * time.Second)
	if decisions := tr.collect().decisions(); len(decisions) == 0 || decisions[0].Detector != "campaign" {
		t.Errorf("no campaign was found in the last second of a log that went quiet: %v", decisions)
	}
}

func BenchmarkProcess(b *testing.B) {
	_, hits := mixed(1)
	b.ReportAllocs()
	var core *Core
	for i := 0; b.Loop(); i++ {
		if i%len(hits) == 0 {
			core = NewCore(enforcing(), Options{})
		}
		core.Process(&hits[i%len(hits)].Event)
	}
}
