package attacks

import (
	"fmt"
	"iter"

	"github.com/levee/levee/internal/sim"
)

// cover is the kind of an abuser's requests that do no harm, and only make it look like a visitor.
const cover = "cover"

// pause is the time that a person takes over a step.
func pause(w *sim.World, median float64) float64 { return w.Skewed(median, 1.8) }

// ramp yields random times whose rate grows evenly from nothing to a peak.
func ramp(w *sim.World, from, to, peakPerSecond float64) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		for at := range w.Arrivals(from, to, peakPerSecond) {
			if w.Chance((at-from)/(to-from)) && !yield(at) {
				return
			}
		}
	}
}

// impostor gives an abuser whose agent and address are drawn as a person's are.
func impostor(w *sim.World, kind string, onStop sim.Reaction) sim.Client {
	c := w.Visitor(kind)
	c.Abusive, c.OnStop = true, onStop
	return c
}

// falseApp gives an abuser under the name of one of the app's builds.
func falseApp(w *sim.World, kind string, onStop sim.Reaction) sim.Client {
	c := w.App().OfKind(kind)
	c.Abusive, c.OnStop = true, onStop
	return c
}

// browser fetches each asset once, as one with a cache does.
type browser struct {
	sim.Client
	world  *sim.World
	cached map[string]bool
}

func newBrowser(w *sim.World, c sim.Client) browser {
	return browser{Client: c, world: w, cached: map[string]bool{}}
}

func (b browser) view(at float64, page, referer string) {
	b.Fetch(at, page, referer)
	for _, asset := range b.world.Assets(page) {
		if !b.cached[asset.Target] {
			b.cached[asset.Target] = true
			b.Send(at+b.world.Between(0.1, 1.1), asset)
		}
	}
}

// openForm goes straight to a small page, and loads its assets.
func openForm(c sim.Client, at float64, form string) {
	c.Send(at, sim.Request{Target: form, Bytes: 3300})
	c.LoadAssets(at, form)
}

// search is a query that a visitor sends from a page.
func search(w *sim.World, query, from string) sim.Request {
	return sim.Request{Target: "/search?q=" + query, Referer: sim.Origin + from, Bytes: w.Size(14_000)}
}

// searchers are the search's honest users, which a site from a real log may lack.
func searchers(w *sim.World) {
	for at := range w.Arrivals(0, w.Until, w.Between(0.06, 0.12)) {
		c, page := w.Visitor("searcher"), w.Page()
		c.Open(at, page)
		for range 1 + int(w.Skewed(0.8, 2.2)) {
			at += pause(w, 14)
			query := w.Word()
			if w.Chance(0.06) {
				query += "%27s+" + w.Word()
			}
			r := search(w, query, page)
			c.Send(at, r)
			if w.Chance(0.6) {
				at += pause(w, 6)
				page = w.Page()
				c.Fetch(at, page, sim.Origin+r.Target)
			}
		}
	}
}

// crowd is people who follow a link to the hot page. Some read on.
func crowd(w *sim.World, from, perSecond float64) {
	for at := range w.Arrivals(from, w.Until, perSecond) {
		b := newBrowser(w, w.Visitor("crowd"))
		b.view(at, sharedLink(w), socialSite)
		for page := w.HotPage(); w.Chance(0.25); {
			at += pause(w, 35)
			referer := sim.Origin + page
			page = w.Page()
			b.view(at, page, referer)
		}
	}
}

const socialSite = "https://social.example/"

// sharedLink is the hot page with the click id that a social site adds.
func sharedLink(w *sim.World) string { return fmt.Sprintf("%s?clid=%016x", w.HotPage(), w.Uint64()) }
