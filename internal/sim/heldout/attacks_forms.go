package heldout

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var formAttacks = []sim.Case{
	{Name: "publishing-rpc-guesses", Site: sim.Pages, Play: publishingGuesses,
		Story: "Hijacked hosts take turns to guess passwords at the remote publishing endpoint, which always answers 200."},
	{Name: "contact-form-pitches", Site: sim.Pages, Play: contactFormPitches,
		Story: "Spammers fetch the contact form for its token and send it within two seconds, again and again."},
	{Name: "taken-address-oracle", Site: sim.Pages, Play: takenAddressOracle,
		Story: "A pool of proxies opens the sign-up page once each, and then asks it who on a leaked list has an account."},
	{Name: "session-per-guess", Site: sim.Pages, Play: sessionPerGuess,
		Story: "A checker loads the sign-in form and tries a leaked password or two from each address, and nearly all fail."},
}

func publishingGuesses(w *sim.World) {
	for range 4 {
		author := w.Person().As("Quillpad/24.1 (Android 15)").OfKind("author")
		for start := range w.Beats(0, sim.End, w.Between(200, 500), 0.6) {
			for call := range w.Some(2, 6) {
				author.Send(start+float64(call), sim.Request{Method: "POST", Target: "/xmlrpc.php", Bytes: w.Size(3000)})
			}
		}
	}
	agent := w.Browser()
	for range w.Some(15, 35) {
		host, start := w.Bot().As(agent), w.Between(sim.Onset, sim.End-100)
		host.Send(start, sim.Request{Target: fmt.Sprintf("/?author=%d", w.Some(1, 3)), Status: 301})
		for at := range w.Beats(start+1, start+w.Skewed(110, 1.6), w.Between(1, 5), 0.25) {
			host.Send(at, sim.Request{Method: "POST", Target: "/xmlrpc.php", Bytes: 403})
		}
	}
}

func contactFormPitches(w *sim.World) {
	regulars(w, 0.03, func(person sim.Client, at float64) {
		person.Fetch(at, "/contact", sim.Origin+"/")
		if at += w.Skewed(70, 2); w.Chance(0.15) {
			person.Send(at, sim.Post("/contact", "/contact", 422, w.Size(8000)))
			at += w.Skewed(15, 2)
		}
		person.Send(at, sim.Post("/contact", "/contact", 302, 0))
		person.Fetch(at+0.3, "/contact/thanks", sim.Origin+"/contact")
	})
	for range w.Some(12, 28) {
		bot := w.Bot()
		for at := range w.Arrivals(sim.Onset+w.Between(0, 150), sim.End, 1/w.Between(15, 60)) {
			bot.Fetch(at, "/contact", sim.Origin+"/contact")
			r := sim.Post("/contact", "/contact", 302, 0)
			if w.Chance(0.25) {
				r.Status, r.Bytes = 422, w.Size(8000)
			}
			bot.Send(at+w.Between(0.4, 2), r)
		}
	}
}

func takenAddressOracle(w *sim.World) {
	ask := func(c sim.Client, at float64) {
		target := fmt.Sprintf("/signup/available?email=%s%%40%s.example", w.Word(), w.Pick("mail", "post", "inbox"))
		r := sim.Request{Target: target, Referer: sim.Origin + "/signup", Bytes: 18}
		if w.Chance(0.1) {
			r.Bytes = 19
		}
		c.Send(at, r)
	}
	regulars(w, 0.07, func(person sim.Client, at float64) {
		person.Fetch(at, "/signup", sim.Origin+"/")
		for range w.Some(1, 3) {
			at += w.Skewed(9, 2)
			ask(person, at)
		}
		if w.Chance(0.75) {
			person.Send(at+w.Skewed(20, 2), sim.Post("/signup", "/signup", 302, 0))
		}
	})
	period := w.Between(6, 14)
	for range w.Some(25, 50) {
		bot, start := disguised(w), sim.Onset+w.Between(0, 90)
		bot.Open(start, "/signup")
		for at := range w.Beats(start+2, sim.End, period, 0.7) {
			ask(bot, at)
		}
	}
}

func sessionPerGuess(w *sim.World) {
	agents := []string{w.CommonBrowser(), w.CommonBrowser(), w.CommonBrowser()}
	var exits []sim.Client
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(1.5, 3.5)) {
		if len(exits) == 0 || w.Chance(0.8) {
			exits = append(exits, w.Bot())
		} else { // The proxy service hands out an exit again.
			exits = append(exits, exits[w.IntN(len(exits))])
		}
		bot := exits[len(exits)-1].As(w.Pick(agents...))
		bot.Send(at, sim.Request{Target: "/login", Bytes: 3300})
		for range w.Some(1, 2) {
			at += w.Between(0.7, 2.5)
			if w.Chance(0.008) {
				bot.Send(at, sim.Post("/login", "/login", 302, 0))
				bot.Send(at+0.5, sim.Request{Target: "/account", Referer: sim.Origin + "/login", Bytes: w.Size(9000)})
				break
			}
			bot.Send(at, sim.Post("/login", "/login", 200, 3400+w.Int64N(20)))
		}
	}
}
