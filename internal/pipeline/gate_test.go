package pipeline

import (
	"fmt"
	"slices"
	"testing"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

var (
	referredPage = sim.Request{Target: "/pricing", Referer: "https://search.example/", Bytes: 24_000}
	poll         = sim.Request{Target: "/v1/inbox", Bytes: 300}
)

func TestHammeringThroughChallengesBans(t *testing.T) {
	for _, perSecond := range []float64{5, 200} {
		eachGate(t, func(t *testing.T, g *gateLoop) {
			w := world(1, sim.Readers)
			bot := w.Bot()
			repeat(w, bot, sim.Onset, sim.Onset+90, perSecond, referredPage)
			g.run(w)
			g.expectBan(t, bot.Addr, "gate.hammer", second(w, sim.Onset+30+200/perSecond))
			g.expect(t, "readers", honest, schemas.Allow, schemas.Allow)
		})
	}
}

func TestGateDetectorCanBeShadowed(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Readers)
		repeat(w, w.Bot(), sim.Onset, sim.Onset+90, 10, referredPage)
		g.run(w)
		g.expect(t, "the bot", abusive, schemas.Challenge, schemas.Challenge)
		if len(g.ofKind(schemas.AuditShadow)) == 0 {
			t.Error("nothing was recorded")
		}
	}, func(c *config.Config) { c.Detectors.Gate.Mode = config.Shadow })
}

func TestNotSolvingIsNoOffence(t *testing.T) {
	for name, test := range map[string]struct {
		habit habit
		send  func(*sim.World, sim.Client)
	}{
		"a held reload key": {send: func(w *sim.World, c sim.Client) { repeat(w, c, sim.Onset, sim.Onset+10, 30, referredPage) }},
		"a restored session": {send: func(w *sim.World, c sim.Client) {
			for range 100 {
				c.Send(sim.Onset+3*w.Float64(), sim.Request{Target: "/" + w.Word()})
			}
		}},
		"tabs that refresh themselves": {send: func(w *sim.World, c sim.Client) {
			for range 6 {
				page := "/" + w.Word()
				for at := range w.Beats(sim.Onset, 3600, 5, 0) {
					c.Send(at, sim.Request{Target: fmt.Sprint(page, "?t=", int(at))})
				}
			}
		}},
		"a polite crawler": {send: func(w *sim.World, c sim.Client) {
			for at := range w.Beats(sim.Onset, 4000, 1, 0) {
				c.As("Archiver/2.0").Send(at, sim.Request{Target: "/" + w.Word()})
			}
		}},
		"frames in a foreign page": {habit{induced: true}, func(w *sim.World, c sim.Client) {
			for at := range w.Arrivals(sim.Onset, sim.End, 20) {
				c.Send(at, sim.Request{Target: "/" + w.Word(), Referer: "https://evil.example/"})
			}
		}},
		"images in a page that hides its referer": {habit{induced: true, noPuzzle: true}, func(w *sim.World, c sim.Client) {
			repeat(w, c, sim.Onset, sim.Onset+150, 200, sim.Request{Target: "/pricing"})
		}},
		"a sync client that ignores 429": {habit{noPuzzle: true}, func(w *sim.World, c sim.Client) {
			repeat(w, c.As("rclone/v1.68.0"), sim.Onset, sim.End, 20, poll)
		}},
		"the site's own script in a loop": {habit{noPuzzle: true}, func(w *sim.World, c sim.Client) {
			c.Open(sim.Onset-60, "/")
			repeat(w, c, sim.Onset, sim.Onset+200, 100, sim.Request{Target: "/v1/inbox", Referer: sim.Origin + "/"})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			eachGate(t, func(t *testing.T, g *gateLoop) {
				w := world(1, sim.Readers)
				c := w.Person()
				provoke(w, c)
				test.send(w, c)
				g.habits = all(test.habit)
				g.run(w)
				g.expect(t, "the client", after(w, sim.Onset, from(c.Addr.String())), schemas.Challenge, schemas.Challenge)
			})
		})
	}
}

