package limit

import (
	"math"
	"math/bits"
	"sync"
)

const (
	shardCount = 64
	// probes is how far from its home a key may lie.
	probes  = 16
	nowhere = -1
)

// entry is one key's count. It fills one cache line, and has no pointer for the collector to follow.
type entry struct {
	id     uint64
	period int64
	// last is the time that used is true for.
	last int64
	// due is when a window next loses a slot, or a budget ends.
	due   int64
	used  float64
	limit uint32
	// spent and asked are the units allowed and requested here that other gates have not been told of.
	spent, asked uint32
	// since is when the first of those was, in milliseconds. It wraps after 49 days.
	since uint32
	// spare is refill that a full bucket had no room for. It pays for what other gates allowed meanwhile.
	spare     float32
	algorithm Algorithm
	elastic   bool
	flags     uint8
}

const (
	// refused marks a key that went over its quota and has not had all of it back since.
	refused = 1 << iota
	// contested marks a key that other gates have lately reported.
	contested
	// teach marks a key of which another gate has too low a count.
	teach
	// queued and queuedUrgent say which queues hold this place. They stay when another key takes it.
	queued
	queuedUrgent
)

// shard is an open-addressed table. Places are reused and never emptied, so an empty one ends a search.
type shard struct {
	sync.Mutex
	entries []entry
	// rings and contests lie beside the entries, so that memory is touched only for the keys that need them.
	rings    []ring
	contests []contest
	// ordinary and pressing hold the places that other gates should hear of.
	ordinary, pressing queue
	stats              Stats
	_                  [32]byte // fills the third cache line
}

func shardOf(id uint64) uint64 { return id >> 58 }

func shardSize(keys int) int {
	if keys <= 0 {
		keys = DefaultKeys
	}
	return 1 << bits.Len(uint(min(max(keys, shardCount*probes), 1<<26)-1)) / shardCount
}

func (s *shard) find(id uint64) int32 {
	mask := uint64(len(s.entries) - 1)
	for i := range uint64(probes) {
		place := (id + i) & mask
		switch s.entries[place].id {
		case id:
			return int32(place)
		case 0:
			return nowhere
		}
	}
	return nowhere
}

// insert takes the place of the key that has used the least of its quota, but never of one that is over it.
func (s *shard) insert(t *terms, now int64) int32 {
	best, least := int32(nowhere), math.Inf(1)
	mask := uint64(len(s.entries) - 1)
	for i := uint64(0); i < probes && least > 0; i++ {
		place := int32((t.id + i) & mask)
		if weight := s.weight(place, now); weight < least {
			best, least = place, weight
		}
	}
	if best == nowhere {
		return nowhere
	}
	if least > 0 {
		s.stats.Evicted++
	}
	s.reset(best, t, now)
	return best
}

// weight is what would be lost with an entry.
func (s *shard) weight(place int32, now int64) float64 {
	e := &s.entries[place]
	if e.id == 0 {
		return 0
	}
	s.advance(place, now)
	if e.flags&refused != 0 || e.used+1 > float64(e.limit)+dust {
		return math.Inf(1)
	}
	// A full bucket may still hold news for other gates.
	if e.used == 0 && e.spent > 0 && e.unreportedFor() < e.period {
		return float64(e.spent) / float64(e.limit)
	}
	return e.used / float64(e.limit)
}

func (s *shard) reset(place int32, t *terms, now int64) {
	e := &s.entries[place]
	if e.algorithm == SlidingWindow && e.used > 0 {
		s.rings[place] = ring{}
	}
	*e = entry{
		id: t.id, period: t.period, limit: t.limit, algorithm: t.algorithm, elastic: t.elastic,
		last: now, due: never, flags: e.flags & (queued | queuedUrgent),
	}
	if s.contests != nil {
		s.contests[place] = contest{}
	}
	if t.algorithm == TokenBucket {
		e.spare = float32(e.maxSpare())
	}
}

func (e *entry) terms() terms {
	return terms{id: e.id, period: e.period, limit: e.limit, algorithm: e.algorithm, elastic: e.elastic}
}
