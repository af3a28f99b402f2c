package limit

import (
	"errors"
	"time"
)

// Algorithm says how spent units come back.
type Algorithm uint8

const (
	// TokenBucket holds Burst units, and refills evenly by Limit in each Period.
	TokenBucket Algorithm = iota
	// SlidingWindow allows at most Limit units in any stretch of time as long as Period.
	SlidingWindow
	// Budget allows Limit units and never refills. It is forgotten a Period after its first use.
	// With a Limit of 1 it spends a token once.
	Budget
)

// The range of a quota.
const (
	MaxLimit  = 1_000_000_000
	MinPeriod = 100 * time.Millisecond
	MaxPeriod = 366 * 24 * time.Hour
)

// Quota is a plain value, so it may be made for one call: Quota{Limit: perMinute, Period: time.Minute}.
type Quota struct {
	Algorithm Algorithm
	// Limit is in units of cost. Only a token bucket makes use of a fraction.
	Limit  float64
	Period time.Duration
	// Burst is the size of a token bucket. The default is Limit.
	Burst float64
}

// Validate says what is wrong with a quota. [Limiter.Allow] ignores a check whose Limit or Period is not positive.
func (q Quota) Validate() error {
	switch {
	case q.Algorithm > Budget:
		return errors.New("the algorithm is unknown")
	case !(q.Limit > 0 && q.Limit <= MaxLimit):
		return errors.New("the limit must be above 0 and at most 1,000,000,000")
	case q.Period < MinPeriod || q.Period > MaxPeriod:
		return errors.New("the period must be from 100 ms to 366 days")
	case !(q.Burst >= 0 && q.Burst <= MaxLimit):
		return errors.New("the burst must be from 0 to 1,000,000,000")
	case q.Burst != 0 && q.Algorithm != TokenBucket:
		return errors.New("only a token bucket has a burst")
	}
	return nil
}

// Check is one rule's claim on a request.
type Check struct {
	// Key must differ between rules. A key keeps its count when its quota's Limit, Burst or Scale changes.
	Key   Key
	Quota Quota
	// Cost is 1 if not set. A cost above the whole quota takes the whole quota, so that no request is refused for ever.
	Cost int
	// Scale multiplies Limit and Burst for this call: 0.5 for a suspect. It is 1 if not set, and leaves at least one unit.
	Scale float64
	// Elastic makes a bucket stay as full as it was when its size changes, so that a change neither opens a debt nor lets a burst in.
	Elastic bool
	// AlertOnly reports an excess in [Result.WouldRefuse], and refuses nothing.
	AlertOnly bool
}

// Result is the answer to a request. Its figures are those of one check: of the refusing ones that with the
// longest wait, or else that with the least left.
type Result struct {
	Allowed bool
	// WouldRefuse says that an AlertOnly check was over its quota.
	WouldRefuse bool
	// Index says which check the figures are of. It is -1 if no check counted.
	Index int
	// Limit is the most that can be spent at once, after scaling, and Remaining is what is left of it.
	Limit, Remaining int
	// RetryAfter is how long until the same request would fit. It is 0 if it did.
	RetryAfter time.Duration
	// ResetAfter is how long until the whole quota is back.
	ResetAfter time.Duration
}

// terms are a quota as the table keeps it.
type terms struct {
	// id is never 0. Counts that are kept in different ways have different ids.
	id uint64
	// period is in nanoseconds. For a token bucket it is the time to refill from empty.
	period    int64
	limit     uint32
	algorithm Algorithm
	// elastic is only for a token bucket.
	elastic bool
}

func (c *Check) counts() bool {
	return c.Quota.Limit > 0 && c.Quota.Period > 0 && c.Quota.Algorithm <= Budget
}

func (c *Check) id() uint64 {
	shape := uint64(c.Quota.Algorithm)
	if c.Quota.Algorithm == SlidingWindow {
		shape += uint64(c.Quota.Period) << 2
	}
	return max(uint64(c.Key)^shape*0x9e3779b97f4a7c15, 1)
}

// resolve applies the defaults and the scale.
func (c *Check) resolve() (t terms, cost uint32) {
	q := &c.Quota
	scale, size := 1.0, q.Limit
	if c.Scale > 0 {
		scale = c.Scale
	}
	if q.Algorithm == TokenBucket && q.Burst > 0 {
		size = q.Burst
	}
	t.algorithm, t.limit = q.Algorithm, uint32(clamp(size*scale+dust, 1, MaxLimit))
	t.period = int64(min(q.Period, MaxPeriod))
	if q.Algorithm == TokenBucket {
		t.elastic = c.Elastic
		t.period = int64(clamp(float64(q.Period)*float64(t.limit)/(q.Limit*scale), 1, float64(MaxPeriod)))
	}
	t.id = c.id()
	return t, uint32(min(max(c.Cost, 1), int(t.limit)))
}

// dust keeps rounding errors from costing a whole unit.
const dust = 1e-6

// clamp is quicker than min and max, which must look for NaN and -0.
func clamp(x, low, high float64) float64 {
	if x > high {
		return high
	}
	if x > low {
		return x
	}
	return low
}
