package measure

import "math"

// RacingBeats is more pages in a row, with no pause to read one, than a reader opens in tabs.
const RacingBeats = 10

// Run is a sender's latest stretch of requests without a long pause. It counts at most one beat a second.
type Run struct {
	// Gaps counts the pauses between its beats. Seconds sums their lengths, and Squares the squares of those.
	Gaps, Seconds uint16
	Squares       float32
}

// Add counts a pause of at least a second.
func (r *Run) Add(gap int64) {
	const longPause = 120
	if gap > longPause || r.Seconds > math.MaxUint16-longPause {
		*r = Run{}
		return
	}
	r.Gaps, r.Seconds, r.Squares = r.Gaps+1, r.Seconds+uint16(gap), r.Squares+float32(gap*gap)
}

// Beats counts the seconds in which it had a request.
func (r Run) Beats() float32 { return float32(r.Gaps) + 1 }

// PerMinute is the pace of its beats.
func (r Run) PerMinute() float32 { return 60 * Ratio(float32(r.Gaps), float32(r.Seconds)) }

// Polls reports whether it keeps a timer, perhaps after two opening requests that fell into neighbouring seconds.
func (r Run) Polls() bool {
	return r.IsTimed() || r.Gaps > 2 && Run{r.Gaps - 1, r.Seconds - 1, r.Squares - 1}.IsTimed()
}

// IsTimed reports whether its pauses are as even as a timer's, give or take a fifth.
func (r Run) IsTimed() bool {
	// Stamps cut to the second add this much variance.
	const rounding, spread = 0.25, 0.2
	mean := Ratio(float32(r.Seconds), float32(r.Gaps))
	return Ratio(r.Squares, float32(r.Gaps))-mean*mean <= rounding+spread*spread*mean*mean
}
