package features

import (
	"math"
	"net/http"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// journeySeconds is the pause that ends a journey.
const journeySeconds = 3600

// journey is a [measure.Journey] with the memory needed to carry it on.
type journey struct {
	measure.Journey
	Route uint64
	// Second, Gap, Target and Voice describe the latest submission.
	Second     int64
	Gap, Voice uint16
	Target     uint16
	// Told says that the judge has been sent a profile of it.
	Told bool
}

// followJourneys reads a dynamic request as a submission, as going on from one, or as both.
func (s *state) followJourneys(summary *measure.Summary, o *Observation, marks measure.Marks, habits *measure.Habits) {
	route := o.routes[measure.OneRoute]
	var own *journey
	for i := range s.Journeys {
		switch j := &s.Journeys[i]; {
		case j.Route == route:
			own = j
		case j.Route != 0 && marks.Has(measure.Routes) && route != ^j.Route && !marks.Has(measure.ClientErrors):
			s.goOn(summary, j, o)
		}
	}
	if own == nil && o.method == methodRead && !marks.Has(measure.ClientErrors) {
		return
	}
	turn, submitted := s.turnOf(o, marks)
	if !submitted {
		return
	}
	if own == nil {
		own = s.spareJourney(o.second)
	}
	// Another agent is another person, unless that person would have loaded assets.
	another := own.Voice != uint16(o.voice) && (s.Renders() || !habits.ExpectsAssets())
	if own.Route != route || another || o.second-own.Second > journeySeconds {
		*own = journey{Route: route, Voice: uint16(o.voice), Target: uint16(o.target)}
	} else if own.isRepeatedBy(o, turn) {
		return
	}
	s.submit(summary, own, o, turn, habits)
}

// isRepeatedBy reports whether a submission adds nothing: a double click is one, and asking again for the same thing is no new guess.
func (j *journey) isRepeatedBy(o *Observation, turn measure.Turn) bool {
	if turn == measure.Refused {
		return j.Untaken > 0 && (o.second <= j.Second || o.method == methodRead && j.Target == uint16(o.target))
	}
	return j.Untaken == 0 && o.second <= j.Second+1
}

// turnOf reads an answer. A conflict, a thing that is gone and a server's error speak of the site, not of what was sent.
func (s *state) turnOf(o *Observation, marks measure.Marks) (turn measure.Turn, submitted bool) {
	e := o.Event
	switch {
	case o.method == methodOther, o.method == methodRead && o.Claim == classify.Crawler:
		return 0, false
	case marks.Has(measure.ClientErrors):
		return measure.Refused, e.Status != http.StatusConflict && e.Status != http.StatusGone && e.Status != http.StatusLocked
	case o.post && e.Status == http.StatusOK && e.ResponseBytes >= minPageBytes && s.wasShown(o):
		return measure.Refused, true
	}
	return measure.Taken, marks.Has(measure.Served) || marks.Has(measure.Redirects)
}

// wasShown reports whether an answer is the size of the page that the sender read last: its form, shown again.
func (s *state) wasShown(o *Observation) bool {
	return s.PageBytes != 0 && similarSize(int64(s.PageBytes), o.Event.ResponseBytes)
}

// spareJourney gives the slot that says least.
func (s *state) spareJourney(second int64) *journey {
	weight := func(j *journey) float32 {
		count := 4*float32(j.Untaken) + 1
		if !j.KeepsTime() {
			count += float32(j.Idle)
		}
		return count / (1 + float32(max(second-j.Second, 0))/60)
	}
	if first, other := &s.Journeys[0], &s.Journeys[1]; weight(other) < weight(first) {
		return other
	}
	return &s.Journeys[0]
}

func (s *state) submit(summary *measure.Summary, j *journey, o *Observation, turn measure.Turn, habits *measure.Habits) {
	if j.Untaken == 0 && (j.Idle == 0 || turn == measure.Refused) {
		// The count includes this route, and fades.
		routes := s.Count(measure.Routes, measure.Hours)
		j.Journey = measure.Journey{Began: o.second, Approach: measure.Approach(min(max(routes-1.5, 0), float32(measure.AtHome)))}
		j.Gap = 0
	} else {
		j.keepTime(o.second - j.Second)
		j.Varied = j.Varied || j.Target != uint16(o.target)
	}
	j.Second, j.Target = max(j.Second, o.second), uint16(o.target)

	switch {
	case turn == measure.Refused:
		j.Untaken, j.Idle = min(j.Untaken, math.MaxUint8-1)+1, 0
		j.move(summary, o, turn, j.Untaken)
		s.noteBlameless(summary, o.Event.Status == http.StatusBadRequest && j.KeepsTime() && j.Gap >= measure.LeastPollSeconds)
	case j.Untaken > 0:
		j.Untaken, j.Lucky = j.Untaken-min(j.Untaken, refusalsPerSuccess), true
		if j.move(summary, o, turn, 1); j.Untaken == 0 {
			j.Idle = 1
		}
		s.noteBlameless(summary, j.Untaken == 0 && o.method != methodRead)
		s.makeAmends(summary, j, o)
		return
	case o.method == methodRead:
		j.Route = 0
		return
	default:
		j.Idle = min(j.Idle, math.MaxUint8-1) + 1
		// Edits, acknowledged beacons and whatever is done in the midst of a visit need not lead anywhere.
		aimless := j.Approach == measure.AtHome || j.KeepsTime() || o.Event.Status == http.StatusNoContent || !o.post && o.method != methodMessage
		if j.Idle > 1 && aimless || j.Idle > measure.MaxTries && j.Idle%4 != 0 {
			return
		}
		j.move(summary, o, turn, j.Idle)
	}
	s.tell(summary, j, o, habits)
}

func (j *journey) keepTime(gap int64) {
	// Stamps are cut to the second.
	if drift := max(gap-int64(j.Gap), int64(j.Gap)-gap); j.Gap > 0 && drift <= 1+gap/20 {
		j.Timed = min(j.Timed+1, 4)
	} else {
		j.Timed -= min(j.Timed, 2)
	}
	j.Gap = uint16(max(gap, 0))
}

func (j *journey) move(summary *measure.Summary, o *Observation, turn measure.Turn, tries uint8) {
	summary.Moves = append(summary.Moves, measure.Move{Route: j.Route, Second: o.second, Turn: turn, Approach: j.Approach, Tries: min(tries, measure.MaxTries)})
}

// noteBlameless marks the latest move, if it is the first of the sender's to show that.
func (s *state) noteBlameless(summary *measure.Summary, shown bool) {
	if shown && !s.Blameless {
		s.Blameless, summary.Moves[len(summary.Moves)-1].Blameless = true, true
	}
}

func (s *state) goOn(summary *measure.Summary, j *journey, o *Observation) {
	if j.Idle > 0 && o.second-j.Second <= journeySeconds {
		j.move(summary, o, measure.WentOn, 1)
	}
	if j.Idle = 0; j.Untaken <= measure.HumanRefusals {
		s.makeAmends(summary, j, o)
	}
}

func (s *state) makeAmends(summary *measure.Summary, j *journey, o *Observation) {
	if j.Told {
		j.Told = false
		summary.Profiles = append(summary.Profiles, measure.Profile{Key: s.Key, Subject: o.Event.Sender(), Harm: measure.Fruitless, Amends: true})
	}
}

// tell profiles a sender from its second submission in vain.
func (s *state) tell(summary *measure.Summary, j *journey, o *Observation, habits *measure.Habits) {
	turn, tries := j.Run()
	if tries < 2 || s.Suspected(schemas.Challenge) || len(summary.Profiles) >= maxSettling {
		return
	}
	j.Told = true
	act := o.sample()
	p := profileOf(s, &settling{Subject: o.Event.Sender(), Network: o.networkHash(), Entry: act, Act: act, Claim: o.Claim}, habits)
	p.Harm, p.Acts, p.Journey, p.Write = measure.Fruitless, float32(tries), j.Journey, o.method != methodRead
	// Members share a way to the form and an answer. The rest of what they do may be a disguise.
	point := &p.Point
	point[measure.TraitErrors], point[measure.TraitRepeats] = float64(turn), float64(j.Approach)/2
	point[measure.TraitWrites], point[measure.TraitChurn], point[measure.TraitRate] = 0, 0, 0
	summary.Profiles = append(summary.Profiles, p)
}
