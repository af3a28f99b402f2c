package adaptive

import (
	"math"
	"slices"
	"time"
)

const (
	// firstPeriods make the first baseline.
	firstPeriods = 30
	hoursKept    = 24
	// leastLearned is the least p95 that counts without a configured baseline. Below it a few milliseconds of
	// jitter would move the limit severalfold.
	leastLearned = float64(10 * time.Millisecond)
)

// learner finds the usual p95. It is told only of periods without errors in which the quota held nobody back.
type learner struct {
	// baseline is in nanoseconds, and 0 at first.
	baseline float64
	first    []float64
	// hours holds the typical p95 of the latest hours, the oldest first.
	hours []float64
	// These make up the hour that is under way.
	logSum  float64
	periods int
	spent   time.Duration
}

func (l *learner) add(p95 float64, period time.Duration) {
	if l.baseline == 0 {
		if l.first = append(l.first, p95); len(l.first) == firstPeriods {
			l.baseline, l.first = median(l.first), nil
		}
		return
	}
	l.logSum, l.periods, l.spent = l.logSum+math.Log(p95), l.periods+1, l.spent+period
	if l.spent < time.Hour {
		return
	}
	l.hours = append(l.hours[max(len(l.hours)+1-hoursKept, 0):], math.Exp(l.logSum/float64(l.periods)))
	l.logSum, l.periods, l.spent = 0, 0, 0
	// An origin that is slower at every hour of a day, with nobody held back, has changed and is not overloaded.
	if usual := median(l.hours); usual < l.baseline || len(l.hours) == hoursKept && slices.Min(l.hours) > l.baseline {
		l.baseline = usual
	}
}

// proven says that the baseline is more than a first impression, which a cold origin makes too high.
func (l *learner) proven() bool { return len(l.hours) > 0 }

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