func TestThrottledFloodBans(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Apps)
		bot := w.Bot().As("okhttp/4.12.0")
		repeat(w, bot, sim.Onset, sim.Onset+200, 50, poll)
		g.habits = all(habit{noPuzzle: true})
		g.run(w)
		g.expectBan(t, bot.Addr, "gate.flood", second(w, sim.Onset+70))
	})
}

func TestChallengeOutlastsAbuseButNotPolling(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Readers)
		guesser, poller := w.Bot().As("python-requests/2.32.3"), w.Person()
		repeat(w, guesser, sim.Onset, 3*3600, 2, failedLogin)
		provoke(w, poller)
		repeat(w, poller, sim.Onset, 3*3600, 1, sim.Request{Target: "/v1/inbox", Status: 304})
		g.habits = all(habit{noPuzzle: true})
		g.run(w)
		if through := g.count(after(w, sim.Onset+30, abusive), schemas.GateAllowed); through > 0 {
			t.Errorf("%d guesses got through", through)
			g.log(t)
		}
		g.expect(t, "the poller after its hour", after(w, sim.Onset+3600, from(poller.Addr.String())), schemas.Allow, schemas.Allow)
	})
}

func TestQuotaRefusalsLimitAndDoNotRenewThemselves(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Apps)
		over, brushing := w.Person().As("Poller/1"), w.Person().As("Poller/1")
		repeat(w, over, sim.Onset, 3600, 1, poll)
		repeat(w, brushing, sim.Onset, sim.Onset+8, 1, poll)
		g.overQuota = func(h *sim.Hit) bool {
			// After its first minute the poller is within the quota, though not within the half that a limit leaves.
			return h.Agent == over.Agent && (h.Time.Before(second(w, sim.Onset+60)) || len(g.InForce(h.Time)) > 0)
		}
		g.run(w)
		limits := g.decisions()
		if len(limits) != 1 || limits[0].Rule != "gate.quota" || limits[0].Action != schemas.Limit || limits[0].Subject != schemas.AddressSubject(over.Addr) {
			t.Error("want one limit on the poller")
			g.log(t)
		}
	})
}

func TestReport06And09RefusedClientsAreOnlyLimited(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Readers, sim.Office)
		client := w.Person().As("rclone/v1.68.0")
		client.User = "alice"
		for at := range w.Beats(sim.Onset, sim.End, 0.05, 0) {
			client.Send(at, sim.Request{Target: "/dav/" + w.Word() + ".odt", Bytes: 60_000}).Authenticated = true
		}
		// Everyone else meets a quota too, which the office exceeds as a whole.
		g.overQuota = func(h *sim.Hit) bool {
			return h.User != "" && w.IntN(4) > 0 || w.IntN(8) == 0 && h.Time.After(second(w, 300))
		}
		g.run(w)
		g.expect(t, "the sync client", from(client.Addr.String()), schemas.Limit, schemas.Limit)
		g.expect(t, "the others", func(h *sim.Hit) bool { return h.User == "" }, schemas.Allow, schemas.Allow)
		if limits := g.by("gate.quota"); len(limits) == 0 || limits[0].Subject != subject("user:alice") {
			t.Errorf("want a limit on the user, got %v", limits)
		}
	})
}

func TestPardonClearsTheGatesEvidence(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1)
		c := w.Person()
		provoke(w, c)
		repeat(w, c, sim.Onset, sim.Onset+60, 10, referredPage)
		g.run(w)
		g.expectBan(t, c.Addr, "gate.hammer", second(w, sim.Onset+60))
		if _, err := g.Pardon(actions.Order{Subject: schemas.AddressSubject(c.Addr), At: g.Now(), Author: "ops"}); err != nil {
			t.Fatal(err)
		}
		later := world(1)
		provoke(later, later.Person().From(c.Addr.String()))
		for i, hits := 0, later.Hits(); i < len(hits); i++ {
			hits[i].Time = second(w, sim.Onset+65)
		}
		g.run(later)
		g.expect(t, "the pardoned client", after(w, sim.Onset+61, everyone), schemas.Allow, schemas.Challenge)
	})
}

