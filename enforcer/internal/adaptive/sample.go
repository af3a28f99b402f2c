package adaptive

import (
	"math"
	"slices"
	"time"
)

const (
	// groups is how many sets the clients are hashed into. No set weighs more than the median one.
	groups = 32
	// minGroups must be heard in a period, or a few clients would speak for all.
	minGroups = 5
	// Latencies are binned from MinLatency to about a minute, 4.4% apart.
	binsPerDoubling = 16
	bins            = 16 * binsPerDoubling
	// tail is the share of answers that are slower than the p95.
	tail = 0.05
)

// MinLatency is the least that is told apart from none.
const MinLatency = time.Millisecond

// perGroup holds a number for each group of clients.
type perGroup [groups]float64

// sample is what one period has seen.
type sample struct {
	answers                          int
	answered, failed, timed, refused perGroup
	latencies                        [bins][groups]uint32
}

func (s *sample) time(group int, took time.Duration) {
	bin := math.Log2(float64(max(took, MinLatency))/float64(MinLatency)) * binsPerDoubling
	s.latencies[min(int(math.Round(bin)), bins-1)][group]++
	s.timed[group]++
}

// reading sums a sample up. The latencies are in nanoseconds, and 0 if too few clients were timed.
type reading struct {
	// p95 leaves out the slowest group, and commonP95 the slowest quarter.
	p95, commonP95 float64
	// failing and refused are shares, to which a quarter of the groups can add little by themselves.
	failing, refused float64
}

func (s *sample) read() (r reading) {
	answers := weigh(&s.answered)
	// Leaving out the worst quarter makes any small sample look better, by up to half.
	r.failing = min(answers.share(&s.failed, 1), 2*answers.share(&s.failed, answers.quarter()))
	asked := s.answered
	for i, count := range s.refused {
		asked[i] += count
	}
	requests := weigh(&asked)
	r.refused = requests.share(&s.refused, requests.quarter())
	if timed := weigh(&s.timed); timed.heard >= minGroups {
		r.p95, r.commonP95 = s.p95(&timed, 1), s.p95(&timed, timed.quarter())
	}
	return r
}

func (s *sample) p95(w *weights, spared int) float64 {
	var slower perGroup
	bin := bins - 1
	for ; bin > 0; bin-- {
		if s.latencies[bin] == [groups]uint32{} {
			continue
		}
		for i, count := range s.latencies[bin] {
			slower[i] += float64(count)
		}
		if w.share(&slower, spared) > tail {
			break
		}
	}
	return float64(MinLatency) * math.Exp2(float64(bin)/binsPerDoubling)
}

// weights keep a busy client from outvoting the others.
type weights struct {
	totals *perGroup
	// most is the median total among the groups that were heard.
	most  float64
	heard int
}

func heard(totals *perGroup) (count int) {
	for _, total := range totals {
		if total > 0 {
			count++
		}
	}
	return count
}

func weigh(totals *perGroup) weights {
	sorted, count := *totals, heard(totals)
	slices.Sort(sorted[:])
	return weights{totals: totals, most: sorted[groups-1-count/2], heard: count}
}

// quarter is at least two, since a client may have an address of each family.
func (w *weights) quarter() int { return max(w.heard/4, 2) }

// share gives how much of the totals the parts are, without the groups that add most to it.
func (w *weights) share(parts *perGroup, spared int) float64 {
	var part, whole perGroup
	for i, total := range w.totals {
		if total > 0 {
			whole[i] = min(total, w.most)
			part[i] = whole[i] * parts[i] / total
		}
	}
	for range spared {
		if most := slices.Max(part[:]); most > 0 {
			worst := slices.Index(part[:], most)
			part[worst], whole[worst] = 0, 0
		}
	}
	var sum, all float64
	for i := range part {
		sum, all = sum+part[i], all+whole[i]
	}
	return sum / max(all, 1)
}
