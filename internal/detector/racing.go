package detector

import (
	"fmt"

	"github.com/levee/levee/internal/measure"
)

// chargeRacing looks for a surge of the whole site that is made by newcomers who take page after page, far faster
// than anyone reads. A crowd has a few such members, but they make little of its traffic.
func (j *Judge) chargeRacing(g *group, site *route, tick int64) (c charge, guilty bool) {
	const minRacers, provenBeats = 20, 1.5 * measure.RacingBeats
	if g.level != measure.WholeSite || g.cell()&measure.AsBrowser == 0 || !j.Routes.settled(tick) {
		return c, false
	}
	racers := *g
	racers.members = nil
	for _, m := range g.members {
		if m.Bare && m.Roams && !m.Repeats && beats(m) >= provenBeats*float32(j.settings.Tolerance) {
			racers.members = append(racers.members, m)
		}
	}
	// What an open page's script fetches is mostly small, and what fills a cache comes faster still.
	if !j.atLeast(&racers, minRacers) || racers.size() < g.size()/4 || !racers.isScattered() ||
		racers.median(answerBytes) < usualPageBytes {
		return c, false
	}
	speed := racers.median(pace)
	if speed < readingPerMinute || speed > syncPerMinute {
		return c, false
	}
	if known := j.campaignOn(g.harm, g.key); known == nil || known.Cell != g.cell() {
		extra := site.Recent[measure.RouteRequests] - site.Baseline[measure.RouteRequests]
		// Where the site's readers go that fast as a rule, as when it prefetches links, so does a crowd of them.
		usualShare := measure.Ratio(site.Baseline[measure.RouteHammered], site.Baseline[measure.RouteRequests])
		if extra < surgeFactor*site.Baseline[measure.RouteRequests] || site.Recent[measure.RouteHammered] < max(1.0/3, 2*usualShare)*extra {
			return c, false
		}
	}
	what := fmt.Sprintf("each took about %s pages a minute from all over the site, with no pause to read one", number(speed))
	return charge{name: "racing", what: what, minActs: measure.RacingBeats * float32(j.settings.Tolerance), minPace: 2 * speed / 3, roams: true, races: true}, true
}
