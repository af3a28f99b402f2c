package detector

import (
	"fmt"
	"net/http"

	"github.com/levee/levee/internal/measure"
)

const (
	// largeBytes is the size of a file that nobody needs twice.
	largeBytes = 1 << 20
	// handPerMinute is a pace that few people keep up by hand, and machinePerMinute one that none do.
	handPerMinute, machinePerMinute = 15, 35
	// briskPoll is the most requests a minute that a timer explains, and fastestPoll the most for a small, unchanging question.
	briskPoll, fastestPoll = 40, 70
	// syncPerMinute is a pace beyond which a client of many routes is taken for a build or a sync, and left to the rules on one subject.
	syncPerMinute = 240
	// readingPerMinute is more pages than anyone reads.
	readingPerMinute = 1.5 * handPerMinute
)

// The addresses that it takes.
const (
	minHammerers     = 20  // for any charge
	minRoamers       = 40  // for one on a mix of routes
	manyHammerers    = 50  // for fewer beats to do
	hordeOfHammerers = 100 // for any pace to do
)

// The beats that it takes.
const (
	pointlessBeats = 6  // of what no person asks for twice
	massBeats      = 8  // of one request, from many
	repeatBeats    = 12 // of one request, from few
	patientBeats   = 30 // of what people may keep up
)

// chargeHammering looks for many newcomers that do nothing but repeat one request, whatever its answer.
// Most of a crowd stops after a few tries, so it is the group's middle member that must have gone too far.
func (j *Judge) chargeHammering(g *group, r *route, tick int64) (charge, bool) {
	if !j.atLeast(g, minHammerers) || !j.sawArrive(g, tick) {
		return charge{}, false
	}
	if c, guilty := j.chargeRacing(g, r, tick); guilty {
		return c, true
	}
	speed := g.median(pace)
	c, enough := j.repetition(g, r, speed, tick)
	if enough == 0 || speed < machinePerMinute && !g.isScattered() {
		return c, false
	}
	enough *= float32(j.settings.Tolerance)
	// A member answers for itself from two thirds of those beats, at half the group's pace.
	c.name, c.minActs, c.minPace = "hammering", max(c.minActs, 2*enough/3), speed/2
	if j.campaignOn(g.harm, g.key) != nil {
		// Members that were stopped are no longer profiled, so their counts stay where they were.
		enough = c.minActs
	} else if r.isEbbing(measure.RouteHammered) {
		// When a crowd leaves, its keenest are the last to go.
		return c, false
	}
	// Where most of the surge comes from others, the members may be its keenest, unless they go far beyond that.
	const crowdRatio, farBeyond = 0.8, 2
	hammered := r.Recent[measure.RouteHammered] + r.Recent[measure.RouteSuspects]
	if others := r.Recent[g.cell()] - r.Baseline[g.cell()] - r.Recent[measure.RouteHammered]; others > crowdRatio*hammered {
		enough *= farBeyond
	}
	if g.median(beats) < enough {
		return c, false
	}
	c.what = fmt.Sprintf("did nothing but %s, each about %s times a minute", c.what, number(speed))
	return c, true
}

// isEbbing reports whether a count's present pace is less than half of the last minute's.
func (r *route) isEbbing(c measure.RouteCounter) bool {
	return burstsPerMinute*r.Burst[c] < r.Recent[c]/2
}

