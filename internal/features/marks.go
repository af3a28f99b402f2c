package features

import (
	"net/http"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

const (
	// minPageBytes separates a page from a status reply, a redirect or an empty list.
	minPageBytes = 1000
	// minAnswerBytes separates a form's answer from the acknowledgement of a beacon.
	minAnswerBytes = 150
	// assetSeconds is how long after a page its assets may follow without a referer.
	assetSeconds = 15
	// refusalsPerSuccess is how many refusals one success on their path makes up for. Guessers succeed far more rarely.
	refusalsPerSuccess = 4
)

// markStatic reads a request for an asset or media.
func (s *state) markStatic(o *Observation) (marks measure.Marks) {
	e := o.Event
	afterPage := s.PageSecond != 0 && o.second-s.PageSecond <= assetSeconds
	embedded := o.resource == classify.Asset && (e.Referer != "" || afterPage && (o.Claim == classify.Browser || e.Agent == ""))
	switch {
	case embedded:
		// A broken asset is the site's fault, and still shows that a browser rendered the page.
		marks.Set(measure.Assets, (o.succeeded() || afterPage && e.Referer != "") && s.Seen.addAsset(o.path))
		s.noteRendering(o, &marks, afterPage)
	case o.succeeded():
		marks.Set(measure.Served, true)
	case o.isClientError() && e.Status != http.StatusRequestedRangeNotSatisfiable && e.Referer == "":
		marks.Set(measure.ClientErrors, true)
		marks.Set(measure.Misses, s.Seen.add(^o.routes[measure.OneRoute]))
	}
	marks.Set(measure.Repeats, e.Status == http.StatusOK && s.LastAsset == uint32(o.path))
	s.LastAsset = uint32(o.path)
	return marks
}

// noteRendering records what a page's asset shows of the browser that loaded it.
func (s *state) noteRendering(o *Observation, marks *measure.Marks, afterPage bool) {
	switch {
	case marks.Has(measure.Assets):
		s.HidesReferers = s.HidesReferers || o.Event.Referer == ""
	case s.Reloaded > 0 && afterPage:
		s.Reloaded--
		marks.Set(measure.Arrivals, true)
	default:
		return
	}
	if !s.isVariant(o) {
		s.Turns++
	}
}

// markDynamic reads a request for a page or an API, or a message.
func (s *state) markDynamic(o *Observation, habits *measure.Habits, weight *measure.Weight, newAgent bool) (marks measure.Marks) {
	e := o.Event
	before, known := s.remember(o)
	marks.Set(measure.BusySeconds, s.LastDynamicMilli/1000 != o.second)
	paused := o.second-s.LastDynamicMilli/1000 >= 2
	s.noteInterval(o)
	vote(&s.MainRoute, &s.RouteVotes, o.routes[measure.OneRoute])

	marks.Set(measure.Dynamic, true)
	marks.Set(measure.Routes, !known && s.Seen.add(o.routes[measure.OneRoute]))
	marks.Set(measure.Writes, o.method == methodWrite)
	marks.Set(measure.HangUps, e.Status == statusClientClosed)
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
		marks.Set(denials, isDenial(e.Status) || o.isRejectedForm())
		if denied := uint32(o.path ^ o.voice); marks.Has(denials) && denied != s.Denied[0] {
			s.Denied = [2]uint32{denied, s.Denied[0]}
		}
		return marks
	case e.Status >= http.StatusInternalServerError:
		marks.Set(measure.ServerErrors, true)
		return marks
	case s.wasRefused(o, before):
		// Git and WebDAV clients are refused before each request that names a user, and devices until their clocks are set.
		s.Add(denials, -refusalsPerSuccess, weight)
	}
	marks.Set(measure.Served, o.succeeded())
	marks.Set(measure.Redirects, !o.succeeded() && e.Status >= http.StatusMultipleChoices && e.Status < http.StatusBadRequest)
	marks.Set(measure.Misses, s.turnsAway(o, marks, habits))
	if o.method == methodWrite {
		return marks | s.markWrite(o, habits, before, newAgent, paused)
	}
	return marks | s.markRead(o, habits, before, known)
}

