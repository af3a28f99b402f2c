package detector

import (
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
)

// habitNewcomers is how many new browsers the site's habits are averaged over.
const habitNewcomers = 4000

func (j *Judge) learnHabits(tally *measure.Tally) {
	// One second counts for only so much, so that the opening of an attack cannot wipe the habits out.
	const maxPerTally = 4
	j.Newcomers += min(float32(tally.Counts[measure.RouteNewcomers]-tally.Counts[measure.RouteStoppedNewcomers]), maxPerTally)
	j.Visitors += min(float32(tally.Counts[measure.RouteVisitors]), maxPerTally)
	j.Referred += min(float32(tally.Counts[measure.RouteReferredVisitors]), maxPerTally)
	if j.Newcomers > habitNewcomers {
		j.Newcomers, j.Visitors, j.Referred = j.Newcomers/2, j.Visitors/2, j.Referred/2
	}
}

func (j *Judge) updateHabits(tick int64) {
	// Habits change slowly, and most ticks of a quiet site bring one request.
	const everySeconds = 5
	if elapsed := tick - j.HabitsAt; elapsed >= 0 && elapsed < everySeconds {
		return
	}
	j.HabitsAt = tick
	habits := &j.model.Habits
	const minVisitors, awaitedShare, movedShare = 2, 0.02, 0.05
	habits.Surging = j.Routes.settled(tick) && within(tick, j.Routes.SurgedAt, watchSeconds) && j.settings.Mode != config.Off
	habits.AssetShare = 0
	if j.Visitors >= minVisitors {
		habits.AssetShare = min(measure.Ratio(j.Visitors, j.Newcomers), 1)
	}
	site := j.Routes.find(measure.SiteRoute)
	if site == nil {
		return
	}
	browsers, referred := site.Baseline.browsers()
	habits.Referers = j.Visitors >= minVisitors && j.Referred >= 0.5*j.Visitors || browsers >= 1 && referred >= 0.5*browsers

	habits.Awaited = site.isRife(measure.RouteVisitorReloads, awaitedShare, tick)
	habits.Moved = site.isRife(measure.RouteLedMisses, movedShare, tick)

	if !within(tick, j.BalkedAt, troubleSeconds) {
		habits.Balking = 0
	}
	if habits.Failing = j.isFailing(site, tick); habits.Failing {
		j.FailedAt = tick
	}
}

// isFailing reports whether many established visitors are failing. That lasts until some are served again.
func (j *Judge) isFailing(site *route, tick int64) bool {
	const minWitnesses, moreOften = 20, 0.3
	fade := measure.Minute.Fade(tick - site.Second)
	witnesses, failed := fade*site.Recent[measure.RouteWitnesses], fade*site.Recent[measure.RouteWitnessErrors]
	var usual float32
	if j.Routes.settled(tick) {
		// A younger baseline may be the failure itself.
		usual = measure.Ratio(site.Baseline[measure.RouteWitnessErrors], site.Baseline[measure.RouteWitnesses])
	}
	high := measure.Ratio(failed, witnesses) >= usual+moreOften
	if j.model.Habits.Failing {
		return high || witnesses-failed < 0.5
	}
	return high && witnesses >= j.Routes.quorum(minWitnesses, tick)
}

// isRife reports whether something has happened often in the last minute, and to a share of a route's requests.
func (r *route) isRife(c measure.RouteCounter, share float32, tick int64) bool {
	const often = 8
	return r.Recent[c] >= share*r.Recent[measure.RouteRequests] && r.Recent[c]*measure.Minute.Fade(tick-r.Second) >= often
}
