package detector

import (
	"github.com/levee/levee/internal/shed"
	"github.com/levee/levee/schemas"
)

// holdSeconds outlasts the minute in which requests were left out, which a baseline learns from when it has ended.
const holdSeconds = 65

// Hold tells the judge that it may not be hearing of all requests. For a while its baselines can then only rise:
// one that fell would make a usual minute look like a surge, and one that stood still would keep a surge new.
func (j *Judge) Hold(tick int64) {
	t := &j.Routes
	if t.HeldUntil = tick + holdSeconds; t.Born != 0 && !t.settled(tick) {
		// A part of the traffic settles no baseline.
		t.Born = tick
	}
}

func (t *routeTable) held(second int64) bool { return second < t.HeldUntil }

// quorum gives how many senders it takes to hear from, where some number would do if all were heard.
func (t *routeTable) quorum(senders float32, second int64) float32 {
	if t.held(second) {
		return senders / shed.KeptOneIn
	}
	return senders
}

// Resume tells the judge that it hears of all senders again.
func (j *Judge) Resume(tick int64) { j.model.Habits.ResumedAt = tick }

// Hunted appends the routes of the campaigns that are being stopped member by member.
func (j *Judge) Hunted(routes []uint64) []uint64 {
	for _, c := range j.Campaigns {
		if c.Traits == (schemas.Traits{}) {
			routes = append(routes, c.Key)
		}
	}
	return routes
}