func TestCampaignMembersThatHammerAreBannedWithinTheBudget(t *testing.T) {
	eachGate(t, func(t *testing.T, g *gateLoop) {
		w := world(1, sim.Readers, sim.Residential)
		hammers := map[schemas.Subject]bool{}
		for range 8 {
			bot := w.Bot()
			hammers[schemas.AddressSubject(bot.Addr)] = true
			for at := range w.Arrivals(sim.Onset+120, sim.End, 1) {
				bot.Send(at, sim.Request{Target: fmt.Sprintf("/compare/%010x", w.Uint64()>>24), Bytes: 60_000})
			}
		}
		g.run(w)
		banned := 0
		for _, d := range g.decisions() {
			if d.Action == schemas.Ban {
				if banned++; !hammers[d.Subject] {
					t.Errorf("%s was banned by %s", d.Subject, d.Rule)
				}
			}
		}
		if banned != 5 || g.Stats().Refusals["ban_budget"] == 0 || g.stopped() < 0.9 {
			t.Errorf("%d bans, %.2f stopped, refusals %v", banned, g.stopped(), g.Stats().Refusals)
		}
	}, func(c *config.Config) { c.Ladder.BanBudget = 5 })
}

func TestNotesCountNoRequests(t *testing.T) {
	tr, w := newTrial(), world(1)
	c := w.Bot()
	for range 5000 {
		e := c.Send(0, referredPage)
		e.Gate, e.Note = schemas.GateBanned, true
	}
	c.Send(1, referredPage)
	tr.feed(w.Hits()).finish()
	if activity := tr.Activity(schemas.AddressSubject(c.Addr)); tr.Stats().Events != 1 || activity[0].Requests != 1 || len(tr.entries) > 0 {
		t.Errorf("%d events, activity %+v, entries %v", tr.Stats().Events, activity, tr.entries)
	}
}

func TestStalledRequestsFeedTheSlowRule(t *testing.T) {
	w := world(1, sim.Readers)
	bot := w.Bot().As("")
	for at := range w.Arrivals(sim.Onset, sim.Onset+60, 3) {
		e := bot.Send(at, sim.Request{})
		e.Method, e.Status, e.Gate, e.Refused = "", 0, schemas.GateStalled, true
	}
	decisions := replay(w).decisions()
	if !slices.ContainsFunc(decisions, func(d schemas.Decision) bool { return d.Rule == "slow.stall" && d.Action == schemas.Ban }) {
		t.Errorf("got %v", decisions)
	}
}

func TestLimitsCarryARateAboveTheSitesOwn(t *testing.T) {
	busyApps := func(w *sim.World) {
		for range 40 {
			app := w.Person().As("okhttp/4.12.0")
			for at := range w.Arrivals(600, sim.Onset+30, 2) {
				app.Send(at, sim.Request{Target: "/v1/" + w.Word(), Bytes: 300})
			}
		}
	}
	for name, test := range map[string]struct {
		site        func(*sim.World)
		least, most float64
	}{
		"no model": {func(*sim.World) {}, 300, 300}, "readers": {sim.Readers, 120, 120}, "busy apps": {busyApps, 2 * 120, 5 * 120},
	} {
		w := world(1, test.site)
		scan(w, w.Bot(), sim.Onset, 30)
		// Where only limits are enforced, harder findings become limits too.
		decisions := replay(w, func(c *config.Config) { c.Enforce = "limit" }).decisions()
		if len(decisions) < 2 {
			t.Errorf("%s: got %v", name, decisions)
		}
		for _, d := range decisions {
			if limit := d.Action == schemas.Limit; limit && (d.PerMinute < test.least || d.PerMinute > test.most) || !limit && d.PerMinute != 0 {
				t.Errorf("%s: a %s by %s allows %v a minute", name, d.Action, d.Rule, d.PerMinute)
			}
		}
	}
}
