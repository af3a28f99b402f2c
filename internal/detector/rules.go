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
