// Package limit counts requests against quotas, and connections against caps, in bounded memory.
//
// A [Limiter] answers from memory. A [Syncer] tells the other gates what it has counted, and adds what they have.
// Everything is safe for concurrent use, and takes the time as an argument.
package limit

import (
	"math/bits"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/levee/levee/internal/prefetch"
	"github.com/levee/levee/internal/wake"
)

// DefaultKeys is the size of a table for which none is given.
const DefaultKeys = 1 << 18

// Limiter holds the counts of all rules.
type Limiter struct {
	shards [shardCount]shard
	// gates is how many gates share the quotas. It is 0 without a Syncer.
	gates atomic.Int32
	// urgent asks the Syncer for an early turn.
	urgent chan struct{}
}

// New makes a limiter for so many keys, rounded up to a power of two from 1,024 to 2^26. 0 means [DefaultKeys].
// A key takes 64 bytes, and 128 more for a sliding window.
func New(keys int) *Limiter {
	l := &Limiter{urgent: make(chan struct{}, 1)}
	size := shardSize(keys)
	entries, rings := prefetch.Table[entry](size*shardCount), prefetch.Table[ring](size*shardCount)
	for i := range l.shards {
		l.shards[i].entries, l.shards[i].rings = entries[i*size:][:size], rings[i*size:][:size]
	}
	return l
}

// Allow charges a request to all of its checks, or to none if any refuses. It neither allocates nor waits for the network.
// The time must be fresh: one over 10 seconds behind a key's last is taken for a clock that was set, and clears its count.
func (l *Limiter) Allow(now time.Time, checks ...Check) Result {
	var few [4]claim
	if len(checks) > len(few) {
		return l.allowMany(now, checks)
	}
	claims, shards := l.gather(few[:0], checks)
	return l.decide(now.UnixNano(), claims, shards)
}

// Fits reports whether [Limiter.Allow] would allow a check by itself, and charges nothing.
func (l *Limiter) Fits(now time.Time, check Check) bool {
	var one [1]claim
	claims, shards := l.gather(one[:0], []Check{check})
	if len(claims) == 0 || check.AlertOnly {
		return true
	}
	s := &l.shards[bits.TrailingZeros64(shards)]
	s.Lock()
	defer s.Unlock()
	s.weigh(&claims[0], now.UnixNano())
	return !claims[0].over
}

// Prefetch starts to load a check's count, and changes nothing. With many clients that load is most of what Allow
// costs, so call this as soon as the key is known and do other work in between. Only the Key, and the quota's
// Algorithm and Period, matter here.
func (l *Limiter) Prefetch(check *Check) {
	id := check.id()
	s := &l.shards[shardOf(id)]
	home := id & uint64(len(s.entries)-1)
	prefetch.Lines(unsafe.Pointer(&s.entries[home]))
	if check.Quota.Algorithm == SlidingWindow {
		prefetch.Lines(unsafe.Pointer(&s.rings[home]))
	}
}

// allowMany keeps the clearing of a large array off the usual path. It allocates only beyond 32 checks.
func (l *Limiter) allowMany(now time.Time, checks []Check) Result {
	var many [32]claim
	claims, shards := l.gather(many[:0], checks)
	return l.decide(now.UnixNano(), claims, shards)
}

// Spend takes cost from a budget that lasts for life from its first use, and reports whether it was there.
// Spend(now, key, 1, 1, life) is true once.
func (l *Limiter) Spend(now time.Time, key Key, cost, budget int, life time.Duration) bool {
	quota := Quota{Algorithm: Budget, Limit: float64(budget), Period: max(life, MinPeriod)}
	return cost <= budget && budget > 0 && l.Allow(now, Check{Key: key, Quota: quota, Cost: cost}).Allowed
}

// claim is a check on its way through the table.
type claim struct {
	terms
	index, place int32
	cost         uint32
	alertOnly    bool
	over         bool
	// room is what was left before this request.
	room float64
}

// gather also gives the set of shards that the claims lie in.
func (l *Limiter) gather(claims []claim, checks []Check) (_ []claim, shards uint64) {
	for i := range checks {
		if check := &checks[i]; check.counts() {
			l.Prefetch(check)
			claims = append(claims, claim{})
			c := &claims[len(claims)-1]
			c.terms, c.cost = check.resolve()
			c.index, c.alertOnly = int32(i), check.AlertOnly
			shards |= 1 << shardOf(c.id)
		}
	}
	return claims, shards
}

func (l *Limiter) decide(now int64, claims []claim, shards uint64) (result Result) {
	// Locks are taken in rising order, so two requests cannot block each other for good.
	for rest := shards; rest != 0; rest &= rest - 1 {
		l.shards[bits.TrailingZeros64(rest)].Lock()
	}
	defer l.unlock(shards)
	result.Allowed, result.Index = true, -1
	for i := range claims {
		c := &claims[i]
		l.shards[shardOf(c.id)].weigh(c, now)
		result.Allowed = result.Allowed && (!c.over || c.alertOnly)
		result.WouldRefuse = result.WouldRefuse || c.over && c.alertOnly
	}
	gates := l.gates.Load()
	for i := range claims {
		c := &claims[i]
		s := &l.shards[shardOf(c.id)]
		if !result.Allowed && (!c.over || c.alertOnly) {
			continue
		}
		if !c.over {
			s.charge(c, now)
		}
		if c.place == nowhere {
			continue
		}
		s.describe(c, &result)
		if gates > 0 && s.note(c, gates) {
			wake.Nudge(l.urgent)
		}
	}
	return result
}

func (l *Limiter) unlock(shards uint64) {
	for ; shards != 0; shards &= shards - 1 {
		l.shards[bits.TrailingZeros64(shards)].Unlock()
	}
}

// Stats are totals since the start.
type Stats struct {
	// Evicted counts keys that were forgotten while they had something spent.
	Evicted uint64
	// Untracked counts requests that passed uncounted, because every key that could make way was over its quota.
	Untracked uint64
}

// Stats tells whether the table is too small.
func (l *Limiter) Stats() (total Stats) {
	for i := range l.shards {
		s := &l.shards[i]
		s.Lock()
		total.Evicted += s.stats.Evicted
		total.Untracked += s.stats.Untracked
		s.Unlock()
	}
	return total
}
