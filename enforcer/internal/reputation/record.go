package reputation

import (
	"fmt"
	"time"
)

// MaxScore is the best reputation. A new device has 0, the worst, so that no device gains by starting afresh.
const MaxScore = 100

// Deed is something that changes a score. The offences are in rising order.
type Deed uint8

// The deeds.
const (
	// Behaved is a request that was let through, and met no decision.
	Behaved Deed = iota
	// Passed is a solved challenge.
	Passed
	Refused
	Limited
	Challenged
	Banned
	deeds
)

var penalties = [deeds]float32{Refused: 10, Limited: 20, Challenged: 30, Banned: MaxScore}

const (
	// margin is how far above the threshold a device climbs quickly, so that its first refusal leaves it established.
	margin = 10
	// Beyond that it gains a point in each hour in which it behaves, and passBonus for a challenge in each hour.
	passBonus      = 10
	minutesPerHour = 60
)

// Settings have no zero values.
type Settings struct {
	// Threshold is the score of an established device. A new one has it after good requests in each minute of Probation.
	Threshold int
	Probation time.Duration
}

// minute is a time in Unix minutes.
type minute uint32

func minuteOf(t time.Time) minute { return minute(t.Unix() / 60) }

func (m minute) start() time.Time { return time.Unix(int64(m)*60, 0) }

func minutes(d time.Duration) minute { return minute(d / time.Minute) }

// record is a device's reputation. Its times make a deed count once, however many gates see it.
type record struct {
	score                   float32
	behaved, passed, blamed minute
	// paid is what the minute of the last offence has cost.
	paid float32
}

// apply reports whether the deed changed anything.
func (r *record) apply(s *Settings, deed Deed, at minute) bool {
	before, established := *r, float32(min(s.Threshold+margin, MaxScore))
	switch {
	case deed >= Refused:
		if at > r.blamed {
			r.blamed, r.paid = at, 0
		}
		due := max(penalties[deed]-r.paid, 0)
		r.score, r.paid = max(r.score-due, 0), r.paid+due
	case deed == Passed:
		if at >= r.passed+minutesPerHour {
			r.passed, r.score = at, min(max(r.score+passBonus, established), MaxScore)
		}
	case !r.canGain(at):
	case r.score < established:
		// The hundredth keeps rounding from costing a minute.
		r.behaved, r.score = at, min(r.score+float32(s.Threshold)/float32(minutes(s.Probation))+0.01, established)
	case at >= r.behaved+minutesPerHour:
		r.behaved, r.score = at, min(r.score+1, MaxScore)
	}
	return *r != before
}

// canGain is true once in a minute, but not in that of an offence or the next.
func (r *record) canGain(at minute) bool { return at > r.behaved && at > r.blamed+1 }

func (r *record) latest() minute { return max(r.behaved, r.passed, r.blamed) }

const recordFormat = "%g %d %d %d %g"

func (r *record) text() string {
	return fmt.Sprintf(recordFormat, r.score, r.behaved, r.passed, r.blamed, r.paid)
}

func parseRecord(text string) (r record, ok bool) {
	if text == "" {
		return r, false
	}
	_, err := fmt.Sscanf(text, recordFormat, &r.score, &r.behaved, &r.passed, &r.blamed, &r.paid)
	return r, err == nil && r.score >= 0 && r.score <= MaxScore && r.paid >= 0 && r.paid <= MaxScore
}
