package surges

import "github.com/levee/levee/internal/sim"

// skimmers are crowds that take pages quickly, on a site whose log has no assets to speak for them.
var skimmers = []sim.Case{
	{Name: "bargain-hunt", Site: sim.BarePages, Play: bargainHunt,
		Story: "A sale opens, and a crowd skims page after page and opens whole lists in tabs."},
	{Name: "hover-prefetch", Site: sim.BarePages, Play: hoverPrefetch,
		Story: "A crowd comes to a site that has always fetched the page behind each link that the pointer rests on."},
}

func bargainHunt(w *sim.World) {
	hunter := audience(w, "hunter")
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, w.Between(2, 4)) {
		c, page, pace := hunter(), w.HotPage(), w.Skewed(7, 1.8)
		c.Open(at, page)
		for range min(int(w.Skewed(8, 2.2)), 60) {
			at += w.Skewed(pace, 2)
			from, tabs := page, 1
			if w.Chance(0.15) {
				tabs = w.Some(3, 12)
			}
			for range tabs {
				at, page = at+w.Between(0.5, 1.5), w.Page()
				c.Send(at, sim.Get(from, page, 200, w.PageSize(page)))
			}
		}
	}
}

func hoverPrefetch(w *sim.World) {
	reader := audience(w, "reader")
	read := func(at float64) {
		c, page := reader(), w.Page()
		c.Open(at, page)
		for range w.Some(1, 5) {
			from := page
			for range min(int(w.Skewed(6, 2)), 30) {
				at, page = at+w.Skewed(1.2, 1.8), w.Page()
				c.Send(at, sim.Get(from, page, 200, w.PageSize(page)))
			}
			at += w.Skewed(12, 2.5)
		}
	}
	for at := range w.Arrivals(0, sim.Onset, 0.1) {
		read(at)
	}
	for at := range w.Arrivals(sim.Onset, sim.Onset+300, w.Between(1.5, 3)) {
		read(at)
	}
}
