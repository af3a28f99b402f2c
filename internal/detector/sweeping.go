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
	minSweepers       = 40
	// maxReaderShare is the part of the watched strangers that may turn out to read.
	maxReaderShare = 0.005
	// Where nothing else tells, a crawler takes sweepBeats pages, or revisitBeats on a site that has few.
	sweepBeats, revisitBeats = 4, 5
)

// chargeSweeping looks for a crawl where assets say nothing: under an agent that is no browser's, or on a site that logs none.
func (j *Judge) chargeSweeping(g *group, r *route, tick int64) (charge, bool) {
	if !j.atLeast(g, minSweepers) || !g.isScattered() {
		return charge{}, false
	}
	cell, least := g.cell(), minSweepPerMinute*float32(j.settings.Tolerance)
	if cell&measure.AsBrowser != 0 {
		watched, read := g.matured(tick, watchSeconds, horizons[measure.Sweeping])
		if known := j.campaignOn(g.harm, g.key); known != nil && known.Cell == cell {
			known.ReaderShare = measure.Ratio(read, watched)
		}
		c := charge{name: "sweep", what: "each took another page, and hardly one followed a link or looked again", minActs: 4}
		return c, watched >= minWatched*float32(j.settings.Tolerance) && read < maxReaderShare*watched && r.Recent[cell] >= least && !g.hasFewPaths()
	}
	// Honest crawlers keep to their own networks. Link previews are scattered, but people come with them.
	const leastBrowsersPerMinute = 0.1
	browsers := func(c measure.Cell) bool { return c&measure.AsBrowser != 0 }
	usual := r.Baseline.strangers(browsers)
	forBrowsers := usual >= leastBrowsersPerMinute && usual >= r.Baseline.strangers(func(c measure.Cell) bool { return !browsers(c) })
	unaccompanied := r.Recent[cell] >= least && r.Recent.strangers(browsers)-1.5*usual < r.Recent[cell]/4 && consensus(g, agentOf) != ""
	c := charge{name: "sweep", what: "in unrelated networks shared out pages that are meant for browsers", minActs: 3}
	// An app may share an API with the site's scripts, so the answers must be pages.
	rendered := g.has(halfShare, isBare)
	large := g.median(answerBytes) >= usualPageBytes && !g.has(someShare, hasVariedSizes)
	if !forBrowsers || !rendered && !large || g.has(fewShare, isWriter) {
		return c, false
	}
	if g.hasFewPaths() || g.has(someShare, isRepeating) {
		// A small site's pages are soon all taken. Monitors come back too, but by the clock.
		return c, rendered && g.median(beats) >= revisitBeats && !g.has(someShare, keepsTime)
	}
	return c, unaccompanied || g.median(beats) >= sweepBeats
}
