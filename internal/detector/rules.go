package detector

import (
	"github.com/levee/levee/internal/measure"
)

// thresholds gives a count for each window, from 3 seconds to 6 hours. Zero leaves a window out.
type thresholds [measure.NumSpans]float32

// rule is one kind of harm, and how much of it warrants each step.
type rule struct {
	detector, name string
	counter        measure.Counter
	// what completes "Made about 40 ... in a minute".
	what string
	// feature is where the site's normal for this count is found.
	feature measure.Feature

	// limit, challenge and ban are direct evidence, which needs no model.
	limit, challenge, ban thresholds
	// unusual is the far smaller count that warrants a challenge when the forest finds the subject anomalous too.
	unusual thresholds
	// holds checks that the count is what the subject mostly does, rather than a corner of healthy traffic.
	holds func(s *measure.Subject, span measure.Span) bool

	// failures marks a rule about errors, which mean little while the whole site is failing.
	failures bool
	// oneRoute marks harm that is done on a single route.
	oneRoute bool
	// honestSlack multiplies the slower thresholds for senders that do not pose as browsers. Crawlers meet dead links,
	// feed readers repeat themselves, and API clients load no assets, all in good faith.
	honestSlack float32
}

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

func isSustained(s *measure.Subject, span measure.Span) bool {
	const minBusySeconds = 12
	return s.Count(measure.BusySeconds, span) >= minBusySeconds*float32(span*span)
}

func always(*measure.Subject, measure.Span) bool { return true }

