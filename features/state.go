package features

import (
	"math/bits"
	"net/http"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// minPageBytes separates a page from a status reply, a redirect or an empty list.
	minPageBytes = 1000
	// minAnswerBytes separates a form's answer from the acknowledgement of a beacon.
	minAnswerBytes = 150
	// assetSeconds is how long after a page its assets may follow without a referer.
	assetSeconds = 15
	// visitSeconds is the stretch within which visits count as concurrent.
	visitSeconds = 900
	// stallTime is how long a failed request must have held its connection to count as a stall.
	stallTime = 10 * time.Second
	// statusClientClosed is nginx's status for a client that hung up.
	statusClientClosed = 499
)

// state is a subject with the memory needed to tell what its next event means. Fields are exported for gob.
type state struct {
	measure.Subject

	Recent     [6]recentRequest
	NextRecent uint8
	LastAsset  uint32
	Agents     [2]uint32
	LastType   uint32
	Seen       seenSet

	LastDynamicMilli int64
	// PageSecond and PageRoutes describe the latest page, which the assets that follow are credited to.
	PageSecond int64
	PageRoutes measure.RouteKeys
	RouteVotes uint8
	// Failing and Busiest are the voices with the most failures and the most requests.
	Failing, Busiest         uint64
	FailingLead, BusiestLead uint8
	VisitSlot                int64
	// Greeted says that it has been counted as a newcomer.
	Greeted bool
	// Returned says that it came back after being evicted.
	Returned bool
	// Pending is the number of its entry in the shard's queue, plus one.
	Pending uint64
	// PardonedUntil is the second up to which its events no longer count.
	PardonedUntil int64
}

type recentRequest struct {
	Path, Target, Bytes uint32
	Status, Voice       uint16
}

// seenSet is a small Bloom filter. Its mistakes make new things look old, which only ever lessens evidence.
type seenSet struct {
	Bits  [8]uint64
	Count uint8
}

// add reports whether the hash is new.
func (s *seenSet) add(hash uint64) bool {
	a, b := hash>>32&511, hash>>48&511
	if s.Bits[a/64]>>(a%64)&(s.Bits[b/64]>>(b%64))&1 == 1 {
		return false
	}
	const capacity = 128
	if s.Count++; s.Count > capacity {
		*s = seenSet{Count: 1}
	}
	s.Bits[a/64] |= 1 << (a % 64)
	s.Bits[b/64] |= 1 << (b % 64)
	return true
}

