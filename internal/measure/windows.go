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

// Seconds is the window's length.
func (s Span) Seconds() int64 { return [NumSpans]int64{3, 60, 900, 6 * 3600}[s] }

// Duration is the window's length.
func (s Span) Duration() time.Duration { return time.Duration(s.Seconds()) * time.Second }

func (s Span) String() string {
	return [NumSpans]string{"3 seconds", "a minute", "15 minutes", "6 hours"}[s]
}

// Fade is the weight that an event has in the window after some seconds.
func (s Span) Fade(seconds int64) float32 {
	return Fades(seconds)[s]
}

// recentFades spares the hot path four exponentials an event.
var recentFades = func() (table [1024][NumSpans]float32) {
	for seconds := range table {
		table[seconds] = computeFades(int64(seconds))
	}
	return table
}()

// Fades is the weight that an event has in each window after some seconds.
func Fades(seconds int64) [NumSpans]float32 {
	if seconds < int64(len(recentFades)) {
		return recentFades[max(seconds, 0)]
	}
	return computeFades(seconds)
}

func computeFades(seconds int64) (fades [NumSpans]float32) {
	for span := range NumSpans {
		if lengths := float64(seconds) / float64(span.Seconds()); lengths < 20 {
			fades[span] = float32(math.Exp(-lengths))
		}
	}
	return fades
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
	NumCounters
)

// Marks is the set of counters that one event adds to.
type Marks uint32

// Set adds a counter to the set if the condition holds.
func (m *Marks) Set(c Counter, condition bool) {
	if condition {
		*m |= 1 << c
	}
}

// Has reports whether the counter is in the set.
func (m Marks) Has(c Counter) bool { return m&(1<<c) != 0 }

// Windows count a subject's events by event time. An event's weight falls to 1/e over a window's length,
// so a window holds about what happened during that length, with no edge for an attacker to straddle.
type Windows struct {
	// Second is the latest event's time.
	Second int64
	Counts [NumCounters][NumSpans]float32
}

// Advance ages the windows to an event's second and gives the event's weight, which is below 1 if it is late.
func (w *Windows) Advance(second int64) (weight [NumSpans]float32) {
	if second <= w.Second {
		return Fades(w.Second - second)
	}
	fades := Fades(second - w.Second)
	w.Second = second
	// The floor keeps idle counters out of the denormal range, where arithmetic is slow.
	const floor = 1e-20
	for c := range w.Counts {
		counts := &w.Counts[c]
		counts[0] = counts[0]*fades[0] + floor
		counts[1] = counts[1]*fades[1] + floor
		counts[2] = counts[2]*fades[2] + floor
		counts[3] = counts[3]*fades[3] + floor
	}
	return Fades(0)
}

// Mark adds one event to each marked counter.
func (w *Windows) Mark(marks Marks, weight [NumSpans]float32) {
	for ; marks != 0; marks &= marks - 1 {
		counts := &w.Counts[bits.TrailingZeros32(uint32(marks))]
		counts[0] += weight[0]
		counts[1] += weight[1]
		counts[2] += weight[2]
		counts[3] += weight[3]
	}
}

// Add changes a counter by an amount, but not below zero.
func (w *Windows) Add(c Counter, amount float32, weight [NumSpans]float32) {
	for span := range NumSpans {
		if w.Counts[c][span] += amount * weight[span]; w.Counts[c][span] < 0 {
			w.Counts[c][span] = 0
		}
	}
}

// Count reads one counter in one window.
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
