package adaptive

import (
	"fmt"
	"math"
	"time"
)

// SharedFor is how long a ratio that gates share lasts once none of them has answers to support it.
const SharedFor = 5 * time.Second

const sharedFormat = "%g %g %d %g"

// Agree makes several gates' loops act as one: whichever moves first, the others follow and begin their cool-down.
// With ratios of their own, the most generous gate would take all of a count that they share.
//
// It takes the text that the gates have in common, which may be empty, and gives one to replace it, if any.
// With keep, the text should last for another [SharedFor].
func (l *Loop) Agree(s *Settings, now time.Time, common string) (replace string, keep bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var ratio, step, baseline float64
	var run int
	_, err := fmt.Sscanf(common, sharedFormat, &ratio, &step, &run, &baseline)
	readable := err == nil && ratio > 0 && step >= minStep && step <= maxStep && baseline >= 0 && baseline < math.MaxInt64
	informed := now.Before(l.readUntil)
	if readable && !l.unshared {
		if ratio = s.bound(ratio); ratio != l.ratio {
			// The gate that moved has reported it.
			l.ratio, l.reported, l.step, l.run, l.movedAt, l.target, l.badPeriods = ratio, ratio, step, run, now, 0, 0
		}
		if l.learner.baseline == 0 {
			l.learner.baseline = baseline
		}
		l.publish(now.Add(SharedFor))
	}
	if informed && (!readable || l.unshared || baseline == 0 && l.learner.baseline > 0) {
		replace = fmt.Sprintf(sharedFormat, l.ratio, l.step, l.run, l.learner.baseline)
	}
	l.unshared = false
	return replace, informed
}
