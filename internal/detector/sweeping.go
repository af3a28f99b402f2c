package detector

import (
	"github.com/levee/levee/internal/measure"
)

const (
	// watchSeconds is how long a stranger gets to show that it reads.
	watchSeconds = 60
	// minWatched strangers are enough to be sure of some readers among people.
	minWatched = 250
	// usualPageBytes is more than most answers of an API.
	usualPageBytes = 8000
	// minSweepPerMinute is the least pace of a crawl whose addresses show nothing by themselves.
	minSweepPerMinute = 240
)

// chargeSweeping looks for a crawl where assets say nothing: under an agent that is no browser's, or on a site that logs none.
func (j *Judge) chargeSweeping(g *group, r *route, tick int64) (charge, bool) {
	if !j.atLeast(g, 40) || !g.isScattered() {
		return charge{}, false
	}
	cell, least := g.cell(), minSweepPerMinute*float32(j.settings.Tolerance)
	if cell&measure.AsBrowser != 0 {
		watched, read := g.matured(tick, watchSeconds, horizons[measure.Sweeping])
		if known := j.campaignOn(g.harm, g.key); known != nil && known.Cell == cell {
			known.ReaderShare = measure.Ratio(read, watched)
		}
		c := charge{name: "sweep", what: "each took another page, and hardly one followed a link or looked again", minActs: 4}
		return c, watched >= minWatched*float32(j.settings.Tolerance) && read < 0.005*watched && r.Recent[cell] >= least && !g.hasFewPaths()
	}
	// Honest crawlers keep to their own networks. Link previews are scattered, but people come with them.
	browsers := func(c measure.Cell) bool { return c&measure.AsBrowser != 0 }
	usual := r.Baseline.strangers(browsers)
	forBrowsers := usual >= 0.1 && usual >= r.Baseline.strangers(func(c measure.Cell) bool { return !browsers(c) })
	unaccompanied := r.Recent[cell] >= least && r.Recent.strangers(browsers)-1.5*usual < r.Recent[cell]/4 &&
		shared(g, func(m *member) string { return m.Act.Agent }) != ""
	c := charge{name: "sweep", what: "in unrelated networks shared out pages that are meant for browsers", minActs: 3}
	// An app may share an API with the site's scripts, so the answers must be pages.
	rendered := g.count(func(m *member) bool { return m.Bare }) >= g.size()/2
	large := g.median(func(m *member) float32 { return float32(m.Act.Bytes) }) >= usualPageBytes &&
		g.count(func(m *member) bool { return m.SizesVary }) < 0.3*g.size()
	if !forBrowsers || !rendered && !large || g.count(isWriter) >= 0.1*g.size() {
		return c, false
	}
	if g.hasFewPaths() || g.count(func(m *member) bool { return m.Repeats }) >= 0.3*g.size() {
		// A small site's pages are soon all taken. Monitors come back too, but by the clock.
		return c, rendered && g.median(beats) >= 5 && g.count(keepsTime) < 0.3*g.size()
	}
	return c, unaccompanied || g.median(beats) >= 4
}

func isWriter(m *member) bool { return m.Writes }

// hasFewPaths reports whether the members' pages could be the links of one message or list of results.
func (g *group) hasFewPaths() bool {
	const few = 12
	var paths census
	often, covered := max(len(g.members)/few, 3), 0
	for _, m := range g.members {
		if count := paths.add(uint64(hashPath(m.Act.Path))); count == often {
			covered += often
		} else if count > often {
			covered++
		}
	}
	return float32(covered) >= 0.6*g.size()
}
