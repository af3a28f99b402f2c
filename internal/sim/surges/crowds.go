package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var crowds = []sim.Case{
	{Name: "ticket-sale", Site: sim.Pages, Play: ticketSale,
		Story: "Fans reload a page ever faster until a sale opens, and then try for seats that others have just taken."},
	{Name: "live-blog", Site: sim.Pages, Play: liveBlog,
		Story: "A live blog polls for entries with a timestamp in the query, or reloads itself, and its readers reload at each goal."},
	{Name: "exam-hall", Site: sim.Pages, Play: examHall,
		Story: "A hall of identical computers behind one address signs in at once, mistypes passwords, and saves answers as it goes."},
	{Name: "stadium-uploads", Site: sim.Pages, Play: stadiumUploads,
		Story: "At half time a crowd on a jammed network, behind a few addresses, sends photos that time out and are sent again."},
}

func ticketSale(w *sim.World) {
	fan, page := audience(w, "fan"), w.HotPage()
	opens := sim.Onset + w.Between(150, 240)
	for range w.Some(350, 550) {
		c, at := fan(), opens-min(w.Skewed(100, 2), opens-sim.Onset)
		pace := max(w.Skewed(5, 2), 1)
		if pace < 2 {
			c.Kind = "eager-fan"
		}
		if w.Chance(0.3) { // The assets are cached from the day of the announcement.
			c.Fetch(at, page, "")
		} else {
			c.Open(at, page)
		}
		for at < opens {
			wait := pace * w.Between(0.6, 1.6)
			if opens-at > 45 {
				wait = min(6*wait, opens-at-30)
			}
			at += wait
			c.Fetch(at, page, "")
		}
		buySeat(w, c, at+w.Skewed(3, 1.5), opens, page)
	}
}

func buySeat(w *sim.World, c sim.Client, at, opened float64, page string) {
	const seats = "/tickets/seats"
	c.Send(at, sim.Get(page, seats, 200, w.Size(18_000)))
	for range w.Some(3, 12) {
		at += w.Skewed(5, 1.6)
		if w.Chance(6 / (10 + at - opened)) {
			c.Send(at, sim.Post(seats, "/tickets/reserve", 302, 0))
			c.Send(at+0.3, sim.Get(seats, "/checkout", 200, w.Size(9000)))
			c.Send(at+w.Skewed(70, 1.5), sim.Post("/checkout", "/checkout", 302, 0))
			return
		}
		c.Send(at, sim.Post(seats, "/tickets/reserve", 409, 74))
	}
}

func liveBlog(w *sim.World) {
	reader, page := audience(w, "follower"), w.HotPage()
	period := w.Between(10, 20)
	goals := []float64{sim.Onset + w.Between(120, 280), sim.Onset + w.Between(320, 550)}
	for range w.Some(300, 480) {
		c, from := reader(), sim.Onset+w.Skewed(50, 2.5)
		to := min(from+w.Skewed(500, 2), sim.End)
		if w.Chance(0.2) {
			c.Kind = "self-reloading-tab"
			c.Open(from, page)
			for at := from + 30; at < to; at += w.Between(30.2, 31) {
				c.Send(at, sim.Get(page, page, 200, w.PageSize(page)))
			}
			continue
		}
		c.Land(from, page, w.Pick("", "https://search.example/", "https://social.example/"))
		for at := range w.Beats(from+1, to, period, 0.02) {
			millis := w.Start.UnixMilli() + int64(1000*at)
			c.Send(at, sim.Get(page, fmt.Sprintf("/live/entries?_=%d", millis), 200, w.Size(600)))
		}
		for _, at := range goals {
			for at > from && at < to && w.Chance(0.5) {
				at += w.Skewed(4, 1.8)
				c.Fetch(at, page, "")
			}
		}
	}
}

func examHall(w *sim.World) {
	hall, agent, saves := w.Address(), w.CommonBrowser(), w.Between(10, 20)
	for range w.Some(90, 240) {
		c, at := w.Person().As(agent).OfKind("student"), sim.Onset+w.Skewed(15, 1.8)
		c.Addr = hall
		c.Open(at, "/login")
		for at += w.Skewed(15, 1.5); w.Chance(0.35); at += w.Skewed(12, 1.5) { // The passwords are on slips of paper.
			c.Send(at, sim.Post("/login", "/login", 200, 3400+w.Int64N(20)))
		}
		c.Send(at, sim.Post("/login", "/login", 302, 0))
		c.Send(at+0.2, sim.Get("/login", "/exam", 200, 5200))
		for at < sim.Onset+120 { // The paper has not opened yet.
			at += w.Skewed(12, 2)
			c.Send(at, sim.Get("/login", "/exam", 200, 5200))
		}
		for save := range w.Beats(at, sim.End, saves, 0.02) {
			c.Send(save, sim.Post("/exam/attempt", "/exam/autosave", 200, 16))
		}
		for question := 1; at < sim.End; question++ {
			page := fmt.Sprintf("/exam/attempt?page=%d", question)
			c.Send(at+0.2, sim.Get("/exam/attempt", page, 200, w.Size(11_000)))
			at += w.Skewed(40, 1.8)
			c.Send(at, sim.Post(page, "/exam/answer", 303, 0))
		}
	}
}

func stadiumUploads(w *sim.World) {
	gateway, page, loss := pool(w, 2, w.Some(2, 8)), w.HotPage(), w.Between(0.3, 0.55)
	for at := range w.Arrivals(sim.Onset, sim.End-120, w.Between(1, 2.5)) {
		c := w.Person().As(w.CommonBrowser()).OfKind("spectator")
		c.Addr = gateway()
		if w.Chance(loss / 3) { // A connection whose request never arrived.
			c.As("").Send(at, sim.Request{Status: 408}).Method = ""
		}
		c.Fetch(at, page, "")
		for _, asset := range w.Assets(page) {
			if w.Chance(loss / 4) {
				asset.Status, asset.Bytes = 499, 0
			}
			c.Send(at+w.Skewed(3, 2), asset)
		}
		at += w.Skewed(25, 1.6)
		for photos, tries := w.IntN(4), 0; photos > 0 && tries < 6; tries++ {
			if w.Chance(loss) {
				at += w.Between(20, 65)
				c.Send(at, sim.Post(page, "/photos", []int{408, 408, 400, 499}[w.IntN(4)], 0))
				continue
			}
			at += w.Skewed(15, 1.8)
			c.Send(at, sim.Post(page, "/photos", 201, 90))
			photos--
		}
	}
}
