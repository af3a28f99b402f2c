package features

import (
	"math"
	"net/http"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

const (
	// renderSeconds is how long after a page most of its pictures have been asked for.
	renderSeconds = 3
	// largeBytes is the size from which an answer is remembered, so that fetching it again shows.
	largeBytes = 256 << 10
)

// isUse reports whether a request asked the site for real work. Retrying what the site itself could not
// deliver is none, and nor are the ranges of one download.
func (o *Observation) isUse(marks measure.Marks) bool {
	switch status := o.Event.Status; {
	case o.isRefusal(), status >= http.StatusInternalServerError, status == http.StatusNotModified, status == http.StatusPartialContent,
		status == http.StatusConflict, status == http.StatusLocked:
		return false
	}
	return marks.Has(measure.Dynamic) && o.method != methodOther || o.resource == classify.Media && o.succeeded()
}

// isVariant reports whether an asset may have been made to order: it has a query, and no page has just called for it.
func (s *state) isVariant(o *Observation) bool {
	return o.query != 0 && o.resource == classify.Asset && o.second-s.PageSecond > renderSeconds &&
		o.Event.Status == http.StatusOK && o.Event.ResponseBytes >= minPageBytes && !o.isRefusal()
}

// noteVariant counts all of a voice's variants as uses of one path, which differ by their queries.
func (s *state) noteVariant(o *Observation, marks measure.Marks) *measure.Use {
	variant := *o
	variant.routes, variant.path, variant.target, variant.number = assetRoutes, 0, uint64(o.query), 0
	use, _ := s.noteUse(&variant, marks)
	return use
}

// noteUse counts a request as a use of its route, in the slot that it has or in place of the least used one.
// It gives a bit for each milestone just passed. Within the second of the last use it gives nil, unless there is such a bit.
func (s *state) noteUse(o *Observation, marks measure.Marks) (use *measure.Use, entered uint8) {
	route, voice := uint16(o.routes[measure.OneRoute]>>16)|1, uint16(o.voice)
	use = s.slotFor(route, voice, o.second)
	gap := o.second - use.Second
	if use.Route != route || use.Voice != voice || gap > 2*measure.Quarter.Seconds() {
		*use = measure.Use{Route: route, Voice: voice, Began: o.second, Second: o.second, Turn: s.Turns}
		gap = 0
	} else if gap <= 0 {
		return s.noteExtra(use, o)
	}

	fade := measure.Quarter.Fade(gap)
	add := func(count *float32, condition bool) {
		if *count *= fade; condition {
			*count++
		}
	}
	// Stamps are cut to the second, so a timer's gaps may differ by one. Gaps of a second or two do so by chance too.
	drift := max(gap-int64(use.Gap), int64(use.Gap)-gap)
	add(&use.Count, true)
	add(&use.Failed, marks.Has(measure.ClientErrors) || marks.Has(measure.Resubmits) || o.Event.Status == statusClientClosed)
	add(&use.Same, use.Target == uint32(o.target))
	add(&use.Timed, gap >= 2 && drift == 0 || gap >= 4 && drift <= 1+gap/20)
	use.Extra *= fade
	use.PerMinute = use.PerMinute*measure.Minute.Fade(gap) + 1
	use.Steady.Add(drift <= 1 && use.InSecond == 0)
	use.Varied.Add(s.takeTurn(use, o))
	s.noteTarget(use, o)
	use.Second, use.Gap, use.InSecond = o.second, uint16(gap), 0
	entered = use.Passed() &^ use.Reached
	use.Reached |= entered
	return use, entered
}

// noteExtra counts a request in the second of the last use.
func (s *state) noteExtra(use *measure.Use, o *Observation) (*measure.Use, uint8) {
	use.Extra++
	use.InSecond = min(use.InSecond, math.MaxUint16-1) + 1
	use.Number = o.number
	if s.takeTurn(use, o) {
		use.Varied |= 1
	}
	const inBursts = 1 << measure.InBursts
	if use.InSecond+1 < measure.BurstRequests || use.Reached&inBursts != 0 {
		return nil, 0
	}
	use.Reached |= inBursts
	return use, inBursts
}

// takeTurn reports whether the subject has done something else since its last request on a route.
// Polls and beacons have small answers, and count for nothing.
func (s *state) takeTurn(use *measure.Use, o *Observation) (varied bool) {
	varied = use.Turn != s.Turns
	if use.Route != s.LastRoute && o.Event.ResponseBytes >= minPageBytes {
		s.Turns++
	}
	s.LastRoute, use.Turn = use.Route, s.Turns
	return varied
}

// noteTarget records how what a use asks for, and gets, follows from the one before.
func (s *state) noteTarget(use *measure.Use, o *Observation) {
	// Ids have gaps.
	const longestStep = 8
	e, step := o.Event, int16(o.number-use.Number)
	ordered := o.number != 0 && (step == -1 || 0 < step && step <= longestStep)
	requeried := use.Count > 1 && use.Path == uint16(o.path) && use.Target != uint32(o.target)
	use.Ordered.Add(ordered)
	use.Requeried.Add(requeried)
	use.Echoed.Add(requeried && use.Size == uint16(e.ResponseBytes))
	use.Refetched.Add(e.ResponseBytes >= largeBytes && o.method == methodRead && o.resource != classify.Asset && !s.Seen.add(^o.target))
	if ordered {
		s.Add(measure.Ordered, 1, &measure.Weight{1, 1, 1, 1})
	}
	use.Bytes += (float32(o.size()) - use.Bytes) / min(use.Count, 16)
	use.Target, use.Path, use.Number, use.Size = uint32(o.target), uint16(o.path), o.number, uint16(e.ResponseBytes)
}

func (s *state) slotFor(route, voice uint16, second int64) *measure.Use {
	for i := range s.Uses {
		if use := &s.Uses[i]; use.Route == route && use.Voice == voice {
			return use
		}
	}
	weight := func(u *measure.Use) float32 { return u.Count / (1 + float32(second-u.Second)/60) }
	least := &s.Uses[0]
	for i := range s.Uses[1:] {
		if other := &s.Uses[1+i]; other.Second <= second && weight(other) < weight(least) {
			least = other
		}
	}
	return least
}