// repetition names what a group repeats, and gives the beats that it takes to be abuse, or 0 if no number does.
func (j *Judge) repetition(g *group, r *route, speed float32, tick int64) (c charge, enough float32) {
	untimed := g.has(mostShare, func(m *member) bool { return !keepsTime(m) })
	// The beats of clients that are served again include their retries.
	recovering := within(tick, max(j.FailedAt, r.TroubledAt), troubleSeconds/2) && j.campaignOn(g.harm, g.key) == nil
	switch {
	case g.has(someShare, func(m *member) bool { return m.Roams }):
		if g.has(nearlyAllShare, isServed) && untimed && speed <= syncPerMinute && j.atLeast(g, minRoamers) && g.isScattered() && !recovering {
			return charge{what: "send requests without a pause", minActs: patientBeats - 2, sparesTimers: true, roams: true}, patientBeats
		}
		return c, 0
	case g.level == measure.WholeSite:
		return c, 0
	case g.has(mostShare, isRepeating) && g.has(mostShare, getsLargeFile):
		return charge{what: "download one large file again"}, pointlessBeats
	case g.has(mostShare, func(m *member) bool { return m.Act.Method == http.MethodHead || isRedirect(m.Act.Status) }):
		// No person does this, but a monitor does every so often.
		neverRead := g.has(mostShare, func(m *member) bool { return !m.Introduced || m.Act.Method == http.MethodHead })
		if neverRead && (untimed || speed >= handPerMinute) {
			return charge{what: "ask for answers that they had no use for"}, pointlessBeats
		}
	case g.has(halfShare, func(m *member) bool { return m.Act.Status >= http.StatusBadRequest }):
		if j.isScripted(g, speed) || !j.mayBeRetries(g, r, speed) && untimed && speed >= handPerMinute {
			return charge{what: "repeat a request that fails"}, repeatBeats
		}
		return c, 0
	}
	if !untimed {
		return c, 0
	}
	return charge{what: "ask one route again and again", sparesTimers: true}, j.beatsOnOneRoute(g, speed, recovering)
}

func isServed(m *member) bool {
	const fewErrors = 0.1
	return m.Act.Status < http.StatusBadRequest && m.Point[measure.TraitErrors] < fewErrors
}

func getsLargeFile(m *member) bool { return m.Act.Bytes >= largeBytes && m.Act.Status == http.StatusOK }

// isScripted reports whether supposed browsers come too fast for reloads by hand, and without the referer of a page's script.
func (j *Judge) isScripted(g *group, speed float32) bool {
	unreferred := g.cell()&(measure.AsBrowser|measure.WithReferer) == measure.AsBrowser
	return unreferred && speed >= machinePerMinute && j.atLeast(g, manyHammerers) && !g.has(mostShare, isIntroduced)
}

// mayBeRetries reports whether a failing group may be the route's usual callers. Its known ones then fail with them.
func (j *Judge) mayBeRetries(g *group, r *route, speed float32) bool {
	const minKnownErrors = 3
	// A young site has too few known callers to bear that out.
	unwitnessed := !j.Routes.settled(r.Second) && speed < machinePerMinute &&
		g.has(halfShare, func(m *member) bool { return m.Act.Status >= http.StatusInternalServerError })
	return j.model.Habits.Failing || unwitnessed || r.Recent[measure.RouteKnownErrors] >= minKnownErrors+someShare*r.Recent[measure.RouteKnown] ||
		g.size() < surgeFactor*r.Baseline[g.cell()]
}

// beatsOnOneRoute gives the beats from which asking one route without a timer is abuse, or 0 if no number is.
func (j *Judge) beatsOnOneRoute(g *group, speed float32, recovering bool) float32 {
	enough := float32(repeatBeats)
	if j.atLeast(g, manyHammerers) {
		enough = massBeats
	}
	browser := g.cell()&measure.AsBrowser != 0
	reads := browser && g.cell()&measure.WithReferer != 0 && g.has(mostShare, isBare)
	switch {
	case speed >= machinePerMinute && !g.has(mostShare, isLedIn):
		return enough
	case recovering, reads && speed < readingPerMinute, g.has(someShare, hasVariedSizes):
		return 0
	case g.has(someShare, isLedIn):
		// These may be people who keep pressing a page's button, or customers' scripts that have signed in.
		// Typing sends a new query at each pause, and does so faster than a button is pressed.
		typed := browser && g.cell()&measure.WithQuery != 0 && !g.has(mostShare, isRepeating) && speed < machinePerMinute
		if speed >= handPerMinute && !typed && (browser || consensus(g, agentOf) != "") {
			return patientBeats
		}
	case speed >= handPerMinute, j.atLeast(g, hordeOfHammerers):
		return enough
	}
	return 0
}

func isRedirect(status int) bool {
	return status >= http.StatusMultipleChoices && status < http.StatusBadRequest && status != http.StatusNotModified
}

// sawArrive reports whether a group came after the site was first watched. Until there is a baseline,
// whoever was there from the start looks like a surge.
func (j *Judge) sawArrive(g *group, tick int64) bool {
	const firstSeconds, earlyShare = 10, 0.05
	return j.Routes.settled(tick) || !g.has(earlyShare, func(m *member) bool { return m.First-j.Routes.Born < firstSeconds })
}
