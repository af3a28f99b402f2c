package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

// repeaters are the honest twins of plain floods and crawls: many strangers who each do one thing.
var repeaters = []sim.Case{
	{Name: "score-pollers", Site: sim.API, Play: scorePollers,
		Story: "Widgets that the log has never seen poll one route every few seconds while a match lasts."},
	{Name: "overwhelmed-sale", Site: sim.BarePages, Play: overwhelmedSale,
		Story: "A sale's page falls over under its crowd, who keep reloading the error."},
	{Name: "thundering-herd", Site: sim.API, Play: thunderingHerd,
		Story: "A notification brings the API down, and each app retries its first call with a random wait."},
	{Name: "unlimited-votes", Site: sim.BarePages, Play: unlimitedVotes,
		Story: "Fans may vote as often as they like, and some do dozens of times."},
	{Name: "flaky-downloads", Site: sim.BarePages, Play: flakyDownloads,
		Story: "A crowd fetches a new release from a server that drops connections, and starts again."},
	{Name: "native-players", Site: sim.API, Play: nativePlayers,
		Story: "Hundreds of players that load no page follow a live stream's playlists and short segments."},
	{Name: "warm-course", Site: sim.Pages, Play: warmCourse,
		Story: "A class works through a course's short pages, a third of it with the assets cached from yesterday."},
	{Name: "ticket-links", Site: sim.BarePages, Play: ticketLinks,
		Story: "Thousands each open a ticket of their own that links nowhere, and a few look at it again."},
	{Name: "early-invoices", Site: sim.Pages, Play: earlyInvoices,
		Story: "Links are sent a little before their pages exist, so that at first everyone is told 404."},
}

func scorePollers(w *sim.World) {
	period, jitter := w.Between(2, 10), w.Between(0.02, 0.25)
	for range w.Some(100, 200) {
		c, from := w.App().OfKind("widget"), sim.Onset+w.Skewed(30, 2)
		for at := range w.Beats(from, from+200, period, jitter) {
			c.Send(at, sim.Request{Target: "/v1/scores", Bytes: w.Size(3000)})
		}
	}
}

func overwhelmedSale(w *sim.World) {
	fan, mended := audience(w, "fan"), sim.Onset+w.Between(120, 240)
	for at := range w.Arrivals(sim.Onset, mended, w.Between(3, 6)) {
		c, pace := fan(), w.Skewed(6, 1.8)
		for tries := w.Skewed(8, 2.5); at < mended && tries > 0; tries-- {
			c.Send(at, sim.Request{Target: "/sale", Status: 503, Bytes: 197})
			at += w.Skewed(pace, 1.8)
		}
		if at >= mended {
			c.Open(at, "/sale")
		}
	}
}

func thunderingHerd(w *sim.World) {
	mended := sim.Onset + w.Between(80, 140)
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		if at >= sim.Onset+3 && at < mended {
			hit.Status, hit.ResponseBytes = 503, 197
		}
		return true
	})
	for at := range w.Arrivals(sim.Onset, sim.Onset+60, w.Between(3, 6)) {
		c := w.App()
		for ; at < mended; at += w.Between(0.5, 6) {
			c.Send(at, sim.Request{Target: "/v1/config", Status: 503, Bytes: 197})
		}
		c.UseApp(at, at+30)
	}
}

func unlimitedVotes(w *sim.World) {
	fan := audience(w, "voter")
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, w.Between(2, 4)) {
		c, pace := fan(), w.Skewed(2.5, 1.5)
		if w.Chance(0.7) {
			c.Open(at, "/vote")
		}
		for range min(1+int(w.Skewed(6, 2.5)), 100) {
			at += w.Skewed(pace, 1.7)
			c.Send(at, sim.Post("/vote", "/vote", 200, 11))
		}
	}
}

func flakyDownloads(w *sim.World) {
	user := audience(w, "downloader")
	for at := range w.Arrivals(sim.Onset, sim.Onset+400, w.Between(3, 6)) {
		c := user()
		for ; w.Chance(0.55); at += w.Skewed(15, 2) {
			c.Send(at, sim.Request{Target: "/releases/latest.zip", Bytes: w.Int64N(80e6)})
		}
		c.Send(at, sim.Request{Target: "/releases/latest.zip", Bytes: 80e6})
	}
}

func nativePlayers(w *sim.World) {
	for range w.Some(60, 90) {
		c, from := w.Person().As("ExoPlayerLib/2.19.1").OfKind("player"), sim.Onset+w.Skewed(20, 2)
		for _, track := range []string{"audio", "video"} {
			for at := range w.Beats(from, from+90, 2, 0.3) {
				c.Send(at, sim.Request{Target: "/live/" + track + ".m3u8", Bytes: 600})
				c.Send(at+0.2, sim.Request{Target: fmt.Sprintf("/live/%s/%d.m4s", track, int(at/2)), Bytes: w.Size(400_000)})
			}
		}
	}
}

func warmCourse(w *sim.World) {
	student := audience(w, "student")
	for range w.Some(200, 400) {
		c, at, pace := student(), sim.Onset+w.Skewed(30, 2), w.Skewed(8, 1.4)
		if w.Chance(0.65) {
			c.Open(at, "/course/1")
		}
		for step := range w.Some(15, 30) {
			at += w.Skewed(pace, 1.7)
			c.Send(at, sim.Get("/course/1", fmt.Sprintf("/course/%d", step+2), 200, w.Size(9000)))
		}
	}
}

func ticketLinks(w *sim.World) {
	holder := audience(w, "ticket-holder")
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, w.Between(8, 20)) {
		c, link := holder(), "/tickets/"+w.Token()
		for again := true; again; again = w.Chance(0.08) {
			c.Send(at, sim.Request{Target: link, Bytes: w.Size(8000)})
			at += w.Skewed(60, 3)
		}
	}
}

func earlyInvoices(w *sim.World) {
	recipient, ready := audience(w, "recipient"), sim.Onset+w.Between(60, 120)
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, w.Between(2, 6)) {
		c, link := recipient(), fmt.Sprintf("/invoices/%s", w.Token())
		for again := true; again && at < ready; again = w.Chance(0.5) {
			c.Send(at, sim.Request{Target: link, Status: 404, Bytes: 153})
			at += w.Skewed(8, 2.5)
		}
		if at >= ready {
			c.Open(at, link)
		}
	}
}
