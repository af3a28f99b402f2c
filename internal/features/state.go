package features

import (
	"math/bits"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

// state is a subject with the memory needed to tell what its next event means. It is saved as it lies in
// memory, so it may hold no pointer, and a field that is renamed starts at zero.
type state struct {
	measure.Subject

	// Every event reads these, so they lie together.

	// PardonedUntil is the second up to which its events no longer count.
	PardonedUntil int64
	VisitSlot     int64
	// Pending is the number of its entry in the shard's queue, plus one.
	Pending uint64
	Agents  [2]uint32
	// Failing and Busiest are the voices with the most failures and the most requests.
	Failing, Busiest         uint64
	FailingLead, BusiestLead uint8
	// Greeted says that it has been counted as a newcomer.
	Greeted bool
	// Returned says that it came back after being evicted.
	Returned bool
	// Doubted are the harms that it has been profiled for, and Accepted says that its latest write was taken.
	Doubted  measure.Harms
	Accepted bool
	// Fingerprint is that of its latest request.
	Fingerprint uint16
	Run         measure.Run

	// These are for pages and their assets.

	NextRecent, RouteVotes uint8
	// RedirectRun counts the new routes in a row that answered with a redirect.
	RedirectRun uint8
	// Reloaded counts the latest reloads that no asset has followed yet.
	Reloaded uint8
	// HidesReferers says that it has loaded a page's assets without one.
	HidesReferers bool
	// Turns counts the things that it has done: each new asset, and each large answer on another route than LastRoute.
	Turns               uint8
	LastRoute           uint16
	LastAsset, LastType uint32
	LastDynamicMilli    int64
	// PageSecond and PageRoutes describe the latest page, which the assets that follow are credited to.
	PageSecond int64
	PageRoutes measure.RouteKeys
	Recent     [6]recentRequest
	Seen       seenSet
	// Denied hashes the path and voice of the latest two different refusals.
	Denied [2]uint32

	// Journeys follow its submissions, and PageBytes is the size of the latest page that it read.
	Journeys  [2]journey
	PageBytes uint32
	// Blameless says that a form has been told that its refusals were no guesses.
	Blameless bool

	// These are for outcomes at a gate.

	// Puzzled has a bit for each path and agent that was lately given a puzzle.
	Puzzled uint64
	// Solver is the agent that last solved a challenge.
	Solver uint32
	// TurnedAway hashes the path of its latest request if that was refused for the origin's sake, and is otherwise 0.
	TurnedAway uint16
}

type recentRequest struct {
	Path, Target, Bytes uint32
	Status, Voice       uint16
}

// count adds an event to the subject's windows and says what it counted as.
func (s *state) count(o *Observation, habits *measure.Habits) measure.Marks {
	if s.Requests > 0 && o.second-s.Second > 4*measure.Hours.Seconds() {
		s.Seen = seenSet{}
	}
	resumes := s.Second <= habits.ResumedAt && o.second > habits.ResumedAt
	weight := s.advance(o)
	if resumes {
		// With requests left out of it, a timer would look like none.
		s.Run = measure.Run{}
	}
	e := o.Event

	var marks measure.Marks
	marks.Set(measure.Requests, true)
	marks.Set(measure.Referred, e.Referer != "")
	marks.Set(measure.BrowserClaims, o.Claim == classify.Browser)
	marks.Set(measure.AgentChanges, s.changesAgent(o))
	marks.Set(measure.Masquerades, marks.Has(measure.AgentChanges) && o.fingerprint != 0 && o.fingerprint == s.Fingerprint)
	s.Fingerprint = o.fingerprint
	switch {
	case o.wasTurnedAway() && o.resource == classify.Asset && o.method == methodRead:
		// To have asked for it shows a browser as well as a broken asset does.
		marks |= s.markStatic(o)
	case o.isRefusal():
		// What the gate answered says nothing of what the request would have done.
		marks.Set(measure.Dynamic, o.resource == classify.Dynamic)
	case o.isStall():
		marks.Set(measure.Stalls, true)
	case o.method == methodNone || o.resource == classify.Conventional && o.method != methodWrite:
	case o.resource != classify.Dynamic && o.method != methodWrite:
		marks |= s.markStatic(o)
	default:
		marks |= s.markDynamic(o, habits, weight, marks.Has(measure.AgentChanges))
	}
	s.Mark(marks, weight)
	s.Add(measure.Bytes, float32(max(e.ResponseBytes, 0)), weight)
	if e.Duration > 0 {
		s.Add(measure.Seconds, float32(e.Duration.Seconds()), weight)
	}
	if e.ClientUnverified {
		s.Unverified = s.Second
	}
	s.notePayload(o.size())
	s.noteVisit(o, marks)
	s.voteVoices(o, marks)
	if e.Gate != "" {
		s.countOutcome(o)
	}
	if s.Gate.Unproven {
		s.notePassless(o, marks)
	}
	return marks
}

// advance moves the subject's time to an event and gives the event's weight.
func (s *state) advance(o *Observation) *measure.Weight {
	if s.Requests == 0 {
		s.First, s.Second = o.second, o.second
	}
	// A client that was told to try again does not hammer by doing so.
	retries := o.Event.Gate != "" && s.noteRetry(o)
	if s.Requests = max(s.Requests, s.Requests+1); o.second > s.Second && !retries {
		s.Run.Add(o.second - s.Second)
	}
	if slot := o.second / visitSeconds; slot > s.VisitSlot {
		if slot > s.VisitSlot+1 {
			s.Visits[0], s.Voices[0] = 0, 0
		}
		s.Visits, s.Voices, s.VisitSlot = [2]uint64{0, s.Visits[0]}, [2]uint64{0, s.Voices[0]}, slot
	}
	return s.Advance(o.second)
}

func (s *state) changesAgent(o *Observation) bool {
	agent := uint32(o.agent) | 1
	if agent == s.Agents[0] {
		return false
	}
	changed := s.Agents[0] != 0 && agent != s.Agents[1]
	s.Agents = [2]uint32{agent, s.Agents[0]}
	return changed
}

// remember stores a dynamic request and gives the previous one for the same method and path.
func (s *state) remember(o *Observation) (before recentRequest, known bool) {
	request := recentRequest{uint32(o.path), uint32(o.target), uint32(o.Event.ResponseBytes), uint16(o.Event.Status), uint16(o.voice)}
	for i := range s.Recent {
		if s.Recent[i].Path == request.Path {
			before, s.Recent[i] = s.Recent[i], request
			return before, true
		}
	}
	s.Recent[s.NextRecent] = request
	s.NextRecent = (s.NextRecent + 1) % uint8(len(s.Recent))
	return recentRequest{}, false
}

func (s *state) noteInterval(o *Observation) {
	milli := o.Event.Time.UnixMilli()
	if s.LastDynamicMilli != 0 && milli >= s.LastDynamicMilli {
		interval := min(float32(milli-s.LastDynamicMilli)/1000, float32(measure.Hours.Seconds()))
		step := max(1/max(s.Count(measure.Dynamic, measure.Hours), 1), 1.0/16)
		s.IntervalMean += step * (interval - s.IntervalMean)
		s.IntervalSquare += step * (interval*interval - s.IntervalSquare)
	}
	s.LastDynamicMilli = max(s.LastDynamicMilli, milli)
}

func (s *state) notePayload(size uint64) {
	class := min((bits.Len64(size)+1)/2, len(s.Payloads)-1)
	if s.Payloads[class] == 255 {
		for i := range s.Payloads {
			s.Payloads[i] /= 2
		}
	}
	s.Payloads[class]++
}
