package features

import (
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// visitSeconds is the stretch within which visits count as concurrent.
const visitSeconds = 900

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
	const minSeconds, minServed, servedShare, churnShare = 120, 3.5, 0.8, 0.3
	return s.Second-s.First >= minSeconds && s.Count(measure.Served, measure.Hours) >= minServed &&
		s.Share(measure.Served, measure.Dynamic, measure.Hours) > servedShare &&
		s.Count(measure.BlindPosts, measure.Hours) < 0.5 && s.Share(measure.AgentChanges, measure.Requests, measure.Hours) < churnShare && !s.Record.Offender
}

// voteVoices finds which of the people at an address fails the most, and which asks the most.
func (s *state) voteVoices(o *Observation, marks measure.Marks) {
	if isFailure(marks) {
		vote(&s.Failing, &s.FailingLead, o.voice)
	}
	vote(&s.Busiest, &s.BusiestLead, o.voice)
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
