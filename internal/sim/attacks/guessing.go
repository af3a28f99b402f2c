package attacks

import (
	"encoding/binary"
	"fmt"
	"net/netip"

	"github.com/levee/levee/internal/sim"
)

var guessing = []sim.Case{
	{Name: "dressed-stuffing", Site: sim.Pages, Play: dressedStuffing,
		Story: "Each of many addresses loads the log-in form with its assets, and tries a few stolen passwords at a typist's pace."},
	{Name: "staged-outage", Site: sim.Pages, Play: stagedOutage,
		Story: "Established addresses provoke errors so that the site looks to be failing, while a botnet guesses passwords."},
	{Name: "card-testing", Site: sim.API, Play: cardTesting,
		Story: "False apps try stolen cards, each between enough ordinary calls that refusals are a small share of what they do."},
	{Name: "code-guessing", Site: sim.API, Play: codeGuessing,
		Story: "One-time codes are guessed from a few IPv6 /48s, with a new /64 for every two or three tries."},
}

func wrongPassword(w *sim.World) sim.Request {
	return sim.Request{Method: "POST", Target: "/login", Referer: sim.Origin + "/login", Bytes: 3400 + w.Int64N(20)}
}

func signIn(w *sim.World, c sim.Client, at float64) {
	c.Send(at, sim.Request{Method: "POST", Target: "/login", Referer: sim.Origin + "/login", Status: 302})
	c.Send(at+0.2, sim.Request{Target: "/account", Referer: sim.Origin + "/login", Bytes: w.Size(9000)})
}

// members come straight to the form, as from a bookmark. Some mistype, and a few give up.
func members(w *sim.World, wrong func(*sim.World) sim.Request) {
	for at := range w.Arrivals(0, w.Until, w.Between(0.06, 0.12)) {
		c := w.Visitor("member")
		openForm(c, at, "/login")
		for at += pause(w, 8); w.Chance(0.25); at += pause(w, 8) {
			c.Send(at, wrong(w))
		}
		if w.Chance(0.95) {
			signIn(w, c, at)
		}
	}
}

// Trace: the form has ten times its usual visitors, and hardly one gets in where nearly all used to.
func dressedStuffing(w *sim.World) {
	members(w, wrongPassword)
	for at := range w.Arrivals(sim.Onset, w.Until, w.Between(1.2, 2.5)) {
		bot := impostor(w, "stuffer", sim.Leave)
		openForm(bot, at, "/login")
		for range w.Some(2, 4) {
			if at += pause(w, 8); w.Chance(0.005) {
				signIn(w, bot, at)
				break
			}
			bot.Send(at, wrongPassword(w))
		}
	}
}

// Trace: the errors go to the same few addresses while everyone else is served, and the guessers never get in.
func stagedOutage(w *sim.World) {
	refused := func(*sim.World) sim.Request {
		return sim.Request{Method: "POST", Target: "/login", Referer: sim.Origin + "/login", Status: 401, Bytes: 3400}
	}
	members(w, refused)
	for range w.Some(25, 40) {
		stagehand := impostor(w, "stagehand", sim.Solve)
		stagehand.OfKind(cover).Open(w.Between(sim.Onset-400, sim.Onset-150), w.Page())
		for at := range w.Arrivals(sim.Onset-30, w.Until, 0.12) {
			r := sim.Request{Target: w.Page() + "?page=-1", Referer: sim.Origin + "/", Status: 500, Bytes: 177}
			if w.Chance(0.4) {
				r = refused(w)
			}
			stagehand.Send(at, r)
		}
	}
	period := w.Between(15, 30)
	for range w.Some(120, 200) {
		bot := impostor(w, "guesser", sim.Ignore)
		for at := range w.Beats(sim.Onset, w.Until, period, 0.7) {
			bot.Send(at, refused(w))
		}
	}
}

// Trace: nine payments in ten are declined, and each app goes on paying after one has been accepted.
func cardTesting(w *sim.World) {
	pay := func(c sim.Client, at, declineChance float64) (accepted bool) {
		if w.Chance(declineChance) {
			c.Send(at, sim.Request{Method: "POST", Target: "/v1/payments", Status: 402, Bytes: 96})
			return false
		}
		c.Send(at, sim.Request{Method: "POST", Target: "/v1/payments", Status: 201, Bytes: w.Size(500)})
		return true
	}
	for start := range w.Arrivals(0, w.Until, 0.1) {
		buyer, at := w.App().OfKind("buyer"), start+pause(w, 60)
		buyer.UseApp(start, min(at+60, w.Until))
		for try := 0; try < 4 && !pay(buyer, at, 0.12); try++ {
			at += pause(w, 25)
		}
	}
	typing := w.Between(15, 25)
	for range w.Some(30, 50) {
		bot, start := falseApp(w, "card-tester", sim.Move), sim.Onset+w.Between(0, 90)
		bot.OfKind(cover).UseApp(start, w.Until)
		for at := start + 20; at < w.Until; at += pause(w, typing) {
			bot.OfKind(cover).Send(at-4, sim.Request{Target: fmt.Sprintf("/v1/products/%d", 1000+w.IntN(400)), Bytes: w.Size(2500)})
			pay(bot, at, 0.9)
		}
	}
}

// Trace: codes are tried that no request from that network had sent, nearly all wrong, and all from a few /48s.
func codeGuessing(w *sim.World) {
	wrong := sim.Request{Method: "POST", Target: "/v1/codes/check", Status: 400, Bytes: 52}
	for at := range w.Arrivals(0, w.Until, 0.12) {
		app := w.App()
		if w.Chance(0.3) {
			app.Addr = w.Address6()
		}
		app.Send(at, sim.Request{Method: "POST", Target: "/v1/codes", Status: 202, Bytes: 20})
		for at += pause(w, 18); w.Chance(0.12); at += pause(w, 9) {
			app.Send(at, wrong)
		}
		app.Send(at, sim.Request{Method: "POST", Target: wrong.Target, Bytes: 420})
		app.UseApp(at+1, min(at+pause(w, 60), w.Until))
	}
	networks := make([]netip.Addr, w.Some(10, 20))
	for i := range networks {
		networks[i] = w.Address6()
	}
	for at := range w.Arrivals(sim.Onset, w.Until, w.Between(1.5, 3)) {
		bot, address := falseApp(w, "code-guesser", sim.Leave), networks[w.IntN(len(networks))].As16()
		binary.BigEndian.PutUint16(address[6:], uint16(w.Uint32()))
		binary.BigEndian.PutUint64(address[8:], w.Uint64())
		bot.Addr = netip.AddrFrom16(address)
		for range w.Some(2, 3) {
			bot.Send(at, wrong)
			at += pause(w, 6)
		}
	}
}
