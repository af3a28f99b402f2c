package detector

import (
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// outlierPerMinute is the least rate at which an anomaly that does no other harm is limited.
	outlierPerMinute = 600
	// jobMinutes is how many minutes' worth of that a subject gets first, unless it hammers.
	jobMinutes = 10
)

// confirm asks the forest about a subject that has done some harm, or is merely very busy, and reports whether it agrees.
// The breach is that of a rule, if there is one so far.
func (sc *Screen) confirm(b *breach, step *measure.Step, model *Model) bool {
	s := step.Subject
	if model.forest == nil || step.Kind == schemas.KindNetwork || s.Requests < s.Record.NextScore {
		return false
	}
	if b.rule == nil && step.Use != nil {
		*b = sc.testPursuit(step, model)
	}
	if b.rule == nil {
		threshold := max(outlierPerMinute, 10*model.high[measure.DynamicPerMinute]) * float32(sc.forest.Tolerance)
		if s.Count(measure.Dynamic, measure.Minute) < threshold || isShared(s) || mayBeShared(s, &model.Habits) || !isSustained(s, measure.Minute) ||
			!hammers(s) && s.Count(measure.Dynamic, measure.Quarter) < jobMinutes*threshold {
			return false
		}
		*b = breach{rule: &outlier, level: schemas.Limit, span: measure.Minute, threshold: threshold}
	}
	if justReported(s, b.level) {
		return false
	}
	s.Record.NextScore = s.Requests + 1 + min(s.Requests/16, 32)
	vector := s.Vector()
	if b.rule != &overused && !model.standsOut(b.rule.feature, &vector) {
		return false
	}
	b.anomaly = model.score(&vector)
	return model.agrees(b) || leftOut == "score"
}

// agrees reports whether a breach's score is high enough. Where a rule has named the harm, the forest only has to
// find the subject unlike the site's usual clients. A higher bar would let small scans through.
func (m *Model) agrees(b *breach) bool {
	if b.rule == &outlier {
		return b.anomaly >= m.threshold
	}
	return b.anomaly >= (m.usualScore+m.threshold)/2
}

// hammers tells a subject that keeps to one route, or keeps writing or repeating itself, from a build, a sync or a room full of people.
func hammers(s *measure.Subject) bool {
	const oneRouteShare = 0.8
	use := s.DeepestUse()
	reads := max(s.Count(measure.Repeats, measure.Minute), s.Count(measure.Busts, measure.Minute))
	again := reads + s.Count(measure.Writes, measure.Minute) + s.Count(measure.Messages, measure.Minute)
	keepsToRoute := use.Count+use.Extra >= oneRouteShare*s.Count(measure.Dynamic, measure.Quarter)
	return use.IsBarren() && (again >= s.Count(measure.Dynamic, measure.Minute)/2 || keepsToRoute)
}

// outlier is the rule of an anomaly that does no harm but for its rate.
var outlier = rule{name: "outlier", counter: measure.Dynamic, what: "page or API requests", feature: measure.DynamicPerMinute}
