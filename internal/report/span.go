package report

import (
	"fmt"
	"time"
)

// maxGapSeconds is how far a stamp may be from both its neighbours and still be believed.
const maxGapSeconds = 7 * 24 * 3600

// span is the time that a log covers, in Unix seconds. One line with a wrong date does not stretch it.
type span struct {
	first, last, previous int64
	started, believed     bool
}

func (s *span) add(at time.Time) {
	second := at.Unix()
	low, high := min(second, s.previous), max(second, s.previous)
	switch {
	case !s.started:
		s.first, s.last, s.started = second, second, true
	case high-low <= maxGapSeconds && !s.believed:
		s.first, s.last, s.believed = low, high, true
	case high-low <= maxGapSeconds || !s.believed:
		s.first, s.last = min(s.first, low), max(s.last, high)
	}
	s.previous = second
}

func (s *span) String() string {
	first, last := time.Unix(s.first, 0).UTC(), time.Unix(s.last, 0).UTC()
	if s.first == s.last {
		return "at " + first.Format(time.DateTime) + " UTC"
	}
	return fmt.Sprintf("over %s, from %s to %s UTC", length(last.Sub(first)), first.Format(time.DateTime), after(first, last))
}

// stamp writes a time, with its date unless the whole log is of that one day.
func (s *span) stamp(at time.Time) string {
	if first := time.Unix(s.first, 0); sameDay(first, time.Unix(s.last, 0)) {
		return after(first, at)
	}
	return at.UTC().Format(time.DateTime)
}

// after writes a time that follows another in a sentence, without repeating their date.
func after(earlier, at time.Time) string {
	if sameDay(earlier, at) {
		return at.UTC().Format(time.TimeOnly)
	}
	return at.UTC().Format(time.DateTime)
}

func sameDay(a, b time.Time) bool {
	return a.Truncate(24 * time.Hour).Equal(b.Truncate(24 * time.Hour))
}
