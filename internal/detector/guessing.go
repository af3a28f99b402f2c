package detector

import (
	"math"
	"net/http"

	"github.com/levee/levee/internal/measure"
)

// Honest clients fail in numbers too: devices with wrong clocks, televisions that wait to be paired, people who open
// a link too early. They are told apart by what they do next, so these charges wait to see that where they must.

const (
	// troubleSeconds is how long after a failure of the site or the form its refusals may still be its own fault.
	troubleSeconds = 600
	// guessSeconds is how lately the members of a surge of guesses must have been active.
	guessSeconds = 120
	// minGuessers is how many addresses a surge of guesses takes, and minSlowGuessers how many do without one.
	minGuessers, minSlowGuessers = 12, 10
	// suspectShare is the part of a form's submissions that must be blind or refused.
	suspectShare = 0.6
)

// chargeGuessing looks for many senders that submit one form and all get the same answer.
func (j *Judge) chargeGuessing(g *group, r *route, surging bool, tick int64) (charge, bool) {
	if g.level != measure.OneRoute {
		return charge{}, false
	}
	// Answers are alike within a tenth of their size and the length of a name.
	const nameBytes, alikeShare, minErrorShare, churningShare, knownErrorRatio = 32, 0.8, 0.4, 0.6, 0.2
	size := g.median(func(m *member) float32 { return float32(m.Act.Bytes) })
	status := shared(g, func(m *member) int { return m.Act.Status })
	alike := g.count(func(m *member) bool {
		return math.Abs(float64(float32(m.Act.Bytes)-size)) <= float64(nameBytes+size/10)
	})
	if status == 0 || alike < alikeShare*g.size() {
		return charge{}, false
	}
	denied := status >= http.StatusBadRequest
	c := charge{name: "guessing", what: "submitted one form without rendering it, and all got the same answer", minActs: 1}
	if denied {
		// An app that is refused one thing among many successes has a bug, and one refusal is anyone's typing error.
		if g.median(func(m *member) float32 { return float32(m.Point[measure.TraitErrors]) }) < minErrorShare {
			return charge{}, false
		}
		c.what, c.minActs = "submitted one form and were all refused", 3
	}
	// A whole page in answer to a blind post is a form shown again. A small answer may be an app's web view at work.
	posing := g.cell()&measure.AsBrowser != 0 && j.model.Habits.ExpectsAssets() && !g.members[0].Browsed &&
		(size >= smallBytes || denied && !g.polls()) || g.count(func(m *member) bool { return m.Churns }) >= churningShare*g.size()
	recent := g.count(func(m *member) bool { return tick-m.Last < guessSeconds })
	if surging && recent >= minGuessers*float32(j.settings.Tolerance) &&
		r.Recent[measure.RouteSuspectWrites] >= suspectShare*r.Recent[measure.RouteWrites] && r.Recent[measure.RouteKnownErrors] < knownErrorRatio*r.Recent[measure.RouteSuspectWrites]+1 &&
		(posing && (!j.model.Habits.Failing || g.count(isIntroduced) < g.size()/2) || j.neverGetIn(g, r, tick)) {
		return c, true
	}
	c.slow = true
	return c, posing && !j.model.Habits.Failing && j.atLeast(g, minSlowGuessers) && distinct(g, func(m *member) uint64 { return m.Network }) >= minGroup &&
		r.Baseline[measure.RouteSuspectWrites] >= suspectShare*r.Baseline[measure.RouteWrites] && g.count(isCleared) < g.size()/2
}

func isCleared(m *member) bool    { return m.Cleared }
func isIntroduced(m *member) bool { return m.Introduced }

// polls reports whether the members were served something and then ask every few seconds by the clock,
// as a device does that waits for its owner's approval.
func (g *group) polls() bool {
	const slowestPerMinute = 3.5
	waiting := g.count(func(m *member) bool { return m.Introduced && m.Run.Polls() && m.Run.PerMinute() > slowestPerMinute })
	return waiting >= g.size()/2 && g.median(func(m *member) float32 { return float32(m.Act.Bytes) }) < smallBytes
}

// neverGetIn reports whether senders that show no other sign of abuse have had time to be accepted, and are not.
func (j *Judge) neverGetIn(g *group, r *route, tick int64) bool {
	if !j.Routes.settled(tick) || within(tick, max(r.TroubledAt, j.FailedAt), troubleSeconds) || g.polls() {
		return false
	}
	// Whoever was shown the form first may be a person, and takes longer.
	const coldPatience, maxCleared = 15, 0.25
	patience := int64(coldPatience)
	if g.count(isIntroduced) >= g.size()/2 {
		patience = refusedPatience
	}
	tried, cleared := g.matured(tick, patience, guessSeconds)
	return tried >= minGuessers*float32(j.settings.Tolerance) && cleared < maxCleared*tried
}

// matured counts the members that came at least some seconds ago and were lately active, and the cleared ones among them.
func (g *group) matured(tick, patience, lately int64) (all, cleared float32) {
	for _, m := range g.members {
		if tick-m.First >= patience && tick-m.Last <= lately {
			if all++; m.Cleared {
				cleared++
			}
		}
	}
	return all, cleared
}
