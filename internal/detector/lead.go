package detector

import (
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Lead is a finding on its way from a screen to its judge.
type Lead struct {
	schemas.Finding
	Key measure.Key
	// Routes are those of the request that completed the evidence, and MainRoute is the subject's commonest.
	Routes    measure.RouteKeys
	MainRoute uint64
	// Explain, if set, completes the evidence. It is valid until the screen's next step.
	Explain func(*schemas.Evidence) `json:"-"`
}

func (sc *Screen) newLead(step *measure.Step, model *Model, b breach, shadow bool) Lead {
	s, e := step.Subject, step.Event
	if b.pursued {
		step.Blame = blameFor(step)
	}
	f := schemas.Finding{
		Time: e.Time.UTC(), Subject: SubjectOf(step), Warrants: b.level, Shadow: shadow,
		Since:     time.Unix(max(s.First, s.Second-b.span.Seconds()), 0).UTC(),
		Shared:    isShared(s) && step.Kind != schemas.KindNetwork && step.Kind != schemas.KindPass,
		Forgeable: isForgeable(step, model, b),
		PerMinute: model.softRate(),
		Proxied:   e.Proxy.IsValid(),
		Traits:    traitsOf(step, b.rule),
	}
	lead := Lead{Finding: f, Key: s.Key, Routes: step.Routes, MainRoute: s.MainRoute}
	switch lead.Evidence = evidenceOf(step, b); {
	case b.count > 0:
		lead.Evidence = explainGate(step, b)
	case sc.Terse && !b.onPass:
		lead.Explain = func(evidence *schemas.Evidence) { explain(evidence, step, model, b) }
	default:
		explain(&lead.Evidence, step, model, b)
	}
	describePasses(&lead.Finding, step, b)
	return lead
}

// SubjectOf names the subject that a step has counted for.
func SubjectOf(step *measure.Step) schemas.Subject {
	e := step.Event
	subject := e.Sender()
	switch step.Kind {
	case schemas.KindNetwork:
		subject = schemas.Subject{Kind: step.Kind, Prefix: step.Subject.Key.Prefix()}
	case schemas.KindUser:
		subject = schemas.Subject{Kind: step.Kind, ID: e.User}
	case schemas.KindDevice:
		subject = schemas.Subject{Kind: step.Kind, ID: e.Device}
	case schemas.KindPass:
		subject = schemas.Subject{Kind: step.Kind, ID: e.Pass}
	}
	subject.ID = strings.Clone(subject.ID)
	return subject
}

// isForgeable reports whether someone other than the subject could be behind a breach.
// A gate knows better than a log which requests a page may have caused, so its word comes first.
func isForgeable(step *measure.Step, model *Model, b breach) bool {
	s := step.Subject
	inducible := s.GateCount(measure.Inducible)
	if s.Churns(measure.Minute, &model.Habits) {
		inducible = 0
	}
	switch {
	case s.Unverified != 0 && s.Second-s.Unverified < 3*b.span.Seconds():
		return true
	case b.rule == &crawling:
		return false
	case (b.rule == &flooding || b.rule == &storming || b.rule == &malformed) && s.Browsed && step.Claim == classify.Browser:
		// One of the site's own scripts may be retrying in a tight loop.
		return true
	case b.count > 0:
		return inducible > b.count/2
	case b.relapsed:
		return inducible > s.GateCount(measure.Passed)/2
	}
	return inducible > s.Count(measure.Requests, measure.Minute)/2 || couldBeInduced(s, b.span, &model.Habits)
}

// couldBeInduced reports whether a page could have made an innocent browser send these requests.
// A page cannot change the agent, and one that hides its referer is told by the visitor's having browsed.
func couldBeInduced(s *measure.Subject, span measure.Span, habits *measure.Habits) bool {
	return s.Share(measure.BrowserClaims, measure.Requests, span) > 0.5 && !s.Churns(span, habits) &&
		(s.Browsed || s.Share(measure.Referred, measure.Requests, span) > 0.5)
}

// traitsOf gives what tells the abuser from its neighbours, should its address turn out to be shared.
func traitsOf(step *measure.Step, r *rule) schemas.Traits {
	e := step.Event
	if step.Kind == schemas.KindNetwork {
		return schemas.Traits{Strangers: true}
	}
	var traits schemas.Traits
	if step.Blame == measure.BlameThisVoice {
		if traits.Identity = classify.Identity(e); traits.Identity == "" && len(e.Agent) <= maxTraitBytes {
			traits.Agent = strings.Clone(e.Agent)
		}
	}
	if (r.oneRoute || traits == schemas.Traits{}) && e.Path != "" && len(e.Method) <= maxTraitBytes {
		traits.Route, traits.Method = classify.Route(e.Path), strings.Clone(e.Method)
	}
	if e.Referer == "" {
		traits.Referer = schemas.Absent
	}
	return traits
}

// maxTraitBytes bounds the log text that a decision holds.
const maxTraitBytes = 512
