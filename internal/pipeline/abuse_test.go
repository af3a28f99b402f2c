package pipeline

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// These attackers know how levee works, and try to hide from it or to turn it on others.

func TestDisguisesThatDoNotWork(t *testing.T) {
	t.Parallel()
	for name, act := range map[string]func(w *sim.World, bot sim.Client, at float64){
		"fetching the form before each guess": func(_ *sim.World, bot sim.Client, at float64) {
			bot.Send(at, sim.Request{Target: "/login", Bytes: 900})
			bot.Send(at, failedLogin)
		},
		"a health check between probes": func(w *sim.World, bot sim.Client, at float64) {
			bot.Send(at, sim.Request{Target: "/healthz", Bytes: 2})
			scan(w, bot, at, 1)
		},
		"a conventional name after the script's": func(_ *sim.World, bot sim.Client, at float64) {
			bot.Send(at, sim.Request{Method: "POST", Target: "/login.php/robots.txt", Status: 401})
		},
		"faking neighbours and rotating agents": func(w *sim.World, bot sim.Client, at float64) {
			for i := 0; at < sim.Onset+2 && i < 4; i++ {
				bot.As(w.Browser()).Open(at-5, "/")
			}
			bot.As(w.Browser()).Send(at, failedLogin)
		},
	} {
		w := world(1, sim.Readers)
		bot := w.Bot()
		for at := range w.Beats(sim.Onset, sim.End, 0.25, 0.5) {
			act(w, bot, at)
		}
		if tr := replay(w); tr.stopped() < 0.4 {
			t.Errorf("%s: stopped %.2f", name, tr.stopped())
		}
	}
}

func TestDecoyCampaignsDoNotKeepARealOneOut(t *testing.T) {
	w := world(1, sim.Readers, sim.Residential)
	for range 40 {
		form := "/" + w.Word()
		for range 11 {
			decoy := w.Person()
			decoy.Send(400+100*w.Float64(), sim.Request{Method: "POST", Target: form, Status: 403, Bytes: 61})
		}
	}
	tr := replay(w)
	if len(tr.entries) < 32 || tr.stopped() < 0.97 {
		t.Errorf("stopped %.2f after %d entries", tr.stopped(), len(tr.entries))
	}
}

func TestASlowCampaignCannotLiveOnItsVictims(t *testing.T) {
	w := world(1, sim.Readers)
	agent := w.Browser()
	for i := range 12 {
		w.Bot().As(agent).Send(sim.End+float64(i)*60, sim.Request{Method: "POST", Target: "/account/login", Bytes: 4400})
	}
	for at := range w.Arrivals(2*sim.End, 48*3600, 0.02) {
		w.Person().As(agent).Send(at, sim.Request{Target: "/account/help", Bytes: 9000})
	}
	tr := replay(w)
	if len(tr.decisions()) == 0 {
		t.Fatal("the campaign was not found")
	}
	tr.expect(t, "readers half a day later", func(h *sim.Hit) bool { return h.Time.After(second(w, 13*3600)) }, schemas.Allow, schemas.Allow)
}

func TestNobodyIsBannedForWhatOthersSent(t *testing.T) {
	w := world(1, sim.Readers)
	for i := range 600 {
		bot := w.Bot()
		bot.User = "alice"
		r := sim.Request{Method: "POST", Target: "/login", Status: []int{400, 422, 200}[i%3], Bytes: 3400}
		bot.Send(sim.Onset+float64(i)/10, r).Authenticated = true
	}
	victim := w.Person().From("203.0.113.60")
	for i := range 200 {
		victim.Send(sim.Onset+float64(i)/10, sim.Request{Target: "/" + w.Word(), Status: 404}).ClientUnverified = true
	}
	scan(w, victim, sim.Onset+90, 1)
	for _, d := range replay(w).decisions() {
		if d.Action == schemas.Ban || d.Subject.Kind == schemas.KindUser && d.Action > schemas.Limit {
			t.Errorf("%s on %s: %s", d.Action, d.Subject, d.Summary)
		}
	}
}

func TestOneAbuserCannotEarnItsNeighboursStrikes(t *testing.T) {
	w := sim.New(1)
	sim.Readers(w)
	for range 40 {
		for at := range w.Arrivals(0, sim.End, 0.01) {
			w.Person().From("203.0.113.50").Open(at, w.Page())
		}
	}
	for minute := range 10 {
		bot := w.Bot().From("203.0.113.50")
		for i := range 300 {
			bot.Send(sim.Onset+float64(60*minute)+float64(i)/5, sim.Request{Target: "/" + w.Word(), Referer: sim.Origin, Status: 404})
		}
	}
	decisions := replay(w).decisions()
	if len(decisions) < 8 {
		t.Fatalf("only %d decisions", len(decisions))
	}
	for _, d := range decisions {
		if d.Expires.Sub(d.Start) > time.Hour {
			t.Errorf("%s for %s with %+v", d.Action, d.Expires.Sub(d.Start), d.Traits)
		}
	}
}

