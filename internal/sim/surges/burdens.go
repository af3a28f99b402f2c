package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var burdens = []sim.Case{
	{Name: "impatient-apps", Site: sim.API, Play: impatientApps,
		Story: "One route turns slow, and apps hang up on it and try again every second or two, some of them from one office."},
	{Name: "skimmed-gallery", Site: sim.BarePages, Play: skimmedGallery,
		Story: "Visitors scroll so fast through a gallery that their browsers cancel most of its previews."},
	{Name: "bulk-queries", Site: sim.API, Play: bulkQueries,
		Story: "Exports and dashboards get megabytes from a route that gives others a few kilobytes, and now and then time out."},
}

func impatientApps(w *sim.World) {
	office := w.Address()
	for i := range 120 {
		c, at := w.App().OfKind("waiting-app"), sim.Onset+w.Between(0, 200)
		if i < 8 {
			c.Addr = office
		}
		c.UseApp(at-w.Between(0, 300), at)
		for retry := range w.Beats(at, at+w.Between(30, 180), w.Between(1, 2), 0.2) {
			c.Send(retry, sim.Request{Target: "/v1/reports/latest", Status: 499})
		}
	}
}

func skimmedGallery(w *sim.World) {
	visitor := audience(w, "skimmer")
	for at := range w.Arrivals(sim.Onset, sim.End-100, 0.06) {
		c := visitor()
		c.Open(at, "/gallery")
		for preview := range w.Arrivals(at+1, at+w.Between(20, 70), w.Between(2, 6)) {
			r := sim.Get("/gallery", fmt.Sprintf("/previews/%d", w.IntN(1e6)), 499, 0)
			if w.Chance(0.2) {
				r.Status, r.Bytes = 200, w.Size(900)
			}
			c.Send(preview, r)
		}
	}
}

func bulkQueries(w *sim.World) {
	ask := func(c sim.Client, at float64, bytes int64, timeouts float64) {
		r := sim.Request{Method: "POST", Target: "/graphql", Bytes: bytes}
		if w.Chance(timeouts) {
			r.Status, r.Bytes = 504, 167
		}
		c.Send(at, r)
	}
	for at := range w.Arrivals(0, sim.End, 0.2) {
		c := w.App().OfKind("query-user")
		for query := range w.Arrivals(at, at+w.Skewed(100, 2), 0.05) {
			ask(c, query, int64(w.Skewed(3000, 3)), 0)
		}
	}
	for range 8 {
		c, at := w.App().OfKind("exporter"), sim.Onset+w.Between(0, 200)
		for range w.Some(15, 45) {
			at += w.Skewed(5, 1.6)
			ask(c, at, w.Size(4e6), 0.04)
		}
	}
	for range 4 {
		c := w.App().OfKind("dashboard")
		for at := range w.Beats(sim.Onset, sim.End, 6, 0.01) {
			ask(c, at, w.Size(2e6), 0.04)
		}
	}
}
