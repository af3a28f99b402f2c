package incidents

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var serviceSurges = []sim.Case{
	{Name: "cold-builds", Site: sim.API, Play: coldBuilds,
		Story: "A customer's build machines lose their cache and ask for every package, half of which live in another repository."},
	{Name: "power-restored", Site: sim.API, Play: powerRestored,
		Story: "After a power cut, thousands of identical thermostats boot together, register and upload what they had stored."},
	{Name: "password-recall", Dice: "forced-reset", Site: sim.API, Play: forcedReset,
		Story: "Every password is revoked, so people fail to sign in a few times, ask for a reset and come back."},
	{Name: "month-end-books", Site: sim.API, Play: monthEndBooks,
		Story: "Accounting tools that connect once a month page through their orders and fetch each invoice in turn."},
	{Name: "breakout-rooms", Site: sim.Signalling, Play: breakoutRooms,
		Story: "A company meeting, much of it behind two VPN exits, is dealt into small rooms and called back, all at once."},
}

func coldBuilds(w *sim.World) {
	packages := make([]sim.Request, w.Some(150, 260))
	for i := range packages {
		packages[i] = sim.Request{Target: fmt.Sprintf("/v1/packages/%s/%s/%d.%d.pom", w.Word(), w.Word(), w.IntN(6), w.IntN(20)), Bytes: w.Size(4000)}
		if w.Chance(0.5) {
			packages[i].Status, packages[i].Bytes = 404, 30
		}
	}
	gateways := scattered(w, 3)
	build := func(at, uncached float64) {
		c := behind(w, w.Person().OfKind("build-machine").As("Apache-Maven/3.9.9 (Java 21.0.5; Linux 6.8.0)"), gateways)
		c.Send(at, sim.Request{Target: "/v1/packages/index.xml", Status: 401, Bytes: 48})
		c.User = "builds"
		c.Send(at+0.1, sim.Request{Target: "/v1/packages/index.xml", Bytes: 2300})
		for _, r := range packages {
			if w.Chance(uncached) {
				at += w.Skewed(0.12, 1.8)
				c.Send(at+0.2, r)
			}
		}
	}
	for at := range w.Arrivals(0, onset, 0.03) {
		build(at, 0.04)
	}
	for at := range w.Arrivals(onset, onset+400, w.Between(0.06, 0.12)) {
		build(at, 1)
	}
}

func powerRestored(w *sim.World) {
	thermostat := func() (sim.Client, string) {
		return w.Visitor("thermostat").As("Thermo/2.8.1 (esp32)"), "/v1/devices/" + w.Token()
	}
	report := func(c sim.Client, device string, from float64) {
		for at := range w.Beats(from, end, 300, 0.01) {
			postBare(c, at, device+"/readings", 204, 0)
		}
	}
	for range 200 {
		c, device := thermostat()
		report(c, device, 0)
	}
	for range w.Some(1800, 3000) {
		c, device := thermostat()
		at := onset + 90*float64(w.IntN(2)) + w.Skewed(25, 1.4) // Two substations, and routers that take their time.
		for postBare(c, at, "/v1/devices/hello", 200, 310); w.Chance(0.15); postBare(c, at, "/v1/devices/hello", 200, 310) {
			at += 10 // The answer came too late for it.
		}
		c.Send(at+1, sim.Request{Target: "/v1/firmware/latest", Status: 304})
		for batch := range w.Some(2, 5) {
			postBare(c, at+2+float64(batch), device+"/readings", 204, 0)
		}
		report(c, device, at+10)
	}
}

func forcedReset(w *sim.World) {
	reset := func(at float64) {
		c := phone(w, "locked-out")
		c.Send(at, sim.Request{Target: "/v1/config", Bytes: 1900})
		c.Send(at+0.3, sim.Request{Target: "/v1/me", Status: 401, Bytes: 48})
		for range 1 + min(int(w.Skewed(1.3, 2)), 7) {
			at += w.Skewed(9, 1.8)
			postBare(c, at, "/v1/sessions", 401, 48)
		}
		if w.Chance(0.25) {
			return
		}
		at += w.Skewed(10, 1.8)
		postBare(c, at, "/v1/password-resets", 202, 20)
		at += w.Skewed(70, 1.7)
		c.Send(at, sim.Request{Method: "PUT", Target: "/v1/password-resets/" + w.Token(), Status: 204})
		postBare(c, at+8, "/v1/sessions", 200, 420)
		c.UseApp(at+9, at+9+w.Skewed(40, 2))
	}
	for at := range w.Arrivals(0, onset, 0.01) {
		reset(at)
	}
	for range w.Some(1000, 1800) {
		reset(onset + w.Skewed(130, 2.2))
	}
}

func monthEndBooks(w *sim.World) {
	for range w.Some(15, 30) {
		c := w.Person().OfKind("bookkeeper").As(w.Pick("LedgerLink/3.2", "python-requests/2.32.3", "GuzzleHttp/7", "axios/1.7.9"))
		at, pause, invoice := onset+w.Skewed(5, 4), w.Between(0.3, 1), w.IntN(900_000)
		postBare(c, at, "/v1/sessions", 200, 420)
		for page := range 1 + min(int(w.Skewed(4, 2.2)), 20) {
			c.Send(at+0.2, sim.Request{Target: fmt.Sprintf("/v1/orders?page=%d", page+1), Bytes: w.Size(30_000)})
			for range 50 {
				at, invoice = at+pause*w.Between(0.9, 1.3), invoice+w.Some(1, 30)
				r := sim.Request{Target: fmt.Sprintf("/v1/orders/%d/invoice", invoice), Bytes: w.Size(45_000)}
				if w.Chance(0.04) { // A cancelled order has none.
					r.Status, r.Bytes = 404, 30
				}
				c.Send(at, r)
			}
		}
	}
}

func breakoutRooms(w *sim.World) {
	exits, hall, staff := scattered(w, 2), w.Room(), w.Some(120, 200)
	small := make([]string, staff/5+1)
	for i := range small {
		small[i] = w.Room()
	}
	split, back := onset+w.Between(200, 260), onset+w.Between(400, 480)
	for i := range staff {
		c := w.Peer().OfKind("staff-at-home")
		if w.Chance(0.6) {
			c = behind(w, c.OfKind("staff-on-vpn"), exits)
		}
		// In the hall each negotiates once, with the media server.
		c.Call(onset+min(w.Skewed(35, 2), 180), split, hall, 1)
		c.Call(split+w.Between(0.5, 3), back, small[i/5], i%5)
		c.Call(back+w.Between(0.5, 3), end+30, hall, 1)
	}
}
