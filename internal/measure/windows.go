// Package measure holds what the features stage hands to the detector: windows, vectors and tick summaries.
package measure

import (
	"math"
	"math/bits"
	"time"
)

// Span picks one of a subject's windows.
type Span uint8

// The windows, from short to long.
const (
	Burst Span = iota
	Minute
	Quarter
	Hours
	NumSpans
)

// Seconds is the window's length. Unlike an array, the switch folds into a constant where the span is one.
func (s Span) Seconds() int64 {
	switch s {
	case Burst:
		return 3
	case Minute:
		return 60
	case Quarter:
		return 900
	default:
		return 6 * 3600
	}
}

// Duration is the window's length.
func (s Span) Duration() time.Duration { return time.Duration(s.Seconds()) * time.Second }

func (s Span) String() string {
	return [NumSpans]string{"3 seconds", "a minute", "15 minutes", "6 hours"}[s]
}

// Fade is the weight that an event has in the window after some seconds.
func (s Span) Fade(seconds int64) float32 {
	if seconds < recentSeconds {
		return recent(seconds)[s]
	}
	return distantFades[min(seconds/recentSeconds, distantSteps-1)][s] * recentFades[seconds%recentSeconds][s]
}

// Weight is what an event counts for in each window.
type Weight [NumSpans]float32

const (
	// The fade over any time is the product of an entry of each table, so no event costs an exponential.
	recentSeconds, distantSteps = 1024, 512
	// goneLengths is the number of a window's lengths after which nothing is left. distantFades reaches beyond it.
	goneLengths = 20
)

var recentFades, distantFades = func() (recent [recentSeconds]Weight, distant [distantSteps]Weight) {
	fill := func(table []Weight, step int) {
		for span := range NumSpans {
			for i := 0; i < len(table) && int64(i*step) < goneLengths*span.Seconds(); i++ {
				table[i][span] = float32(math.Exp(-float64(i*step) / float64(span.Seconds())))
			}
		}
	}
	fill(recent[:], 1)
	fill(distant[:], recentSeconds)
	return recent, distant
}()

// recent is the weight of an event some seconds ago. It takes an older one for as old as its table reaches.
func recent(seconds int64) *Weight { return &recentFades[min(max(seconds, 0), recentSeconds-1)] }

// Fades is the weight that an event has in each window after some seconds.
func Fades(seconds int64) Weight {
	if seconds < recentSeconds {
		return *recent(seconds)
	}
	return Weight{Burst.Fade(seconds), Minute.Fade(seconds), Quarter.Fade(seconds), Hours.Fade(seconds)}
}

// Counter is one thing counted about a subject.
type Counter uint8

// The counters. Saved state depends on their order, so new ones go last.
const (
	Requests Counter = iota
	// Dynamic are requests for anything but assets and media.
	Dynamic
	// BusySeconds are the seconds in which there was one. They tell a steady stream from a page's burst.
	BusySeconds
	// Served are requests that succeeded, other than for a page's assets.
	Served
	// Assets are different assets loaded the way a browser loads them.
	Assets
	// Pages are full pages served.
	Pages
	// Reloads are pages that the subject had just been served.
	Reloads
	// Repeats are reads of any kind that the subject had just been served.
	Repeats
	// Busts are reads of a path just read, under another query.
	Busts
	// Routes are routes new to the subject.
	Routes
	// Misses are routes new to the subject that do not exist or are forbidden.
	Misses
	// ClientErrors leave out broken assets and conventional names.
	ClientErrors
	// Retries are client errors on something that had just failed.
	Retries
	Redirects
	ServerErrors
	Writes
	// Resubmits are writes that got the same page back as the last one did.
	Resubmits
	// BlindPosts are a supposed browser's writes that no page led to.
	BlindPosts
	// DeniedWrites and DeniedReads are refusals that no success on the same path has made up for.
	DeniedWrites
	DeniedReads
	// Stalls are requests that never finished.
	Stalls
	AgentChanges
	Referred
	// BrowserClaims are requests whose agent claims to be a browser.
	BrowserClaims
	// Senders are addresses new to a network, user or device.
	Senders
	// OtherMethods are neither GET nor a write.
	OtherMethods
	Messages
	MessageChanges
	Bytes
	// Seconds sums the time that the site spent answering.
	Seconds
	// Arrivals are reloads that fetched the assets again, as another browser at the same address would.
	Arrivals
	// Ordered are requests whose path has the next number after, or before, the last one on their route.
	Ordered
	// HangUps are dynamic requests whose sender did not wait for the answer.
	HangUps
	// Masquerades are changes of agent that kept the TLS fingerprint.
	Masquerades
	NumCounters
)

