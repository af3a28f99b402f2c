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
	// minErrorShare is the part of a guesser's requests that must fail. An app that is refused one thing among many successes has a bug.
	minErrorShare = 0.4
	// minRefusals is what it takes for a decision on a member that was refused, since one is anyone's typing error.
	minRefusals = 3
)

// chargeGuessing looks for many senders that submit one form and all get the same answer.
func (j *Judge) chargeGuessing(g *group, r *route, surging bool, tick int64) (charge, bool) {
	if g.level != measure.OneRoute {
		return charge{}, false
	}
	size, status := g.median(answerBytes), consensus(g, statusOf)
	if status == 0 || !g.getsAnswersOf(size) {
		return charge{}, false
	}
	denied := status >= http.StatusBadRequest
	c := charge{name: "guessing", what: "submitted one form without rendering it, and all got the same answer", minActs: 1}
	if denied {
		if g.median(func(m *member) float32 { return float32(m.Point[measure.TraitErrors]) }) < minErrorShare {
			return charge{}, false
		}
		c.what, c.minActs = "submitted one form and were all refused", minRefusals
	}
	habits := &j.model.Habits
	// A whole page in answer to a blind post is a form shown again. A small answer may be an app's web view at work.
	unrendered := posesAsBrowser(g.members[0]) && habits.ExpectsAssets() && (size >= smallBytes || denied && !g.polls())
	posing := unrendered || g.has(majorityShare, isChurning)
	if surging && j.pressesForm(g, r, tick) {
		excused := habits.Failing && g.has(halfShare, isIntroduced)
		if posing && !excused || j.neverGetIn(g, r, tick) {
			return c, true
		}
	}
	c.slow = true
	habitual := r.Baseline[measure.RouteSuspectWrites] >= suspectShare*r.Baseline[measure.RouteWrites]
	return c, posing && !habits.Failing && habitual && j.atLeast(g, minSlowGuessers) && distinct(g, networkOf) >= minGroup && !g.has(halfShare, isCleared)
}

// getsAnswersOf reports whether the members' answers have one size, give or take a tenth and the length of a name.
func (g *group) getsAnswersOf(size float32) bool {
	const nameBytes, alikeShare = 32, 0.8
	return g.has(alikeShare, func(m *member) bool { return math.Abs(float64(answerBytes(m)-size)) <= float64(nameBytes+size/10) })
}

// pressesForm reports whether enough members are at it now, and guesses are most of what a form gets while it serves its known users.
func (j *Judge) pressesForm(g *group, r *route, tick int64) bool {
	const knownErrorRatio = 0.2
	active, guesses := g.count(func(m *member) bool { return tick-m.Last < guessSeconds }), r.Recent[measure.RouteSuspectWrites]
	return active >= minGuessers*float32(j.settings.Tolerance) &&
		guesses >= suspectShare*r.Recent[measure.RouteWrites] && r.Recent[measure.RouteKnownErrors] < knownErrorRatio*guesses+1
}

// polls reports whether the members were served something and then ask every few seconds by the clock,
// as a device does that waits for its owner's approval.
func (g *group) polls() bool {
	const slowestPerMinute = 3.5
	waits := func(m *member) bool { return m.Introduced && m.Run.Polls() && m.Run.PerMinute() > slowestPerMinute }
	return g.has(halfShare, waits) && g.median(answerBytes) < smallBytes
}

// neverGetIn reports whether senders that show no other sign of abuse have had time to be accepted, and are not.
func (j *Judge) neverGetIn(g *group, r *route, tick int64) bool {
	if !j.Routes.settled(tick) || within(tick, max(r.TroubledAt, j.FailedAt), troubleSeconds) || g.polls() {
		return false
	}
	// Whoever was shown the form first may be a person, and takes longer.
	const coldPatience, maxCleared = 15, 0.25
	patience := int64(coldPatience)
	if g.has(halfShare, isIntroduced) {
		patience = refusedPatience
	}
	tried, cleared := g.matured(tick, patience, guessSeconds)
	return tried >= minGuessers*float32(j.settings.Tolerance) && cleared < maxCleared*tried
}
