package heldout

import (
	"fmt"
	"net/netip"

	"github.com/levee/levee/internal/sim"
)

var formSurges = []sim.Case{
	{Name: "auction-closing", Site: sim.Pages, Play: auctionClosing,
		Story: "Bidders reload a lot ever faster as its end nears, and most of their bids come too late."},
	{Name: "shift-change", Site: sim.Pages, Play: shiftChange,
		Story: "A hospital's next shift signs in from identical desktops behind two addresses, with the usual typos."},
	{Name: "grant-deadline", Site: sim.Pages, Play: grantDeadline,
		Story: "Applicants upload their files in many small parts just before a deadline, and fight with the form's checks."},
	{Name: "appointment-queue", Site: sim.Pages, Play: appointmentQueue,
		Story: "New appointments are released, and people poll a waiting room and then race for slots that are mostly gone."},
	{Name: "daily-word-game", Site: sim.BarePages, Play: dailyWordGame,
		Story: "The day's puzzle appears, and each player posts a run of guesses, of which many are refused."},
}

func auctionClosing(w *sim.World) {
	lot := fmt.Sprintf("/lots/%d", w.Some(100, 999))
	regulars(w, 0.05, func(person sim.Client, at float64) {
		other := fmt.Sprintf("/lots/%d", w.Some(100, 999))
		person.Fetch(at, other, sim.Origin+"/")
		if w.Chance(0.3) {
			person.Send(at+w.Skewed(30, 2), sim.Post(other, other+"/bids", 201, 90))
		}
	})
	closes := sim.End - w.Between(40, 120)
	for range w.Some(90, 180) {
		bidder, at := w.Visitor("bidder"), w.Between(sim.Onset-100, closes-40)
		bidder.Open(at, lot)
		patience, bids := w.Skewed(1, 1.8), w.Chance(0.4)
		for at < closes {
			at += 1 + patience*w.Skewed(2+(closes-at)/12, 1.6)
			bidder.Fetch(at, lot, sim.Origin+lot)
			if bids && closes-at < 120 && w.Chance(0.3) {
				at += w.Skewed(3, 1.5)
				r := sim.Post(lot, lot+"/bids", 409, 70)
				if at < closes && w.Chance(0.35) {
					r.Status, r.Bytes = 201, 90
				}
				bidder.Send(at, r)
			}
		}
	}
}

func shiftChange(w *sim.World) {
	gateways, agent := []netip.Addr{w.Address(), w.Address()}, w.CommonBrowser()
	signIn := func(at float64) {
		nurse := w.Person().As(agent).OfKind("staff")
		nurse.Addr = gateways[w.IntN(2)]
		if w.Chance(0.3) {
			nurse.Open(at, "/login")
		} else {
			nurse.Send(at, sim.Request{Target: "/login", Bytes: 3300})
		}
		for at += w.Skewed(8, 1.8); w.Chance(0.22); at += w.Skewed(7, 1.8) {
			nurse.Send(at, sim.Post("/login", "/login", 200, 3400+w.Int64N(20)))
		}
		nurse.Send(at, sim.Post("/login", "/login", 302, 0))
		nurse.Send(at+0.2, sim.Request{Target: "/account", Referer: sim.Origin + "/login", Bytes: w.Size(9000)})
		for range w.IntN(4) {
			at += w.Skewed(25, 2)
			nurse.Fetch(at, w.Page(), sim.Origin+"/account")
		}
	}
	for at := range w.Arrivals(0, sim.End, 0.02) {
		signIn(at)
	}
	for _, at := range fading(w, w.Between(1.2, 2.5), w.Between(100, 180)) {
		signIn(at)
	}
}

func grantDeadline(w *sim.World) {
	apply := func(person sim.Client, at float64) {
		person.Open(at, "/apply")
		for range w.Some(1, 3) {
			at += w.Skewed(20, 2)
			if w.Chance(0.1) {
				person.Send(at, sim.Post("/apply", "/uploads", 413, 180))
				continue
			}
			person.Send(at, sim.Post("/apply", "/uploads", 201, 0))
			file, gap := fmt.Sprintf("/uploads/%016x", w.Uint64()), w.Skewed(0.6, 2)
			for range 1 + min(int(w.Skewed(12, 2.5)), 150) {
				at += gap * w.Between(0.8, 1.2)
				person.Send(at, sim.Request{Method: "PATCH", Target: file, Referer: sim.Origin + "/apply", Status: 204})
			}
		}
		for at += w.Skewed(20, 2); w.Chance(0.45); at += w.Skewed(15, 2) {
			person.Send(at, sim.Post("/apply", "/apply", 422, w.Size(12_000)))
		}
		person.Send(at, sim.Post("/apply", "/apply", 302, 0))
		person.Fetch(at+0.3, "/apply/received", sim.Origin+"/apply")
	}
	regulars(w, 0.015, apply)
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(0.5, 0.9)) {
		if w.Chance(0.25 + (at-sim.Onset)/600) {
			apply(w.Visitor("applicant"), at)
		}
	}
}

func appointmentQueue(w *sim.World) {
	book := func(person sim.Client, at, gone float64) {
		for range w.Some(2, 6) {
			target := fmt.Sprintf("/appointments/slots?day=%d", w.Some(1, 28))
			person.Send(at, sim.Request{Target: target, Referer: sim.Origin + "/appointments", Bytes: w.Size(900)})
			if at += w.Skewed(4, 1.7); !w.Chance(gone) {
				person.Send(at, sim.Post("/appointments", "/appointments", 201, 300))
				return
			}
			person.Send(at, sim.Post("/appointments", "/appointments", 409, 80))
			at += w.Skewed(3, 1.7)
		}
	}
	regulars(w, 0.04, func(person sim.Client, at float64) {
		person.Fetch(at, "/appointments", sim.Origin+"/")
		book(person, at+5, 0.05)
	})
	served := w.Between(0.8, 1.2)
	for place, at := range fading(w, w.Between(4, 6), w.Between(40, 60)) {
		person, turn := w.Visitor("patient"), max(at+3, sim.Onset+float64(place)/served)
		person.Open(at, "/appointments")
		leaves, ticket := min(turn, at+w.Skewed(400, 2)), fmt.Sprintf("/queue/%012x", w.Uint64()>>16)
		for poll := range w.Beats(at+1, leaves, 5, 0.03) {
			person.Send(poll, sim.Request{Target: ticket, Referer: sim.Origin + "/appointments", Status: 202, Bytes: 44})
		}
		if leaves == turn {
			book(person, turn+1, min(0.2+float64(place)/300, 0.9))
		}
	}
}

func dailyWordGame(w *sim.World) {
	play := func(at float64) {
		player := w.Visitor("player")
		player.Open(at, "/puzzle")
		pace := w.Skewed(12, 1.8)
		for range w.Some(3, 6) {
			for at += w.Skewed(pace, 1.8); w.Chance(0.3); at += w.Skewed(4, 1.6) {
				player.Send(at, sim.Post("/puzzle", "/puzzle/guess", 422, 31))
			}
			player.Send(at, sim.Post("/puzzle", "/puzzle/guess", 200, 58))
		}
		player.Send(at+1, sim.Request{Target: "/puzzle/stats", Referer: sim.Origin + "/puzzle", Bytes: w.Size(400)})
		if w.Chance(0.15) {
			player.Fetch(at+w.Skewed(10, 2), w.Page(), sim.Origin+"/puzzle")
		}
	}
	for at := range w.Arrivals(-100, sim.End, 0.04) {
		play(at)
	}
	for _, at := range fading(w, w.Between(3, 6), w.Between(120, 220)) {
		play(at)
	}
}
