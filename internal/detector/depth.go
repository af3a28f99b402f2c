package detector

import (
	"cmp"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

// A bot can fake every sign of a visitor, but what it came for makes it use one route far more than visitors do.
// So each route learns how deep its users go, and this file says what is too deep.

const (
	// epochSeconds is how often a route's depth is worked out, and how long a user gets to show its depth.
	epochSeconds = 300
	// minUsers is how many users a route needs before its depth is known.
	minUsers = 12
	// depthUsers is how many users a route's depth is averaged over.
	depthUsers = 2000
	// risingEpochs is how long users must keep going deeper before the route's depth follows them.
	risingEpochs = 4
	// steadyShare is the part of the uses that must keep their gap for a timer to explain them.
	steadyShare                        = 0.8
	smallBytes, costlyBytes, hugeBytes = 1000, 2000, 10 << 20
)

// depthCounts counts a route's users who passed each milestone.
type depthCounts [measure.NumMilestones]float32

// within gives the lowest of a run of milestones that few users passed, or 0.
func (c *depthCounts) within(first, last measure.Milestone, users float32) float32 {
	for m := first; m <= last; m++ {
		if c[m] <= users/20 {
			return m.Uses()
		}
	}
	return 0
}

// depthRecord is how a route learns its depth. Fields are exported for gob.
type depthRecord struct {
	Settled, Current depthCounts
	Epoch            int64
	Rising           int
	// SizeBits sums the binary digits in the sizes of so many Users' first uses.
	SizeBits, Users float32
}

// endEpoch folds in the epoch's counts, unless they come from an incident, and updates what is known.
func (d *depthRecord) endEpoch(known measure.Depth, second int64, frozen bool) measure.Depth {
	// This epoch's users have not had time to go deep, so only their depths count, and not their number.
	users, current := d.Settled[0], d.Current
	d.Current, d.Epoch = depthCounts{}, second/epochSeconds
	if d.Users > depthUsers {
		d.SizeBits, d.Users = d.SizeBits/2, d.Users/2
	}
	if frozen {
		return known
	}
	for class := range current {
		if d.Settled[class] += current[class]; users > depthUsers {
			d.Settled[class] /= 2
		}
	}
	if users < minUsers || users > depthUsers {
		return known
	}
	fresh := measure.Depth{
		Uses:      d.Settled.within(measure.Over2, measure.Over16, users),
		PerMinute: d.Settled.within(measure.Over4AMinute, measure.Over8AMinute, users),
		Bytes:     float32(uint64(1) << int(measure.Ratio(d.SizeBits, d.Users))),
		Singly:    d.Settled[measure.InBursts] <= users/20,
		Since:     cmp.Or(known.Since, second),
	}
	if known.Uses+known.PerMinute == 0 && fresh.Uses+fresh.PerMinute > 0 {
		// Only its size was known so far.
		fresh.Since = second
	}
	rose := func(from, to float32) bool { return from > 0 && (to == 0 || to > from) }
	if !rose(known.Uses, fresh.Uses) && !rose(known.PerMinute, fresh.PerMinute) {
		d.Rising = 0
	} else if d.Rising++; d.Rising < risingEpochs {
		return known
	}
	return fresh
}

// overuse is how much of a route is too much for a kind of use, in multiples of the route's depth.
type overuse struct {
	// alone applies to a sender by itself, and together to the members of a group.
	alone, together float32
	// pace is the least uses a minute that go with together. Alone takes half as many again.
	pace float32
	// harmless marks what an honest API client might do too. Alone, it is only limited.
	harmless bool
}

// usage is what is known about one use of a route.
type usage struct {
	*measure.Use
	claim          classify.Claim
	write, browsed bool
	bytes          int64
}

func (u usage) isTimed() bool   { return u.Timed >= 0.6*(u.Count-2) }
func (u usage) isFailing() bool { return u.Failed >= u.Count/2 }

// isAimless reports whether a use leads to nothing else, and has no timer to explain that.
func (u usage) isAimless() bool {
	return u.IsBarren() && !u.isTimed() && u.Share(u.Steady) < steadyShare
}

// bounds gives the bounds of a use, or false for what apps and open tabs do: small answers on a timer, or to the same question.
func (u usage) bounds() (overuse, bool) {
	same, timed, failing := u.Same >= u.Count/2, u.isTimed(), u.isFailing()
	tool := u.claim != classify.Browser
	switch small := u.bytes < smallBytes; {
	case small && (timed || same && !u.write), same && failing && !u.write:
		return overuse{}, false
	case u.bytes >= hugeBytes:
		return overuse{alone: 6, together: 2.5, harmless: tool}, same
	case failing:
		return overuse{alone: 8, together: 2.5}, true
	case u.write:
		return overuse{alone: 12, together: 3, harmless: tool || u.browsed}, true
	case !u.browsed && !same:
		return overuse{alone: 15, together: 4, pace: 7, harmless: tool}, true
	case same:
		// People reload a page that they are waiting on, but not every three seconds for long.
		return overuse{alone: 40, together: 12, pace: 16, harmless: tool}, !timed
	}
	return overuse{alone: 40, together: 7, pace: 11}, true
}

// tooDeepTogether reports whether a use counts towards a campaign.
func (u usage) tooDeepTogether(usual measure.Depth, tolerance float32) bool {
	bounds, ok := u.bounds()
	if ok && u.Exceeds(usual, bounds.together*tolerance) && u.PerMinute >= bounds.pace {
		return true
	}
	const queryDepths, leastQueries, queryPace = 2.5, 16, 4
	if u.claim == classify.Browser && !u.write && u.isAimless() && u.Bytes >= costlyBytes && u.Share(u.Requeried) >= requeriedShare &&
		u.Exceeds(usual, queryDepths*tolerance) && u.Count >= leastQueries*tolerance && u.PerMinute >= queryPace {
		return true
	}
	// Apps go deep into what they poll, but they keep time, and to much the same pace.
	return !u.browsed && !u.write && !u.isTimed() && !u.isFailing() && u.Outpaces(usual, 3*tolerance)
}
