package features

import (
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

// harmOf gives the harm that a request's outcome hints at, if any, and how much of it the sender has done.
func harmOf(s *state, entry *settling, habits *measure.Habits) (harm measure.Harm, acts float32, ok bool) {
	marks := entry.ActMarks
	unserved := !s.Established && s.Count(measure.Served, measure.Minute) < 0.5*s.Count(measure.Requests, measure.Minute)
	switch {
	case isSuspectWrite(marks):
		acts = s.Count(measure.BlindPosts, measure.Hours) + s.Count(measure.DeniedWrites, measure.Hours)
		return measure.Guessing, acts, acts > 0.5 && (!s.Browsed || acts > 2.5)
	case marks.Has(measure.Stalls):
		return measure.Stalling, s.Count(measure.Stalls, measure.Quarter), unserved
	case marks.Has(measure.ClientErrors):
		acts = s.Count(measure.ClientErrors, measure.Quarter) - s.Count(measure.Retries, measure.Quarter)
		return measure.Probing, acts, unserved && !marks.Has(measure.DeniedReads)
	case marks.Has(measure.ServerErrors), marks.Has(measure.Redirects), entry.Act.Status == statusClientClosed:
		return 0, 0, false
	}
	again := s.Count(measure.Repeats, measure.Minute)
	bare := !s.Renders() && marks.Has(measure.Pages) && (habits.ExpectsAssets() || entry.Act.Cell&measure.WithQuery != 0 || again > 1)
	// A reader with a warm cache loads no assets either, but follows links. So only other pages count for longer than a minute.
	unled := s.Count(measure.Served, measure.Quarter) - s.Count(measure.Referred, measure.Quarter)
	acts = max(s.Count(measure.Served, measure.Minute), again, min(max(unled, s.Count(measure.Repeats, measure.Quarter)), s.Run.Beats()))
	return measure.Loading, acts, bare || s.Churns(measure.Minute, habits)
}

// hammers reports whether a newcomer with no sign of a visit keeps asking for one thing, after a page at most,
// or for anything without a pause. A player's stream of different files is neither.
func (s *state) hammers() bool {
	if s.Browsed || s.Run.Gaps < 2 || s.Visits != [2]uint64{} || s.isKnownFor(measure.Quarter.Seconds()) {
		return false
	}
	const mainShare = 0.6
	alike := max(s.Count(measure.Dynamic, measure.Minute), s.Count(measure.Repeats, measure.Minute), s.Count(measure.ClientErrors, measure.Minute))
	return alike >= mainShare*s.Count(measure.Requests, measure.Minute) && (!s.roams() || s.isRestless())
}

// isKnownFor reports whether it is in good standing, and came at least some seconds ago.
func (s *state) isKnownFor(seconds int64) bool {
	return s.Established && !s.Gate.Accused && s.Second-s.First >= seconds
}

// isRestless reports whether one client has kept asking with hardly a pause.
func (s *state) isRestless() bool {
	const restlessGaps, racingPageShare, longestMeanGap, newSeconds = 15, 0.8, 3, 300
	races := s.Run.Beats() >= measure.RacingBeats && s.Share(measure.Pages, measure.Requests, measure.Minute) >= racingPageShare
	unpaused := (s.Run.Gaps >= restlessGaps || races) && int(s.Run.Seconds) <= longestMeanGap*int(s.Run.Gaps)
	// An address that was busy long before may be a gateway for many.
	return unpaused && s.ConcurrentVoices() < measure.SharedVisits && !s.isKnownFor(newSeconds)
}

// roams reports whether it has asked for more than two routes.
func (s *state) roams() bool { return s.Count(measure.Routes, measure.Hours) > 2.5 }

// isHammered reports whether a request is left for [measure.Hammering]. Refusals, stalls and a browser's reloads are other harms.
func isHammered(entry *settling) bool {
	marks := entry.ActMarks
	missesAnew := marks.Has(measure.ClientErrors) && marks.Has(measure.Misses)
	return !marks.Has(measure.DeniedReads) && !marks.Has(measure.DeniedWrites) && !marks.Has(measure.Stalls) && !missesAnew &&
		(!marks.Has(measure.Reloads) || entry.Claim != classify.Browser)
}

// maySweep reports whether a stranger was served a page in a surge, and assets cannot show what it is.
func maySweep(s *state, entry *settling, habits *measure.Habits) bool {
	marks := entry.ActMarks
	return habits.Surging && !s.Established && (entry.Claim != classify.Browser || !habits.ExpectsAssets()) &&
		marks.Has(measure.Dynamic) && marks.Has(measure.Served) && !marks.Has(measure.Writes) && entry.Act.Bytes >= minPageBytes
}

// amends gives the harms that a sender was profiled for, and has since gone on from as honest clients do.
func amends(s *state, entry *settling, habits *measure.Habits) (harms measure.Harms) {
	marks := entry.ActMarks
	harms.Set(measure.Guessing, s.Accepted)
	harms.Set(measure.Probing, marks.Has(measure.Served))
	// A reader follows a link, looks again or sends a form. A crawler only takes the next page of its list.
	harms.Set(measure.Sweeping, s.Requests > 1 && entry.Claim == classify.Browser && !habits.ExpectsAssets() &&
		(marks.Has(measure.Referred) || marks.Has(measure.Repeats) || marks.Has(measure.Writes)))
	return harms & s.Doubted
}

// sizesVary reports whether its payloads spread over more than two neighbouring classes, as an application's do.
func (s *state) sizesVary() bool {
	const alikePercent = 85
	total, most := 0, 0
	for class, count := range s.Payloads {
		total += int(count)
		if class > 0 {
			most = max(most, int(count)+int(s.Payloads[class-1]))
		}
	}
	return 100*most < alikePercent*total
}
