package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var deadEnds = []sim.Case{
	{Name: "forced-reset", Site: sim.Pages, Play: forcedReset,
		Story: "Every password has been voided, so a rush of members fail to log in until they think of asking for a new one."},
	{Name: "payments-down", Site: sim.API, Play: paymentsDown,
		Story: "The payment provider declines every card, and buyers try all that they have."},
	{Name: "sold-out", Site: sim.Pages, Play: soldOut,
		Story: "A scarce product sells out in a minute, and fans go on trying to add it while other goods sell as usual."},
	{Name: "broken-new-form", Site: sim.Pages, Play: brokenNewForm,
		Story: "A mail sends customers to a new form, which rejects whatever they enter."},
	{Name: "viral-petition", Site: sim.Pages, Play: viralPetition,
		Story: "A petition spreads, and people come straight to it, sign, some of them for the family too, and leave."},
	{Name: "texts-down", Site: sim.Pages, Play: textsDown,
		Story: "No text message gets through during a rush of sign-ups, so everyone asks for several codes and enters none."},
	{Name: "lost-archive", Site: sim.Pages, Play: lostArchive,
		Story: "An archive is deleted by mistake, and readers who come from lists of its entries try a few, find none and leave."},
}

// regulars use a form as they always have, between two times, and most go on to another page.
func regulars(w *sim.World, to float64, page string, submission sim.Request, next string) {
	regular := audience(w, "regular")
	for at := range w.Arrivals(0, to, 0.12) {
		c := regular()
		c.Open(at, page)
		at += w.Skewed(12, 1.8)
		c.Send(at, submission)
		if w.Chance(0.8) {
			c.Send(at+w.Skewed(12, 2), sim.Get(page, next, 200, w.Size(9000)))
		}
	}
}

// persist submits the same thing a few times, as people do, and gives the time at which they stop.
func persist(w *sim.World, c sim.Client, at, median float64, submission sim.Request) float64 {
	for range 1 + min(int(w.Skewed(median, 1.8)), 10) {
		at += w.Skewed(9, 1.8)
		c.Send(at, submission)
	}
	return at
}

func forcedReset(w *sim.World) {
	member := audience(w, "member")
	for at := range w.Arrivals(sim.Onset, sim.End-100, w.Between(1, 2)) {
		c := member()
		c.Send(at, sim.Request{Target: "/login", Bytes: 3300})
		c.LoadAssets(at, "/login")
		if at = persist(w, c, at, 1.5, sim.Post("/login", "/login", 200, 3400)); w.Chance(0.6) {
			resetPassword(w, c, at+w.Skewed(10, 2))
		}
	}
}

func paymentsDown(w *sim.World) {
	for start := range w.Arrivals(0, sim.End, 0.5) {
		buyer, at := w.App().OfKind("buyer"), start+w.Skewed(40, 1.8)
		if at < sim.Onset {
			buyer.Send(at, sim.Request{Method: "POST", Target: "/v1/payments", Status: 201, Bytes: 500})
		} else {
			at = persist(w, buyer, at, 4, sim.Request{Method: "POST", Target: "/v1/payments", Status: 402, Bytes: 96})
		}
		buyer.UseApp(start, min(at+10, sim.End))
	}
}

func soldOut(w *sim.World) {
	const page = "/shop/limited"
	added, fan := sim.Post(page, "/shop/basket", 200, 90), audience(w, "fan")
	regulars(w, sim.End, "/shop/plain", added, "/shop/pay")
	for range w.Some(600, 1000) {
		c, at := fan(), sim.Onset+w.Skewed(120, 2)
		if c.Land(at, page, "https://social.example/"); at < sim.Onset+50 {
			c.Send(at+4, added)
			c.Send(at+8, sim.Get(page, "/shop/pay", 200, w.Size(9000)))
		} else {
			persist(w, c, at, 3, sim.Post(page, added.Target, 422, 70))
		}
	}
}

func brokenNewForm(w *sim.World) {
	const page = "/offer/claim"
	customer := audience(w, "customer")
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(0.8, 1.6)) {
		c := customer()
		c.Open(at, page)
		if at = persist(w, c, at+15, 1.5, sim.Post(page, page, 422, 4100)); w.Chance(0.1) {
			c.Send(at+w.Skewed(10, 2), sim.Get(page, "/contact", 200, w.Size(9000)))
		}
	}
}

func viralPetition(w *sim.World) {
	const page = "/petition"
	signature, signer := sim.Post(page, page, 200, 1500), audience(w, "signer")
	regulars(w, sim.End, page, signature, "/news")
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(3, 6)) {
		c := signer()
		c.Land(at, page, "https://social.example/")
		for again := true; again; again = w.Chance(0.2) {
			at += w.Skewed(25, 1.8)
			c.Send(at, signature)
		}
		if w.Chance(0.03) {
			c.Send(at+w.Skewed(10, 2), sim.Get(page, "/news", 200, w.Size(9000)))
		}
	}
}

func textsDown(w *sim.World) {
	const page = "/signup"
	send, newcomer := sim.Post(page, "/signup/send-code", 200, 15), audience(w, "newcomer")
	regulars(w, sim.Onset-30, page, send, "/signup/verify")
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(1, 2)) {
		c := newcomer()
		c.Open(at, page)
		for range w.Some(2, 5) {
			at += w.Skewed(30, 1.6)
			c.Send(at, send)
		}
	}
}

func lostArchive(w *sim.World) {
	reader := audience(w, "archive-reader")
	for at := range w.Arrivals(sim.Onset, sim.End-100, w.Between(1, 3)) {
		c, list := reader(), w.Pick("https://search.example/", "https://forum.example/")
		for range 1 + min(int(w.Skewed(2, 1.8)), 8) {
			c.Send(at, sim.Request{Target: fmt.Sprint("/archive/", 1000+w.IntN(9000)), Referer: list, Status: 404, Bytes: 1400})
			at += w.Skewed(7, 1.8)
		}
	}
}
