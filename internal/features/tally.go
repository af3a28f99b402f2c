package features

import (
	"math/bits"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// tallyFor gives the tally of a route in this tick. It looks back only a little, which is enough to fold a flood.
func tallyFor(summary *measure.Summary, routes measure.RouteKeys, o *Observation) *measure.Tally {
	const lookBack = 8
	for i := len(summary.Tallies) - 1; i >= max(0, len(summary.Tallies)-lookBack); i-- {
		if tally := &summary.Tallies[i]; tally.Routes == routes && tally.Second == o.second {
			return tally
		}
	}
	summary.Tallies = append(summary.Tallies, measure.Tally{Routes: routes, Second: o.second})
	return &summary.Tallies[len(summary.Tallies)-1]
}

func tallyVisitor(summary *measure.Summary, s *state, o *Observation) {
	if s.PageSecond == 0 {
		return
	}
	tally := tallyFor(summary, s.PageRoutes, o)
	tally.Counts[measure.RouteVisitors]++
	if o.Event.Referer != "" {
		tally.Counts[measure.RouteReferredVisitors]++
	}
}

func tallyRequest(summary *measure.Summary, s *state, o *Observation, marks measure.Marks, established bool) *measure.Tally {
	tally := tallyFor(summary, o.routes, o)
	if o.routes != assetRoutes {
		tally.Path = o.Event.Path
	}
	tally.Networks |= 1 << (o.networkHash() % 64)
	add := func(c measure.RouteCounter, condition bool) {
		if condition {
			tally.Counts[c]++
		}
	}
	failed := marks.Has(measure.ClientErrors) || marks.Has(measure.Stalls)
	add(measure.RouteRequests, true)
	add(measure.RouteCounter(o.cell()), !established)
	add(measure.RouteWrites, marks.Has(measure.Writes))
	add(measure.RouteSuspectWrites, !s.Browsed && isSuspectWrite(marks))
	add(measure.RouteStrangerErrors, !established && failed)
	add(measure.RouteServerErrors, marks.Has(measure.ServerErrors))
	add(measure.RouteHammered, s.hammers())
	if !established {
		tally.Agent, tally.Fingerprint = uint32(o.agent)|1, o.fingerprint
	} else if s.Count(measure.Dynamic, measure.Minute) <= maxVoicePerMinute {
		failed = failed || o.Event.Status >= statusClientClosed
		witness := !s.keepsFailing()
		add(measure.RouteKnown, true)
		add(measure.RouteKnownErrors, failed)
		add(measure.RouteWitnesses, witness)
		add(measure.RouteWitnessErrors, witness && failed)
	}
	if marks.Has(measure.Reloads) && s.Browsed {
		reloads := s.Count(measure.Reloads, measure.Minute)
		add(measure.RouteVisitorReloads, reloads > 1.2 && reloads <= maxVoicePerMinute)
	}
	add(measure.RouteLedMisses, marks.Has(measure.Misses) && o.Event.Referer != "" && s.Count(measure.Misses, measure.Hours) < 1.5)
	if !s.Greeted && !s.Browsed && marks.Has(measure.Pages) && o.Claim == classify.Browser {
		s.Greeted = true
		add(measure.RouteNewcomers, true)
		add(measure.RouteStoppedNewcomers, o.Verdict >= schemas.Challenge)
	}
	return tally
}

// keepsFailing reports whether a sender has had its say on the site's health. An outage keeps finding new witnesses,
// and the same few cannot stage one for long.
func (s *state) keepsFailing() bool {
	failures := func(span measure.Span) float32 {
		return s.Count(measure.ClientErrors, span) + s.Count(measure.ServerErrors, span) + s.Count(measure.Stalls, span)
	}
	return failures(measure.Quarter) > maxVoicePerMinute && failures(measure.Minute) > 0.5
}

func isSuspectWrite(marks measure.Marks) bool {
	return marks.Has(measure.BlindPosts) || marks.Has(measure.DeniedWrites)
}

// tallyUse counts a use, and reports whether it is deep enough for the judge to hear of its sender.
func tallyUse(tally *measure.Tally, use *measure.Use, entered uint8, habits *measure.Habits) bool {
	tally.Counts[measure.RouteUses]++
	if entered&(1<<measure.Used) != 0 {
		tally.Counts[measure.RouteSizeBits] += uint32(bits.Len64(uint64(use.Bytes)))
	}
	for ; entered != 0; entered &= entered - 1 {
		tally.Users[bits.TrailingZeros8(entered)]++
	}
	if use.Reached&(1<<measure.Over2) == 0 {
		return false
	}
	const deep, telling = 1.5, 2.5
	usual := habits.Depths[tally.Routes[measure.OneRoute]]
	if use.Exceeds(usual, deep) || use.Outpaces(usual, deep) {
		tally.Counts[measure.RouteDeepUses]++
	}
	return use.Exceeds(usual, telling) || use.Outpaces(usual, telling)
}
