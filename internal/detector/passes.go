package detector

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// maxRelapses is how many passes a subject may lose and replace before further abuse bans it.
	maxRelapses = 2
	// provingSeconds is how long a subject behaves on a pass before its challenge is lifted.
	provingSeconds = 300
)

// abusesPass reports whether a breach was committed on a pass, rather than by someone else at the holder's address.
func abusesPass(step *measure.Step, b breach) bool {
	e := step.Event
	// A line of the gateway's log names no pass, so there the gate's notes alone must tell.
	onPass := e.Pass != "" || e.Gate == schemas.GatePassed || e.Gate == ""
	return b.level >= schemas.Challenge && b.count == 0 && onPass && step.Kind != schemas.KindPass && step.Subject.RidesPass()
}

// weighPasses sets what passes mean for a breach.
func (sc *Screen) weighPasses(step *measure.Step, model *Model, b breach) breach {
	switch {
	case step.Kind == schemas.KindPass && b.level < schemas.Challenge:
		// Any decision on a pass voids it, which is too much for a limit. A ban would do no more.
		return breach{}
	case step.Kind == schemas.KindPass:
		b.level = schemas.Challenge
	case abusesPass(step, b):
		b.onPass, b.relapse = true, relapseWeight(step.Subject, model, b)
		relapses := step.Subject.GateCount(measure.Relapses) + roundingSlack
		if sc.gate.Mode == config.On && b.relapse > 0 && relapses >= maxRelapses*float32(sc.gate.Tolerance) {
			b.level, b.relapsed = schemas.Ban, true
		}
	}
	return b
}

// relapseWeight says how far a breach on a pass goes towards a ban. A browser solves challenges unasked, so what
// a keen reader or a tab that refreshes itself might do costs the pass and nothing more.
func relapseWeight(s *measure.Subject, model *Model, b breach) float32 {
	const inhumanBurst = 12
	r := b.rule
	scrapes := r.name == "pages" && s.Pretends() && model.Habits.ExpectsAssets() && s.Share(measure.Reloads, measure.Pages, b.span) < 0.5
	races := (r.name == "pages" || r.name == "reload") && s.Count(measure.Pages, measure.Burst) >= inhumanBurst
	switch {
	case b.anomaly == 0:
		return 1
	case r.failures || r.detector == "guess" || scrapes || races:
		return measure.WeakRelapse
	}
	return 0
}

// noteChallenge remembers what a finding of at least a challenge means for the subject's time at the gate.
func noteChallenge(s *measure.Subject, b breach) {
	g := &s.Gate
	pace := g.Pace
	if s.Accuse(); b.rule == &persisting {
		// A subject that slows down by degrees is still measured against its offence.
		g.Pace = pace
	}
	g.Voided = max(g.Voided, b.relapse)
}

// describePasses adds to a finding what its subject's passes mean for it.
func describePasses(f *schemas.Finding, step *measure.Step, b breach) {
	s := step.Subject
	f.VoidsPasses = b.onPass || step.Kind == schemas.KindPass
	f.PassHolder = !f.VoidsPasses && s.HoldsPass()
	switch {
	case b.relapsed:
		f.Detector, f.Rule = "gate", "gate.relapse"
		f.Summary = "Went on after solving one challenge after another: " + lowerFirst(f.Summary)
	case b.onPass:
		f.Summary = "Went on after solving a challenge: " + lowerFirst(f.Summary)
	}
}

// appendEasing reports a subject that has behaved on a pass for a while, with nobody stopped at its address since it solved.
func (sc *Screen) appendEasing(step *measure.Step, model *Model, leads []Lead) []Lead {
	s, g := step.Subject, &step.Subject.Gate
	if sc.gate.Mode != config.On || step.Event.Gate != schemas.GatePassed || g.Stopped > g.Solved || s.Second-int64(g.Solved) < provingSeconds ||
		s.Record.Level > schemas.Allow || s.GateCount(measure.Relapses) > measure.WeakRelapse/2 || !s.RidesPass() {
		return leads
	}
	g.Unproven, g.Pace = false, 0
	return append(leads, Lead{Key: s.Key, Routes: step.Routes, MainRoute: s.MainRoute, Finding: schemas.Finding{
		Time: step.Event.Time.UTC(), Subject: SubjectOf(step), Warrants: schemas.Limit, Eases: true,
		Since: time.Unix(int64(g.Solved), 0).UTC(), PerMinute: model.softRate(),
		Evidence: schemas.Evidence{
			Detector: "gate", Rule: SolvedRule, Request: requestOf(step.Event),
			Summary: fmt.Sprintf("Solved its challenge and did no harm for %s, so the challenge is lifted.", stretch(s.Second-int64(g.Solved))),
		},
	}})
}