// Marks is the set of counters that one event adds to.
type Marks uint64

// This stops the build when the counters outgrow it.
const _ Marks = 1 << (NumCounters - 1)

// Set adds a counter to the set if the condition holds.
func (m *Marks) Set(c Counter, condition bool) {
	if condition {
		*m |= 1 << c
	}
}

// First is the lowest counter of a set that is not empty.
func (m Marks) First() Counter { return Counter(bits.TrailingZeros64(uint64(m))) }

// Has reports whether the counter is in the set.
func (m Marks) Has(c Counter) bool { return m&(1<<c) != 0 }

// Windows count a subject's events by event time. An event's weight falls to 1/e over a window's length,
// so a window holds about what happened during that length, with no edge for an attacker to straddle.
type Windows struct {
	// Second is the latest event's time.
	Second int64
	// Touched are the counters that may not be zero. Only they need to fade, so a rare one costs the others no time.
	Touched Marks
	Counts  [NumCounters][NumSpans]float32
}

// Advance ages the windows to an event's second and gives the event's weight, which is below 1 if it is late.
// The weight must not be changed.
func (w *Windows) Advance(second int64) *Weight {
	if second <= w.Second {
		return recent(w.Second - second)
	}
	gap := second - w.Second
	burst, minute, quarter, hours := Burst.Fade(gap), Minute.Fade(gap), Quarter.Fade(gap), Hours.Fade(gap)
	w.Second = second
	// The floor keeps idle counters out of the denormal range, where arithmetic is slow.
	const floor = 1e-20
	for touched := w.Touched; touched != 0; touched &= touched - 1 {
		counts := &w.Counts[touched.First()]
		counts[Burst] = counts[Burst]*burst + floor
		counts[Minute] = counts[Minute]*minute + floor
		counts[Quarter] = counts[Quarter]*quarter + floor
		counts[Hours] = counts[Hours]*hours + floor
	}
	return &recentFades[0]
}

// Mark adds one event to each marked counter.
func (w *Windows) Mark(marks Marks, weight *Weight) {
	burst, minute, quarter, hours := weight[Burst], weight[Minute], weight[Quarter], weight[Hours]
	for w.Touched |= marks; marks != 0; marks &= marks - 1 {
		counts := &w.Counts[marks.First()]
		counts[Burst] += burst
		counts[Minute] += minute
		counts[Quarter] += quarter
		counts[Hours] += hours
	}
}

// Add changes a counter by an amount, but not below zero.
func (w *Windows) Add(c Counter, amount float32, weight *Weight) {
	w.Touched |= 1 << c
	for span := range NumSpans {
		if w.Counts[c][span] += amount * weight[span]; w.Counts[c][span] < 0 {
			w.Counts[c][span] = 0
		}
	}
}

// Count reads one counter in one window. Counts fade, so "at least two" is written as more than 1.5.
func (w *Windows) Count(c Counter, s Span) float32 { return w.Counts[c][s] }

// Share divides one counter by another, giving 0 when there is next to nothing to divide by.
func (w *Windows) Share(part, whole Counter, s Span) float32 {
	return Ratio(w.Counts[part][s], w.Counts[whole][s])
}

// Ratio divides, giving 0 when there is next to nothing to divide by.
func Ratio(part, whole float32) float32 {
	if whole < 0.01 {
		return 0
	}
	return part / whole
}
