package limit

import (
	"math"
	"time"
)

const (
	// A gate reports a key once it has spent 1/(steps × gates) of what is left. So all gates together never
	// hide more than an eighth of that, and clients far below their quota cost no traffic.
	steps = 8
	// minLesson is the shortest period for which reports carry the whole count. Shorter ones heal by themselves.
	minLesson = int64(10 * time.Second)
)

// queue holds each of a shard's places at most once, so it cannot overflow.
type queue struct {
	places       []int32
	head, length int32
}

func (q *queue) push(place int32) {
	q.places[int(q.head+q.length)&(len(q.places)-1)] = place
	q.length++
}

func (q *queue) pop() int32 {
	place := q.places[q.head]
	q.head, q.length = (q.head+1)&int32(len(q.places)-1), q.length-1
	return place
}

func millis(t int64) uint32 { return uint32(t / int64(time.Millisecond)) }

func (e *entry) unreportedFor() int64 { return int64(millis(e.last)-e.since) * int64(time.Millisecond) }

func addUnits(a, b uint32) uint32 { return a + min(b, math.MaxUint32-a) }

// note keeps a request for the next report, and says whether that should go out early.
func (s *shard) note(c *claim, gates int32) (urgent bool) {
	e := &s.entries[c.place]
	if e.id != c.id {
		return false
	}
	waited := e.unreportedFor()
	if e.asked == 0 || waited > e.period && e.flags&(queued|queuedUrgent) == 0 {
		e.spent, e.asked, e.since, waited = 0, 0, millis(e.last), 0
	}
	e.asked = addUnits(e.asked, c.cost)
	parts := float64(steps * gates)
	if c.over {
		if e.spent > 0 || float64(e.asked)*parts >= float64(e.limit) && e.asked > c.cost {
			s.enqueue(c.place)
		}
		return false
	}
	if e.spent == 0 {
		e.since, waited = millis(e.last), 0
	}
	e.spent = addUnits(e.spent, c.cost)
	if e.flags&contested != 0 {
		s.contests[c.place].expect(c.cost)
	}
	if float64(e.spent)*parts < c.room {
		return false
	}
	if quick := e.spent > c.cost && waited <= int64(SyncEvery); !quick && c.room >= float64(c.cost) {
		s.enqueue(c.place)
		return false
	}
	if e.flags&queuedUrgent != 0 {
		return false
	}
	e.flags |= queuedUrgent
	s.pressing.push(c.place)
	return true
}

func (s *shard) enqueue(place int32) {
	if e := &s.entries[place]; e.flags&queued == 0 {
		e.flags |= queued
		s.ordinary.push(place)
	}
}

// drain adds up to most reports from one of the queues to a batch.
func (s *shard) drain(batch []byte, urgent bool, most int, now int64) (_ []byte, count int) {
	s.Lock()
	defer s.Unlock()
	q, flag := &s.ordinary, uint8(queued)
	if urgent {
		q, flag = &s.pressing, queuedUrgent
	}
	for ; count < most && q.length > 0; count++ {
		place := q.pop()
		e := &s.entries[place]
		e.flags &^= flag
		s.advance(place, now)
		if e.asked == 0 && e.flags&teach == 0 {
			continue
		}
		var r report
		s.tell(place, &r)
		batch = r.append(batch)
	}
	return batch, count
}

// tell moves an entry's news into a report.
func (s *shard) tell(place int32, r *report) {
	e := &s.entries[place]
	r.terms, r.spent, r.asked, r.age = e.terms(), e.spent, e.asked, min(e.unreportedFor(), int64(MaxPeriod))
	s.contest(place).own += float32(e.asked)
	e.spent, e.asked = 0, 0
	e.flags &^= teach
	if e.period < minLesson || e.used == 0 {
		return
	}
	total := uint32(min(e.used, math.MaxUint32))
	switch e.algorithm {
	case TokenBucket:
		r.hold(total, 0)
	case Budget:
		r.hold(total, e.last-(e.due-e.period))
	case SlidingWindow:
		// Times are rounded down, or a count would live a little longer each time that it is passed on.
		tick := int64(slotsOf(e))
		for at, units := range s.rings[place].all(e) {
			r.hold(units, e.last-(at-tick+1))
		}
	}
}

// hear adds what another gate reported so long ago.
func (s *shard) hear(r *report, from uint8, delay, now int64, gates int32) {
	s.Lock()
	defer s.Unlock()
	place := s.find(r.id)
	if place == nowhere {
		if place = s.insert(&r.terms, now); place == nowhere {
			return
		}
	}
	e := &s.entries[place]
	s.advance(place, now)
	if r.elastic && e.algorithm == TokenBucket {
		// Its units are of the sender's size. Added to a bucket of an older one, they would be scaled a second time.
		e.resize(&r.terms)
	}
	if r.asked > 0 {
		s.contest(place).heard(r, from, delay, e.limit)
		e.flags |= contested
	}
	switch {
	case r.spent == 0:
	case e.algorithm == TokenBucket:
		e.repay(r.spent, s.contests[place].lag(), gates)
	default:
		s.add(place, r.spent, e.last-delay-r.age)
	}
	if e.period >= minLesson && r.period >= minLesson {
		s.compare(place, r, delay)
	}
	if e.spent > 0 && float64(e.spent)*float64(steps*gates) >= float64(e.limit)-e.used {
		s.enqueue(place)
	}
}

// compare brings a gate that has missed reports up to date, be it this one or the sender.
// The larger count replaces the smaller and is never added to it, so nothing counts twice.
func (s *shard) compare(place int32, r *report, delay int64) {
	e := &s.entries[place]
	theirs, margin := 0.0, float64(e.limit)/steps/2
	for _, h := range r.held[:r.holds] {
		if e.algorithm == TokenBucket {
			theirs += max(float64(h.units)-float64(delay)*e.rate(), 0)
		} else if h.age+delay < e.period {
			theirs += float64(h.units)
		}
	}
	switch ours := e.used - float64(e.spent); {
	case ours > theirs+margin+1 && r.asked > 0:
		e.flags |= teach
		s.enqueue(place)
	case theirs <= e.used+margin:
	case e.algorithm == TokenBucket:
		e.used = theirs + float64(e.spent)
	default:
		if e.used, e.due = 0, never; e.algorithm == SlidingWindow {
			s.rings[place] = ring{}
		}
		for _, h := range r.held[:r.holds] {
			s.add(place, h.units, e.last-delay-h.age)
		}
		if e.spent > 0 {
			s.add(place, e.spent, e.last-e.unreportedFor())
		}
	}
}

// repay takes from a bucket what another gate spent. News comes in lumps, up to lag late, and would
// overflow a small bucket if the refill of that time did not count against it.
func (e *entry) repay(spent uint32, lag int64, gates int32) {
	spare := min(float64(e.spare), float64(lag)*e.rate())
	covered := min(float64(spent), spare)
	e.spare = float32(spare - covered)
	deepest := (float64(e.limit) + float64(time.Second)*e.rate()) * float64(gates)
	e.used = max(e.used, min(e.used+float64(spent)-covered, deepest))
}

func (e *entry) maxSpare() float64 { return float64(3*SyncEvery)*e.rate() + float64(e.limit)/steps }
