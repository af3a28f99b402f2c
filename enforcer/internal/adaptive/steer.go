package adaptive

import (
	"math"
	"time"
)

const (
	// The ratio moves by a step, in natural logarithms, between these. Near its capacity an origin's latency doubles
	// for a few percent more load, so going straight to baseline / p95 would swing between the bounds.
	minStep, maxStep = 0.005, 0.3
	// persistence is how many moves in one direction make the step grow.
	persistence = 3
	// trend is the change in a period that shows a queue still filling or draining.
	trend = 1.1
	// errorMemory is how much of a high error rate is remembered after a period.
	errorMemory = 0.85
	// maxRefused is the share of refused requests above which a period is an overload's, and teaches no baseline.
	maxRefused = 0.02
)

// steer acts on a period.
func (l *Loop) steer(s *Settings, now time.Time, r *reading, length time.Duration) Cause {
	if s.Baseline == 0 && r.p95 > 0 {
		r.p95, r.commonP95 = max(r.p95, leastLearned), max(r.commonP95, leastLearned)
		if r.refused <= maxRefused && r.failing <= s.ErrorRate/2 {
			l.learner.add(r.p95, length)
		}
	}
	lastP95, lastTarget := l.p95, l.target
	l.failing, l.latelyFailing = r.failing, max(r.failing, l.latelyFailing*errorMemory)
	l.p95, l.target = l.aim(s, r)
	if r.failing <= s.ErrorRate {
		l.badPeriods = 0
	} else if l.badPeriods++; l.badPeriods >= s.ErrorPeriods {
		l.badPeriods = 0
		l.move(now, s.bound(l.ratio*(1-s.ErrorCut)))
		return Errors
	}
	// Two periods in a row must ask for a move, and the milder one counts.
	goal := min(max(l.ratio, min(l.target, lastTarget)), max(l.target, lastTarget))
	gap := math.Log(goal / l.ratio)
	switch {
	case lastTarget == 0 || gap == 0 || now.Sub(l.movedAt).Abs() < s.Cooldown:
	case math.Abs(gap) < math.Log1p(s.DeadBand) && goal != 1 && goal != s.MinRatio && goal != s.MaxRatio:
	case gap < 0 && l.p95*trend < lastP95:
	case gap > 0 && lastP95 > 0 && l.p95 > lastP95*trend:
	case gap > 0 && l.latelyFailing > s.ErrorRate/10:
		// Each further request may fail, so a rise must leave the errors well short of another cut.
		l.stepTowards(now, min(goal, l.ratio*(1+max(s.ErrorRate/2-l.latelyFailing, 0)/2)))
	default:
		l.stepTowards(now, goal)
	}
	return Latency
}

// aim gives the p95 that counts, and the ratio that it asks for.
func (l *Loop) aim(s *Settings, r *reading) (p95, target float64) {
	baseline := l.baseline(s)
	if p95 = r.p95; baseline == 0 || p95 == 0 {
		return p95, 1
	}
	if p95 > baseline {
		// Only slowness that most clients meet is a reason to cut everyone's limit.
		p95 = max(r.commonP95, baseline)
	}
	target = baseline / p95
	if math.Abs(math.Log(target)) < math.Log1p(s.DeadBand) || target > 1 && s.Baseline == 0 && !l.learner.proven() {
		target = 1
	}
	return p95, s.bound(target)
}

func (l *Loop) stepTowards(now time.Time, goal float64) {
	if goal == l.ratio {
		return
	}
	if goal > l.ratio && l.ceiling > 0 {
		// The ratio slows down as it nears the last one that was too high, and gathers speed only beyond it.
		goal = min(goal, l.ratio*math.Exp(max(math.Abs(math.Log(l.ceiling/l.ratio))/2, 2*minStep)))
	}
	switch onward := (goal > l.ratio) == (l.run > 0); {
	case l.run == 0:
	case !onward:
		l.step = max(l.step/3, minStep)
	case max(l.run, -l.run) >= persistence:
		l.step = min(l.step*2, maxStep)
	}
	l.move(now, min(max(goal, l.ratio/math.Exp(l.step)), l.ratio*math.Exp(l.step)))
}

func (l *Loop) move(now time.Time, to float64) {
	switch {
	case to == l.ratio:
		return
	case to == 1 && l.target == 1:
		// All is as usual, so the next trouble meets full steps.
		l.run, l.step, l.ceiling = 0, maxStep, 0
	case to > l.ratio:
		l.run = max(l.run, 0) + 1
	case l.run > 0:
		l.run, l.ceiling = -1, l.ratio
	default:
		l.run--
	}
	l.ratio, l.movedAt, l.target, l.unshared = to, now, 0, true
}
