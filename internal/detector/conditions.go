package detector

import "github.com/levee/levee/internal/measure"

// These are what a rule needs to hold besides its count.

func always(*measure.Subject, measure.Span) bool { return true }

func mostly(part measure.Counter, share float32) func(*measure.Subject, measure.Span) bool {
	return func(s *measure.Subject, span measure.Span) bool {
		return s.Share(part, measure.Requests, span) >= share
	}
}

// mostlyFails leaves redirects out, since many sites redirect a path before they refuse it.
func mostlyFails(s *measure.Subject, span measure.Span) bool {
	failed := max(s.Count(measure.ClientErrors, span), s.Count(measure.Misses, span))
	// Fetching one good page over and over is no alibi.
	healthy := max(s.Count(measure.Served, span)-s.Count(measure.Repeats, span), 0) + s.Count(measure.Assets, span)
	// A tool that finds half of what it looks for has runs of bad luck. One success is only the front page.
	const luckPerFind, mostLuck = 4, 12
	found := min(healthy, s.Count(measure.Routes, span)-s.Count(measure.Misses, span)-s.Count(measure.Redirects, span))
	luck := min(luckPerFind*max(found-1, 0), mostLuck)
	if s.Pretends() || found < failed/5 {
		luck = 0
	}
	return failed >= 1.5*healthy+luck || isShared(s)
}

// isNeverServed reports whether a steady stream comes to nothing, whatever the answer. A limiter's refusals are left out.
func isNeverServed(s *measure.Subject, span measure.Span) bool {
	unserved := s.Count(measure.ClientErrors, span) + s.Count(measure.ServerErrors, span) + s.Count(measure.Redirects, span) + s.Count(measure.HangUps, span)
	return isSustained(s, span) && unserved >= 0.9*s.Count(measure.Requests, span)
}

func mostlyRefusedReads(s *measure.Subject, span measure.Span) bool {
	return s.Share(measure.DeniedReads, measure.Dynamic, span) >= 0.6 || isShared(s)
}

// mostlyDenied leaves reads out, since a guesser may fetch the form before each guess.
func mostlyDenied(s *measure.Subject, span measure.Span) bool {
	return s.Count(measure.DeniedWrites, span) >= 0.6*(s.Count(measure.Writes, span)+s.Count(measure.Messages, span)) &&
		s.Share(measure.DeniedWrites, measure.Dynamic, span) >= 0.25 || isShared(s)
}

func mostlyStalls(s *measure.Subject, span measure.Span) bool {
	return s.Share(measure.Stalls, measure.Requests, span) >= 0.7 || isShared(s) && s.Count(measure.Stalls, span) > s.Count(measure.Dynamic, span)
}

// keepsFetching leaves out a gallery's burst, and a reader whose browser loads each page's assets.
func keepsFetching(s *measure.Subject, span measure.Span) bool {
	return isSustained(s, span) && s.Count(measure.Dynamic, span) >= 0.8*s.Count(measure.Requests, span)
}

// neverReads is what gives away a headless browser, which loads every asset. It turns pages either fast for
// minutes on end, or more evenly than people do. Many people behind one address and one agent do neither:
// they come unevenly, and read the same pages. An open tab that refreshes itself reads only one.
func neverReads(s *measure.Subject, _ measure.Span) bool {
	perMinute, reloads := s.Count(measure.Pages, measure.Minute), s.Share(measure.Reloads, measure.Pages, measure.Quarter)
	fastest, evenest := float32(20), float32(0.45)
	if s.Share(measure.Ordered, measure.Pages, measure.Quarter) > 0.5 {
		// Whoever follows a link to the next page has nothing to choose, and falls into a rhythm.
		fastest, evenest = 30, 0.2
	}
	fast := perMinute >= fastest && s.Count(measure.Pages, measure.Quarter) >= 100 && s.Count(measure.BusySeconds, measure.Quarter) >= 90 && reloads < 0.25
	even := perMinute >= 8 && s.IntervalMean >= 1.5 && s.IntervalDeviation() < evenest && reloads < 0.7
	return s.Browsed && (fast || even)
}

// enumerates tells walking through ids from one dead link, or a gallery or map with gaps.
func enumerates(s *measure.Subject, span measure.Span) bool {
	failed := s.Count(measure.ClientErrors, span)
	denied := s.Count(measure.DeniedReads, span) + s.Count(measure.DeniedWrites, span)
	// An open page asks for its missing tiles in bursts.
	fetchedByPage := s.Browsed && s.Share(measure.Referred, measure.Requests, span) > 0.8 && failed > 3*s.Count(measure.BusySeconds, span)
	return !fetchedByPage && failed >= 0.6*s.Count(measure.Requests, span) && denied < 0.5*failed && s.Count(measure.Retries, span) < 0.5*failed
}

func isSustained(s *measure.Subject, span measure.Span) bool {
	const minBusySeconds = 12
	return s.Count(measure.BusySeconds, span) >= minBusySeconds*float32(span*span)
}