func TestPardonsStickWhileTheTrafficGoesOn(t *testing.T) {
	w := world(1, sim.Readers, sim.Residential)
	stranger := w.Person().From("203.0.113.70")
	stranger.Send(sim.Onset+110, sim.Request{Target: "/compare/0123456789", Bytes: 60_000})
	early, rest := splitAt(w.Hits(), second(w, sim.Onset+100))
	middle, late := splitAt(rest, second(w, sim.Onset+200))
	tr := newTrial().feed(early)
	pardon := func(who schemas.Subject) {
		if _, err := tr.Pardon(actions.Order{Subject: who, At: tr.Now(), Author: "ops"}); err != nil {
			t.Fatal(err)
		}
	}
	pardon(subject("203.0.113.70"))
	tr.feed(middle).expect(t, "a pardoned stranger", from("203.0.113.70"), schemas.Allow, schemas.Allow)
	pardon(tr.decisions()[0].Subject)
	(&trial{Core: tr.Core}).feed(late).expect(t, "the pardoned campaign", everyone, schemas.Allow, schemas.Allow)
}

func TestASourceWithAFastClockDoesNotBlindTheOthers(t *testing.T) {
	w := world(1, sim.Readers, sim.Residential)
	tr := newTrial()
	for i, hit := range w.Hits() {
		tr.SetWall(hit.Time)
		if i%5 == 0 {
			fast := sim.Hit{Event: schemas.Event{Time: hit.Time.Add(5 * time.Minute), Client: w.Address(), Method: "GET", Path: "/", Status: 200}}
			tr.feed([]sim.Hit{fast, fast})
		}
		tr.feed([]sim.Hit{hit})
	}
	if tr.stopped() < 0.97 || tr.Stats().Skewed == 0 {
		t.Errorf("stopped %.2f, with %d events counted as skewed", tr.stopped(), tr.Stats().Skewed)
	}
}

func TestObservingSpendsNoRealBudgetAndLimitsLeaveRoom(t *testing.T) {
	settings := func(enforce config.Enforcement) *config.Config {
		return enforcing(func(c *config.Config) { c.Enforce, c.Ladder.BanBudget, c.Limits.MaxDecisions = enforce, 3, 40 })
	}
	w := sim.New(1)
	for i := range 60 {
		scan(w, w.Person().As("curl/8"), float64(i), 7)
	}
	for range 3 {
		scan(w, w.Person(), 0, 40)
	}
	scan(w, w.Bot(), 200, 40)
	before, after := splitAt(w.Hits(), second(w, 200))
	tr := (&trial{Core: NewCore(settings("off"), Options{})}).feed(before)
	tr.Configure(settings("ban"), nil)
	tr.feed(after)
	if !slices.ContainsFunc(tr.decisions(), func(d schemas.Decision) bool { return d.Action == schemas.Ban && !d.Observed }) {
		t.Errorf("no ban once enforcing: %v", tr.Stats().Refusals)
	}
}

func TestAnAssetsPathNeverNamesARoute(t *testing.T) {
	w := sim.New(1)
	for i := range 20 {
		person := w.Person()
		for range 2 {
			person.Send(float64(i), sim.Request{Target: "/patients/canary/scan.png", Referer: sim.Origin})
		}
	}
	bot := w.Bot()
	for i := range 500 {
		bot.Send(30+float64(i)/100, sim.Request{Target: "/", Bytes: 9000})
	}
	if decisions := replay(w).decisions(); len(decisions) == 0 || fmt.Sprint(decisions[0].Routes) != "[]" {
		t.Errorf("%+v", decisions)
	}
}

func TestALoneRobotAtNightIsNoProxy(t *testing.T) {
	w := world(1, sim.Readers)
	bot := w.Bot()
	for at := range w.Arrivals(2*3600, 5*3600, 0.1) {
		bot.As(w.Browser()).Send(at, sim.Request{Target: w.Page(), Bytes: 24_000})
	}
	if stats := replay(w).Stats(); len(stats.Warnings) != 0 || stats.Refusals["masked_address"] != 0 {
		t.Errorf("%+v", stats)
	}
}
