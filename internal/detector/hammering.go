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

// The addresses that it takes: for any charge, for one on a mix of routes, for fewer beats to do, and for any pace to do.
const minHammerers, minRoamers, manyHammerers, hordeOfHammerers = 20, 40, 50, 100

// The beats that it takes: of what no person asks for twice, of one request from many or from few, and of what people may keep up.
const pointlessBeats, massBeats, repeatBeats, patientBeats = 6, 8, 12, 30

// The shares of a group that count as some, most and nearly all of it.
const someShare, mostShare, nearlyAllShare = 0.3, 0.7, 0.9

func beats(m *member) float32 { return m.Run.Beats() }

// pace is a member's requests a minute, in which a burst counts little.
func pace(m *member) float32 {
	steady := m.Run.PerMinute()
	if steady < machinePerMinute {
		return steady
	}
	// The minute's window is still filling.
	return max(steady, m.Rate/(1-measure.Minute.Fade(int64(m.Run.Seconds)+1)))
}

// keepsTime reports whether a member asks as a poller does.
func keepsTime(m *member) bool {
	speed := pace(m)
	if m.Act.Cell&(measure.AsBrowser|measure.WithReferer) == measure.AsBrowser && speed >= handPerMinute && !m.LedIn {
		// A page's script would send a referer.
		return false
	}
	return m.Run.IsTimed() && (speed <= briskPoll || speed <= fastestPoll && m.Act.Bytes < smallBytes && (m.LedIn || m.Repeats))
}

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
	c.name, c.minActs, c.minPace = "hammering", max(c.minActs, 2*enough/3), speed/2
	if j.campaignOn(g.harm, g.key) != nil {
		// Members that were stopped are no longer profiled, so their counts stay where they were.
		enough = c.minActs
	} else if burstsPerMinute*r.Burst[measure.RouteHammered] < r.Recent[measure.RouteHammered]/2 {
		// When a crowd leaves, its keenest are the last to go.
		return c, false
	}
	// Where most of the surge comes from others, the members may be its keenest, unless they go far beyond that.
	const crowdRatio = 0.8
	hammered := r.Recent[measure.RouteHammered] + r.Recent[measure.RouteSuspects]
	if others := r.Recent[g.cell()] - r.Baseline[g.cell()] - r.Recent[measure.RouteHammered]; others > crowdRatio*hammered {
		enough *= 2
	}
	if g.median(beats) < enough {
		return c, false
	}
	c.what = fmt.Sprintf("did nothing but %s, each about %s times a minute", c.what, number(speed))
	return c, true
}

// repetition names what a group repeats, and gives the beats that it takes to be abuse, or 0 if no number does.
func (j *Judge) repetition(g *group, r *route, speed float32, tick int64) (c charge, enough float32) {
	most := func(test func(*member) bool) bool { return g.count(test) >= mostShare*g.size() }
	browser, repeats := g.cell()&measure.AsBrowser != 0, most(func(m *member) bool { return m.Repeats })
	untimed := most(func(m *member) bool { return !keepsTime(m) })
	// The beats of clients that are served again include their retries.
	recovering := within(tick, max(j.FailedAt, r.TroubledAt), troubleSeconds/2) && j.campaignOn(g.harm, g.key) == nil
	switch {
	case g.count(func(m *member) bool { return m.Roams }) >= someShare*g.size():
		const fewErrors = 0.1
		served := g.count(func(m *member) bool {
			return m.Act.Status < http.StatusBadRequest && m.Point[measure.TraitErrors] < fewErrors
		}) >= nearlyAllShare*g.size()
		if served && untimed && speed <= syncPerMinute && j.atLeast(g, minRoamers) && g.isScattered() && !recovering {
			return charge{what: "send requests without a pause", minActs: patientBeats - 2, sparesTimers: true, roams: true}, patientBeats
		}
		return c, 0
	case g.level == measure.WholeSite:
		return c, 0
	case repeats && most(func(m *member) bool { return m.Act.Bytes >= largeBytes && m.Act.Status == http.StatusOK }):
		return charge{what: "download one large file again"}, pointlessBeats
	case most(func(m *member) bool { return m.Act.Method == http.MethodHead || isRedirect(m.Act.Status) }):
		// No person does this, but a monitor does every so often.
		if most(func(m *member) bool { return !m.Introduced || m.Act.Method == http.MethodHead }) && (untimed || speed >= handPerMinute) {
			return charge{what: "ask for answers that they had no use for"}, pointlessBeats
		}
	case g.count(func(m *member) bool { return m.Act.Status >= http.StatusBadRequest }) >= g.size()/2:
		// Clients retry what fails. Those are the route's usual callers, and its known ones fail with them.
		const minKnownErrors = 3
		retried := j.model.Habits.Failing || r.Recent[measure.RouteKnownErrors] >= minKnownErrors+someShare*r.Recent[measure.RouteKnown] ||
			g.size() < surgeFactor*r.Baseline[g.cell()]
		// A page's script retries with a referer, and nobody reloads that fast by hand.
		scripted := browser && g.cell()&measure.WithReferer == 0 && speed >= machinePerMinute && j.atLeast(g, manyHammerers) && !most(isIntroduced)
		if scripted || !retried && untimed && speed >= handPerMinute {
			return charge{what: "repeat a request that fails"}, repeatBeats
		}
		return c, 0
	}
	c = charge{what: "ask one route again and again", sparesTimers: true}
	reads := browser && g.cell()&measure.WithReferer != 0 && most(func(m *member) bool { return m.Bare })
	if enough = repeatBeats; j.atLeast(g, manyHammerers) {
		enough = massBeats
	}
	switch {
	case !untimed:
		return c, 0
	case speed >= machinePerMinute && !most(isLedIn):
		return c, enough
	case recovering, reads && speed < readingPerMinute, g.count(func(m *member) bool { return m.SizesVary }) >= someShare*g.size():
		return c, 0
	case g.count(isLedIn) >= someShare*g.size():
		// These may be people who keep pressing a page's button, or customers' scripts that have signed in.
		// Typing sends a new query at each pause, and does so faster than a button is pressed.
		typed := browser && g.cell()&measure.WithQuery != 0 && !repeats && speed < machinePerMinute
		if speed >= handPerMinute && !typed && (browser || shared(g, func(m *member) string { return m.Act.Agent }) != "") {
			return c, patientBeats
		}
	case speed >= handPerMinute, j.atLeast(g, hordeOfHammerers):
		return c, enough
	}
	return c, 0
}

func isLedIn(m *member) bool { return m.LedIn }

func isRedirect(status int) bool {
	return status >= http.StatusMultipleChoices && status < http.StatusBadRequest && status != http.StatusNotModified
}

// sawArrive reports whether a group came after the site was first watched. Until there is a baseline,
// whoever was there from the start looks like a surge.
func (j *Judge) sawArrive(g *group, tick int64) bool {
	const firstSeconds, earlyShare = 10, 0.05
	return j.Routes.settled(tick) || g.count(func(m *member) bool { return m.First-j.Routes.Born < firstSeconds }) < earlyShare*g.size()
}

// isScattered reports whether the members have many networks. A service's own machines have a few.
func (g *group) isScattered() bool {
	return distinct(g, func(m *member) uint64 { return m.Network }) >= g.size()/2
}