// wasRefused reports whether a request's voice, or its agent with no name, was lately refused on its path.
func (s *state) wasRefused(o *Observation, before recentRequest) bool {
	denied := uint32(o.path ^ o.voice)
	return denied == s.Denied[0] || denied == s.Denied[1] ||
		before.Status >= http.StatusBadRequest && before.Status < statusClientClosed && (before.Voice == uint16(o.voice) || before.Voice == uint16(o.agent))
}

// turnsAway reports whether a redirect is a miss, as on sites that redirect every unknown name. A browser follows
// a redirect, so one that only ever goes on to the next name is not a browser.
func (s *state) turnsAway(o *Observation, marks measure.Marks, habits *measure.Habits) bool {
	const longestChain = 5
	if !marks.Has(measure.Redirects) {
		s.RedirectRun = 0
	} else if marks.Has(measure.Routes) && s.RedirectRun <= longestChain {
		s.RedirectRun++
	}
	return s.RedirectRun > longestChain && marks.Has(measure.Routes) && o.Claim == classify.Browser && habits.ExpectsAssets() && !s.Renders()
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
	// A script's first call may come before the assets, which are the page's all the same.
	if e.Referer == "" || o.second-s.PageSecond > 1 {
		s.PageRoutes = o.routes
	}
	s.PageSecond = o.second
	if e.ResponseBytes >= minPageBytes {
		s.PageBytes = uint32(e.ResponseBytes)
	}
	page := e.Status == http.StatusOK && e.ResponseBytes >= minPageBytes && (habits.Pages[o.routes[measure.OneRoute]] || s.readsAsPage(o, known))
	marks.Set(measure.Pages, page)
	if page && same {
		const mostAtOnce = 16
		marks.Set(measure.Reloads, true)
		s.Reloaded = min(s.Reloaded+1, mostAtOnce)
	}
	return marks
}

// readsAsPage decides about a large answer on a route that the site's visitors are not known to render.
// An app's JSON is no page, and nor are the thumbnails, tiles and data that an open page fetches.
func (s *state) readsAsPage(o *Observation, again bool) bool {
	const parallelBurst = 6
	fetchedByPage := o.Event.Referer != "" && (s.Renders() || s.Count(measure.Routes, measure.Burst) < 2.5 && s.Count(measure.Dynamic, measure.Burst) > parallelBurst)
	return (o.Claim == classify.Browser && !o.data || o.Claim != classify.Tool && again) && !fetchedByPage
}

// markWrite reads a write that was not refused, which is how many log-in forms answer a wrong password.
func (s *state) markWrite(o *Observation, habits *measure.Habits, before recentRequest, newAgent, paused bool) (marks measure.Marks) {
	e := o.Event
	if !o.post {
		return marks
	}
	sameAnswer := int(before.Status) == e.Status && similarSize(int64(before.Bytes), e.ResponseBytes)
	marks.Set(measure.Resubmits, sameAnswer && e.ResponseBytes >= minPageBytes && before.Target == uint32(o.target))

	redirected := e.Status == http.StatusFound || e.Status == http.StatusSeeOther
	answered := e.ResponseBytes >= minAnswerBytes || redirected
	unreferred := e.Referer == "" && habits.Referers && !s.HidesReferers
	unrendered := !s.Renders() && habits.ExpectsAssets() && (e.ResponseBytes >= minPageBytes || redirected && sameAnswer)
	disguised := newAgent && !s.Renders() && habits.ExpectsAssets()
	// Answers that vary are an application at work. A guesser gets the same one each time.
	unvaried := before.Status == 0 || sameAnswer || disguised
	marks.Set(measure.BlindPosts, o.Claim == classify.Browser && answered && unvaried && (unreferred || unrendered || disguised))
	s.Hasty = s.Hasty || marks.Has(measure.BlindPosts) && (!paused || s.PageSecond == 0 || disguised)
	return marks
}

func similarSize(a, b int64) bool {
	return max(a, b)-min(a, b) <= 16+max(a, b)/20
}
