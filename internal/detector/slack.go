package detector

import (
	"net/http"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// The factors on a rule's thresholds.
const (
	establishedSlack, sharedSlack = 2, 8
	// diffuseSlack applies at a shared address when no one agent or identity is behind the harm.
	diffuseSlack = 2
	// A network is only judged once several of its addresses take part, and must do the harm of several.
	networkSlack, minNetworkSenders = 4, 3.5
	// failingSlack applies to errors that the site gives honest senders too, and doubtSlack to a ban for errors that may be honest.
	failingSlack, doubtSlack = 4, 8
	// offenderSlack lets a subject that was stopped before be stopped sooner.
	offenderSlack = 0.6
)

// slackFor gives the factor on a rule's thresholds that a subject has earned, or false if the rule does not apply.
func slackFor(r *rule, step *measure.Step, model *Model) (slack float32, ok bool) {
	s := step.Subject
	slack = 1
	switch {
	case r.detector == "guess" && (step.Kind == schemas.KindUser || step.Kind == schemas.KindDevice):
		// Guessing counts against the sender, never the account.
		return 0, false
	case r.counter == measure.DeniedWrites && awaitsApproval(step):
		return 0, false
	case step.Kind == schemas.KindNetwork:
		slack = networkSlack * float32(1+s.ConcurrentVisits())
		if s.Count(measure.Senders, measure.Hours) < minNetworkSenders {
			return 0, false
		}
	case isShared(s) && step.Blame == measure.BlameAnotherVoice:
		return 0, false
	case isShared(s) && step.Blame == measure.BlameNobody:
		slack = sharedSlack * diffuseSlack
	case isShared(s):
		slack = sharedSlack
	case s.Established || s.RidesPass(), r.counter == measure.BlindPosts && !s.Hasty:
		// The last may be a returning visitor who mistypes, and has the form's assets already.
		slack = establishedSlack
	}
	if r.failures && model.Habits.Failing || r.counter == measure.Misses && model.Habits.Moved || meetsBalking(r, step, &model.Habits) {
		slack *= failingSlack
	}
	if voices := s.ConcurrentVoices(); voices > 1 && r.counter == measure.DeniedWrites && step.Event.Status == http.StatusBadRequest {
		// Several devices that wait to be paired blur each other's timers.
		slack = max(slack, min(establishedSlack*float32(voices), sharedSlack))
	}
	return slack, true
}

// meetsBalking reports whether a rule counts refusals by a form that is refusing honest senders too.
func meetsBalking(r *rule, step *measure.Step, habits *measure.Habits) bool {
	return r.counter == measure.DeniedWrites && habits.Balking != 0 && step.Routes[measure.OneRoute] == habits.Balking
}

// isCommonplace reports whether the site's visitors are doing what a rule counts, in a way that leaves no assets to show.
// Some of those who wait for a page have them from an earlier day, and a page that is gone has none.
func isCommonplace(r *rule, s *measure.Subject, habits *measure.Habits) bool {
	reloads := r.counter == measure.Reloads || r.counter == measure.Pages && s.Share(measure.Reloads, measure.Pages, measure.Minute) > 0.8
	return reloads && habits.Awaited && !s.Churns(measure.Hours, habits) || r.counter == measure.Misses && habits.Moved
}

// awaitsApproval reports whether a device is polling for a token, as RFC 8628 has it: told 400 every five seconds or so,
// until its owner has typed in a code or the code has expired.
func awaitsApproval(step *measure.Step) bool {
	use := step.Use
	return use != nil && step.Event.Status == http.StatusBadRequest && use.Gap >= measure.LeastPollSeconds && usage{Use: use}.isTimed() &&
		use.Second-use.Began < measure.Quarter.Seconds()
}

// benefitOfDoubt multiplies the errors that it takes for a ban where they may be honest: a partner whose key has expired,
// a build tool that finds some of what it looks for, or a client that sends malformed data.
func benefitOfDoubt(r *rule, step *measure.Step, span measure.Span) float32 {
	s, status := step.Subject, step.Event.Status
	succeeds := s.Count(measure.Served, span)-s.Count(measure.Repeats, span) >= 2+0.1*s.Count(measure.ClientErrors, span)
	malformed := r.counter == measure.DeniedWrites && (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity)
	if r.failures && (s.Record.WasEstablished || succeeds || malformed) {
		return doubtSlack
	}
	return 1
}

// honestSlack is 1 for a sender caught posing as a browser. Everyone else gets the same slack, whatever they claim.
func honestSlack(r *rule, step *measure.Step, model *Model) float32 {
	if isCommonplace(r, step.Subject, &model.Habits) {
		return r.honestSlack
	}
	// A pass may be younger than its holder's cache.
	if s := step.Subject; s.Pretends() && model.Habits.ExpectsAssets() && step.Kind != schemas.KindPass || s.Churns(measure.Hours, &model.Habits) {
		return 1
	}
	return r.honestSlack
}