// rules are tried in order, and the first to warrant the hardest step explains the finding.
// docs/detection.md lists these numbers.
var rules = [...]rule{
	{
		detector: "flood", name: "reload", counter: measure.Reloads, what: "requests for a page it had just been served",
		feature: measure.ReloadsPerMinute, oneRoute: true, honestSlack: 4, holds: always,
		limit: thresholds{20, 90}, challenge: thresholds{30, 150}, ban: thresholds{0, 600}, unusual: thresholds{0, 12, 120},
	},
	{
		detector: "flood", name: "repeat", counter: measure.Repeats, what: "requests for something it had just been served",
		feature: measure.RequestsPerMinute, oneRoute: true, honestSlack: 1, holds: mostly(measure.Repeats, 0.5),
		limit: thresholds{60, 400}, challenge: thresholds{100, 700}, ban: thresholds{0, 1200}, unusual: thresholds{0, 200},
	},
	{
		detector: "flood", name: "pages", counter: measure.Pages, what: "requests for pages with hardly any of their assets",
		feature: measure.PagesPerMinute, honestSlack: 3, holds: keepsFetching,
		limit: thresholds{0, 150}, challenge: thresholds{0, 400, 2400}, ban: thresholds{0, 1200}, unusual: thresholds{0, 25, 120},
	},
	{
		detector: "flood", name: "tireless", counter: measure.Pages, what: "requests for pages with no pause to read them",
		feature: measure.PagesPerQuarter, honestSlack: 1, holds: neverReads, unusual: thresholds{0, 0, 15},
	},
	{
		detector: "flood", name: "abandon", counter: measure.HangUps, what: "requests that it hung up on",
		feature: measure.DynamicPerMinute, failures: true, honestSlack: 3, holds: mostly(measure.HangUps, 0.9),
		limit: thresholds{0, 300}, challenge: thresholds{0, 600}, unusual: thresholds{0, 120},
	},
	{
		detector: "flood", name: "unserved", counter: measure.Dynamic, what: "requests of which hardly any was served",
		feature: measure.DynamicPerMinute, failures: true, honestSlack: 1, holds: isNeverServed,
		limit: thresholds{0, 400}, challenge: thresholds{0, 700},
	},
	{
		detector: "flood", name: "rate", counter: measure.Dynamic, what: "page or API requests",
		feature: measure.DynamicPerMinute, honestSlack: 1, holds: always,
		limit: thresholds{0, 1800}, challenge: thresholds{900, 3600}, ban: thresholds{0, 7200},
	},
	{
		detector: "flood", name: "volume", counter: measure.Requests, what: "requests",
		feature: measure.RequestsPerMinute, honestSlack: 1, holds: always,
		limit: thresholds{0, 3600}, challenge: thresholds{2400, 7200}, ban: thresholds{0, 14400},
	},
	{
		detector: "scan", name: "paths", counter: measure.Misses, what: "requests for different routes that are missing or forbidden",
		feature: measure.MissingRoutes, failures: true, honestSlack: 3, holds: mostlyFails,
		limit: thresholds{0, 6}, challenge: thresholds{0, 8, 12, 20}, ban: thresholds{0, 25, 40, 80}, unusual: thresholds{0, 3, 3, 4},
	},
	{
		detector: "scan", name: "ids", counter: measure.ClientErrors, what: "failed requests for different things",
		feature: measure.ClientErrorShare, failures: true, honestSlack: 2, holds: enumerates,
		limit: thresholds{0, 60}, challenge: thresholds{0, 120, 600}, ban: thresholds{0, 600}, unusual: thresholds{0, 20, 60},
	},
	{
		detector: "guess", name: "denied", counter: measure.DeniedWrites, what: "submissions that were refused",
		feature: measure.Denials, failures: true, oneRoute: true, honestSlack: 2, holds: mostlyDenied,
		limit: thresholds{0, 9}, challenge: thresholds{0, 16, 30, 60}, ban: thresholds{0, 50, 300}, unusual: thresholds{0, 6, 6, 6},
	},
	{
		detector: "guess", name: "credentials", counter: measure.DeniedReads, what: "requests with credentials that were refused",
		feature: measure.Denials, failures: true, oneRoute: true, honestSlack: 1, holds: mostlyRefusedReads,
		limit: thresholds{0, 9}, challenge: thresholds{0, 60}, ban: thresholds{0, 300},
	},
	{
		detector: "guess", name: "blind", counter: measure.BlindPosts, what: "form submissions that no rendered page led to",
		feature: measure.RepeatedPosts, oneRoute: true, honestSlack: 1, holds: mostly(measure.BlindPosts, 0.15),
		limit: thresholds{0, 12}, challenge: thresholds{0, 20, 120}, ban: thresholds{0, 100, 600}, unusual: thresholds{0, 3, 3, 3},
	},
	{
		detector: "guess", name: "resubmit", counter: measure.Resubmits, what: "submissions that each got the same page back",
		feature: measure.RepeatedPosts, oneRoute: true, honestSlack: 2, holds: mostly(measure.Resubmits, 0.3),
		limit: thresholds{0, 300}, challenge: thresholds{0, 600}, ban: thresholds{0, 1800}, unusual: thresholds{0, 15, 100},
	},
	{
		detector: "slow", name: "stall", counter: measure.Stalls, what: "requests that never finished",
		feature: measure.Unfinished, failures: true, honestSlack: 1, holds: mostlyStalls,
		limit: thresholds{0, 10}, challenge: thresholds{0, 16, 60}, ban: thresholds{0, 60, 400}, unusual: thresholds{0, 9, 20},
	},
}

// enumerates tells walking through ids from one dead link, or a gallery or map with gaps.
func enumerates(s *measure.Subject, span measure.Span) bool {
	failed := s.Count(measure.ClientErrors, span)
	denied := s.Count(measure.DeniedReads, span) + s.Count(measure.DeniedWrites, span)
	// An open page asks for its missing tiles in bursts.
	fetchedByPage := s.Browsed && s.Share(measure.Referred, measure.Requests, span) > 0.8 && failed > 3*s.Count(measure.BusySeconds, span)
	return !fetchedByPage && failed >= 0.6*s.Count(measure.Requests, span) && denied < 0.5*failed && s.Count(measure.Retries, span) < 0.5*failed
}

func mostlyStalls(s *measure.Subject, span measure.Span) bool {
	return s.Share(measure.Stalls, measure.Requests, span) >= 0.7 || isShared(s) && s.Count(measure.Stalls, span) > s.Count(measure.Dynamic, span)
}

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