// count adds an event to the subject's windows and says what it counted as.
func (s *state) count(o *Observation, habits *measure.Habits) measure.Marks {
	if s.Requests > 0 && o.second-s.Second > 4*measure.Hours.Seconds() {
		s.Seen = seenSet{}
	}
	weight := s.advance(o)
	e := o.Event

	var marks measure.Marks
	marks.Set(measure.Requests, true)
	marks.Set(measure.Referred, e.Referer != "")
	marks.Set(measure.BrowserClaims, o.Claim == classify.Browser)
	marks.Set(measure.AgentChanges, s.changesAgent(o))
	switch {
	case o.isRefusal():
		// What the gate answered says nothing of what the request would have done.
		marks.Set(measure.Dynamic, o.resource == classify.Dynamic)
	case o.isStall():
		marks.Set(measure.Stalls, true)
	case o.method == methodNone || o.resource == classify.Conventional:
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
	s.notePayload(e)
	s.noteVisit(o, marks)
	s.voteVoices(o, marks)
	return marks
}

// advance moves the subject's time to an event and gives the event's weight.
func (s *state) advance(o *Observation) [measure.NumSpans]float32 {
	if s.Requests == 0 {
		s.First, s.Second = o.second, o.second
	}
	s.Requests = max(s.Requests, s.Requests+1)
	if slot := o.second / visitSeconds; slot > s.VisitSlot {
		if slot > s.VisitSlot+1 {
			s.Visits[0], s.Voices[0] = 0, 0
		}
		s.Visits, s.Voices, s.VisitSlot = [2]uint64{0, s.Visits[0]}, [2]uint64{0, s.Voices[0]}, slot
	}
	return s.Advance(o.second)
}

// isRefusal reports whether a limiter answered in place of the site. A gate answers 403 to a ban, and a page to a challenge.
func (o *Observation) isRefusal() bool {
	forbidden := o.Verdict == schemas.Ban || o.Verdict == schemas.Challenge && o.method == methodRead
	return o.Event.Refused || o.Event.Status == http.StatusTooManyRequests || o.Event.Status == http.StatusForbidden && forbidden
}

func (o *Observation) isStall() bool {
	e := o.Event
	return e.Status == http.StatusRequestTimeout ||
		e.Duration >= stallTime && (e.Status == http.StatusBadRequest || o.method == methodNone && e.Status == 0)
}

func (o *Observation) succeeded() bool {
	status := o.Event.Status
	return status >= http.StatusContinue && status < http.StatusMultipleChoices || status == http.StatusNotModified ||
		status == 0 && o.method == methodMessage
}

func (o *Observation) isClientError() bool {
	return o.Event.Status >= http.StatusBadRequest && o.Event.Status < statusClientClosed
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

// markStatic reads a request for an asset or media.
func (s *state) markStatic(o *Observation) (marks measure.Marks) {
	e := o.Event
	afterPage := s.PageSecond != 0 && o.second-s.PageSecond <= assetSeconds
	embedded := o.resource == classify.Asset && (e.Referer != "" || afterPage && o.Claim == classify.Browser)
	switch {
	case embedded:
		// A broken asset is the site's fault, and still shows that a browser rendered the page.
		marks.Set(measure.Assets, (o.succeeded() || afterPage && e.Referer != "") && s.Seen.add(o.path))
	case o.isClientError() && e.Status != http.StatusRequestedRangeNotSatisfiable && e.Referer == "":
		marks.Set(measure.ClientErrors, true)
		marks.Set(measure.Misses, s.Seen.add(^o.routes[measure.OneRoute]))
	}
	marks.Set(measure.Repeats, e.Status == http.StatusOK && s.LastAsset == uint32(o.path))
	s.LastAsset = uint32(o.path)
	return marks
}

// markDynamic reads a request for a page or an API, or a message.
func (s *state) markDynamic(o *Observation, habits *measure.Habits, weight [measure.NumSpans]float32, newAgent bool) (marks measure.Marks) {
	e := o.Event
	before, known := s.remember(o)
	marks.Set(measure.BusySeconds, s.LastDynamicMilli/1000 != o.second)
	s.noteInterval(o)
	vote(&s.MainRoute, &s.RouteVotes, o.routes[measure.OneRoute])

	marks.Set(measure.Dynamic, true)
	marks.Set(measure.Routes, !known && s.Seen.add(o.routes[measure.OneRoute]))
	marks.Set(measure.Writes, o.method == methodWrite)
	marks.Set(measure.OtherMethods, o.method == methodOther)
	if o.method == methodMessage {
		marks.Set(measure.Messages, true)
		marks.Set(measure.MessageChanges, s.LastType != 0 && s.LastType != uint32(o.path))
		s.LastType = uint32(o.path)
	}

	denials := measure.DeniedReads
	if o.method == methodWrite || o.method == methodMessage {
		denials = measure.DeniedWrites
	}
	switch {
	case o.isClientError():
		marks.Set(measure.ClientErrors, true)
		marks.Set(measure.Misses, isMiss(e.Status) && s.Seen.add(^o.routes[measure.OneRoute]))
		marks.Set(measure.Retries, known && before.Target == uint32(o.target))
		marks.Set(denials, isDenial(e.Status))
		return marks
	case e.Status >= http.StatusInternalServerError:
		marks.Set(measure.ServerErrors, true)
		return marks
	case known && isDenial(int(before.Status)) && before.Voice == uint16(o.voice):
		// Git and WebDAV clients are refused once before each request that carries credentials.
		s.Add(denials, -1, weight)
	}
	marks.Set(measure.Served, o.succeeded())
	marks.Set(measure.Redirects, !o.succeeded() && e.Status >= http.StatusMultipleChoices && e.Status < http.StatusBadRequest)
	if o.method == methodWrite {
		return marks | s.markWrite(o, habits, before, newAgent)
	}
	return marks | s.markRead(o, habits, before, known)
}

func isMiss(status int) bool {
	switch status {
	case http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest, http.StatusMethodNotAllowed,
		http.StatusNotAcceptable, 444: // nginx: closed without an answer
		return true
	}
	return false
}

func isDenial(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotAcceptable, http.StatusProxyAuthRequired:
		return true
	}
	return false
}

func (s *state) markRead(o *Observation, habits *measure.Habits, before recentRequest, known bool) (marks measure.Marks) {
	e := o.Event
	if o.method == methodMessage || e.Status == http.StatusPartialContent || e.Status == statusClientClosed {
		return marks
	}
	// Another agent asking for the same thing is another person, unless that person would have loaded assets.
	known = known && (before.Voice == uint16(o.voice) || habits.ExpectsAssets() && !s.Renders())
	marks.Set(measure.Busts, known && before.Target != uint32(o.target))
	// A query that does not change the answer is only there to get past a cache.
	same := known && (before.Target == uint32(o.target) || e.ResponseBytes >= minPageBytes && int64(before.Bytes) == e.ResponseBytes)
	marks.Set(measure.Repeats, same)
	if o.method != methodRead || !o.succeeded() {
		return marks
	}
	s.PageSecond, s.PageRoutes = o.second, o.routes
	page := e.Status == http.StatusOK && e.ResponseBytes >= minPageBytes && (habits.Pages[o.routes[measure.OneRoute]] || s.readsAsPage(o))
	marks.Set(measure.Pages, page)
	marks.Set(measure.Reloads, page && same)
	return marks
}

// readsAsPage decides about a large answer on a route that the site's visitors are not known to render.
// An app's JSON is no page, and nor are the thumbnails, tiles and data that an open page fetches.
func (s *state) readsAsPage(o *Observation) bool {
	const parallelBurst = 6
	fetchedByPage := o.Event.Referer != "" && (s.Renders() || s.Count(measure.Routes, measure.Burst) < 2.5 && s.Count(measure.Dynamic, measure.Burst) > parallelBurst)
	return o.Claim != classify.Tool && !fetchedByPage
}

// markWrite reads a write that was not refused, which is how many log-in forms answer a wrong password.
func (s *state) markWrite(o *Observation, habits *measure.Habits, before recentRequest, newAgent bool) (marks measure.Marks) {
	e := o.Event
	if e.Method != http.MethodPost {
		return marks
	}
	sameAnswer := int(before.Status) == e.Status && similarSize(int64(before.Bytes), e.ResponseBytes)
	marks.Set(measure.Resubmits, sameAnswer && e.ResponseBytes >= minPageBytes && before.Target == uint32(o.target))

	answered := e.ResponseBytes >= minAnswerBytes || e.Status == http.StatusFound || e.Status == http.StatusSeeOther
	unreferred := e.Referer == "" && habits.Referers
	unrendered := !s.Renders() && habits.ExpectsAssets() && e.ResponseBytes >= minPageBytes
	disguised := newAgent && !s.Renders() && habits.ExpectsAssets()
	// Answers that vary are an application at work. A guesser gets the same one each time.
	unvaried := before.Status == 0 || sameAnswer || disguised
	marks.Set(measure.BlindPosts, o.Claim == classify.Browser && answered && unvaried && (unreferred || unrendered || disguised))
	return marks
}

func similarSize(a, b int64) bool {
	return max(a, b)-min(a, b) <= 16+max(a, b)/20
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

// vote is the Boyer-Moore majority vote, with a cap so that an old majority gives way.
func vote(leader *uint64, lead *uint8, candidate uint64) {
	switch {
	case candidate == *leader:
		*lead = min(*lead+1, 64)
	case *lead == 0:
		*leader, *lead = candidate, 1
	default:
		*lead--
	}
}

// voteVoices finds which of the people at an address fails the most, and which asks the most.
func (s *state) voteVoices(o *Observation, marks measure.Marks) {
	if isFailure(marks) {
		vote(&s.Failing, &s.FailingLead, o.voice)
	}
	if marks.Has(measure.Dynamic) || marks.Has(measure.Repeats) {
		vote(&s.Busiest, &s.BusiestLead, o.voice)
	}
}

func isFailure(marks measure.Marks) bool {
	return marks.Has(measure.ClientErrors) || marks.Has(measure.Stalls) || marks.Has(measure.BlindPosts)
}

// blame says whether an event's own voice is the one behind most events of its kind.
func (s *state) blame(o *Observation, marks measure.Marks) measure.Blame {
	leader, lead := s.Busiest, s.BusiestLead
	if isFailure(marks) {
		leader, lead = s.Failing, s.FailingLead
	}
	const clearLead = 5
	switch {
	case lead < clearLead:
		return measure.BlameNobody
	case leader == o.voice:
		return measure.BlameThisVoice
	}
	return measure.BlameAnotherVoice
}

// notePayload counts the larger of the request and the response.
func (s *state) notePayload(e *schemas.Event) {
	size := uint64(max(e.RequestBytes, e.ResponseBytes, 0))
	class := min((bits.Len64(size)+1)/2, len(s.Payloads)-1)
	if s.Payloads[class] == 255 {
		for i := range s.Payloads {
			s.Payloads[i] /= 2
		}
	}
	s.Payloads[class]++
}

// noteVisit records the signs of real people. None is earned under suspicion.
func (s *state) noteVisit(o *Observation, marks measure.Marks) {
	voice := uint64(1) << (o.voice % 64)
	if marks.Has(measure.Served) {
		s.Voices[0] |= voice
	}
	e := o.Event
	rendered := o.resource == classify.Asset && e.Referer != "" && o.succeeded() && s.Browsed
	signedIn := e.Authenticated && (e.User != "" || e.Device != "") && marks.Has(measure.Served)
	if rendered || signedIn {
		s.Visits[0] |= voice
	}
	if s.Suspected(schemas.Limit) {
		return
	}
	s.Browsed = s.Browsed || marks.Has(measure.Assets) && s.Count(measure.Assets, measure.Minute) > 1.5
	s.Established = s.Established || s.Browsed || signedIn || marks.Has(measure.Served) && o.Verdict < schemas.Challenge && s.hasHealthyHistory()
}

// hasHealthyHistory is how apps and API clients, which load no assets, become established.
func (s *state) hasHealthyHistory() bool {
	const minSeconds, minServed = 120, 3.5
	return s.Second-s.First >= minSeconds && s.Count(measure.Served, measure.Hours) >= minServed &&
		s.Share(measure.Served, measure.Dynamic, measure.Hours) > 0.8 &&
		s.Count(measure.BlindPosts, measure.Hours) < 0.5 && s.Share(measure.AgentChanges, measure.Requests, measure.Hours) < 0.3 && !s.Record.Offender
}

// worth ranks subjects for eviction: evidence of abuse first, then history, then the number of recent requests.
func (s *state) worth(now int64) float32 {
	evidence := s.Count(measure.Misses, measure.Hours) + s.Count(measure.BlindPosts, measure.Hours) +
		s.Count(measure.DeniedWrites, measure.Hours) + s.Count(measure.Stalls, measure.Hours)
	worth := min(s.Count(measure.Requests, measure.Hours), 8) + 4*min(evidence, 8)
	if s.Record.Level > schemas.Allow || s.PardonedUntil != 0 {
		worth += 32
	}
	if s.Returned {
		worth += 4
	}
	// This falls with age much as the window would, without an exponential for each candidate.
	return worth / (1 + float32(max(now-s.Second, s.Second-now))/float32(measure.Quarter.Seconds()))
}
