package limit

import (
	"math"
	"time"
)

const (
	never = math.MaxInt64
	// maxStepBack is how far the time may go back between calls, as it does between goroutines. Beyond that the
	// clock was set, and a count is dropped rather than frozen until the clock catches up.
	maxStepBack = int64(10 * time.Second)
)

// weigh finds out whether a claim fits, and charges nothing.
func (s *shard) weigh(c *claim, now int64) {
	c.room = float64(c.limit)
	if c.place = s.find(c.id); c.place == nowhere {
		return
	}
	e := &s.entries[c.place]
	if e.last-now > maxStepBack {
		s.reset(c.place, &c.terms, now)
	}
	s.advance(c.place, now)
	e.resize(&c.terms)
	c.room -= e.used
	if e.flags&contested != 0 {
		c.room -= s.unheard(c.place)
	}
	if c.over = float64(c.cost) > c.room+dust; c.over {
		e.flags |= refused
	}
}

// resize puts an entry under terms that may have changed.
func (e *entry) resize(t *terms) {
	switch {
	case t.limit == e.limit || e.algorithm != TokenBucket:
	case t.elastic:
		e.used *= float64(t.limit) / float64(e.limit)
	case t.limit < e.limit:
		// A debt run up under a far larger quota would take ages to repay. Halving forgives nothing.
		e.used = min(e.used, 2*float64(t.limit)+1)
	}
	e.limit, e.period, e.elastic = t.limit, t.period, t.elastic
}

func (s *shard) charge(c *claim, now int64) {
	// Another claim of the same request may have taken the place.
	if c.place == nowhere || s.entries[c.place].id != c.id {
		if c.place = s.insert(&c.terms, now); c.place == nowhere {
			s.stats.Untracked++
			return
		}
	}
	s.add(c.place, c.cost, s.entries[c.place].last)
	c.room -= float64(c.cost)
}

// add counts units that were spent at a time no later than the entry's.
func (s *shard) add(place int32, units uint32, at int64) {
	switch e := &s.entries[place]; e.algorithm {
	case TokenBucket:
		e.used += float64(units)
	case SlidingWindow:
		s.rings[place].add(e, units, at)
	case Budget:
		if e.used += float64(units); e.due == never {
			e.due = at + e.period
		}
	}
}

// advance gives back what has come due.
func (s *shard) advance(place int32, now int64) {
	e := &s.entries[place]
	if now <= e.last {
		return
	}
	switch {
	case e.algorithm == TokenBucket:
		if e.used -= float64(now-e.last) * e.rate(); e.used < 0 {
			e.used, e.spare = 0, float32(clamp(float64(e.spare)-e.used, 0, e.maxSpare()))
		}
	case now < e.due:
	case e.algorithm == SlidingWindow:
		s.rings[place].expire(e, now)
	default:
		e.used, e.due, e.spent, e.asked = 0, never, 0, 0
	}
	if e.last = now; e.used == 0 {
		e.flags &^= refused
	}
}

// rate is a bucket's refill in each nanosecond.
func (e *entry) rate() float64 { return float64(e.limit) / float64(e.period) }

// describe puts a claim's figures into the result, if they matter more than those that are there.
func (s *shard) describe(c *claim, result *Result) {
	e := &s.entries[c.place]
	remaining, retry := int(clamp(c.room+dust, 0, MaxLimit)), time.Duration(0)
	if c.over && !c.alertOnly {
		// If only the share of other gates is in the way, their next report settles it.
		retry = SyncEvery
		if excess := e.used + float64(c.cost) - float64(e.limit); excess > dust {
			retry = s.timeToFree(c.place, excess)
		}
	}
	if result.Index >= 0 && (retry < result.RetryAfter || retry == result.RetryAfter && remaining >= result.Remaining) {
		return
	}
	result.Index, result.Limit, result.Remaining, result.RetryAfter = int(c.index), int(c.limit), remaining, retry
	if c.over || e.algorithm != SlidingWindow {
		result.ResetAfter = max(s.timeToFree(c.place, e.used), retry)
	} else {
		result.ResetAfter = time.Duration(slotsOf(e).roundUp(e.last) + e.period - e.last)
	}
}

func (s *shard) timeToFree(place int32, units float64) time.Duration {
	switch e := &s.entries[place]; {
	case e.used == 0:
		return 0
	case e.algorithm == TokenBucket:
		return time.Duration(clamp(math.Ceil(units*float64(e.period)/float64(e.limit)), 0, 1<<62))
	case e.algorithm == SlidingWindow:
		return time.Duration(s.rings[place].freedAt(e, units) - e.last)
	default:
		return time.Duration(e.due - e.last)
	}
}
