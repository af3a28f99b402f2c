package attacks

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

// These have too few addresses to be a campaign, and most take a route that has no baseline.
var loners = []sim.Case{
	{Name: "report-flood", Site: sim.Pages, Play: reportFlood,
		Story: "A few browsers that have paid a visit keep a rarely used report busy with ever new queries."},
	{Name: "download-drain", Site: sim.Pages, Play: downloadDrain,
		Story: "A few browsers fetch the site's largest file over and over."},
	{Name: "visitor-cache-busting", Site: sim.Pages, Play: visitorCacheBusting,
		Story: "A few browsers that have paid a visit fetch one page past the cache, at a person's pace."},
	{Name: "rendering-flood", Site: sim.Pages, Play: renderingFlood,
		Story: "Two browsers without a cache reload one page with all its assets, as a room full of people would."},
	{Name: "id-walk", Site: sim.API, Play: idWalk,
		Story: "Two false apps count through the products' ids, and every one exists."},
}

// visitors each open a page shortly before the attack, and then repeat a request at a pace of their own.
func visitors(w *sim.World, kind string, slowest, fastest float64, request func() sim.Request) {
	for range w.Some(3, 5) {
		bot := impostor(w, kind, sim.Solve)
		bot.OfKind(cover).Open(sim.Onset-w.Between(2, 10), w.Page())
		for at := range w.Arrivals(sim.Onset, w.Until, w.Between(slowest, fastest)) {
			bot.Send(at, request())
		}
	}
}

// Trace: hundreds of queries with no pause, and nothing done with any answer.
func reportFlood(w *sim.World) {
	visitors(w, "flooder", 0.7, 6, func() sim.Request {
		return sim.Request{Target: "/reports?filter=" + w.Word(), Referer: sim.Origin + "/", Bytes: w.Size(30_000)}
	})
}

// Trace: the same large answer goes to the same address dozens of times.
func downloadDrain(w *sim.World) {
	visitors(w, "drainer", 0.2, 1, func() sim.Request {
		return sim.Request{Target: "/files/catalogue.pdf", Referer: sim.Origin + "/", Bytes: 18_000_000}
	})
}

// Trace: the query changes each time, and the answer never does.
func visitorCacheBusting(w *sim.World) {
	bytes := w.PageSize(w.HotPage())
	visitors(w, "buster", 0.1, 0.4, func() sim.Request {
		return sim.Request{Target: sharedLink(w), Referer: socialSite, Bytes: bytes}
	})
}

// Trace: the arrivals never end, and none goes on to anything else.
func renderingFlood(w *sim.World) {
	for range 2 {
		bot := impostor(w, "flooder", sim.Solve)
		for at := range w.Arrivals(sim.Onset, w.Until, w.Between(2, 4)) {
			bot.Send(at, sim.Request{Target: w.HotPage(), Bytes: 24_000})
			bot.LoadAssets(at, w.HotPage())
		}
	}
}

// Trace: the ids rise one by one, where people look at a few that lie far apart.
func idWalk(w *sim.World) {
	for range 2 {
		bot, id := falseApp(w, "walker", sim.BackOff), w.Some(1000, 90_000)
		for at := range w.Arrivals(sim.Onset, w.Until, w.Between(0.5, 4)) {
			id++
			bot.Send(at, sim.Request{Target: fmt.Sprintf("/v1/products/%d", id), Bytes: w.Size(2500)})
		}
	}
}
