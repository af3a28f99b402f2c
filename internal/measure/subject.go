package measure

import (
	"math"
	"math/bits"

	"github.com/levee/levee/schemas"
)

// Subject is what the detector knows of one address, network, user, device or pass. It holds no pointers,
// so that the garbage collector need not scan hundreds of thousands of them.
type Subject struct {
	Key Key
	// First is the second of the first event.
	First int64
	// Requests counts every event since then.
	Requests uint32

	// Browsed says that it has loaded a page's assets as browsers do.
	Browsed bool
	// Established says that it has browsed, signed in, or kept up a healthy history.
	Established bool
	// Hasty says that it has submitted a form blindly without first fetching a page and taking the time to type.
	Hasty bool

	// IntervalMean and IntervalSquare are moving averages of the seconds between dynamic requests.
	IntervalMean, IntervalSquare float32
	// Payloads counts requests by size, in powers of four.
	Payloads [16]uint8
	// MainRoute is the route that most dynamic requests have, if there is one.
	MainRoute uint64

	// Unverified is the second of the latest event whose sender could have chosen this address.
	Unverified int64

	// Visits has a bit for each agent or identity with a healthy visit, in this stretch and the last.
	Visits [2]uint64
	// Voices is the same for any success, which is far easier to fake.
	Voices [2]uint64

	Record Record

	// An event reads only parts of the rest.

	Windows
	// Uses are its most used routes.
	Uses [4]Use
	Gate GateRecord
}

// Record is what the detector notes on a subject.
type Record struct {
	// Level is the hardest recent finding, made at Second.
	Level schemas.Action
	// Tried is what the trial with the id Trial has found. Both lie where the struct would have padding.
	Tried  Tried
	Second int64
	// ShadowLevel and ShadowSecond are the same for detectors in shadow mode.
	ShadowLevel  schemas.Action
	Trial        uint32
	ShadowSecond int64
	// Offender says that it once earned a challenge or a ban.
	Offender bool
	// WasEstablished says that it was in good standing until then.
	WasEstablished bool
	// NextScore and NextSample are the request counts at which the forest looks again.
	NextScore, NextSample uint32
}

// Suspected reports whether a finding of at least the given level was made in the last quarter of an hour.
func (s *Subject) Suspected(level schemas.Action) bool {
	return s.Record.Level >= level && s.Second-s.Record.Second < Quarter.Seconds()
}

// ConcurrentVisits estimates how many people are making healthy visits at once.
func (s *Subject) ConcurrentVisits() int { return bits.OnesCount64(s.Visits[0] | s.Visits[1]) }

// ConcurrentVoices estimates how many agents or identities are being served at once.
func (s *Subject) ConcurrentVoices() int { return bits.OnesCount64(s.Voices[0] | s.Voices[1]) }

// Crowd is the number of browsers that have come to the same pages under one agent, as in a classroom, or 0 for a few.
// A flood that loads assets begins the same way. But its arrivals never end, and it goes on to nothing else.
func (s *Subject) Crowd() float32 {
	const least, most, gatheringSeconds, endlessShare = 8, 400, 45, 0.6
	arrivals := s.Count(Arrivals, Hours)
	if arrivals < least || arrivals > most ||
		s.Count(BusySeconds, Quarter) > gatheringSeconds && s.Share(Arrivals, Dynamic, Quarter) > endlessShare {
		return 0
	}
	return arrivals
}

// Renders reports whether it has loaded any asset as a browser does, which is all that a warm cache may leave of it.
func (s *Subject) Renders() bool { return s.Browsed || s.Count(Assets, Hours) > 0.1 }

// Pretends reports whether it claims to be a browser without ever having acted like one.
func (s *Subject) Pretends() bool {
	return !s.Renders() && s.Share(BrowserClaims, Requests, Quarter) > 0.5
}

// Churns reports whether it keeps changing its agent, with no sign of being several people.
// On a site whose log has no assets there is no such sign to miss, so nobody churns.
func (s *Subject) Churns(span Span, habits *Habits) bool {
	changes := s.Count(AgentChanges, span)
	return changes > 1.5 && changes > 0.3*s.Count(Requests, span) && habits.ExpectsAssets() && !s.Renders() && s.ConcurrentVisits() == 0
}

// DeepestUse is its most used route.
func (s *Subject) DeepestUse() *Use {
	deepest, most := &s.Uses[0], float32(0)
	for i := range s.Uses {
		if use := &s.Uses[i]; use.Count > most {
			if count := use.Count * Quarter.Fade(s.Second-use.Second); count > most {
				deepest, most = use, count
			}
		}
	}
	return deepest
}

// IntervalDeviation is the standard deviation of the intervals over their mean: near 0 for a timer, near 1 for chance.
func (s *Subject) IntervalDeviation() float32 {
	variance := max(0, s.IntervalSquare-s.IntervalMean*s.IntervalMean)
	return Ratio(float32(math.Sqrt(float64(variance))), s.IntervalMean)
}

// payloadP99 is the upper edge of the size class that holds the 99th percentile.
func (s *Subject) payloadP99() float32 {
	total := 0
	for _, count := range s.Payloads {
		total += int(count)
	}
	above := 0
	for class := len(s.Payloads) - 1; class > 0; class-- {
		if above += int(s.Payloads[class]); above*100 > total {
			return float32(uint64(1) << (2 * class))
		}
	}
	return 0
}

// SharedVisits is the number of concurrent healthy visits that proves an address shared.
const SharedVisits = 3
