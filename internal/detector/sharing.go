package detector

import "github.com/levee/levee/internal/measure"

// isShared reports whether people other than an abuser are being served at the address. Agents and unproved
// identities count only beside healthy traffic that outweighs the failures, which a flood's own requests cannot be.
func isShared(s *measure.Subject) bool {
	if s.ConcurrentVisits() >= measure.SharedVisits || s.Crowd() > 0 {
		return true
	}
	failed := s.Count(measure.ClientErrors, measure.Quarter)
	return s.ConcurrentVoices() >= measure.SharedVisits && failed > 1 && s.Count(measure.Served, measure.Quarter) > failed &&
		s.Count(measure.BlindPosts, measure.Quarter) < 1 && s.Count(measure.Dynamic, measure.Minute) < 60*float32(s.ConcurrentVoices())
}

// mayBeShared reports whether an address serves many agents on a site where no assets can prove or disprove them people.
// Only direct evidence counts against it.
func mayBeShared(s *measure.Subject, habits *measure.Habits) bool {
	return !habits.ExpectsAssets() && s.ConcurrentVoices() >= 2*measure.SharedVisits
}

// mayBeSeveral reports whether a count, as a multiple of its threshold, is no more than the people at an address explain.
// With no assets to tell, each agent that is served may be another person with errors of their own.
// And devices that start together are all refused before the first of them gets in.
func mayBeSeveral(r *rule, s *measure.Subject, habits *measure.Habits, times float32) bool {
	const startingSeconds = 30
	if mayBeShared(s, habits) {
		return true
	}
	starting := r.counter == measure.DeniedWrites && s.Second-s.First < startingSeconds
	return r.failures && !habits.ExpectsAssets() && (starting || times < float32(s.ConcurrentVoices()))
}

// sharers is how many people may be behind one agent of a subject.
func sharers(s *measure.Subject) float32 {
	people := max(s.Crowd()/4, 1)
	if voices := s.ConcurrentVoices(); voices >= measure.SharedVisits {
		return max(people, 2, float32(voices)/2)
	}
	return people
}

// voicesSlack allows for several clients at an address that has not been shown to be shared.
func voicesSlack(s *measure.Subject) float32 {
	if !isShared(s) && s.ConcurrentVoices() >= measure.SharedVisits {
		return sharedSlack
	}
	return 1
}
