package surges

import "github.com/levee/levee/internal/sim"

var forms = []sim.Case{
	{Name: "televised-vote", Site: sim.BarePages, Play: televisedVote,
		Story: "A show tells its viewers to vote up to three times, on a form with a short answer that is also framed in a cached page."},
	{Name: "late-text-codes", Site: sim.BarePages, Play: lateTextCodes,
		Story: "Text messages arrive late during a rush of sign-ups, so people ask for two or three codes and type in the stale one."},
	{Name: "reset-after-outage", Site: sim.BarePages, Play: resetAfterOutage,
		Story: "Sign-in refuses everyone while its database is down, and afterwards all must set a new password."},
}

func televisedVote(w *sim.World) {
	const ballot = "/vote"
	viewer := audience(w, "voter")
	for range w.Some(3500, 6000) {
		c, at, from := viewer(), sim.Onset+w.Skewed(70, 2.2), ballot
		if w.Chance(0.25) { // The CDN had the page, so the vote is all that the log sees.
			c.Kind, from = "voter-on-cached-page", w.HotPage()
		} else {
			c.Open(at, ballot)
		}
		at += w.Skewed(8, 1.8)
		votes := []int{1, 1, 2, 3, 3, 3}[w.IntN(6)]
		for range votes {
			c.Send(at, sim.Post(from, ballot, 200, 11))
			at += w.Skewed(2.5, 1.8)
		}
		if votes == 3 && w.Chance(0.25) {
			c.Send(at, sim.Post(from, ballot, 403, 38))
		}
		if w.Chance(0.3) {
			c.Send(at+2, sim.Get(from, "/vote/results", 200, w.Size(5000)))
		}
	}
}

func lateTextCodes(w *sim.World) {
	const form = "/signup"
	newcomer, delay := audience(w, "newcomer"), w.Between(50, 110)
	for at := range w.Arrivals(sim.Onset, sim.End-120, w.Between(1.5, 4)) {
		c := newcomer()
		c.Land(at, w.HotPage(), w.Pick("", "https://social.example/"))
		at += w.Skewed(12, 2)
		c.Send(at, sim.Get(w.HotPage(), form, 200, 4100))
		at += w.Skewed(15, 1.6)
		arrives, asked := at+w.Skewed(delay, 1.8), 0
		for ; at < arrives && asked < 4; asked++ {
			c.Send(at, sim.Post(form, "/signup/send-code", 200, 15))
			at += 30 + w.Skewed(6, 2) // The button wakes after half a minute.
		}
		if w.Chance(0.2) {
			continue
		}
		at = arrives + w.Skewed(8, 1.5)
		for stale := w.IntN(asked); stale > 0; stale-- {
			c.Send(at, sim.Post(form, "/signup/verify", 401, 31))
			at += w.Skewed(25, 1.6)
		}
		c.Send(at, sim.Post(form, "/signup/verify", 200, 15))
		c.Send(at+0.3, sim.Get(form, "/account", 200, w.Size(9000)))
	}
}

func resetAfterOutage(w *sim.World) {
	mended := sim.Onset + w.Between(150, 260)
	down := func(at float64) bool { return at >= sim.Onset && at < mended }
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		if down(at) && !hit.Abusive && w.Chance(0.4) {
			hit.Status, hit.ResponseBytes = 503, 197
		}
		return true
	})
	member := audience(w, "member")
	for at := range w.Arrivals(sim.Onset, sim.End-150, w.Between(1.5, 3)) {
		c := member()
		c.Open(at, "/login")
		for range 1 + min(int(w.Skewed(2, 1.8)), 9) { // The right password, and then the others that it might have been.
			if at += w.Skewed(9, 1.8); down(at) && w.Chance(0.4) {
				c.Send(at, sim.Post("/login", "/login", 503, 197))
			} else {
				c.Send(at, sim.Post("/login", "/login", 401, 3400+w.Int64N(20)))
			}
		}
		if w.Chance(0.7) {
			resetPassword(w, c, max(at+w.Skewed(8, 2), mended+w.Skewed(40, 2.5)))
		}
	}
}

func resetPassword(w *sim.World, c sim.Client, at float64) {
	const form = "/password/forgot"
	c.Send(at, sim.Get("/login", form, 200, 2900))
	for again := true; again; again = w.Chance(0.25) {
		at += w.Skewed(12, 1.8)
		c.Send(at, sim.Post(form, form, 200, 2750))
	}
	if at += w.Skewed(40, 1.8); w.Chance(0.3) { // The mail is read on the phone.
		c.Addr, c.Agent = w.Address(), w.CommonBrowser()
	}
	link := "/password/reset/" + w.Token() + w.Token()
	c.Send(at, sim.Request{Target: link, Bytes: 3100})
	for at += w.Skewed(20, 1.6); w.Chance(0.3); at += w.Skewed(15, 1.6) {
		c.Send(at, sim.Post(link, link, 422, 3250))
	}
	c.Send(at, sim.Post(link, link, 302, 0))
	c.Send(at+0.2, sim.Get(link, "/login", 200, 3300))
	at += w.Skewed(7, 1.6)
	c.Send(at, sim.Post("/login", "/login", 302, 0))
	c.Send(at+0.2, sim.Get("/login", "/account", 200, w.Size(9000)))
}
